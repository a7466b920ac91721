"""The window's page: sessions, approvals, team and settings, served by the daemon."""

from duscode.api import Command, Session, hook


@hook
def commands(session: Session) -> list[Command]:
    from duscode_webui.address import COMMAND

    return [COMMAND]
