"""dus run: one task without a terminal."""

from duscode.api import UI, Start, hook
from duscode.commands import Parser


@hook
def uis() -> UI:
    return UI("run", "Carry out one task, without a terminal", _run, _add_arguments)


def _add_arguments(parser: Parser) -> None:
    parser.add_argument("prompt", nargs="*", metavar="PROMPT", help="the task; - reads it from standard input")
    parser.add_argument("--json", action="store_true", help="print one event a line")
    parser.add_argument("--require-verified", action="store_true", help="exit 3 if changes could not be verified")


async def _run(start: Start) -> int:
    from duscode_headless.run import run

    return await run(start)
