"""Finds skills, tells the model of them, and holds a task to the tools that a loaded skill allows."""

import os
import stat
import time
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from duscode import frontmatter
from duscode.api import (
    Allow,
    Args,
    Attachment,
    Call,
    Deny,
    Effect,
    Read,
    Run,
    Session,
    Tool,
    ToolError,
    User,
    Verdict,
    suggest,
)
from duscode.contracts import Guards

MAX_BYTES = 2**20
_LISTING_BYTES, _SMALL_LISTING_BYTES = 8000, 600
_MOST_FILES = 40
_SETTLED = 2 * 10**9  # nanoseconds within which a file can change again and keep its times

Stamp = tuple[int, ...]


class Skill(NamedTuple):
    name: str
    folder: str
    document: frontmatter.Document

    @property
    def description(self) -> str:
        return (self.document.text("description") or self.document.body.strip().partition("\n")[0])[:1024]

    @property
    def call_phrase(self) -> str:
        return f'Use the skill "{self.name}".'


class _Parsed(dict[str, tuple[Stamp, Skill]]):
    """By file, since every message and every command looks at the skills again."""


class _Narrowing:
    """For each skill that this task loaded, the tools that it allows."""

    def __init__(self) -> None:
        self.by_skill: dict[str, dict[str, list[str]]] = {}


class Library:
    def __init__(self, session: Session, homes: list[Path]) -> None:
        self._session = session
        self.skills: dict[str, Skill] = {}
        self._parsed = session.engine.state(_Parsed)
        for file, plain in (found for home in homes for found in _skill_files(home)):
            try:
                problem = (None if plain else self._problem(Path(file))) or self._add(file, plain)
            except (OSError, RuntimeError) as error:  # the second for a loop of links
                problem = f"it cannot be read ({error})"
            if problem:
                session.notify(f"{file} is left out: {problem}.", "warning", once=True)
        self._folders = {skill.folder for skill in self.skills.values()}

    def _add(self, file: str, plain: Stamp) -> str | None:
        stamp, skill = self._parsed.get(file, ((), None))
        if skill and plain and plain == stamp:
            self.skills[skill.name] = skill
            return None
        with open(file, "rb", buffering=0) as opened:
            document = frontmatter.parse(content := opened.read())
        if b"\0" in content:
            return "it is not UTF-8. Save it as UTF-8"
        if not content.strip():
            return "it is empty"
        if document.broken:  # its limits, such as allowed-tools, would be lost
            return "its header has no closing --- line"
        folder = os.path.dirname(file)
        name = "-".join(os.path.basename(folder).split())  # the folder's, which the format requires to be the skill's
        self.skills[name] = Skill(name, folder if plain else os.path.realpath(folder), document)
        if plain and plain[-1] < time.time_ns() - _SETTLED:
            self._parsed[file] = plain, self.skills[name]
        return None

    def _problem(self, file: Path) -> str | None:
        session, real = self._session, file.resolve()
        in_project = file.is_relative_to(session.checkout.root) and session.checkout.root != session.engine.places.user
        if in_project and not all(p.is_relative_to(session.checkout.root) for p in (real, file.parent.resolve())):
            return "it is a link that leaves the project"
        if not real.is_file() or real.stat().st_size > MAX_BYTES:
            return "it is not a file of at most 1 MiB"
        if real != file and (guards := session.service(Guards)) and guards.is_secret(real):
            return "it is a link to a secret file"
        return None

    def announce(self, *, afresh: bool) -> str:
        """Names and descriptions of the skills that the model has not been told of."""
        session = self._session
        told = next(reversed(session.log.facts("skills.listed")), ()) if not afresh else ()
        usable = [s for s in self.skills.values() if not s.document.flag("disable-model-invocation")]
        if not (new := [skill for skill in usable if skill.name not in told]):
            return ""
        session.remember("skills.listed", [skill.name for skill in usable])
        room = _SMALL_LISTING_BYTES if session.task and session.task.model.small else _LISTING_BYTES
        lines = [f"- {s.name}: {s.description[: max(0, room // len(new) - len(s.name) - 5)]}".rstrip(": ") for s in new]
        return "\n".join(["Skills. When one fits the task, call load_skill first:", *lines])

    def load(self, name: str, request: str = "") -> str:
        if not (skill := self.skills.get(name)):
            raise ToolError(f"There is no skill '{name}'.{suggest(name, self.skills)}")
        names = list(islice(_own_files(skill.folder), _MOST_FILES))
        parts = [skill.document.body.strip().replace("$ARGUMENTS", request or "$ARGUMENTS")]
        if names:
            parts.append(f"The skill's own files are in {skill.folder}: {', '.join(names)}")
        allowed = frontmatter.tool_grants(skill.document.items("allowed-tools", spaces=True))
        if allowed and (task := self._session.task):
            task.state(_Narrowing).by_skill[name] = allowed
            parts.append(f"For the rest of this task, only these may be used: {skill.document.text('allowed-tools')}")
        return "\n\n".join(parts)

    def attach_if_called(self, message: User) -> None:
        for name, skill in self.skills.items():
            for phrase in (skill.call_phrase, f"/{name}"):
                if message.text.startswith(phrase) and not message.text[len(phrase) :][:1].strip():
                    text = self.load(name, message.text[len(phrase) :].strip())
                    message.attachments.append(Attachment(name=f"skill {name}", text=text))

    def rule(self, effect: Effect, call: Call) -> Verdict | None:
        """A skill's own files are free to read. Beyond that a skill only narrows, and never grants."""
        if isinstance(effect, Read) and not self._folders.isdisjoint(map(str, (effect.path, *effect.path.parents))):
            return Allow("a skill's own file")
        if call.task and call.origin == "model":
            for name, allowed in call.task.state(_Narrowing).by_skill.items():
                patterns = [p for tool, some in allowed.items() if _is_named(call.name, tool) for p in some]
                if not patterns or (isinstance(effect, Run) and not _fits(effect, patterns)):
                    return Deny(f"the skill '{name}' does not list it in allowed-tools")
        return None

    def tool(self) -> "LoadSkill":
        return LoadSkill(self)


def _skill_files(home: Path) -> Iterator[tuple[str, Stamp]]:
    """Each with a stamp if it is plainly fine: an ordinary, small file with no link on the way to it."""
    direct, folders = os.path.realpath(home) == str(home), []
    with suppress(OSError):
        folders = sorted(os.scandir(home), key=lambda folder: folder.name)
    for folder in folders:
        with suppress(OSError, StopIteration):
            if not os.path.lexists(file := f"{folder.path}/SKILL.md"):
                file = next(entry.path for entry in os.scandir(folder) if entry.name.lower() == "skill.md")
            status = os.lstat(file)
            plain = direct and not folder.is_symlink() and stat.S_ISREG(status.st_mode) and status.st_size <= MAX_BYTES
            yield file, (status.st_ino, status.st_size, status.st_ctime_ns) * plain


def _own_files(folder: str) -> Iterator[str]:
    for place, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if name[0] != "." and name not in ("node_modules", "__pycache__"))
        shown = (name for name in sorted(names) if name[0] != "." and name.lower() != "skill.md")
        yield from (str(Path(place, name).relative_to(folder)) for name in shown)


def _is_named(tool: str, listed: str) -> bool:
    """`mcp__SERVER` stands for all of a server's tools."""
    return fnmatchcase(tool, listed) or (listed.startswith("mcp__") and tool.startswith(f"{listed}__"))


def _fits(run: Run, patterns: list[str]) -> bool:
    command = " ".join(run.argv)
    return any(fnmatchcase(command, pattern) or command == pattern.removesuffix(" *") for pattern in patterns)


class LoadArgs(Args):
    name: str


class LoadSkill(Tool[LoadArgs]):
    name, args, description = "load_skill", LoadArgs, "Load a skill's instructions."

    def __init__(self, library: Library) -> None:
        self._library = library

    def effects(self, args: LoadArgs, call: Call) -> list[Effect]:
        return []

    async def run(self, args: LoadArgs, call: Call) -> str:
        skill = self._library.skills.get(args.name)
        if skill and skill.document.flag("disable-model-invocation"):
            raise ToolError(f"Only the user can start the skill '{args.name}', with /{args.name}.")
        return self._library.load(args.name)
