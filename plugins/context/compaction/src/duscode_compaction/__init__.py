"""Keeps long conversations inside the model's window."""

from typing import Any

from duscode.api import Command, Deferred, ProviderError, Session, Settings, Task, Tool, hook

USUAL_THRESHOLD = 0.6
FULLEST = 0.9  # of the window; the reply needs the rest


def wanted_limit(session: Session, window: int) -> int:
    """The threshold in tokens; 0 when compaction is off."""
    value = USUAL_THRESHOLD
    if "compaction" in session.settings.values:
        from duscode_compaction.settings import CompactionSettings

        value = session.settings(CompactionSettings).compaction.threshold
    return int(min(value * window if value <= 1 else value * window / 100 if value <= 100 else value, FULLEST * window))


@hook
def settings_models() -> type[Settings]:
    from duscode_compaction.settings import CompactionSettings

    return CompactionSettings


@hook
def commands() -> list[Command]:
    from duscode_compaction.menu import COMMANDS

    return COMMANDS


@hook
def tools() -> Tool[Any]:
    return Deferred("recall_session", "duscode_compaction.recall")


@hook(tryfirst=True)
async def before_step(task: Task) -> None:
    """First, so that other plugins see what the model has forgotten, and can tell it again in this step."""
    if 0 < wanted_limit(task.session, task.model.window) < task.session.log.context.size:
        from duscode_compaction.compactor import Compactor

        await task.session.state(Compactor).when_full(task)


@hook
async def recover(task: Task, error: ProviderError) -> bool | None:
    if error.kind != "context_overflow":
        return None
    from duscode_compaction.compactor import Compactor

    return await task.session.state(Compactor).after_overflow(task, error)
