"""Workers with their own context, and parallel attempts at one task."""

from typing import TYPE_CHECKING, Any

from duscode.api import (
    Act,
    Call,
    Command,
    Confirm,
    Deferred,
    Effect,
    Event,
    Health,
    Rule,
    Section,
    Session,
    Settings,
    Stop,
    Task,
    Text,
    Tool,
    Verdict,
    hook,
)

if TYPE_CHECKING:
    from duscode_workers.running import Worker

MERGE = "merge a worker's branch"


class Role:
    """In a worker's session, which worker it is."""

    worker: "Worker | None" = None


@hook
def settings_models() -> type[Settings]:
    from duscode_workers.settings import WorkerSettings

    return WorkerSettings


@hook
def tools(session: Session) -> list[Tool[Any]]:
    module = "duscode_workers.delegating"
    offered = Deferred("workers", module, session), Deferred("attempts", module), Deferred("merge_worker", module)
    return [] if session.owner else [*offered]


@hook
def commands() -> list[Command]:
    from duscode_workers.user_commands import COMMANDS

    return COMMANDS


@hook
def permission_rules() -> Rule:
    return _rule


def _rule(effect: Effect, call: Call) -> Verdict | None:
    if isinstance(effect, Act) and effect.name == MERGE:
        return Confirm("merging a worker's branch always asks")
    worker = call.session.state(Role).worker
    return worker.judge(effect, call) if worker else None


@hook
def prompt_sections(session: Session) -> Section | None:
    worker = session.state(Role).worker
    return Section(worker.briefing, 60) if worker else None


@hook
def before_step(task: Task) -> Stop | None:
    worker = task.session.state(Role).worker
    return worker.limit_reached(task) if worker else None


@hook
def before_approval(call: Call) -> Text | None:
    worker = call.session.state(Role).worker
    return Text(text=f"Asked by the worker {worker.name}.") if worker else None


@hook
def on_event(session: Session, event: Event) -> None:
    """A session's change of mode or rules holds for its workers at once."""
    if event.type == "settings.changed":
        for other in list(session.engine.sessions.values()):
            if other.owner is session and (worker := other.state(Role).worker):
                other.configure(**worker.settings())


@hook
def health(session: Session) -> list[Health]:
    from duscode_workers.kinds import load_kinds

    kinds, problems = load_kinds(session)
    return [Health("Workers", not problems, " ".join(problems) or f"kinds: {', '.join(kinds)}")]
