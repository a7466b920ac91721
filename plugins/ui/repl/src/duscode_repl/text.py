"""Styled lines, fitted to a width. Foreign text becomes a line only through `clean`, so it cannot steer a terminal."""

import re
from collections.abc import Iterable

from prompt_toolkit.utils import get_cwidth

from duscode.views import printable

Line = list[tuple[str, str]]  # pieces of style and text

# Only the terminal's own palette, without yellow text or backgrounds, so that light and dark themes both read well.
DIM, BOLD, ACCENT, GOOD, BAD, WARN = "dim", "bold", "ansicyan", "ansigreen", "ansired", "ansimagenta"
INDENT: Line = [("", "  ")]

_WORDS = re.compile(r" +|[^ ]+")
_COLOURS = re.compile(r"\x1b\[[0-9;]*[mK]")


def clean(text: str) -> str:
    return text if text.isprintable() else printable(text).replace("\t", "    ").replace("\n", " ")


def cells(text: str) -> int:
    return len(text) if text.isascii() else sum(map(get_cwidth, text))


def width_of(line: Line) -> int:
    return sum(cells(text) for _, text in line)


def clip(line: Line, width: int) -> Line:
    line = [(style, clean(text[: 4 * width + 4])) for style, text in line]
    if width_of(line) <= width:
        return line
    return [*wrap(line, width - 1, words=False)[0], (DIM, "…")]


def wrap(line: Line, width: int, first: Line | None = None, rest: Line | None = None, words: bool = True) -> list[Line]:
    """Breaks at spaces, or with `words` off at the edge. The rows start with `first`, then `rest`."""
    first = first or []
    rest = [("", " " * width_of(first))] if rest is None else rest
    line, room = [(style, clean(text)) for style, text in line], max(2, width - width_of(first))
    if width_of(line) <= room:
        return [first + line]
    rows: list[Line] = [[]]
    used = 0
    for word in _words(line) if words else [line]:
        size = width_of(word)
        if used + size > room and words and used:
            if word[0][1].startswith(" "):
                used = room
                continue
            if size <= room:
                rows.append([])
                used = 0
        if used + size <= room:
            rows[-1] += word
            used += size
            continue
        for style, character in ((style, character) for style, text in word for character in text):
            if (used := used + cells(character)) > room:
                rows.append([])
                used = cells(character)
            rows[-1].append((style, character))
    return [(rest if number else first) + row for number, row in enumerate(rows)]


def _words(line: Line) -> Iterable[Line]:
    """Words and runs of spaces. A word may change style half way, as in "`name`,"."""
    word: Line = []
    for style, text in line:
        for piece in _WORDS.findall(text):
            if word and " " in (piece[0], word[-1][1][0]):
                yield word
                word = []
            word.append((style, piece))
    if word:
        yield word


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
