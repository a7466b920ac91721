"""From the words that a user typed to a command and its arguments."""

import shlex
from typing import Any, get_origin

from duscode._kernel.params import RunCommand
from duscode._kernel.session import Session
from duscode.commands import Command, HelpWanted, Takes
from duscode.errors import UsageError, suggest
from duscode.protocol import Json
from duscode.views import Table, plain


def commands_of(session: Session) -> dict[str, Command]:
    return {command.name: command for command in reversed(session.hooks.collect("commands"))}


def arguments(command: Command, params: RunCommand) -> Json:
    skip = len(command.name.split())
    if params.words:
        return {} if params.args and len(params.words) == skip else command.parse(params.words[skip:])
    rest = "".join(params.line.split(None, skip)[skip:])
    if rest and not rest.startswith("-") and command.marked(Takes.TEXT) and not command.marked(Takes.WORD):
        return {command.marked(Takes.TEXT)[0]: rest}  # prose keeps its apostrophes and line breaks
    if prose := _words_then_prose(command, rest):
        return prose
    try:
        return command.parse(shlex.split(rest))
    except ValueError as error:
        raise UsageError(f"{error} in `{rest}`. Close it, or put the text in the other kind of quote.") from error


def _words_then_prose(command: Command, rest: str) -> Json | None:
    """As in `/queue edit 2 it's new`. With a flag or an opening quote, the line is read as a shell would."""
    words, text = command.marked(Takes.WORD), command.marked(Takes.TEXT)
    fields, parts = command.args.model_fields, rest.split(None, len(words))
    if not text or len(parts) <= len(words) or any(get_origin(fields[name].annotation) is list for name in words):
        return None
    flags = tuple(f"--{name.replace('_', '-')}" for name in fields)
    if any(part[0] in "-'\"" for part in parts) or any(word.startswith(flags) for word in rest.split()):
        return None
    return dict(zip([*words, text[0]], parts, strict=True))


def group_help(commands: dict[str, Command], command: Command) -> HelpWanted:
    """A command's own help, and then the commands that begin with its name."""
    text = ""
    try:
        command.parse(["--help"])
    except HelpWanted as own:
        text = str(own)
    if rows := [[name, c.help] for name, c in sorted(commands.items()) if name.startswith(f"{command.name} ")]:
        text += f"\n\n{plain(Table(columns=['Command', 'Does'], rows=rows).model_dump())}"
    return HelpWanted(text)


def subcommands(commands: dict[str, Command], words: list[str]) -> Any:
    rows = [[name, command.help] for name, command in sorted(commands.items()) if name.split()[:1] == words[:1]]
    if rows and words[1:] in ([], ["--help"], ["-h"]):
        return Table(columns=["Command", "Does"], rows=rows)
    typed = " ".join(words[: 2 if rows else 1])
    raise UsageError(f"There is no command '{typed}'.{suggest(typed, commands)}")
