"""Reads the project's instruction files."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from duscode.api import Section, Session, hook
from duscode.contracts import Instruction, InstructionReader

LIMIT = 32 * 1024


@hook
def instruction_readers() -> list[InstructionReader]:
    names = {"AGENTS.md": 90, "DUSCODE.md": 100}
    return [InstructionReader(name, precedence, partial(_read, name)) for name, precedence in names.items()]


@hook
def prompt_sections(session: Session) -> Section:
    readers = sorted(session.hooks.collect("instruction_readers"), key=lambda reader: reader.precedence)
    root = session.checkout.root
    found = [one for reader in readers for one in reader.read(root) if one.path.resolve().is_relative_to(root)]
    return Section("\n\n".join(f"Instructions from {one.path.name}:\n{one.text}" for one in found)[-LIMIT:], 60)


def _read(name: str, folder: Path) -> Iterator[Instruction]:
    if (path := folder / name).is_file():
        yield Instruction(path, path.read_text(encoding="utf-8-sig", errors="replace"))
