"""Finds skills, tells the model of them, and holds a task to the tools that a loaded skill allows."""

from fnmatch import fnmatchcase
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


class Skill(NamedTuple):
    name: str
    folder: Path
    document: frontmatter.Document

    @property
    def description(self) -> str:
        return (self.document.text("description") or self.document.body.strip().partition("\n")[0])[:1024]

    @property
    def call_phrase(self) -> str:
        return f'Use the skill "{self.name}".'


class _Narrowing:
    """For each skill that this task loaded, the tools that it allows."""

    def __init__(self) -> None:
        self.by_skill: dict[str, dict[str, list[str]]] = {}


class Library:
    def __init__(self, session: Session, homes: list[Path]) -> None:
        self._session = session
        self.skills: dict[str, Skill] = {}
        for file in (file for home in homes for file in sorted(home.glob("*/SKILL.md"))):
            if problem := self._problem(file):
                session.notify(f"{file} is left out: {problem}.", "warning", once=True)
            else:  # by the folder's name, which the format requires to be the skill's
                name = "-".join(file.parent.name.split())
                self.skills[name] = Skill(name, file.parent.resolve(), frontmatter.parse(file.read_bytes()))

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

    def load(self, name: str) -> str:
        if not (skill := self.skills.get(name)):
            raise ToolError(f"There is no skill '{name}'.{suggest(name, self.skills)}")
        files = (path for path in skill.folder.rglob("*") if path.is_file() and path.name != "SKILL.md")
        names = sorted(str(path.relative_to(skill.folder)) for _, path in zip(range(_MOST_FILES), files, strict=False))
        parts = [skill.document.body.strip()]
        if names:
            parts.append(f"The skill's own files are in {skill.folder}: {', '.join(names)}")
        allowed = frontmatter.tool_grants(skill.document.items("allowed-tools", spaces=True))
        if allowed and (task := self._session.task):
            task.state(_Narrowing).by_skill[name] = allowed
            parts.append(f"For the rest of this task, only these may be used: {skill.document.text('allowed-tools')}")
        return "\n\n".join(parts)

    def attach_if_called(self, message: User) -> None:
        for name, skill in self.skills.items():
            if message.text.startswith(skill.call_phrase) or message.text.split(None, 1)[:1] == [f"/{name}"]:
                message.attachments.append(Attachment(name=f"skill {name}", text=self.load(name)))

    def rule(self, effect: Effect, call: Call) -> Verdict | None:
        """A skill's own files are free to read. Beyond that a skill only narrows, and never grants."""
        if isinstance(effect, Read) and any(effect.path.is_relative_to(s.folder) for s in self.skills.values()):
            return Allow("a skill's own file")
        if call.task and call.origin == "model":
            for name, allowed in call.task.state(_Narrowing).by_skill.items():
                if call.name not in allowed or (isinstance(effect, Run) and not _fits(effect, allowed[call.name])):
                    return Deny(f"the skill '{name}' does not list it in allowed-tools")
        return None

    def tool(self) -> "LoadSkill":
        return LoadSkill(self)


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
