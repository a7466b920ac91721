"""The command line: the first word names a front end or a command."""

import argparse
import asyncio
import gc
import json
import os
import signal
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import anyio

from duscode._kernel.engine import Engine, open_engine
from duscode.commands import HelpWanted, Parser
from duscode.errors import DusError, UsageError, suggest
from duscode.protocol import Client, RequestFailed, connect_in_process
from duscode.terminal import UI, Start, Terminal
from duscode.views import Table, plain, printable

_ALIASES = {"-h": "help", "--help": "help", "--version": "version"}


def run_here(argv: Sequence[str]) -> int:
    async def main() -> int:
        terminal = Terminal(Path(os.environ.get("PWD", "/")), dict(os.environ))
        try:
            terminal.folder = Path.cwd()
        except FileNotFoundError:
            await terminal.say("dus: the current folder no longer exists. Change to one that does.")
            return 2
        loop = asyncio.get_running_loop()
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            loop.add_signal_handler(number, terminal.interrupted.set)
        loop.call_later(0.5, _collect_garbage_again)
        async with open_engine(terminal.env) as engine:
            return await execute(engine, terminal, argv)

    return anyio.run(main)


def _collect_garbage_again() -> None:
    """The launcher turned it off. What start-up made is never garbage, so no collection need look at it."""
    gc.freeze()
    gc.enable()


async def execute(engine: Engine, terminal: Terminal, argv: Sequence[str]) -> int:
    """Does what `dus ARGV` does, and returns the exit status."""
    words = [_ALIASES.get(word, word) for word in argv[:1]] + list(argv[1:])
    uis: dict[str, UI] = {ui.name: ui for ui in engine.plugins.collect("uis")}
    try:
        async with connect_in_process(engine) as client:
            if words and words[0] and words[0] in uis:
                return await _start(uis[words[0]], engine, client, terminal, words[1:])
            if words and not words[0].startswith("-") and words[0].split() == words[:1]:
                status = await _command(client, terminal, words, uis)
                if status is not None:
                    return status
            if "" not in uis:
                raise UsageError("No interactive front end is installed. Try `dus run PROMPT` or `dus help`.")
            return await _start(uis[""], engine, client, terminal, words)
    except HelpWanted as help:
        await terminal.write(terminal.stdout, f"{help}\n")
        return 0
    except (DusError, RequestFailed) as error:
        if error.status == 0:
            await terminal.write(terminal.stdout, f"{printable(str(error))}\n")
        else:
            await terminal.say(f"dus: {error}")
        return error.status


async def _start(ui: UI, engine: Engine, client: Client, terminal: Terminal, words: list[str]) -> int:
    parser = Parser(prog=f"dus {ui.name}".strip(), description=ui.help, allow_abbrev=False)
    ui.add_arguments(parser)
    flags = engine.plugins.collect("flags") if ui.opens_session else []
    for flag in flags:
        valued = {"action": "append" if flag.repeats else "store", "metavar": flag.metavar}
        options: dict[str, Any] = valued if flag.metavar else {"action": "store_true"}
        parser.add_argument(*flag.names, dest=flag.key, help=flag.help, default=argparse.SUPPRESS, **options)
    if ui.opens_session:
        parser.add_argument(
            "-c", "--continue", dest="latest", action="store_true", help="continue the last session here"
        )
        parser.add_argument("-s", "--session", dest="resume", metavar="ID", default="", help="continue this session")
    args = parser.parse_intermixed_args(words)
    given = vars(args)
    opening = _opening(terminal) | {key: given[key] for key in ("latest", "resume") if key in given}
    opening["settings"] = {flag.key: given[flag.key] for flag in flags if flag.key in given}
    return await ui.run(Start(engine, client, terminal, args, opening))


def _opening(terminal: Terminal) -> dict[str, Any]:
    return {"folder": str(terminal.folder), "env": dict(terminal.env)}


async def _command(client: Client, terminal: Terminal, words: list[str], uis: dict[str, UI]) -> int | None:
    """None when the words are no command, but a prompt."""
    opening = _opening(terminal) | {"attended": terminal.interactive}
    session = (await client.request("session/open", **opening))["session"]
    commands = await client.request("command/list", session=session)
    if words == ["help"]:
        rows = [[f"dus {name or '[PROMPT]'}", ui.help] for name, ui in sorted(uis.items())]
        table = Table(columns=["", ""], rows=rows + [[f"dus {c['name']}", c["help"]] for c in commands])
        raise HelpWanted(printable(plain(table.model_dump())))
    first_words = {command["name"].split()[0] for command in commands}
    if words[0] not in first_words:
        if len(words) == 1 and (nearest := suggest(words[0], [*first_words, *uis])):
            raise UsageError(f"There is no command '{words[0]}'.{nearest}")
        await client.request("session/detach", session=session)
        client.drain()
        return None
    common = Parser(prog=f"dus {words[0]}", add_help=False, allow_abbrev=False)
    common.add_argument("--json", action="store_true")
    common.add_argument("-s", "--session", default="")
    chosen, words = common.parse_known_args(words)
    named = [c for c in commands if words[: len(c["name"].split())] == c["name"].split()]
    command: dict[str, Any] = max(
        named, key=lambda c: len(c["name"]), default={"stdin": [], "text": [], "resumes": False}
    )
    if "--help" in words or "-h" in words:
        command = {"stdin": [], "text": [], "resumes": False}
    elif chosen.session or command["resumes"]:
        await client.request("session/detach", session=session)
        client.drain()
        resumed = await client.request("session/open", **opening, resume=chosen.session, latest=True)
        session = resumed["session"]
    async with anyio.create_task_group() as group:
        group.start_soon(terminal.cancel_on_interrupt, group.cancel_scope)
        group.start_soon(_attend, client, terminal)
        try:
            piped = command["stdin"] + command["text"] * ("-" in words)
            args = {name: await terminal.read_input() for name in piped}
            output = await client.request("command/run", session=session, words=words, args=args)
        except (DusError, RequestFailed) as error:
            output = error
        group.cancel_scope.cancel()
    if terminal.interrupted.is_set():
        return 130
    for event in client.drain():
        await _tell(terminal, event)
    if isinstance(output, Exception):
        raise output
    return await _print(terminal, output, chosen.json)


async def _attend(client: Client, terminal: Terminal) -> None:
    async for event in client.events:
        if event["type"].endswith(".asked"):
            await client.request("session/answer", session=event["session"], **await terminal.ask(event))
        await _tell(terminal, event)


async def _tell(terminal: Terminal, event: dict[str, Any]) -> None:
    if event["type"] == "notice.given":
        await terminal.say(event["text"])
    elif event["type"] == "view.shown":
        await terminal.say(plain(event["view"]))


async def _print(terminal: Terminal, output: dict[str, Any], as_json: bool) -> int:
    if as_json:
        data = output["view"] if output["data"] is None else output["data"]
        text = "\n".join(map(json.dumps, data if output["lines"] else [data]))
    else:  # a request that the command wrote is printed, to be piped into `dus run -`
        parts = (output["view"] and plain(output["view"]), output["send"], output["draft"])
        text = printable("\n".join(part for part in parts if part))
    await terminal.write(terminal.stdout, text and f"{text}\n")
    return int(output["status"])
