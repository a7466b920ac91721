"""Acme's own habit, tool and model provider. Every start of dus imports this module, so keep it light."""

from duscode.api import Habit, Secret, Session, hook
from duscode_acme import changelog
from duscode_acme.gateway import KEY, Gateway
from duscode_acme.owners import CodeOwners


@hook
def habits() -> Habit:
    return Habit("changelog", "A change to the code comes with a line in the changelog.", changelog)


@hook
def tools() -> CodeOwners:
    return CodeOwners()


@hook
def providers(session: Session) -> Gateway:
    return Gateway(session)


@hook
def secrets(session: Session) -> Secret | None:
    """Keeps the key out of logs, and out of the environment of commands."""
    return Secret(session.env[KEY]) if KEY in session.env else None
