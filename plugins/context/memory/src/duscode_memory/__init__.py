"""Standing instructions, project lessons and decisions."""

from typing import Any

from duscode.api import Command, Deferred, Event, Note, Section, Service, Session, Task, Tool, hook
from duscode.contracts import Memories
from duscode.events import Answered, Asked
from duscode_memory.store import Store

_HEADING = "The user's standing instructions, from earlier tasks:"


class OpenChoices(dict[str, Asked]):
    """The questions that the model has put to the user, whose answers are decisions."""


@hook
def services() -> Service:
    return Service(Memories, Store)


@hook
def tools() -> Tool[Any]:
    return Deferred("remember", "duscode_memory.commands")


@hook
def commands() -> list[Command]:
    from duscode_memory.commands import COMMANDS

    return COMMANDS


@hook
def prompt_sections(session: Session) -> Section | None:
    texts = Store(session).texts("instruction")
    if texts or session.log.facts("memory"):
        session.remember("memory", texts)
    return Section("\n- ".join([_HEADING, *texts]), 30, "Memory") if texts else None


@hook
def before_task(task: Task) -> Note | None:
    """The prompt is frozen, so what changed since is told in a note."""
    session = task.session
    texts, told = Store(session).texts("instruction"), [list[str](), *session.log.facts("memory")][-1]
    if texts == told:
        return None
    session.remember("memory", texts)
    lines = [f"A standing instruction of the user's: {text}" for text in texts if text not in told]
    lines += [f"The user withdrew this instruction: {text}" for text in told if text not in texts]
    return Note(text="\n".join(lines)) if lines else None


@hook
def on_event(session: Session, event: Event) -> None:
    if event.type == "question.asked" and isinstance(event, Asked) and event.call and event.options:
        session.state(OpenChoices)[event.id] = event
    elif event.type == "question.answered" and isinstance(event, Answered):
        question, answer = session.state(OpenChoices).pop(event.id, None), event.answer
        if question and answer and not question.secret:
            chosen = [option.label for option in question.options if option.id == answer.option]
            if said := ". ".join(filter(None, [*chosen, answer.text])):
                Store(session).add("decision", f"{question.title[:250]} {said[:240]}")
