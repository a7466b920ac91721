"""Markdown, as it streams. A line is final once it has ended, so the work per piece never grows with the reply."""

import re
from functools import cache
from typing import TYPE_CHECKING

from duscode_repl.code import Highlighter
from duscode_repl.tables import table_lines
from duscode_repl.text import ACCENT, BOLD, DIM, GOOD, Line, width_of, wrap

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

_LONGEST_LINE = 2000  # characters; a longer one is finished in parts
_MOST_ROWS = 200  # of a table, which is held back until its widths are known
_FENCE = re.compile(r"( *)(`{3,}(?=[^`]*$)|~{3,})\s*([\w+#.-]*)")
_HEADING = re.compile(r" {0,3}(#{1,6}) +(.*)")
_RULE = re.compile(r" {0,3}([-*_])(?: *\1){2,} *$")
_QUOTE = re.compile(r" {0,3}((?:> ?)+)")
_ITEM = re.compile(r"( *)(?:([-*+]|\d{1,9}[.)]) +(\[[ xX]\] )?)?")
_DIVIDER = re.compile(r"[ |]*:?-+:?(?: *\| *:?-+:?)*[ |]*$")
_CELL_EDGE = re.compile(r"(?<!\\)\|")
_MARKUP = re.compile(r"[*_`\[<~&\\]")
_SPANS = {"strong": BOLD, "em": "italic", "s": "strike", "link": "underline"}


class Markdown:
    def __init__(self) -> None:
        self._partial = ""
        self._fence: tuple[str, int, Highlighter] | None = None  # its marks, its indent
        self._table: list[str] = []
        self._started = self._gap = False

    def feed(self, text: str, width: int) -> list[Line]:
        """The rows that `text` completes."""
        *lines, self._partial = (self._partial + text).split("\n")
        while len(self._partial) > 2 * _LONGEST_LINE:
            part, self._partial = _split(self._partial)
            lines.append(part)
        return [row for line in lines for row in self._line(line.removesuffix("\r"), width)]

    def finish(self, width: int) -> list[Line]:
        return self.feed("\n" * bool(self._partial), width) + self._end_table(width)

    def pending(self, width: int) -> list[Line]:
        """How the unfinished part looks for now."""
        gap: list[Line] = [[]] * self._gap
        if self._table:
            return gap + _table(self._table, width)
        if self._fence:
            return wrap([("", self._partial)], width, words=False) if self._partial.strip("`~ ") else []
        return gap + _prose(self._partial, width) if self._partial.strip("`~ ") else []

    def _line(self, line: str, width: int) -> list[Line]:
        if self._fence:
            marks, indent, highlight = self._fence
            if line.strip().startswith(marks) and not line.strip().strip(marks[0]):
                self._fence = None
                return []
            margin = min(indent, len(line) - len(line.lstrip(" ")))
            return self._spaced([[("", " " * indent), *highlight(line[margin:])]])  # the terminal wraps it, for copying
        if line.lstrip().startswith("|") or ("|" in line and len(self._table) > 1):
            self._table.append(line)
            return self._end_table(width, go_on=True) if len(self._table) > _MOST_ROWS else []
        rows = self._end_table(width)
        if fence := _FENCE.match(line):
            self._fence = fence[2], len(fence[1]), Highlighter(fence[3])
        elif not line.strip():
            self._gap = self._started
        while line.strip() and not fence:
            part, line = _split(line)
            rows += self._spaced(_prose(part, width))
        return rows

    def _end_table(self, width: int, go_on: bool = False) -> list[Line]:
        lines, self._table = self._table, self._table[:2] if go_on else []
        return self._spaced(_table(lines, width)) if lines else []

    def _spaced(self, rows: list[Line]) -> list[Line]:
        gap, self._gap, self._started = self._gap, False, True
        return [[], *rows] if gap else rows


def markdown_lines(text: str, width: int) -> list[Line]:
    markdown = Markdown()
    return markdown.feed(text, width) + markdown.finish(width)


def _split(line: str) -> tuple[str, str]:
    if len(line) <= _LONGEST_LINE:
        return line, ""
    for separator in (". ", " "):
        if (cut := line.rfind(separator, _LONGEST_LINE // 2, _LONGEST_LINE)) > 0:
            return line[: cut + len(separator) - 1], line[cut + len(separator) :]
    return line[:_LONGEST_LINE], line[_LONGEST_LINE:]


def _prose(line: str, width: int) -> list[Line]:
    if heading := _HEADING.match(line):
        return wrap(inline(heading[2], f"{BOLD} {ACCENT}" if len(heading[1]) < 3 else BOLD), width)
    if _RULE.match(line):
        return [[(DIM, "─" * min(width, 40))]]
    bars: Line = []
    if quote := _QUOTE.match(line):
        bars, line = [(DIM, "│ " * min(quote[1].count(">"), 4))], line[quote.end() :]
    item = _ITEM.match(line := line.expandtabs(4))
    assert item
    mark: Line = [("", item[1][: width // 2])]
    if item[3]:
        mark.append(("", "☐ ") if item[3] == "[ ] " else (GOOD, "✓ "))
    elif item[2]:
        mark.append((ACCENT, "• " if item[2] in "-*+" else f"{item[2]} "))
    return wrap(inline(line[item.end() :].rstrip()), width, bars + mark, [*bars, ("", " " * width_of(mark))])


def _table(lines: list[str], width: int) -> list[Line]:
    if len(lines) < 2 or not _DIVIDER.match(lines[1]):
        return [row for line in lines for row in _prose(line, width)]
    head, divider, *body = (_CELL_EDGE.split(line.strip().removeprefix("|").removesuffix("|")) for line in lines)
    rows = [[inline(cell.strip().replace("\\|", "|")) for cell in row] for row in (head, *body)]
    right = [number for number, cell in enumerate(divider) if cell.strip().endswith(":") and cell.strip()[0] != ":"]
    return table_lines(rows[0], rows[1:], width, right)


def inline(text: str, base: str = "") -> Line:
    if not _MARKUP.search(text):
        return [(base, text)]
    line: Line = []
    styles, target, start = [base], "", 0
    for token in _parser().parseInline(text)[0].children or ():
        if token.nesting > 0:
            styles.append(_SPANS.get(token.type.removesuffix("_open"), ""))
            if token.type == "link_open":
                target, start = str(token.attrs["href"]), len(line)
        elif token.nesting < 0:
            styles.pop()
            if token.type == "link_close" and target != "".join(piece for _, piece in line[start:]):
                line.append((DIM, f" ({target})"))  # a link never hides where it goes
        elif token.type == "image":
            line.append((DIM, f"[image: {token.content} {token.attrs['src']}]"))
        else:
            line.append((" ".join([*styles, ACCENT] if token.type == "code_inline" else styles), token.content))
    return line


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    return MarkdownIt("js-default")  # it keeps HTML as text
