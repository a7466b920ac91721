"""Kinds of worker: two built in, and those that users define in Markdown files. A kind only ever narrows rights."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from duscode import frontmatter
from duscode.api import Session, suggest
from duscode.contracts import Guards
from duscode.providers import Tier

MAX_BYTES = 100_000
_TIERS: dict[str, Tier] = {
    "fast": "fast", "standard": "standard", "strong": "strong", "haiku": "fast", "sonnet": "standard", "opus": "strong",
}  # fmt: skip
_WRITING_TOOLS = {"write_file", "edit_file", "apply_patch"}
_KEYS = ("name", "description", "tools", "disallowedTools", "tier", "model", "writes", "budget", "maxTurns")


@dataclass(frozen=True)
class Kind:
    name: str
    description: str
    writes: bool
    tier: Tier | None = None  # None: the model of the session's task
    instructions: str = ""
    tools: dict[str, list[str]] | None = None  # each with its patterns; None: all
    without: frozenset[str] = field(default_factory=frozenset)
    budget: float | None = None
    steps: int | None = None
    source: str = "built in"


BUILT_IN = (
    Kind("explore", "Reads and searches, and reports what it found", writes=False, tier="fast"),
    Kind("build", "Makes a change in a worktree of its own", writes=True),
)


def load_kinds(session: Session) -> tuple[dict[str, Kind], list[str]]:
    """The kinds by name, and what is wrong with the files that were left out. The project's files win."""
    places, guards = session.engine.places, session.service(Guards)
    roots = dict.fromkeys((session.project.root, session.checkout.root))
    folders: list[tuple[Path, Path | None]] = [(places.user / ".claude/agents", None), (places.home / "workers", None)]
    folders += [(root / name, root) for name in (".claude/agents", ".duscode/workers") for root in roots]
    kinds, problems = {kind.name: kind for kind in BUILT_IN}, []
    for folder, root in folders:
        for path in sorted(folder.rglob("*.[mM][dD]")):
            real = Path(os.path.realpath(path))
            try:
                if (root and not real.is_relative_to(root)) or (guards and guards.is_secret(real)):
                    raise ValueError("it is a link to a file outside the project, or to a secret one")
                if not path.name.startswith(".") and path.stem.lower() != "readme" and real.is_file():
                    kind = _read(path)
                    kinds[kind.name] = kind
            except (ValueError, OSError) as error:
                problems.append(f"{path} is left out: {str(error).rstrip('.')}.")
    return kinds, problems


def _read(path: Path) -> Kind:
    if path.stat().st_size > MAX_BYTES:
        raise ValueError(f"it is over {MAX_BYTES // 1000} KB")
    if b"\0" in (content := path.read_bytes()):
        raise ValueError("it is not UTF-8 text; save it as UTF-8")
    if not content.strip():
        raise ValueError("it is empty")
    document = frontmatter.parse(b"\n".join(content.splitlines()) + b"\n")
    if document.broken:
        raise ValueError("its header has no closing ---")
    for key in document.fields.keys() - _KEYS:  # other tools' keys pass, but a slip must not drop a limit
        if (nearest := suggest(key.lower(), _KEYS)) and key not in ("color", "hooks"):
            raise ValueError(f"unknown key '{key}'.{nearest}".replace("?", ""))
    listed = document.items("tools", spaces=True)
    tools = frontmatter.tool_grants(listed) if listed and listed != ["*"] else None
    without = frozenset(frontmatter.tool_grants(document.items("disallowedTools", spaces=True)))
    may_write = bool((_WRITING_TOOLS if tools is None else _WRITING_TOOLS & tools.keys()) - without)
    tier = _value(document, "tier") or _value(document, "model")
    if "tier" in document.fields and tier not in _TIERS:
        raise ValueError(f"`tier` is '{tier}', and must be fast, standard or strong")
    steps = _number(document, "maxTurns")
    return Kind(
        name=document.text("name") or path.stem,
        description=document.text("description"),
        writes=document.flag("writes") if "writes" in document.fields else may_write,
        tier=next((ours for word, ours in _TIERS.items() if word in tier), None),
        instructions=document.body.strip(),
        tools=tools,
        without=without,
        budget=_number(document, "budget"),
        steps=max(1, int(steps)) if steps else None,
        source=str(path),
    )


def _value(document: frontmatter.Document, key: str) -> str:
    return document.text(key).partition(" #")[0].strip().lower()


def _number(document: frontmatter.Document, key: str) -> float | None:
    if not (text := _value(document, key)):
        return None
    try:
        if 0 < (number := float(text.removeprefix("$"))) < 1e9:
            return number
    except ValueError:
        pass
    raise ValueError(f"`{key}` is '{text}', and must be a number above 0")
