"""A team's shell commands, run on the events of the loop."""

from pathlib import Path
from typing import Literal

from duscode.api import Call, Session, Settings, Task, hook

Moment = Literal["beforeTask", "beforeCall", "afterEdit", "afterCall", "beforeFinish", "afterTask"]


def _at(moment: Moment, session: Session, call: Call | None = None) -> object:
    """Costs a look-up where there are no scripts."""
    if not session.settings.values.get("scripts", {}).get(moment) or (call and call.origin != "model"):
        return None
    from duscode_scripts.running import run_scripts

    return run_scripts(moment, session, call)


@hook
def settings_models() -> type[Settings]:
    from duscode_scripts.settings import ScriptSettings

    return ScriptSettings


@hook
def trusted_files(session: Session) -> list[Path]:
    return sorted(path for path in (session.checkout.root / ".duscode/scripts").rglob("*") if path.is_file())


@hook
def before_task(task: Task) -> object:
    return _at("beforeTask", task.session)


@hook
def before_call(call: Call) -> object:
    return _at("beforeCall", call.session, call)


@hook(tryfirst=True)  # so that what a formatter does counts as part of the edit
def after_call(call: Call) -> object:
    if not call.session.settings.values.get("scripts") or call.origin != "model":
        return None
    from duscode_scripts.running import after_call

    return after_call(call)


@hook
def before_finish(task: Task) -> object:
    return _at("beforeFinish", task.session)


@hook(trylast=True)
def after_task(task: Task) -> object:
    return _at("afterTask", task.session)
