"""Marks by which a line is found again after the lines around it have moved. They hold no text."""

import re
import zlib
from collections.abc import Iterator
from typing import NamedTuple


class Mark(NamedTuple):
    number: int
    line: int
    above: int  # 0 where the neighbour is not known
    below: int


def digest(line: str) -> int:
    return zlib.crc32(line.strip().removeprefix("\ufeff").encode(errors="replace")) or 1


def added_marks(diff: str) -> Iterator[Mark]:
    pieces = re.split(r"(?m)^@@ -\S+ \+(\d+)\S* @@.*\n", diff)
    for first, hunk in zip(pieces[1::2], pieces[2::2], strict=True):
        lines = [line for line in hunk.split("\n") if line[:1] in (" ", "+") and not line.startswith("+++ b/")]
        digests = [0, *(digest(line[1:]) for line in lines), 0]
        for n, line in enumerate(lines):
            if line[0] == "+":
                yield Mark(int(first) + n, digests[n + 1], digests[n], digests[n + 2])


def best_place(mark: Mark, digests: list[int]) -> int | None:
    """The line that a mark now stands for: the one with its text, by its neighbours and then by its number."""
    padded = [0, *digests, 0]
    scores = {
        n: (padded[n - 1] == mark.above) + (padded[n + 1] == mark.below)
        for n in range(1, len(digests) + 1)
        if padded[n] == mark.line
    }
    best = max(scores, key=lambda n: (scores[n], -abs(n - mark.number)), default=None)
    return best if best and (scores[best] or len(scores) == 1) else None
