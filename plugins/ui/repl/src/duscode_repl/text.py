"""Styled lines, fitted to a width. Foreign text becomes a line only through `clean`, so it cannot steer a terminal."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate

from prompt_toolkit.utils import get_cwidth

from duscode.views import printable

Line = list[tuple[str, str]]  # pieces of style and text

# Only the terminal's own palette, without yellow text or backgrounds, so that light and dark themes both read well.
DIM, BOLD, ACCENT, GOOD, BAD, WARN = "dim", "bold", "ansicyan", "ansigreen", "ansired", "ansimagenta"
INDENT: Line = [("", "  ")]

_WORD = re.compile(r" +|[^ ]{1,1000}")
_COLOURS = re.compile(r"\x1b\[[0-9;]*[mK]")


def clean(text: str) -> str:
    return text if text.isprintable() else printable(text).replace("\t", "    ").replace("\n", " ")


def cells(text: str) -> int:
    return len(text) if text.isascii() else sum(map(get_cwidth, text))


def _joined(line: Line) -> str:
    return "".join([text for _, text in line])


def width_of(line: Line) -> int:
    return cells(_joined(line))


def clip(line: Line, width: int) -> Line:
    line = [(style, clean(text[: 4 * width + 4])) for style, text in line]
    if width_of(line) <= width:
        return line
    return [*wrap(line, width - 1, words=False)[0], (DIM, "…")]


def wrap(line: Line, width: int, first: Line | None = None, rest: Line | None = None, words: bool = True) -> list[Line]:
    """Breaks at spaces, or with `words` off at the edge. The rows start with `first`, then `rest`."""
    if not (whole := _joined(line)).isprintable():
        whole = _joined(line := [(style, clean(text)) for style, text in line])
    indent = width_of(first := first or [])
    if cells(whole) <= (room := max(2, width - indent)):
        return [first + line]
    rest = [("", " " * indent)] if rest is None else rest
    starts, rows = [0, *accumulate(len(text) for _, text in line)], list[Line]()
    for start, end in _spans(whole, room, words):
        within = range(bisect_right(starts, start) - 1, bisect_left(starts, end))
        pieces = [(line[at][0], whole[max(start, starts[at]) : min(end, starts[at + 1])]) for at in within]
        rows.append((rest if rows else first) + pieces)
    return rows


def _spans(text: str, room: int, words: bool) -> Iterator[tuple[int, int]]:
    """Where each row starts and ends. A word that no row could hold is broken at the edge."""
    columns = range(len(text) + 1) if text.isascii() else [0, *accumulate(map(get_cwidth, text))]
    start = 0
    while start < len(text):
        end = following = max(start + 1, bisect_right(columns, columns[start] + room) - 1)
        if words and (beyond := _WORD.match(text, end)):
            if beyond[0][0] == " ":
                following = beyond.end()
            elif (word := text.rfind(" ", start, end) + 1) and columns[beyond.end()] - columns[word] <= room:
                end = following = word
        yield start, end
        start = following


def paragraphs(text: str, width: int, style: str = "", first: Line = INDENT) -> list[Line]:
    rest = [("", " " * width_of(first))]
    lines = enumerate(text.strip("\n").replace("\r\n", "\n").split("\n"))
    return [row for number, line in lines for row in wrap([(style, line)], width, rest if number else first)]


def output_lines(text: str) -> list[str]:
    """A command's output without its colours, and with only the last state of a progress bar."""
    lines = _COLOURS.sub("", text).rstrip().split("\n")
    return [line.rstrip("\r").rpartition("\r")[2] for line in lines] if text.strip() else []


def indented(lines: Iterable[Line], by: Line = INDENT) -> list[Line]:
    return [by + line for line in lines]


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def duration(seconds: float) -> str:
    return f"{seconds:.0f}s" if seconds < 59.5 else "{}m {:02}s".format(*divmod(round(seconds), 60))
