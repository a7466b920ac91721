"""Keeps the model up to date: the fixed prompt has everything that applied when it was built, and notes bring the rest.

The fact `instructions` holds what this branch of the conversation was told, so a rewind forgets along with it.
"""

import os
from collections.abc import Iterable
from pathlib import Path

from duscode.api import Note, Session
from duscode_instructions.choosing import LIMIT, Choice, choose, matches, render
from duscode_instructions.finding import Finder, Source

_OTHER_PEOPLES = frozenset(["node_modules", "site-packages", ".git"])


class Teller:
    def __init__(self, session: Session) -> None:
        self._session, self._finder = session, Finder(session)
        last = (session.log.facts("instructions") or [{}])[-1]
        self._told: dict[str, str] = dict(last.get("told", {}))  # a digest by file name
        self._touched = [session.checkout.root / path for path in last.get("touched", ())]  # those that brought any
        self._seen: set[Path] = set()
        self._sources: list[Source] = []
        self._folders: set[Path] = set()
        self._waiting: list[Source] = []  # rules that no touched file has matched yet
        self.is_fresh = False

    def _down_to(self, folder: Path) -> list[Path]:
        root = self._session.checkout.root
        parts = folder.relative_to(root).parts if folder.is_relative_to(root) else ()
        return [root.joinpath(*parts[:n]) for n in range(len(parts) + 1)]

    async def choices(self, *also: Path) -> list[Choice]:
        session, touched = self._session, [*self._touched, *also]
        wanted = {one for folder in (session.folder, *(p.parent for p in touched)) for one in self._down_to(folder)}
        self._folders |= wanted
        self._sources = await self._finder.own()
        for folder in sorted(wanted, key=lambda folder: (len(folder.parts), folder)):
            self._sources += await self._finder.within(folder)
        window = session.task.model.window if session.task and session.task.routed else LIMIT * 2
        choices = choose(self._sources, touched, min(LIMIT, window * 3 // 4))
        self._waiting = [choice.source for choice in choices if choice.state == "listed" and choice.source.rule.globs]
        return choices

    async def everything(self) -> str:
        choices = await self.choices()
        self._keep(choices)
        text = render(choices)
        several = sum(choice.state in ("loaded", "cut") for choice in choices) > 1
        return "Where instructions disagree, the later ones win.\n\n" * several + text

    async def news(self) -> Note | None:
        choices, told = await self.choices(), dict(self._told)
        known, now = set(told.values()), {_mark(choice) for choice in choices}
        new = [choice for choice in choices if choice.text and _mark(choice) not in known]
        present = {choice.source.name for choice in choices if choice.source.rule.text}
        gone = [name for name, mark in told.items() if name not in present and mark not in now]
        self._keep(choices, {name: mark for name, mark in told.items() if name in present})
        parts = [f"These instructions no longer apply: {', '.join(gone)}"] if gone else []
        if changed := [choice.source.name for choice in new if told.get(choice.source.name, "-")[0] != "-"]:
            parts.append(f"Changed, and replaced by what follows: {', '.join(changed)}")
        return Note(text="\n\n".join([*parts, render(new)]).strip()) if new or gone else None

    async def touch(self, paths: Iterable[Path]) -> Note | None:
        count, root = len(self._touched), f"{self._session.checkout.root}/"
        for path in paths:
            if path in self._seen:
                continue
            self._seen.add(path)
            if not str(path).startswith(root) or _OTHER_PEOPLES.intersection(str(path)[len(root) :].split("/")):
                continue
            brings = any(matches(source, path) for source in self._waiting)
            if path.parent not in self._folders and os.path.isdir(path.parent):
                for folder in set(self._down_to(path.parent)) - self._folders:
                    self._folders.add(folder)
                    brings |= bool(await self._finder.within(folder))
            self._touched += [path] * brings
        return await self.news() if len(self._touched) > count else None

    def _keep(self, choices: list[Choice], earlier: dict[str, str] | None = None) -> None:
        session, self.is_fresh = self._session, True
        if not session.task:
            return
        self._told = (earlier or {}) | {choice.source.name: _mark(choice) for choice in choices if choice.text}
        fact = {"told": self._told, "touched": [session.checkout.relative(path) for path in self._touched]}
        if fact != (session.log.facts("instructions") or [{"told": {}, "touched": []}])[-1]:
            session.remember("instructions", fact)
        if problems := describe_problems(choices):
            session.notify(f"Instructions: {problems}. See `dus instructions`.", "warning", once=True)


def _mark(choice: Choice) -> str:
    return f"-{choice.source.name}:{choice.why}" if choice.state == "listed" else choice.source.digest


def describe_problems(choices: list[Choice]) -> str:
    lines = [
        f"{source.name} is {state} ({why})" if state in ("cut", "left out") else f"{source.name}: {source.problem}"
        for source, state, why, _ in choices
        if source.problem or (state in ("cut", "left out") and source.rule.text)
    ]
    return "; ".join(lines[-6:]) + f"; and {len(lines) - 6} more" * (len(lines) > 6)
