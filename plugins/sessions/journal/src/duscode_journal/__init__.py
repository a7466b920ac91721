"""The project's journal of tasks, and dus why."""

from duscode.api import Call, Command, Event, Read, Session, Settings, Task, hook


class Happened:
    def __init__(self) -> None:
        self.calls: list[Call] = []
        self.events: list[Event] = []


_KEPT = frozenset({"model.chosen", "message.added", "question.asked", "approval.asked", "question.answered"})


@hook
def settings_models() -> type[Settings]:
    from duscode_journal.settings import JournalSettings

    return JournalSettings


@hook
def commands() -> list[Command]:
    from duscode_journal.why import COMMANDS

    return COMMANDS


@hook
def on_event(session: Session, event: Event) -> None:
    if event.type in _KEPT and session.task:
        session.task.state(Happened).events.append(event)


@hook
def after_call(call: Call) -> None:
    if call.task and (call.changed or not all(isinstance(effect, Read) for effect in call.effects)):
        call.task.state(Happened).calls.append(call)


@hook(trylast=True)
async def after_task(task: Task) -> None:
    if task.routed and task.session.settings.values.get("journal", True):
        from duscode_journal.writing import write_entry

        await write_entry(task)
