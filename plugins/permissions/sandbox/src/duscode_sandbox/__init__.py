"""Confines commands with bubblewrap."""

from typing import TYPE_CHECKING, Any

from duscode.api import (
    Act,
    Call,
    Confirm,
    Deferred,
    Deny,
    Effect,
    Health,
    Launch,
    Note,
    Reach,
    Rule,
    Run,
    Service,
    Session,
    Settings,
    Tool,
    Verdict,
    hook,
)
from duscode.contracts import Modes, Sandbox

if TYPE_CHECKING:
    from duscode_sandbox.box import Box


def _box(session: Session) -> "Box":
    from duscode_sandbox.box import Box

    return session.state(Box, lambda: Box(session))


@hook
def settings_models() -> type[Settings]:
    from duscode_sandbox.settings import SandboxSettings

    return SandboxSettings


@hook
def services() -> Service:
    return Service(Sandbox, _box)


@hook
def tools() -> Tool[Any]:
    return Deferred("connect", "duscode_sandbox.connect", listing="unlisted")


@hook
def permission_rules() -> Rule:
    return _guard


async def _guard(effect: Effect, call: Call) -> Verdict | None:
    if isinstance(effect, Reach) and effect.local and effect.port:
        from duscode_sandbox.ports import is_ours

        return Deny("Duscode's own server is never reachable") if is_ours(effect.port) else None
    from duscode_sandbox.settings import SandboxSettings

    if call.session.settings(SandboxSettings).sandbox != "always" or call.origin == "user":
        return None
    from duscode.programs import Deed

    if isinstance(effect, Act) and effect.name == Deed.UNSANDBOXED:
        return Confirm(f"it would {effect.name}")
    if isinstance(effect, Run) and effect.extent == "anything" and await _box(call.session).problem():
        return Confirm("your settings always want the sandbox, and there is none")
    return None


@hook(trylast=True)
async def confine(session: Session, launch: Launch) -> None:
    if launch.sandbox == "none":
        return
    if _is_due(session, launch):
        await _box(session).confine(launch)
    elif launch.mounts:
        await _box(session).only_mount(launch)


def _is_due(session: Session, launch: Launch) -> bool:
    if launch.sandbox != "by_mode":
        return True
    from duscode_sandbox.settings import SandboxSettings

    always, call = session.settings(SandboxSettings).sandbox == "always", launch.call
    if call and call.decision:
        return not call.approved and call.origin != "user" and (always or call.decision.contained)
    modes = session.service(Modes)
    return always or bool(modes and modes.current == "workspace")


@hook
def after_call(call: Call) -> Note | None:
    if call.origin != "model" or not call.result or call.name not in ("bash", "job"):
        return None
    box = call.session.state(Used).box
    return box.explain(call) if box else None


class Used:
    """Set once something was confined, so that other sessions pay nothing."""

    box: "Box | None" = None


@hook
async def health(session: Session) -> Health:
    if problem := await _box(session).problem(quietly=True):
        return Health("Sandbox", None if "switched off" in problem else False, problem, "sandbox")
    return Health("Sandbox", True, "bubblewrap confines commands", "sandbox")
