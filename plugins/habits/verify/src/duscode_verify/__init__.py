"""The verification gate: runs the project's checks, and shows the Proof of Work."""

from typing import TYPE_CHECKING, Any

from duscode.api import (
    Allow,
    Call,
    Command,
    Continue,
    Deferred,
    Effect,
    Finding,
    Health,
    Rule,
    Service,
    Session,
    Settings,
    Task,
    Tool,
    hook,
)
from duscode.contracts import Checks
from duscode.effects import only_reads

if TYPE_CHECKING:
    from duscode_verify.gate import Gate
    from duscode_verify.running import Job

TOOL = "check"


class Watch:
    """What the gate knows of a task before it has loaded."""

    def __init__(self) -> None:
        self.settings: dict[str, Any] = {}  # as at the start, whatever the task does to them
        self.calls: list[Call] = []  # those that may have changed something
        self.gate: Gate | None = None


class Jobs(dict[str, "Job"]):
    """The checks that the gate has asked for. The tool runs nothing else, so the model cannot use it."""


@hook
def settings_models() -> type[Settings]:
    from duscode_verify.settings import VerifySettings

    return VerifySettings


@hook
def tools() -> Tool[Any]:
    return Deferred(TOOL, "duscode_verify.running", listing="unlisted")


@hook
def permission_rules() -> Rule:
    return _approved_checks


def _approved_checks(effect: Effect, call: Call) -> Allow | None:
    if call.origin != "check" or call.name != TOOL:
        return None
    job = call.session.state(Jobs).get(call.args.get("job", ""))
    return Allow("you approved this project's checks") if job and job.approved else None


@hook
def services() -> Service:
    def make(session: Session) -> Checks:
        from duscode_verify.commands import SessionChecks

        return SessionChecks(session)

    return Service(Checks, make)


@hook
def commands() -> list[Command]:
    from duscode_verify.commands import COMMANDS

    return COMMANDS


@hook
async def health(session: Session) -> Health:
    from duscode_verify.commands import report_health

    return await report_health(session)


@hook
def before_task(task: Task) -> None:
    task.state(Watch).settings = task.session.settings.values


@hook
def after_call(call: Call) -> None:
    ran = call.result and call.result.status in ("ok", "error", "stopped")
    acts = call.changed or not only_reads(call.effects)
    if call.task and call.origin != "check" and ran and acts:
        call.task.state(Watch).calls.append(call)


@hook(trylast=True)  # after plugins that may still change files
async def before_finish(task: Task) -> list[Finding | Continue]:
    if not (task.state(Watch).calls or task.files):
        return []
    from duscode_verify.finishing import finish

    return await finish(task)


@hook(trylast=True)
async def after_task(task: Task) -> None:
    if task.files or task.state(Watch).gate:
        from duscode_verify.proof import show_proof

        await show_proof(task)
