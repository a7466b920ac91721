"""dus: the interactive terminal front end."""

from duscode.api import UI, Settings, Start, hook
from duscode.commands import Parser


@hook
def uis() -> list[UI]:
    return [
        UI("", "Work with Dus in this terminal", _run, _add_arguments, joins_daemon=True),
        UI("completion", "Print the completion script for bash, zsh or fish", _complete, _add_shell, False),
    ]


@hook
def settings_models() -> type[Settings]:
    from duscode_repl.settings import ReplSettings

    return ReplSettings


def _add_arguments(parser: Parser) -> None:
    parser.add_argument("prompt", nargs="*", metavar="PROMPT", help="the first message")


def _add_shell(parser: Parser) -> None:
    parser.add_argument("shell", choices=["bash", "zsh", "fish"])
    parser.add_argument("--line", help="print what may complete this command line; the scripts call this")


async def _run(start: Start) -> int:
    from duscode_repl.run import run

    return await run(start)


async def _complete(start: Start) -> int:
    from duscode_repl.completion import run

    return await run(start)
