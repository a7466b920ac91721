"""Finds the text that an edit names. It forgives whitespace and typography, and never different code."""

import math
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice, repeat
from typing import NamedTuple

from duscode.api import ToolError

BOM = "\ufeff"
_BREAK = r"(?:\r\n|(?<!\r)\n)"
_BLANK = r"[ \t]*+"
_AT_LINE_END = rf"(?={_BLANK}(?:\r?\n|\Z))"
_LOOKALIKES = {char: f"[{kind}]" for kind in ("'‘’‚‛", '"“”„‟', " \u00a0\u2007\u202f") for char in kind}
_NUMBERED = re.compile(r" *(\d{1,9})(?:\t| \|(?: |$))")
_MOST_PLACES = 20
MOST_REPLACED = 100_000


class Place(NamedTuple):
    start: int
    end: int
    new: str  # with plain line feeds


def replace(text: str, old: str, new: str, everywhere: bool = False) -> tuple[str, int]:
    """The changed text, and how many places changed."""
    bom = BOM if text.startswith(BOM) else ""
    if bom:
        text, old, new = text[1:], old.removeprefix(BOM), new.removeprefix(BOM)
    if not old:
        if text:
            raise ToolError("old_text is empty, so it names no place. Give the lines around the change.")
        return bom + new, 1
    if "\r" in text and "\n" not in text:  # only here is a lone CR a line's end
        plain = (re.sub(r"\r\n?", "\n", part) for part in (text, old, new))
        changed, count = replace(next(plain), next(plain), next(plain), everywhere)
        return bom + changed.replace("\n", "\r"), count
    places = find(text, old, new.replace("\r\n", "\n"), everywhere)
    if len(places) > MOST_REPLACED:
        raise ToolError(f"old_text matches over {MOST_REPLACED:,} places. Change them with a command, such as `sed`.")
    if not places:
        raise ToolError(f"old_text is not in the file. {nearest(text, old)}")
    if len(places) > 1 and not everywhere:
        lines = ", ".join(str(text.count("\n", 0, place.start) + 1) for place in places)
        raise ToolError(f"old_text matches at lines {lines}. Add lines around it, or set replace_all.")
    pieces, at = [bom], 0
    for start, end, written in places:
        pieces += [text[at:start], _with_endings(written, text, start, end) if "\n" in written else written]
        at = end
    return "".join([*pieces, text[at:]]), len(places)


def _with_endings(new: str, text: str, start: int, end: int) -> str:
    """Each line ends as the one that it replaces did, and further lines as the last of those."""
    *lines, last = new.split("\n")
    endings = re.findall(r"\r?\n", text[start:end]) or [line_ending(text, start)]
    return "".join(map(str.__add__, lines, chain(endings, repeat(endings[-1])))) + last


def line_ending(text: str, at: int = 0) -> str:
    """That of the line which holds `at`, or of the one before an unfinished last line."""
    end = text.find("\n", at)
    end = text.rfind("\n") if end < 0 else end
    return "\r\n" if end > 0 and text[end - 1] == "\r" else "\n"


def find(text: str, old: str, new: str, everywhere: bool, whole_lines: bool = False) -> list[Place]:
    """The exact places or, without any, all the forgiven ones: no kind of forgiveness outranks another."""
    most = MOST_REPLACED + 1 if everywhere else _MOST_PLACES

    def found_by(way: Callable[[str, str, str], Iterator[Place]]) -> list[Place]:
        places = way(text, wanted, written)
        if from_line_start:
            places = (place for place in places if not place.start or text[place.start - 1] == "\n")
        return list(islice(_apart(places) if everywhere else places, most))

    for wanted, written, from_line_start in chain([(old, new, whole_lines)], _without_numbers(old, new)):  # noqa: B007
        if places := found_by(_exact):
            return places
        by_first_character: dict[int, Place] = {}  # which is the same however much blank space a way takes in
        for way in (_any_endings, _any_typography, _any_indent):
            known = set(by_first_character)
            for place in found_by(way):
                if (first := place.end - len(text[place.start : place.end].lstrip())) not in known:
                    by_first_character[first if wanted.strip() else place.start] = place
        if places := sorted(by_first_character.values()):
            return list(_apart(places)) if everywhere else places
    return []


def _apart(places: Iterable[Place]) -> Iterator[Place]:
    end = 0
    for place in places:
        if place.start >= end:
            end = place.end
            yield place


def _exact(text: str, old: str, new: str) -> Iterator[Place]:
    start = -1
    while (start := text.find(old, start + 1)) >= 0:
        splits_pair = start and text[start - 1 : start + 1] == "\r\n"
        yield Place(start - bool(splits_pair), start + len(old), new)


def _any_endings(text: str, old: str, new: str) -> Iterator[Place]:
    for found in _matches(_BREAK.join(map(re.escape, _split(old))), text):
        yield Place(*found.span(), new)


def _any_typography(text: str, old: str, new: str) -> Iterator[Place]:
    if not old.strip():
        return
    *lines, last = _split(old)
    parts = [_alike(line.rstrip(" \t")) + _BLANK for line in lines]
    if lines and not lines[0].strip(" \t"):
        parts[0] = ""  # or each trailing blank would count as a match of its own
    if last:
        body = last.rstrip(" \t")
        pattern = _BREAK.join([*parts, f"{_alike(body)}(?:{_alike(last[len(body) :])}|{_AT_LINE_END})"])
    else:
        pattern = _BREAK.join(parts) + rf"(?:{_BREAK}|\Z)"
    for found in _matches(pattern, text):
        yield _place(found, old, new)


def _any_indent(text: str, old: str, new: str) -> Iterator[Place]:
    if not old.strip():
        return
    lines = _split(old.rstrip(" \t"))
    closed = not lines[-1]
    if closed and not old.endswith("\n"):  # it ends in the next line's indent, which stays where it is
        new = new.rstrip(" \t")
    bodies = [line.strip(" \t") for line in lines[: len(lines) - closed]]
    parts = [f"({_BLANK}){_alike(body)}" if body else "" for body in bodies]
    start = "(?m:^)" if bodies[0] else _BREAK
    end = rf"{_BLANK}(?:{_BREAK}|\Z)" if closed else _AT_LINE_END
    indents = [_indent(line) for line in lines if line.strip(" \t")]
    for found in _matches(start + (_BLANK + _BREAK).join(parts[not bodies[0] :]) + end, text):
        if reindent := _reindenter(indents, list(found.groups()), new):
            yield _place(found, old, "\n".join(reindent(line) if line.strip() else line for line in new.split("\n")))


def _reindenter(sent: list[str], actual: list[str], new: str) -> Callable[[str], str] | None:
    """Moves a line as the matched lines had to move. None unless they all moved alike."""

    def shifts(width: int) -> set[int]:
        return {len(b.expandtabs(width)) - len(a.expandtabs(width)) for a, b in zip(sent, actual, strict=True)}

    # A tab is most likely as wide as the step in the spaces that were sent for it.
    step = math.gcd(*(indent.count(" ") for indent in [*sent, *map(_indent, new.split("\n"))]))
    widths = [step] * (step > 1) + sorted((4, 2, 8, 3), key=lambda width: shifts(width) != {0})
    width = next((width for width in widths if len(shifts(width)) == 1), 0)
    if not width:
        return None
    (shift,), known = shifts(width), dict(zip(sent, actual, strict=True))

    def reindent(line: str) -> str:
        indent = _indent(line)
        if indent in known:
            return known[indent] + line[len(indent) :]
        depth = len(indent.expandtabs(width)) + shift
        if depth < 0:
            raise ToolError("old_text is indented too deep, and new_text cannot move with it. Use the file's indent.")
        tabs = "\t" in ("".join(actual) or indent)
        return ("\t" * (depth // width) + " " * (depth % width) if tabs else " " * depth) + line[len(indent) :]

    return reindent


def _without_numbers(old: str, new: str) -> Iterator[tuple[str, str, bool]]:
    """The texts without line numbers pasted from a read, if that is what they have."""
    old, new = _with_tabs_restored(old), _with_tabs_restored(written := new)
    prefixes = [_NUMBERED.match(line) for line in _split(old) if line]
    numbers = [int(prefix[1]) for prefix in prefixes if prefix]
    if not numbers or numbers != list(range(numbers[0], numbers[0] + len(prefixes))):
        return

    def stripped(text: str) -> str:
        return "\n".join(line[m.end() :] if (m := _NUMBERED.match(line)) else line for line in _split(text))

    first = next(filter(None, map(_NUMBERED.match, _split(new))), None)
    if stripped(old):
        yield stripped(old), stripped(new) if first and int(first[1]) in numbers else written, True


def _with_tabs_restored(text: str) -> str:
    """Trimming leaves only the number of an empty line. It is known by a neighbour that counts on from it."""
    lines = _split(text)
    numbers = [int(prefix[1]) if (prefix := _NUMBERED.match(line)) else None for line in lines]
    offsets = {number - at for at, number in enumerate(numbers) if number is not None}
    bare = (re.fullmatch(r" *(\d{1,9})", line) for line in lines)
    return "\n".join(
        line + "\t" * bool(number and int(number[1]) - at in offsets)
        for at, (line, number) in enumerate(zip(lines, bare, strict=True))
    )


def nearest(text: str, old: str) -> str:
    from rapidfuzz import fuzz, process

    lines, wanted = _split(text), _split(old.strip("\r\n"))
    anchor = max(range(len(wanted)), key=lambda number: len(wanted[number].strip()))
    alike = process.extract(wanted[anchor].strip(), [line[:500].strip() for line in lines], scorer=fuzz.ratio, limit=8)
    starts = [max(0, index - anchor) for _, _, index in alike]
    start = max(starts, key=lambda at: fuzz.ratio(old[:4000], "\n".join(lines[at : at + len(wanted)])[:4000]))
    first = max(0, start - 1)
    shown = enumerate(lines[first : start + min(len(wanted), 40) + 1], first + 1)
    legacy = " Some bytes are not UTF-8; name only text beside them." if "\ufffd" in old else ""
    return f"Nothing changed.{legacy} The nearest lines are:\n" + "\n".join(f"{n}\t{line[:500]}" for n, line in shown)


def _place(found: re.Match[str], old: str, new: str) -> Place:
    lacks_final_newline = old.endswith("\n") and not found[0].endswith("\n")
    return Place(*found.span(), new.removesuffix("\n") if lacks_final_newline else new)


def _matches(pattern: str, text: str) -> Iterator[re.Match[str]]:
    """Overlapping ones too."""
    compiled, at = re.compile(pattern), 0
    while at < len(text) and (found := compiled.search(text, at)):
        yield found
        at = found.start() + 1


def _alike(text: str) -> str:
    return "".join(_LOOKALIKES.get(char) or re.escape(char) for char in text)


def _split(text: str) -> list[str]:
    return text.replace("\r\n", "\n").split("\n")  # not splitlines: a form feed or a lone CR is data


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]
