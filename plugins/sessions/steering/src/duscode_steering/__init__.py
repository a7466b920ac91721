"""Messages sent during a task: triage, and a queue that survives a restart."""

from pathlib import Path

from duscode.api import Command, Event, Session, Settings, Task, User, hook
from duscode.events import Intent


class Used:
    """Whether the session has had a waiting message. Until then, this plugin loads nothing."""

    yes = False


def queue_file(session: Session) -> Path:
    return session.engine.places.data / "queues" / f"{session.id}.json"


@hook
def settings_models() -> type[Settings]:
    from duscode_steering.settings import SteeringSettings

    return SteeringSettings


@hook
def commands() -> list[Command]:
    from duscode_steering.queue import COMMANDS

    return list(COMMANDS)


@hook
def open_session(session: Session) -> None:
    if session.log.kept and queue_file(session).exists():
        from duscode_steering.keeping import keeper

        keeper(session).restore()


@hook
def on_event(session: Session, event: Event) -> None:
    if event.type == "inbox.changed":
        from duscode_steering.triage import begin_triage

        session.state(Used).yes = True
        begin_triage(session)
    elif event.type == "task.ended" and session.state(Used).yes:
        from duscode_steering.triage import end_triage

        end_triage(session)
    if event.type in ("inbox.changed", "message.left", "task.ended") and session.state(Used).yes:
        from duscode_steering.keeping import keeper

        keeper(session).follow(event)


@hook
def before_message(session: Session, message: User) -> None:
    if session.state(Used).yes:
        from duscode_steering.keeping import keeper

        keeper(session).reattach(message)


@hook(trylast=True)
async def triage(task: Task, message: User) -> Intent | None:
    from duscode_steering.triage import verdict

    return await verdict(task, message)
