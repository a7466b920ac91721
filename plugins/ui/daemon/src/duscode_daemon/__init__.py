"""The daemon: owns sessions, so that work goes on when the terminal closes."""

from argparse import SUPPRESS

from duscode.api import UI, Args, Command, Health, Output, Reply, Session, Settings, Start, end_marked, hook
from duscode.commands import Parser
from duscode.messages import Fact


@hook
def settings_models() -> type[Settings]:
    from duscode_daemon.settings import DaemonSettings

    return DaemonSettings


@hook
def uis() -> UI:
    return UI("daemon", "Run the daemon here; or start, stop or restart it", _run, _add_arguments, opens_session=False)


@hook
def commands() -> Command:
    return Command("ping", "Show the daemon's version and sessions, and the models that it can use", _ping)


@hook
async def health(session: Session) -> Health:
    from duscode_daemon.report import health

    return await health(session)


@hook
def open_session(session: Session) -> None:
    if session.engine.resident:
        from duscode_daemon.upkeep import note_use

        note_use(session.project)
    if session.log.kept and _was_cut_off(session):
        end_marked(f"{session.id}/")  # what a killed dus left running would work against the session that goes on


def _was_cut_off(session: Session) -> bool:
    for entry in reversed(session.log.entries.values()):
        if isinstance(entry, Reply) and entry.calls:
            return True
        if isinstance(entry, Fact) and entry.name == "event" and entry.data.get("type") == "task.ended":
            break
    return False


def _add_arguments(parser: Parser) -> None:
    parser.add_argument(
        "action",
        nargs="?",
        choices=["start", "stop", "restart", "install", "uninstall"],
        help="start runs it in the background; install keeps it up with a systemd user unit",
    )
    parser.add_argument("--force", action="store_true", help="stop or restart even though tasks are running")
    parser.add_argument("--inherit", help=SUPPRESS)  # the descriptors that it keeps across a restart


async def _run(start: Start) -> int:
    from duscode_daemon.control import run

    return await run(start)


async def _ping(session: Session, args: Args) -> Output:
    from duscode_daemon.report import ping

    return await ping(session)
