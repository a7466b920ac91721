"""dus run and dus send: one task without a terminal, here or in the daemon."""

from duscode.api import UI, Start, Terminal, UsageError, hook
from duscode.commands import Parser
from duscode.terminal import HandBack, holds


@hook
def uis() -> list[UI]:
    return [
        UI("run", "Carry out one task, without a terminal", _run, _add_arguments, relayed=True, misused=_misused),
        UI("send", "Carry out one task in the daemon", _send, _add_arguments, relayed=True, misused=_misused),
    ]


def _add_arguments(parser: Parser) -> None:
    parser.add_argument("prompt", nargs="*", metavar="PROMPT", help="the task; - reads it from standard input")
    parser.add_argument("--json", action="store_true", help="print one event a line")
    parser.add_argument("--require-verified", action="store_true", help="exit 3 if changes could not be verified")


async def _misused(terminal: Terminal, words: list[str], error: UsageError) -> None:
    if "--json" in words[: words.index("--") if "--" in words else None]:
        from duscode_headless.run import print_failure

        await print_failure(terminal, error)


async def _run(start: Start) -> int:
    if start.terminal.remote and not holds(start.engine, start.opening):
        raise HandBack  # only a session that the daemon has open must be reached there
    from duscode_headless.run import run

    return await run(start)


async def _send(start: Start) -> int:
    from duscode_headless.run import run

    return await run(start, in_daemon=True)
