"""The bash tool, with background jobs and the analysis of commands."""

from typing import Any

from duscode.api import Deferred, Service, Session, Tool, hook
from duscode.contracts import Commands


@hook
def tools() -> list[Tool[Any]]:
    return [Deferred("bash", "duscode_shell.bash", listing="always"), Deferred("job", "duscode_shell.jobs")]


@hook
def services() -> Service:
    def make(session: Session) -> Commands:
        from duscode_shell.bash import SessionCommands

        return SessionCommands(session)

    return Service(Commands, make)
