"""The permission modes."""

from typing import Literal

from pydantic import Field

from duscode.api import (
    Allow,
    Call,
    Deny,
    Effect,
    Flag,
    Offer,
    Read,
    Rule,
    Service,
    Session,
    Settings,
    Verdict,
    hook,
)
from duscode.contracts import Modes

Mode = Literal["plan", "ask", "workspace", "auto"]


class ModeSettings(Settings):
    mode: Mode = Field("ask", description="How much Dus may do without asking")


class SessionModes:
    def __init__(self, session: Session) -> None:
        self._session = session

    @property
    def current(self) -> Mode:
        return self._session.settings(ModeSettings).mode


@hook
def settings_models() -> type[Settings]:
    return ModeSettings


@hook
def flags() -> Flag:
    return Flag(("--mode",), "mode", "how much runs without asking: plan, ask, workspace or auto", "MODE")


@hook
def services() -> Service:
    return Service(Modes, SessionModes)


@hook
def permission_rules() -> Rule:
    return _by_mode


@hook
def before_approval(call: Call) -> Offer:
    return Offer("Approve, and switch to auto", "", lambda: call.session.configure(mode="auto"), "--mode auto")


def _by_mode(effect: Effect, call: Call) -> Verdict | None:
    session = call.session
    mode = session.settings(ModeSettings).mode
    if mode == "auto":
        return Allow("auto mode")
    if isinstance(effect, Read):
        free = any(map(effect.path.is_relative_to, (session.checkout.root, session.output_folder)))
        return Allow("reading is free") if free else None
    return Deny("plan mode changes nothing") if mode == "plan" else None
