"""Records what each task changes, and puts it back."""

import os
from typing import TYPE_CHECKING

import anyio

from duscode.api import Call, Command, Health, Note, Service, Session, Settings, Task, hook
from duscode.api import Group as Group
from duscode.contracts import Modes, Snapshots
from duscode.effects import only_reads

if TYPE_CHECKING:
    from duscode_undo.recorder import Recorder

HEAD_START = 0.2  # seconds, in which a request gets on its way before a snapshot is taken ahead


class Recording:
    """A task's recorder, once it has needed one."""

    def __init__(self) -> None:
        self.recorder: Recorder | None = None
        self.all: list[Recorder] = []


@hook
def settings_models() -> type[Settings]:
    from duscode_undo.settings import UndoSettings

    return UndoSettings


@hook
def services() -> Service:
    def make(session: Session) -> Snapshots:
        from duscode_undo.service import SessionSnapshots

        return SessionSnapshots(session)

    return Service(Snapshots, make)


@hook
def commands() -> list[Command]:
    from duscode_undo.menu import COMMANDS

    return COMMANDS


@hook
async def health(session: Session) -> Health:
    from duscode_undo.menu import report_health

    return await report_health(session)


@hook
def before_task(task: Task) -> list[Note]:
    """Tells the model of restores, also of those that another process made."""
    task.spawn(_look_ahead, task)
    if not task.session.log.facts("undo") or not os.path.isdir(task.session.engine.places.state / "undo"):
        return []
    from duscode_undo.records import notes_on_restores

    return notes_on_restores(task.session)


async def _look_ahead(task: Task) -> None:
    """Most tasks come to a command, so its snapshot is taken while the model thinks."""
    steps = -1
    while steps != task.steps:  # quick steps leave no time to spare
        steps = task.steps
        await anyio.sleep(HEAD_START)
    session, modes = task.session, task.session.service(Modes)
    only_looks = (modes and modes.current == "plan") or (session.owner and session.owner.checkout is session.checkout)
    if not only_looks and not task.state(Recording).recorder:
        from duscode_undo.recorder import recorder_of

        await recorder_of(task).prepare(on_spec=True)


@hook(trylast=True)
async def before_call(call: Call) -> None:
    if call.task and call.origin != "user" and not only_reads(call.effects):
        from duscode_undo.recorder import recorder_of

        await recorder_of(call.task).begin(call)


@hook(tryfirst=True)
async def after_call(call: Call) -> None:
    if call.task and (recorder := call.task.state(Recording).recorder):
        await recorder.end(call)


@hook(tryfirst=True)
async def after_task(task: Task) -> None:
    for recorder in task.state(Recording).all:
        await recorder.finish()
