"""Diffs for people to read."""

from collections.abc import Iterator
from typing import Any

MAX_DIFF_LINES = 4000
_CONTEXT = 3
_MOST_COMPARED = 40_000  # lines; difflib takes quadratic time


def unified_diff(name: str, before: str | None, after: str | None) -> str:
    """None stands for a file that does not exist. Quick for a small change in a large file."""
    if before == after:
        return ""
    lines = [line[:2000] for line in _hunks(_lines(before), _lines(after))]
    if len(lines) > MAX_DIFF_LINES:
        lines[MAX_DIFF_LINES:] = [f"[{len(lines) - MAX_DIFF_LINES:,} more lines]"]
    source, target = "/dev/null" if before is None else f"a/{name}", "/dev/null" if after is None else f"b/{name}"
    return "\n".join([f"--- {source}", f"+++ {target}", *lines, ""])


def _hunks(old: list[str], new: list[str]) -> Iterator[str]:
    from difflib import SequenceMatcher

    # Only what lies between the equal start and the equal end is compared.
    start = _equal_count(old, new)
    end = _equal_count(old[start:][::-1], new[start:][::-1])
    old_end, new_end = len(old) - end, len(new) - end
    middle: list[Any] = [("replace", 0, old_end - start, 0, new_end - start)]
    if 2 < (size := old_end + new_end - 2 * start) <= _MOST_COMPARED:
        middle = SequenceMatcher(None, old[start:old_end], new[start:new_end], autojunk=size > 2000).get_opcodes()
    whole: Any = SequenceMatcher()
    whole.opcodes = [
        ("equal", 0, start, 0, start),
        *((tag, *(start + at for at in places)) for tag, *places in middle if size),
        ("equal", old_end, len(old), new_end, len(new)),
    ]
    for group in whole.get_grouped_opcodes(_CONTEXT) if size else ():
        yield f"@@ -{_span(group[0][1], group[-1][2])} +{_span(group[0][3], group[-1][4])} @@"
        for tag, old_first, old_last, new_first, new_last in group:
            yield from ((" " if tag == "equal" else "-") + line for line in old[old_first:old_last])
            yield from ("+" + line for line in new[new_first:new_last] if tag != "equal")


def _equal_count(old: list[str], new: list[str]) -> int:
    return next((n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new)))


def _span(first: int, last: int) -> str:
    return f"{first + (last > first)},{last - first}"


def _lines(text: str | None) -> list[str]:
    *lines, last = (text or "").split("\n")
    return [*lines, last + "\n\\ No newline at end of file"] if last else lines
