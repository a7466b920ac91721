"""The patch format that GPT models are trained on: reading it, and placing its hunks in a text."""

import re
from dataclasses import dataclass, field
from typing import Literal

from duscode.api import ToolError
from duscode_files.matching import BOM, Place, find, line_ending, nearest

_FILE = re.compile(r"\*\*\* (Add|Update|Delete) File: *(.*\S)\s*")
_MOVE = re.compile(r"\*\*\* Move to: *(.*\S)\s*")
_LINE_NUMBERS = re.compile(r"-\d+(,\d+)? \+\d+(,\d+)? @@")
_MOST_ANCHORS = 20


@dataclass
class Hunk:
    anchors: list[str] = field(default_factory=list)  # lines that lead up to it, outermost first
    lines: list[tuple[str, str]] = field(default_factory=list)  # each with its sign: space, minus or plus
    at_end: bool = False


@dataclass
class FilePatch:
    action: Literal["Add", "Update", "Delete"]
    path: str
    move_to: str = ""
    hunks: list[Hunk] = field(default_factory=list)


def parse(patch: str) -> list[FilePatch]:
    """Whatever stands around the patch, such as a fence or a here-document's marks, is left out."""
    lines = patch.replace("\r\n", "\n").split("\n")
    marks = [line.rstrip() for line in lines]
    start = next((at for at, line in enumerate(marks) if line.lstrip() == "*** Begin Patch"), None)
    ends = [at for at, line in enumerate(marks) if line == "*** End Patch"]
    if start is None or not ends or ends[-1] < start:
        raise ToolError("A patch starts with the line `*** Begin Patch` and ends with the line `*** End Patch`.")
    files: list[FilePatch] = []
    for number in range(start + 1, ends[-1]):
        line = lines[number]
        if header := _FILE.fullmatch(line):
            files.append(FilePatch(header[1], header[2]))  # type: ignore[arg-type]
        elif marks[number] in ("*** Begin Patch", "*** End Patch") or not (files or marks[number]):
            continue
        elif not files or not _add_line(files[-1], line):
            expected = "`*** Add File:`, `*** Update File:`, `*** Delete File:`, `@@`, or a space, - or + and a line"
            raise ToolError(f"Line {number + 1} of the patch does not fit there: {line[:200]!r}. Expected {expected}.")
    for file in files:
        for hunk in file.hunks:
            while hunk.lines and hunk.lines[-1][0] == "":  # blank lines between sections
                hunk.lines.pop()
            hunk.lines = [(sign or " ", text) for sign, text in hunk.lines]
        changes = any(sign != " " for hunk in file.hunks for sign, _ in hunk.lines)
        if file.action == "Update" and not changes and not file.move_to:
            raise ToolError(f"The patch changes nothing in {file.path}: no line starts with - or +.")
    if not files:
        raise ToolError("The patch names no file.")
    return files


def _add_line(file: FilePatch, line: str) -> bool:
    """False when the line has no place in this file's section."""
    if file.action == "Delete":
        return line[:1] in ("", "-")
    if file.action == "Update" and not file.hunks and (move := _MOVE.fullmatch(line)):
        file.move_to = move[1]
        return True
    if not file.hunks or (line.startswith("@@") and file.hunks[-1].lines and file.action == "Update"):
        file.hunks.append(Hunk())
    hunk = file.hunks[-1]
    if line.rstrip() == "*** End of File":
        hunk.at_end = True
    elif line.startswith("@@") and not hunk.lines:
        anchor = _LINE_NUMBERS.sub("", line[2:]).removesuffix("@@").strip()
        hunk.anchors += [anchor] if anchor else []
    elif line[:1] in (("", "+") if file.action == "Add" else ("", " ", "-", "+")):
        hunk.lines.append((line[:1], line[1:]))
    elif not line.startswith("\\ No newline"):
        return False
    return True


def added_text(file: FilePatch) -> str:
    return "".join(f"{text}\n" for hunk in file.hunks for _, text in hunk.lines)


def patched(text: str, hunks: list[Hunk], shown: str) -> str:
    """Lines that a hunk only quotes keep their own bytes, and so does the lack of a last line break."""
    bom = BOM if text.startswith(BOM) else ""
    text = text.removeprefix(bom)
    unfinished = bool(text) and not text.endswith("\n")
    text, cursor = text + line_ending(text, len(text)) * unfinished, 0
    for number, hunk in enumerate(hunks, 1):
        lines, places = _places(text, hunk, cursor)
        if (len(places) > 1 or not lines) and all(sign == " " for sign, _ in lines):
            continue  # it only leads up to the next
        if not places:
            missed = _side(hunk.lines, "+") or "\n".join(hunk.anchors)
            raise ToolError(f"Hunk {number} is not in {shown}. {nearest(text, missed)}")
        if len(places) > 1:
            at = ", ".join(str(text.count("\n", 0, place.start) + 1) for place in places)
            raise ToolError(f"Hunk {number} fits {shown} at lines {at}. Nothing changed. Quote more lines around it.")
        start, end, _ = places[0]
        written = _written(text, places[0], lines)
        text, cursor = text[:start] + written + text[end:], start + len(written)
    return bom + (re.sub(r"\r?\n\Z", "", text) if unfinished else text)


def _side(lines: list[tuple[str, str]], without: str) -> str:
    return "".join(f"{text}\n" for sign, text in lines if sign != without)


def _places(text: str, hunk: Hunk, cursor: int) -> tuple[list[tuple[str, str]], list[Place]]:
    """The lines that were matched, and where. Hunks come in order, so one is first sought after the last."""
    lines, kept = hunk.lines, [at for at, (sign, line) in enumerate(hunk.lines) if sign != " " or line.strip()]
    trimmed = lines[kept[0] : kept[-1] + 1] if kept else lines  # models miscount the blank lines around a change
    for start in dict.fromkeys((cursor, 0)):
        anchors = _anchors(text, hunk.anchors, start) or _anchors(text, hunk.anchors, 0)
        if not _side(lines, "+"):  # it only adds: below its anchor, or else at the end
            below = [text.index("\n", at) + 1 for at in anchors] if hunk.anchors and not hunk.at_end else [len(text)]
            return lines, [Place(at, at, _side(lines, "-")) for at in below]
        for tried in (lines, trimmed) if trimmed != lines and _side(trimmed, "+") else (lines,):
            old, new = _side(tried, "+"), _side(tried, "-")
            last = _search(text, old, new, _start_of_last(text, old.count("\n"))) if hunk.at_end else []
            first_below_each = {place for at in anchors for place in _search(text, old, new, at)[:1]}
            if places := last or sorted(first_below_each) or _search(text, old, new, start):
                return tried, places
    return lines, []


def _search(text: str, old: str, new: str, start: int) -> list[Place]:
    places = find(text[start:], old, new, everywhere=False, whole_lines=True)
    return [Place(place.start + start, place.end + start, place.new) for place in places]


def _start_of_last(text: str, lines: int) -> int:
    return len(text) - sum(len(line) + 1 for line in text[:-1].rsplit("\n", lines)[-lines:])


def _anchors(text: str, anchors: list[str], start: int) -> list[int]:
    """Where the lines start that the last anchor may mean. An anchor is a line, or the first words of one."""
    found = [start] if anchors else []
    for depth, anchor in enumerate(anchors):
        words = r"(?m)^[ \t]*+" + re.escape(anchor)
        for pattern in map(re.compile, (words + r"[ \t\r]*$", words + r"(?!\w)")):
            if depth:
                matches = [match for at in found if (match := pattern.search(text, at))]
            else:
                matches = list(pattern.finditer(text, start))[:_MOST_ANCHORS]
            if matches:
                break
        found = sorted({match.start() for match in matches})
    return found


def _written(text: str, place: Place, lines: list[tuple[str, str]]) -> str:
    ending = line_ending(text, place.start)
    before, after = iter(text[place.start : place.end].split("\n")), iter(place.new.split("\n"))
    written = []
    for sign, _ in lines:
        old, new = (next(side, "") if sign != skip else "" for side, skip in ((before, "+"), (after, "-")))
        written.append(f"{old}\n" if sign == " " else f"{new}{ending}" if sign == "+" else "")
    return "".join(written)
