"""dus ui: the app window, the tray icon and notifications."""

from argparse import SUPPRESS
from functools import partial

from duscode.api import UI, Command, Health, Session, Start, hook
from duscode.commands import Parser


@hook
def uis() -> list[UI]:
    return [
        UI("ui", "Open the window, and start the daemon if needed", _open, _add_arguments, opens_session=False),
        UI("show", "Raise the window", partial(_signal, "show"), opens_session=False),
        UI("toggle", "Show the window, or hide it", partial(_signal, "toggle"), opens_session=False),
    ]


@hook
def commands(session: Session) -> list[Command]:
    from duscode_desktop.preferences import COMMAND

    return [COMMAND]


@hook
def health(session: Session) -> Health:
    from duscode_desktop.window import find_browser

    found = find_browser("", session.env)
    return Health(
        "App window", True if found else None, found or "no Chromium on PATH, so `dus ui` opens a browser tab"
    )


def _add_arguments(parser: Parser) -> None:
    parser.add_argument("--hidden", action="store_true", help="start in the tray, with no window")
    parser.add_argument("-s", "--session", metavar="ID", default="", help="show this session")
    parser.add_argument("--quit", action="store_true", help="close the window and the tray icon; work goes on")
    parser.add_argument("--stay", action="store_true", help=SUPPRESS)  # be the process that keeps them


async def _open(start: Start) -> int:
    from duscode_desktop.launching import open_window

    return await open_window(start)


async def _signal(verb: str, start: Start) -> int:
    from duscode_desktop.launching import signal

    return await signal(verb, start)
