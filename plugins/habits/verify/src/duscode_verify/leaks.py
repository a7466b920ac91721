"""Looks for secrets in the lines that a change adds. It reports places, never values."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from duscode.api import MASK
from duscode.contracts import FileChange
from duscode_verify.files import read_text
from duscode_verify.start import Start

_KNOWN = {
    "a private key": r"-----BEGIN [A-Z ]*PRIVATE KEY(?: BLOCK)?-----(?![\"'`])",
    "an AWS key": r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b",
    "a GitHub token": r"\b(?:gh[pousr]_[A-Za-z0-9]{36}|github_pat_\w{50})",
    "a GitLab token": r"\bglpat-[\w-]{20}",
    "a Slack token": r"\bxox[abprs]-[\w-]{20}",
    "a Stripe key": r"\b[sr]k_live_[A-Za-z0-9]{20}",
    "a Google key": r"\bAIza[\w-]{35}",
    "an npm or PyPI token": r"\b(?:npm_[A-Za-z0-9]{36}|pypi-AgE[\w-]{50})",
    "a model provider's key": r"\b(?:sk-(?:ant|proj|or)-[\w-]{30}|(?:sk|xai)-[A-Za-z0-9]{32})",
}
_ANY_KNOWN = re.compile("|".join(f"({pattern})" for pattern in _KNOWN.values()))
_ASSIGNED = re.compile(
    r"""(?i)(?:secret|passw(?:or)?d|token|api_?key|access_?key|private_?key)\w{0,30}["']?\s{0,9}(?::\s?\w{1,9}\s?)?[:=]"""
    r"""\s{0,9}(?:["']([^"'\s]{8,200})["']|([\w+/=-]{16,200})\s*$)|://[^\s:/@]{1,60}:([^\s/@]{6,200})@"""
)
_PLACEHOLDER = re.compile(r"(?i)example|placeholder|change.?me|dummy|your[_-]|xxxx|[<${%*]|^(.)\1+$")


class Leak(NamedTuple):
    place: str
    what: str
    certain: bool


async def scan(root: Path, start: Start, change: FileChange, redact: Callable[[str], str]) -> list[Leak]:
    if change.status == "deleted" or (root / change.path).is_symlink():
        return []
    text = read_text(root / change.path)
    if "\0" in text[:8000] or not (suspects := list(_suspects(text, redact))):
        return []
    old = set((await start.original(change.path)).split("\n")) if start.known and change.status != "added" else set()
    return [Leak(f"{change.path}:{number}", *leak) for number, line, *leak in suspects if line not in old]  # type: ignore[arg-type]


def _suspects(text: str, redact: Callable[[str], str]) -> Iterator[tuple[int, str, str, bool]]:
    holds_own = redact(text) != text
    for number, line in enumerate(text.split("\n"), 1):
        if holds_own and redact(line).count(MASK) > line.count(MASK):
            yield number, line, "one of your own keys", True
        elif (known := _ANY_KNOWN.search(line)) and not _PLACEHOLDER.search(known[0]):
            yield number, line, list(_KNOWN)[(known.lastindex or 1) - 1], True
        elif (assigned := _ASSIGNED.search(line)) and _looks_random(assigned[assigned.lastindex or 1]):
            yield number, line, "a value that may be a secret", False


def _looks_random(value: str) -> bool:
    """Names and labels, such as `secretKey` and `API_SECRET_KEY`, are words. Secrets mix letters with digits."""
    if _PLACEHOLDER.search(value) or not (re.search(r"\d", value) and re.search(r"[A-Za-z]", value)):
        return False
    if re.fullmatch(r"(?:[A-Za-z]+\d{0,3}[._/:-])+[A-Za-z]*\d{0,3}", value):
        return False
    return -sum(n / len(value) * math.log2(n / len(value)) for n in Counter(value).values()) >= 2.7
