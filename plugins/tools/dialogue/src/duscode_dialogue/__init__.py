"""The plan, questions to the user, and a periodic restatement of the task."""

import os
from typing import Any

from duscode.api import Deferred, Note, Service, Session, Task, Tool, hook
from duscode.contracts import Index, Plan
from duscode.views import MARKS

RESTATE_EVERY = 12  # steps


class SessionPlan:
    def __init__(self, session: Session) -> None:
        self._session = session

    def steps(self) -> list[tuple[str, str]]:
        """A plan that an earlier task finished is no plan any more."""
        plans, task = self._session.log.facts("plan"), self._session.task
        steps = [(state, text) for state, text in plans[-1]["steps"]] if plans else []
        stale = steps and task and plans[-1]["task"] != task.id and all(state == "done" for state, _ in steps)
        return [] if stale else steps


@hook
def tools() -> list[Tool[Any]]:
    return [
        Deferred("plan", "duscode_dialogue.plan", listing="everyday"),
        Deferred("ask_user", "duscode_dialogue.talk", listing="everyday"),
        *(Deferred(name, "duscode_dialogue.talk") for name in ("now", "echo")),
    ]


@hook
def services() -> Service:
    return Service(Plan, SessionPlan)


@hook
async def before_step(task: Task) -> Note | None:
    """Cheaper models drift on long tasks, so they are reminded."""
    if not task.steps or task.steps % RESTATE_EVERY:
        return None
    room = 200 if task.model.small else 600
    lines = [f"The task is still: {_shortened(task.message.text, room)}"]
    steering = [m for m in task.session.log.context.messages if m.kind == "user" and m.id > task.id]
    lines += [f"The user added: {_shortened(message.text, room // 2)}" for message in steering[-3:]]
    lines += [f"{MARKS[state]} {text}" for state, text in SessionPlan(task.session).steps()]
    index = task.session.service(Index)
    outline = (index and await index.outline()) or _top_level(task)
    return Note(text="\n".join([*lines, f"The project: {_shortened(outline, room)}"]))


def _top_level(task: Task) -> str:
    with os.scandir(task.session.folder) as entries:
        return " ".join(sorted(e.name + "/" * e.is_dir() for e in entries if not e.name.startswith(".")))


def _shortened(text: str, room: int) -> str:
    return text if len(text) <= room else f"{text[:room]}…"
