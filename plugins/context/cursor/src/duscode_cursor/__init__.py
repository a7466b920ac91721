"""Reads Cursor's rules."""

import os
from pathlib import Path

from duscode.api import hook
from duscode.contracts import Instruction, InstructionReader


@hook
def instruction_readers() -> list[InstructionReader]:
    return [InstructionReader("Cursor", 40, _legacy_file), InstructionReader("Cursor", 50, _rule_files, _read_rule)]


def _legacy_file(folder: Path) -> list[Path]:
    return [folder / ".cursorrules"] if os.path.lexists(f"{folder}/.cursorrules") else []


def _rule_files(folder: Path) -> list[Path]:
    if not os.path.isdir(f"{folder}/.cursor/rules"):
        return []
    from duscode.frontmatter import files_below

    return files_below(folder / ".cursor/rules", ".mdc", ".md")


def _read_rule(text: str) -> Instruction:
    from duscode.frontmatter import parse

    page = parse(text.encode())
    globs, description = page.items("globs"), " ".join(page.text("description").split())
    if page.flag("alwaysApply"):
        return Instruction(page.body)
    if page.broken:
        return Instruction(text, False, globs, "its header cannot be read; open it to see whether it applies")
    return Instruction(page.body, False, globs, description[:300] or ("" if globs else "only when the user names it"))
