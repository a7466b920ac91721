"""Which definitions a change touches."""

import os
import re
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from duscode.api import Session
from duscode.contracts import Definition, Index
from duscode.diffs import unified_diff
from duscode_team.seat import LOOSE, Target

MAX_BYTES = 1_000_000  # a larger file is claimed whole
_HUNK = re.compile(r"@@ -(\d+)(?:,(\d+))? \+\d+(?:,(\d+))? @@")
_DEFINES = re.compile(r"\b(?:def|function|func|fn|fun|class)\s+(\w+)")
_CALLABLE = ("function", "method", "constructor")


class Touch(NamedTuple):
    """An old line that is removed or replaced, or new `text` that comes after an old line."""

    line: int
    text: str | None = None


def touches(diff: str) -> dict[str, list[Touch] | None]:
    """For each file of a unified diff; None when it is created or deleted, or its diff is cut short."""
    found: dict[str, list[Touch] | None] = {}
    name, line, old_left, new_left, replacing = "", 0, 0, 0, False
    for text in diff.split("\n"):
        if old_left > 0 or new_left > 0:
            mark, listed = text[:1], found.get(name)
            if mark not in " +-\\":
                found[name], old_left, new_left = None, 0, 0
            elif listed is not None and mark == "-":
                listed.append(Touch(line))
            elif listed is not None and mark == "+" and text[1:].strip() and not replacing:
                listed.append(Touch(line - 1, text[1:]))
            if mark in (" ", "", "-"):
                line, old_left = line + 1, old_left - 1
            new_left -= mark in (" ", "", "+")
            replacing = mark == "-" or (mark == "+" and (replacing or bool(text[1:].strip())))
        elif text.startswith("--- "):
            name = text[4:].removeprefix("a/")
            found[name] = []
        elif text.startswith("+++ ") and "/dev/null" in (name, text[4:]):
            found.pop(name)
            name = name if name != "/dev/null" else text[4:].removeprefix("b/")
            found[name] = None
        elif hunk := _HUNK.match(text):
            old_left, new_left, replacing = int(hunk[2] or 1), int(hunk[3] or 1), False
            line = int(hunk[1]) + (not old_left)
    return found


def qualified(definitions: Sequence[Definition]) -> Iterator[tuple[str, Definition]]:
    """Each with the names of those around it. What is inside a function belongs to the function."""
    around: list[tuple[str, Definition]] = []
    for definition in sorted(definitions, key=lambda d: (d.line, -d.end_line)):
        while around and around[-1][1].end_line < definition.end_line:
            around.pop()
        if around and around[-1][1].kind in _CALLABLE:
            continue
        name = f"{around[-1][0]}.{definition.name.rpartition('.')[2]}" if around else definition.name
        around.append((name, definition))
        yield name, definition


async def definitions_in(session: Session, path: str) -> list[tuple[str, Definition]]:
    index = session.service(Index)
    return list(qualified(await index.definitions(path))) if index else []


async def touched_targets(session: Session, path: str, touched: list[Touch] | None) -> list[Target]:
    """`touched` counts lines in the file as it is on disk. Without known definitions, the target is the file."""
    named = await definitions_in(session, path) if touched is not None else []
    if not named or touched is None:
        return [Target(path)]
    lines = (read(session.checkout.root / path) or b"").decode(errors="replace").split("\n")
    containers = {name.rpartition(".")[0] for name, _ in named}

    def inside(touch: Touch, definition: Definition) -> bool:
        above = lines[max(touch.line - (touch.text is None), 0) : definition.line - 1]
        if touch.line < definition.line < touch.line + 10:  # its decorators and attributes belong to it
            return all(line.lstrip().startswith(("@", "#[")) for line in [*above, touch.text or "@"])
        if touch.text is None or touch.line != definition.end_line:
            return definition.line <= touch.line <= definition.end_line
        head = "".join(lines[definition.line - 1 : definition.line])  # new last lines belong to it by their depth
        return _depth(touch.text) > _depth(head)

    symbols: dict[str, None] = {}
    for touch in touched:
        name = next((name for name, definition in reversed(named) if inside(touch, definition)), "")
        symbols[f"{name}.{LOOSE}".lstrip(".") if name in containers else name] = None
    return [Target(path, symbol) for symbol in symbols]


async def changed_targets(session: Session, path: str, original: bytes | None) -> list[Target]:
    """After the fact: where a file now differs from what it was."""
    if original is None or (current := read(session.checkout.root / path)) is None:
        return [Target(path)]
    if current == original:
        return []
    now, then = current.decode(errors="replace"), original.decode(errors="replace")
    targets = await touched_targets(session, path, touches(unified_diff(path, now, then)).get(path))
    if Target(path) in targets:
        return targets
    vanished = set(_DEFINES.findall(then)) - set(_DEFINES.findall(now))
    return targets + [Target(path, f"*.{name}") for name in sorted(vanished)]


def read(path: Path | str) -> bytes | None:
    """None for what is absent, too large or no ordinary file."""
    with suppress(OSError):
        if stat.S_ISREG((status := os.stat(path)).st_mode) and status.st_size <= MAX_BYTES:
            with open(path, "rb", buffering=0) as file:
                return file.read()
    return None


def _depth(line: str) -> int:
    return len(line) - len(line.lstrip())
