"""A real browser for the model, through agent-browser."""

import shutil
from typing import Any

from duscode.api import Act, Call, Confirm, Deferred, Effect, Health, Rule, Session, Tool, hook

PRIVATE = "browse a private network"


def program(session: Session) -> str | None:
    return shutil.which("agent-browser", path=session.env.get("PATH"))


@hook
def tools(session: Session) -> Tool[Any] | None:
    return Deferred("browser", "duscode_browser.tool") if program(session) else None


@hook
def permission_rules() -> Rule:
    def private_networks_ask(effect: Effect, call: Call) -> Confirm | None:
        private = isinstance(effect, Act) and effect.name == PRIVATE
        return Confirm("the address is on a private network") if private else None

    return private_networks_ask


@hook
def health(session: Session) -> Health:
    if found := program(session):
        return Health("Browser", True, found, "tools")
    advice = "`npm install -g agent-browser && agent-browser install` adds it"
    return Health("Browser", None, f"the tool is not offered, because agent-browser is not on PATH; {advice}", "tools")
