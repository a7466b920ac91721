"""Skills: instructions in SKILL.md files, loaded when a task needs them."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from duscode.api import Command, Note, Rule, Section, Session, Task, Tool, User, hook

if TYPE_CHECKING:
    from duscode_skills.library import Library


def homes(session: Session) -> Iterator[Path]:
    """The folders that hold skills, lowest precedence first."""
    root = session.checkout.root
    for folder in (f"{session.engine.places.user}/.agents", f"{root}/.claude", f"{root}/.agents"):
        if os.path.isdir(f"{folder}/skills"):
            yield Path(folder, "skills")


class _Found:
    library: "Library | None" = None


def _look(session: Session) -> "Library | None":
    """Reads the skills again. Without any, nothing more of this plugin is imported."""
    found = session.state(_Found)
    found.library = None
    if folders := list(homes(session)):
        from duscode_skills.library import Library

        found.library = Library(session, folders)
    return found.library


@hook
def before_message(session: Session, message: User) -> None:
    if library := _look(session):
        library.attach_if_called(message)


@hook
def tools(session: Session) -> Tool[Any] | None:
    library = session.state(_Found).library or _look(session)
    return library.tool() if library and library.skills else None


@hook
def prompt_sections(session: Session) -> Section | None:
    library = session.state(_Found).library
    return Section(library.announce(afresh=True), 70) if library else None


@hook
def before_task(task: Task) -> Note | None:
    library = task.session.state(_Found).library
    return Note(text=text) if library and (text := library.announce(afresh=False)) else None


@hook
def permission_rules(session: Session) -> Rule | None:
    library = session.state(_Found).library
    return library.rule if library else None


@hook(trylast=True)  # so that a skill's name never takes over another command's
def commands(session: Session) -> list[Command]:
    from duscode_skills.calling import commands_for

    return commands_for(_look(session))
