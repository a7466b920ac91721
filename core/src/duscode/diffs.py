"""Diffs for people to read."""

from bisect import bisect
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from typing import Any

MAX_DIFF_LINES = 4000
_CONTEXT = 3
_BLOCK = 4096  # characters
_MOST_COMPARED = 40_000  # lines; difflib takes quadratic time
_FEW, _MOST_ANCHORED = 40, 400_000  # lines

Opcode = tuple[str, int, int, int, int]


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


def _compared(old: list[str], new: list[str]) -> list[Opcode]:
    """Cut at the lines that each side has once, since difflib can take cubic time over many scattered changes."""
    anchors = _anchors(old, new) if _FEW < len(old) + len(new) <= _MOST_ANCHORED else []
    found, a, b = list[Opcode](), 0, 0
    for x, y in [*anchors, (len(old), len(new))]:
        gap = [(tag, a + i, a + j, b + k, b + m) for tag, i, j, k, m in _matched(old[a:x], new[b:y])]
        for opcode in gap + [("equal", x, x + 1, y, y + 1)] * (x < len(old)):
            if found and opcode[0] == found[-1][0] == "equal":
                found[-1] = ("equal", found[-1][1], opcode[2], found[-1][3], opcode[4])
            else:
                found.append(opcode)
        a, b = x + 1, y + 1
    return found


def _anchors(old: list[str], new: list[str]) -> list[tuple[int, int]]:
    """The places of the most such lines that keep their order."""
    in_old, in_new = Counter(old), Counter(new)
    places = {line: y for y, line in enumerate(new) if in_new[line] == 1 == in_old[line]}
    ends, chains = list[int](), list[Any]([None])  # of the best run of each length; a chain links back
    for x, y in ((x, places[line]) for x, line in enumerate(old) if line in places):
        length = bisect(ends, y)
        ends[length : length + 1], chains[length + 1 : length + 2] = [y], [(x, y, chains[length])]
    found, chain = [], chains[-1]
    while chain:
        found.append(chain[:2])
        chain = chain[2]
    return found[::-1]


def _matched(old: list[str], new: list[str]) -> Iterable[Opcode]:
    from difflib import SequenceMatcher

    if old == new:
        return [("equal", 0, len(old), 0, len(new))] * bool(old)
    if len(old) == len(new) <= _FEW and all(a == b or a not in new for a, b in zip(old, new, strict=True)):
        return _line_by_line(old, new)  # lines changed in place, the usual case
    if 2 < (size := len(old) + len(new)) <= _MOST_COMPARED:
        return SequenceMatcher(None, old, new, autojunk=size > 400).get_opcodes()
    return _line_by_line(old, new) if len(old) == len(new) else [("replace", 0, len(old), 0, len(new))]


def _line_by_line(old: list[str], new: list[str]) -> Iterator[Opcode]:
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
    size, middle = old_end + new_end - 2 * start, _compared(old[start:old_end], new[start:new_end])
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
