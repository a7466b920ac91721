"""Reads what a list needs from a session's file, without parsing all of it."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from duscode.api import read_header

UNTITLED = "New session"
_TITLE_LENGTH = 70
_MESSAGE = re.compile(rb'"kind": ?"(?:user|reply)"')
_USER = re.compile(rb'"kind": ?"user"')


def skim(path: Path) -> dict[str, Any]:
    """Titles and pins belong to the session, so the last one counts, whatever its branch."""
    header, content = read_header(path), path.read_bytes()
    first = next((e for e in _matching(content, _USER) if e.get("kind") == "user"), {})
    asked = next((e for e in _backwards(content, "kind", "user") if not e.get("steer")), {})
    ends = (e for e in _backwards(content, "type", "task.ended", "event") if isinstance(e.get("data"), dict))
    end = next(ends, {}) if first else {}
    finished = not asked or end.get("id", 0) > asked.get("id", 0)

    def fact(name: str) -> Any:
        return next(_backwards(content, "name", name, name), {}).get("data")

    return {
        "id": header.id,
        "title": str(fact("title") or title_of(str(first.get("text", "")))),
        "folder": str(fact("folder") or header.folder),
        "created": header.created,
        "pinned": bool(fact("pinned")),
        "state": "idle" if finished else "interrupted",
        "outcome": end.get("data", {}).get("outcome") if finished else None,
        "verdict": end.get("data", {}).get("verdict") if finished else None,
        "owner": header.owner,
    }


def title_of(text: str) -> str:
    line = " ".join(text[: 4 * _TITLE_LENGTH].split())
    return f"{line[: _TITLE_LENGTH - 1].rstrip()}…" if len(line) > _TITLE_LENGTH else line or UNTITLED


def spoken(path: Path) -> str:
    """What the user and the model said, with the first argument of each call, such as a path or a command."""
    texts = []
    for entry in _matching(path.read_bytes(), _MESSAGE):
        with suppress(AttributeError, KeyError, TypeError):
            if entry["kind"] in ("user", "reply"):
                texts.append(str(entry.get("text", "")))
                texts += [str(next(iter(call["args"].values()), ""))[:200] for call in entry.get("calls", ())]
    return "\n".join(filter(None, texts)).encode(errors="replace").decode()


def _line_at(content: bytes, at: int) -> tuple[int, dict[str, Any]]:
    start, end = content.rfind(b"\n", 0, at) + 1, content.find(b"\n", at)
    try:
        entry = json.loads(content[start : end if end >= 0 else None])
    except ValueError:
        entry = None
    return start, entry if isinstance(entry, dict) else {}


def _matching(content: bytes, pattern: re.Pattern[bytes]) -> Iterator[dict[str, Any]]:
    return (_line_at(content, found.start())[1] for found in pattern.finditer(content))


def _backwards(content: bytes, key: str, value: str, fact: str = "") -> Iterator[dict[str, Any]]:
    """Entries that hold the pair: facts of one name or, without `fact`, entries that have it at their top."""
    spacing = " " * (b'"kind": "' in content[:4096])  # as other programs write JSON
    end = len(content)
    while (at := content.rfind(f'"{key}":{spacing}"{value}"'.encode(), 0, end)) >= 0:
        end, entry = _line_at(content, at)
        if (entry.get("kind"), entry.get("name")) == ("fact", fact) if fact else entry.get(key) == value:
            yield entry
