"""What several habits need alike."""

import hashlib
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from duscode.api import Call, Session, Write
from duscode.contracts import FileChange


class OldFailures(set[str]):
    """Those that a session has found to be older than its work."""


def listed(names: Iterable[str], most: int = 5) -> str:
    names = list(names)
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def changed_lines(changes: Iterable[FileChange], signs: str = "+-") -> Iterator[str]:
    for change in changes:
        lines = change.diff.split("\n")
        yield from (line[1:] for line in lines if line.startswith(tuple(signs)) and line[:4] not in ("--- ", "+++ "))


def without_places(error: str) -> str:
    return re.sub(r"(?m)^[ \t]*at .*\n?", "", error)


def written(call: Call) -> list[str]:
    """The files of the checkout that a call of the model's sets out to change."""
    if call.origin != "model" or not call.task:
        return []
    root = f"{call.session.checkout.root}/"
    paths = [str(effect.path) for effect in call.effects if isinstance(effect, Write)]
    return [path.removeprefix(root) for path in paths if path.startswith(root)]


def project_file(session: Session) -> Path:
    """What habits keep of a project. It is outside the project, which therefore cannot forge it."""
    key = hashlib.sha256(bytes(session.project.root)).hexdigest()[:16]
    return session.engine.places.state / "habits" / f"{key}.json"
