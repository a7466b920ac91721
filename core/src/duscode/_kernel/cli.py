"""The command line: the first word names a front end or a command."""

import argparse
import asyncio
import gc
import os
import signal
from collections.abc import Sequence
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

import anyio

from duscode._kernel.engine import Engine, open_engine
from duscode.commands import HelpWanted, Parser
from duscode.errors import DusError, UsageError
from duscode.protocol import Client, NoDaemon, RequestFailed, connect_in_process, connect_to_daemon
from duscode.terminal import UI, HandBack, Start, Terminal
from duscode.typeahead import Typeahead
from duscode.views import printable

_ALIASES = {"-h": "help", "--help": "help", "--version": "version"}


def run_here(argv: Sequence[str], typeahead: Typeahead | None = None, declined: str = "") -> int:
    async def main() -> int:
        terminal = Terminal(Path(os.environ.get("PWD", "/")), dict(os.environ))
        terminal.typeahead, terminal.declined = typeahead, declined
        try:
            terminal.folder = Path.cwd()
        except FileNotFoundError:
            await terminal.say("dus: the current folder no longer exists. Change to one that does.")
            return 2
        loop = asyncio.get_running_loop()
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if (number, signal.getsignal(number)) != (signal.SIGHUP, signal.SIG_IGN):  # as under nohup
                loop.add_signal_handler(number, terminal.interrupted.set)
        loop.call_later(0.5, _collect_garbage_again)
        async with open_engine(terminal.env) as engine:
            status = await execute(engine, terminal, argv)
        if terminal.lost:
            await terminal.say(f"dus: Standard output could not be written: {terminal.lost}.")
        return 1 if terminal.lost else status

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
                from duscode._kernel.cli_commands import run_command

                status = await run_command(engine, client, terminal, words, uis)
                if status is not None:
                    return status
            if terminal.remote:
                raise HandBack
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
    if terminal.remote and not ui.relayed:
        raise HandBack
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
    try:
        args, between_flags = parser.parse_known_args(words)
        if between_flags:  # only then, since it takes 2 ms
            args = parser.parse_intermixed_args(words)
    except UsageError as error:
        if ui.misused:
            await ui.misused(terminal, words, error)
        raise
    given = vars(args)
    opening = terminal.opening | {key: given[key] for key in ("latest", "resume") if key in given}
    opening["settings"] = {flag.key: given[flag.key] for flag in flags if flag.key in given}
    async with AsyncExitStack() as stack:
        if ui.joins_daemon:
            try:
                client = await stack.enter_async_context(connect_to_daemon(terminal.env))
            except NoDaemon as absent:
                terminal.declined = absent.declined
        return await ui.run(Start(engine, client, terminal, args, opening))
