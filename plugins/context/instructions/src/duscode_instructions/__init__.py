"""Reads the instruction files of Duscode and of other tools."""

from collections.abc import Iterator
from pathlib import Path

from duscode.api import Call, Command, Health, Note, Read, Section, Session, Settings, Task, Write, hook
from duscode.contracts import InstructionReader
from duscode_instructions.readers import READERS
from duscode_instructions.telling import Teller


@hook
def settings_models() -> type[Settings]:
    from duscode_instructions.settings import InstructionSettings

    return InstructionSettings


@hook
def instruction_readers() -> list[InstructionReader]:
    return READERS


@hook
def commands() -> list[Command]:
    from duscode_instructions.menu import COMMANDS

    return COMMANDS


@hook
async def health(session: Session) -> Health:
    from duscode_instructions.menu import report_health

    return await report_health(session)


@hook
async def prompt_sections(session: Session) -> Section:
    return Section(await _teller(session).everything(), 60, "Instructions and rules")


@hook
async def before_task(task: Task) -> Note | None:
    teller = _teller(task.session)
    return None if teller.is_fresh else await teller.news()


@hook
async def after_call(call: Call) -> Note | None:
    if call.task and call.origin == "model" and call.result and call.result.status in ("ok", "error"):
        return await _teller(call.session).touch(_files(call))
    return None


def _files(call: Call) -> Iterator[Path]:
    for effect in call.effects:
        if (isinstance(effect, Read) and effect.depth == "content") or (isinstance(effect, Write) and effect.exact):
            yield effect.path


def _teller(session: Session) -> Teller:
    """One for each task, so that every task finds the files as they are then."""
    return session.task.state(Teller, lambda: Teller(session)) if session.task else Teller(session)
