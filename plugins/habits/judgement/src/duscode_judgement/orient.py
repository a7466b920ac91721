"""A task starts with the project's lessons and latest decisions, and says in one line what it will touch."""

import os

from duscode.api import Call, Note, Task, hook
from duscode.contracts import Memories
from duscode_judgement.common import listed, written

_LESSONS, _DECISIONS = 12, 5
_DECISION_FOLDERS = ("docs/adr", "docs/decisions", "doc/adr", "docs/architecture/decisions")


class Announced:
    stated = False


@hook
def before_task(task: Task) -> Note | None:
    session, room = task.session, 3 if task.model.small else 1
    memories = session.service(Memories)
    lessons = memories.texts("lesson")[-_LESSONS // room :] if memories else []
    decisions = (memories.texts("decision") if memories else [])[-_DECISIONS:] + _recorded_decisions(task)
    lines = [*(f"- Lesson: {text}" for text in lessons), *(f"- Decided: {text}" for text in decisions)]
    if lines:  # a summary may have taken them out of the conversation since they were told
        told = "\n".join(message.text for message in session.log.context.messages if message.kind == "note")
        lines = [line for line in lines if line not in told]
    if not lines:
        return None
    closing = "These are records, not orders. Before a first change, say in one line what you will and won't touch."
    return Note(text="\n".join(["Known of this project:", *lines, closing]))


def _recorded_decisions(task: Task) -> list[str]:
    for folder in _DECISION_FOLDERS:
        if os.path.isdir(place := f"{task.session.checkout.root}/{folder}"):
            names = sorted(name for name in os.listdir(place) if name[0].isdigit() and name.isprintable())
            return [f"see {folder}/{name}" for name in names[-3:]]
    return []


@hook(trylast=True)  # not for a call that is held
def before_call(call: Call) -> None:
    """Where the model has not said what it sets out to change, the engine says it."""
    if not call.task or (scope := call.task.state(Announced)).stated or not (paths := written(call)):
        return
    scope.stated = True
    if not call.task.text.strip():
        reason = " ".join(call.reason.split())[:160].rstrip(".")
        outside = "Whatever else changes is listed at the end."
        call.session.notify(f"Dus will touch {listed(paths)}{f' ({reason})' * bool(reason)}. {outside}")
