"""Each tool's files and rules. The precedences leave room for other readers, such as Cursor's at 40 and 50."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path

from duscode.contracts import Instruction, InstructionReader

Find = Callable[[Path], Iterable[Path]]


def _named(*names: str) -> Find:
    return lambda folder: [folder / name for name in names if os.path.lexists(f"{folder}/{name}")]


def _below(name: str, *suffixes: str) -> Find:
    def find(folder: Path) -> list[Path]:
        if not os.path.isdir(f"{folder}/{name}"):
            return []
        from duscode.frontmatter import files_below

        return files_below(folder / name, *suffixes)

    return find


def _agents(folder: Path) -> list[Path]:
    """An override that says anything replaces the folder's AGENTS.md."""
    found = list(_named("AGENTS.override.md", "AGENTS.md")(folder))
    return found[1:] if len(found) > 1 and _is_blank(found[0]) else found[:1]


def _is_blank(path: Path) -> bool:
    short = path.is_file() and os.access(path, os.R_OK) and path.stat().st_size < 1024
    return short and not path.read_text("utf-8-sig", errors="replace").strip()


def _cline(folder: Path) -> Iterable[Path]:
    is_folder = os.path.isdir(f"{folder}/.clinerules")
    return (_below(".clinerules", ".md", ".txt") if is_folder else _named(".clinerules"))(folder)


def _scoped(key: str, always: bool = True) -> Callable[[str], Instruction]:
    """For rules whose header may limit them to the files that match `key`."""

    def read(text: str) -> Instruction:
        from duscode.frontmatter import parse

        page = parse(text.encode())
        globs, description = page.items(key), page.text("description")
        if page.broken:
            return Instruction(text, False, globs, "its header cannot be read; open it to see whether it applies")
        trigger = page.text("trigger")  # Windsurf's
        if {"**", "**/*"}.intersection(globs) or trigger == "always_on" or (always and not globs and not trigger):
            return Instruction(page.body)
        return Instruction(page.body, False, globs, description or ("" if globs else "only when the user names it"))

    return read


READERS = [
    InstructionReader("Cline", 10, _cline, _scoped("paths")),
    InstructionReader("Windsurf", 20, _named(".windsurfrules")),
    InstructionReader("Windsurf", 21, _below(".windsurf/rules", ".md"), _scoped("globs")),
    InstructionReader("Copilot", 30, _named(".github/copilot-instructions.md"), root_only=True),
    InstructionReader("Copilot", 31, _below(".github/instructions", ".instructions.md"), _scoped("applyTo", False)),
    InstructionReader("Gemini", 60, _named("GEMINI.md"), imports=True),
    InstructionReader("Claude", 70, _named("CLAUDE.md", ".claude/CLAUDE.md"), imports=True),
    InstructionReader("Claude", 71, _below(".claude/rules", ".md"), _scoped("paths"), imports=True),
    InstructionReader("Claude", 72, _named("CLAUDE.local.md"), imports=True),
    InstructionReader("Codex", 90, _agents),
    InstructionReader("Duscode", 100, _named("DUSCODE.md"), imports=True),
]


def own_file(home: Path, user: Path) -> tuple[Path, InstructionReader] | None:
    """The user's own DUSCODE.md or, without one, what they wrote for Codex or for Claude."""
    for folder, reader in (
        (home, InstructionReader("Duscode", 0, _named("DUSCODE.md"), imports=True)),
        (user / ".codex", InstructionReader("Codex", 0, _agents)),
        (user / ".claude", InstructionReader("Claude", 0, _named("CLAUDE.md"), imports=True)),
    ):
        for path in reader.find(folder):
            return path, reader
    return None
