"""Highlighted code and coloured diffs."""

import re
from contextlib import suppress
from functools import cache, lru_cache
from operator import ne
from typing import Any

from duscode_repl.text import BAD, BOLD, DIM, GOOD, Line, wrap

_STYLES = (
    ("Token.Comment.Preproc", "ansimagenta"),
    ("Token.Comment", "dim italic"),
    ("Token.Keyword.Type", "ansicyan"),
    ("Token.Keyword", "ansimagenta"),
    ("Token.Operator.Word", "ansimagenta"),
    ("Token.Literal.String", "ansigreen"),
    ("Token.Literal.Number", "ansicyan"),
    (("Token.Name.Function", "Token.Name.Class", "Token.Name.Tag"), "ansiblue bold"),
    (("Token.Name.Builtin", "Token.Name.Decorator", "Token.Name.Attribute", "Token.Name.Variable"), "ansicyan"),
    ("Token.Generic.Inserted", GOOD),
    ("Token.Generic.Deleted", BAD),
    (("Token.Generic.Heading", "Token.Generic.Subheading"), BOLD),
)
_LONGEST_LEXED = 4000  # characters; some lexers take quadratic time
_WORD = re.compile(r"\w+|\W")
_HUNK = re.compile(r"@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")


class Highlighter:
    """Colours code line by line, as it arrives."""

    def __init__(self, language: str) -> None:
        self._lexer = _lexer(language) if language else None
        self._open = ""  # the earlier lines of a string or comment that has not ended

    def __call__(self, text: str) -> Line:
        source, skip = f"{self._open}{text}\n", len(self._open)
        if not self._lexer or len(source) > _LONGEST_LEXED:
            self._open = ""
            return [("", text)]
        line: Line = []
        kind, position = None, 0
        for _, kind, piece in self._lexer.get_tokens_unprocessed(source):
            if new := piece[max(0, skip - position) :].removesuffix("\n"):
                line.append((_style(kind), new))
            position += len(piece)
        self._open = source if str(kind).startswith(("Token.Literal.String", "Token.Comment.Multiline")) else ""
        return line if "".join(piece for _, piece in line) == text else [("", text)]  # a lexer may drop text


@lru_cache(64)
def _lexer(language: str) -> Any:
    """An unknown name makes Pygments search every installed package, each time."""
    from pygments.lexers import get_lexer_by_name

    with suppress(ValueError):
        return get_lexer_by_name(language, startinline=True)


@cache
def _style(kind: Any) -> str:
    return next((style for start, style in _STYLES if str(kind).startswith(start)), "")


def code_lines(text: str, language: str, width: int) -> list[Line]:
    highlight = Highlighter(language)
    lines = text.replace("\r\n", "\n").rstrip("\n").split("\n")
    return [row for line in lines for row in wrap(highlight(line), width, words=False)]


def diff_lines(diff: str, width: int, named: bool = True) -> list[Line]:
    """A unified diff with line numbers. Without `named`, a diff of one file leaves out that file's name."""
    lines = diff.replace("\r\n", "\n").rstrip("\n").split("\n")
    named = named or sum(line.startswith("+++ ") for line in lines) > 1
    digits = max((len(str(int(hunk[3]) + int(hunk[4] or 1))) for hunk in _HUNK.finditer(diff)), default=1)
    rows: list[Line] = []
    old = new = old_left = new_left = hunks = 0
    before, partners = "", _partners(lines)
    for index, line in enumerate(lines):
        sign, inside = line[:1], old_left > 0 or new_left > 0
        if hunk := _HUNK.match(line):
            old, old_left, new, new_left = (int(number or 1) for number in hunk.groups())
            rows += [[(DIM, f"{'⋮':>{digits}}")]] * bool(hunks)
            hunks += 1
        elif inside and sign in ("+", "-", " ", ""):
            style = {"+": GOOD, "-": BAD}.get(sign, "")
            gutter = [(DIM, f"{old if sign == '-' else new:>{digits}} "), (style, f"{sign or ' '} ")]
            rows += wrap(_stressed(line[1:], partners.get(index), style), width, gutter, words=False)
            old, old_left = (old, old_left) if sign == "+" else (old + 1, old_left - 1)
            new, new_left = (new, new_left) if sign == "-" else (new + 1, new_left - 1)
        elif line.startswith("--- "):
            before = line[4:].removeprefix("a/")
        elif line.startswith("+++ "):
            name, hunks = f"{before} (deleted)" if line == "+++ /dev/null" else line[4:].removeprefix("b/"), 0
            rows += [*[[]] * bool(rows), *wrap([(BOLD, name)], width)] if named else []
        elif not line.startswith(("diff --git ", "index ")):
            rows += wrap([({"+": GOOD, "-": BAD}.get(sign, DIM), line)], width, words=False)
    return rows


def _partners(lines: list[str]) -> dict[int, str]:
    """Where as many lines come as go, the text that each replaces or is replaced by."""
    partners: dict[int, str] = {}
    for run in re.finditer(r"(-+)(\+*)", "".join(line[:1] or " " for line in lines)):
        for index in range(*run.span(1)) if len(run[1]) == len(run[2]) else ():
            partners |= {index: lines[index + len(run[1])][1:], index + len(run[1]): lines[index][1:]}
    return partners


def _stressed(text: str, other: str | None, style: str) -> Line:
    """Sets off the words that differ, when the rest of the line stays."""
    if not other:
        return [(style, text)]
    own, theirs = _WORD.findall(text), _WORD.findall(other)
    start = _shared(own, theirs)
    end = len(own) - _shared(own[start:][::-1], theirs[start:][::-1])
    head, changed, tail = map("".join, (own[:start], own[start:end], own[end:]))
    return [(style, head), (f"{style} {BOLD}", changed), (style, tail)] if (head + tail).strip() else [(style, text)]


def _shared(one: list[str], other: list[str]) -> int:
    return [*map(ne, one, other), True].index(True)


def diff_counts(diff: str) -> Line:
    added, removed = (diff.count(f"\n{sign}") - diff.count(f"\n{sign * 3} ") for sign in "+-")
    return [(GOOD, f" +{added}"), (BAD, f" -{removed}")]
