"""Errors in code, and which of them a change introduced."""

import re
from collections.abc import Callable, Hashable, Mapping
from difflib import SequenceMatcher
from typing import NamedTuple


class NotChecked(Exception):
    """Why a server gave no answer, as words that follow its name."""


class Refused(NotChecked):
    def __init__(self, code: int, reason: str) -> None:
        super().__init__(reason)
        self.code = code


class Problem(NamedTuple):
    path: str
    line: int  # from 1
    code: str
    message: str

    def __str__(self) -> str:
        return f"{self.path}:{self.line}: {' '.join(self.message.split())[:300]}"


def lines_of(text: str) -> list[str]:
    """As the protocol counts them, where a form feed ends no line."""
    return re.split(r"\r\n|\r|\n", text)


class _Versions:
    """Where the lines of a file went. A place is a line that stayed, or a stretch that was rewritten."""

    def __init__(self, before: str, after: str) -> None:
        old, new = self.lines = [line.strip() for line in lines_of(before)], [line.strip() for line in lines_of(after)]
        self.places: tuple[dict[int, Hashable], dict[int, Hashable]] = {}, {}
        whole = [("equal", 0, len(old), 0, len(new))]
        for how, old_start, old_end, new_start, new_end in (
            whole if old == new else SequenceMatcher(None, old, new).get_opcodes()
        ):
            for side, start, end in ((0, old_start, old_end), (1, new_start, new_end)):
                for line in range(start, end):
                    self.places[side][line + 1] = old_start + line - start if how == "equal" else (old_start, old_end)

    def place(self, side: int, line: int) -> Hashable:
        return self.places[side].get(line)

    def text(self, side: int, line: int) -> str:
        return "".join(self.lines[side][line - 1 : line])


def introduced(
    before: list[Problem], after: list[Problem], old_texts: Mapping[str, str], new_texts: Mapping[str, str]
) -> list[Problem]:
    """Those of `after` that no problem of `before` accounts for. Each old one accounts for one at most."""
    paths = {problem.path for problem in (*before, *after)}
    files = {path: _Versions(old_texts.get(path, ""), new_texts.get(path, "")) for path in paths}

    def in_place(side: int, p: Problem) -> Hashable:
        return p.path, files[p.path].place(side, p.line), p.code, p.message

    def moved(side: int, p: Problem) -> Hashable:  # also to another file, whose name the message may hold
        return files[p.path].text(side, p.line), p.code, re.sub(r"\d+", "", p.message.replace(p.path, ""))

    def reworded(side: int, p: Problem) -> Hashable:  # as when something that it names was renamed
        shape = re.sub(r"""(["'`]).*?\1""", "", p.message)
        return p.path, files[p.path].place(side, p.line), p.code, shape

    keys: tuple[Callable[[int, Problem], Hashable], ...] = (in_place, moved, reworded)
    for key in keys:
        unmatched: dict[Hashable, list[Problem]] = {}
        for problem in before:
            unmatched.setdefault(key(0, problem), []).append(problem)
        after = [problem for problem in after if not ((same := unmatched.get(key(1, problem))) and same.pop())]
        before = [problem for rest in unmatched.values() for problem in rest]
    return sorted(after)
