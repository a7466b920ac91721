"""Diffs for people to read."""

from collections.abc import Iterator
from itertools import groupby, islice
from typing import Any

MAX_DIFF_LINES = 4000
_CONTEXT = 3
_BLOCK = 4096  # characters
_MOST_COMPARED = 40_000  # lines; difflib takes quadratic time


def unified_diff(name: str, before: str | None, after: str | None) -> str:
    """None stands for a file that does not exist. Quick for a small change in a large file."""
    if before == after:
        return ""
    hunks = _hunks(*_near_the_change(before or "", after or ""))
    lines = [line[:2000] for line in islice(hunks, MAX_DIFF_LINES)]
    if more := sum(1 for _ in hunks):
        lines.append(f"[{more:,} more lines]")
    source, target = "/dev/null" if before is None else f"a/{name}", "/dev/null" if after is None else f"b/{name}"
    return "\n".join([f"--- {source}", f"+++ {target}", *lines, ""])


def _near_the_change(old: str, new: str) -> tuple[list[str], list[str], int]:
    """Their lines, and how many precede them. Lines take far more memory than text, so equal ends are cut first."""
    start = end = 0
    shorter = min(len(old), len(new))
    while start + _BLOCK < shorter and old[start : start + _BLOCK] == new[start : start + _BLOCK]:
        start += _BLOCK
    while start + end + _BLOCK < shorter and old[-end - _BLOCK : -end or None] == new[-end - _BLOCK : -end or None]:
        end += _BLOCK
    for _ in range(_CONTEXT + 1):  # back out to whole lines, with their context
        start = old.rfind("\n", 0, max(start - 1, 0)) + 1
        end = len(old) - (old.find("\n", len(old) - end) + 1 or len(old))
    return _lines(old[start : len(old) - end]), _lines(new[start : len(new) - end]), old.count("\n", 0, start)


def _line_by_line(old: list[str], new: list[str]) -> Iterator[tuple[str, int, int, int, int]]:
    at = 0
    for equal, run in groupby(map(str.__eq__, old, new)):
        first, at = at, at + sum(1 for _ in run)
        yield "equal" if equal else "replace", first, at, first, at


def _hunks(old: list[str], new: list[str], skipped: int) -> Iterator[str]:
    from difflib import SequenceMatcher

    # Only what lies between the equal start and the equal end is compared.
    start = _equal_count(old, new)
    end = _equal_count(old[start:][::-1], new[start:][::-1])
    old_end, new_end = len(old) - end, len(new) - end
    middle: list[Any] = [("replace", 0, old_end - start, 0, new_end - start)]
    if 2 < (size := old_end + new_end - 2 * start) <= _MOST_COMPARED:
        middle = SequenceMatcher(None, old[start:old_end], new[start:new_end], autojunk=size > 2000).get_opcodes()
    elif size and len(old) == len(new):
        middle = list(_line_by_line(old[start:old_end], new[start:new_end]))
    whole: Any = SequenceMatcher()
    whole.opcodes = [
        ("equal", 0, start, 0, start),
        *((tag, *(start + at for at in places)) for tag, *places in middle if size),
        ("equal", old_end, len(old), new_end, len(new)),
    ]
    for group in whole.get_grouped_opcodes(_CONTEXT) if size else ():
        yield f"@@ -{_span(skipped, group[0][1], group[-1][2])} +{_span(skipped, group[0][3], group[-1][4])} @@"
        for tag, old_first, old_last, new_first, new_last in group:
            yield from ((" " if tag == "equal" else "-") + line for line in old[old_first:old_last])
            yield from ("+" + line for line in new[new_first:new_last] if tag != "equal")


def _equal_count(old: list[str], new: list[str]) -> int:
    return next((n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new)))


def _span(skipped: int, first: int, last: int) -> str:
    return f"{skipped + first + (last > first)},{last - first}"


def _lines(text: str) -> list[str]:
    *lines, last = text.split("\n")
    return [*lines, last + "\n\\ No newline at end of file"] if last else lines
