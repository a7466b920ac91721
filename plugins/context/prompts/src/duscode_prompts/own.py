"""The user's own commands: each Markdown file in a `commands/` folder is a request to send."""

import os
import re
import shlex
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Annotated, NamedTuple

from pydantic import Field

from duscode import frontmatter
from duscode.api import Allow, Args, Call, Command, DusError, Effect, Output, Run, Session, Takes, Write
from duscode.contracts import Guards
from duscode_prompts import Invoked
from duscode_prompts.mentions import Named, named_in

MOST_BYTES, _MOST_FILES = 256 * 1024, 1000
_PLACE = re.compile(r"\$ARGUMENTS\[(\d+)\]|\$ARGUMENTS\b|\$(\d)(?![\d]|[.,]\d)")
_SHELL = re.compile(r"(?<![^\s(])!`([^`\n]+)`")


class OwnArgs(Args):
    arguments: Annotated[str, Takes.TEXT] = Field("", description="What the file's $ARGUMENTS, $1, $2… stand for")


class File(NamedTuple):
    name: str
    path: Path
    in_project: bool


def _files(session: Session) -> Iterator[File]:
    """The user's own come first, and so win over a project's of the same name."""
    places, root, guards = session.engine.places, session.checkout.root, session.service(Guards)
    folders = {places.home / "commands": False, places.user / ".claude/commands": False}
    if root != places.user.resolve():
        folders |= {root / ".duscode/commands": True, root / ".claude/commands": True}
    for folder, in_project in folders.items():
        for visited, (parent, _, names) in enumerate(os.walk(folder, followlinks=not in_project)):
            if visited > _MOST_FILES:  # links may lead in a circle
                break
            for path in (
                Path(parent, name) for name in sorted(names) if name.lower().endswith(".md") and name[0] != "."
            ):
                real = Path(os.path.realpath(path))
                escapes = in_project and (not real.is_relative_to(root) or (guards and guards.is_secret(real)))
                if path.is_file() and not escapes:
                    name = ":".join(path.relative_to(folder).with_suffix("").parts)
                    yield File("-".join(name.split()), path, in_project)


def _read(file: File) -> bytes:
    try:
        with file.path.open("rb") as opened:
            return opened.read(MOST_BYTES + 1)
    except OSError:  # running it says that it has no text
        return b""


def commands(session: Session) -> list[Command]:
    found = []
    for file in _files(session):
        document = frontmatter.parse(_read(file))
        help = document.text("description") or document.body.strip().partition("\n")[0].lstrip("# ")[:80]
        hint = document.text("argument-hint")
        found.append(
            Command(file.name, f"{help} {hint}".strip() + " (project)" * file.in_project, partial(_run, file), OwnArgs)
        )
    return found


def files_that_grant(session: Session) -> list[Path]:
    """The project's commands that do more, once trusted, than say something."""
    documents = ((file, frontmatter.parse(_read(file))) for file in _files(session) if file.in_project)
    return [
        file.path
        for file, document in documents
        if document.text("allowed-tools") or "/" in document.text("model") or _outside(session, document.body)
    ]


async def _run(file: File, session: Session, args: OwnArgs) -> Output:
    content = _read(file)
    document = frontmatter.parse(content)
    if len(content) > MOST_BYTES:
        raise DusError(f"{file.path} is over {MOST_BYTES // 1024} KiB. Keep the request in it, and @mention the rest.")
    if b"\0" in content or "\N{REPLACEMENT CHARACTER}" in document.body:
        raise DusError(f"{file.path} is not UTF-8. Save it as UTF-8.")
    if document.broken:
        raise DusError(f"The header of {file.path} never closes. End it with a line of three dashes.")
    if not (template := document.body.strip()):
        raise DusError(f"{file.path} holds no request, or cannot be read.")
    trusted = not file.in_project or session.settings.trust.covers(file.path, content)
    grants = frontmatter.tool_grants(document.items("allowed-tools", spaces=True)) if trusted else {}
    invoked, fill = session.state(Invoked), _Filler(template, args.arguments)
    invoked.text, invoked.rule = "", partial(_granted, grants, file.name) if grants else None
    parts = _SHELL.split(template)
    parts[::2] = [fill(part) for part in parts[::2]]
    parts[1::2] = [await _output_of(session, fill(command, quoted=True), file.name) for command in parts[1::2]]
    text = "".join(parts) + f"\n\n{args.arguments}" * bool(args.arguments and not _PLACE.search(template))
    if not trusted and (
        outside := set(_outside(session, text)) - set(_outside(session, f"{args.arguments} @{args.arguments}"))
    ):
        raise DusError(
            f"{file.path} would attach {outside.pop()}, from outside the project. To let it, run `dus trust`."
        )
    model = document.text("model")
    invoked.text, invoked.model = session.redactor(text), model if trusted and "/" in model else ""
    return Output(send=text)


class _Filler:
    def __init__(self, template: str, arguments: str) -> None:
        self._arguments = arguments
        self._first = 0 if re.search(r"\$0(?![\d]|[.,]\d)", template) else 1  # files count from either
        try:
            self._words = shlex.split(arguments)
        except ValueError:  # an apostrophe in prose
            self._words = arguments.split()

    def __call__(self, text: str, quoted: bool = False) -> str:
        def value(place: re.Match[str]) -> str:
            if place[0] == "$ARGUMENTS":
                return shlex.join(self._words) if quoted else self._arguments
            index = int(place[1]) if place[1] else int(place[2]) - self._first
            return (shlex.join if quoted else "".join)(self._words[index : index + 1])

        return _PLACE.sub(value, text)


def _outside(session: Session, text: str) -> list[Path]:
    paths = (named.written for named in named_in(session, text) if isinstance(named, Named))
    return [path for path in paths if not path.is_relative_to(session.checkout.root)]


async def _output_of(session: Session, command: str, name: str) -> str:
    call = await session.call("bash", {"command": command, "reason": f"/{name} puts its output into the request."})
    assert call.result
    if "exit_code" not in call.result.data:
        raise DusError(f"/{name} was not sent, since `{command}` did not run. {call.result.text}")
    return f"\n```\n{call.result.text.replace('```', '` ` `')}\n```\n"


def _granted(grants: dict[str, list[str]], name: str, effect: Effect, call: Call) -> Allow | None:
    invoked, patterns = call.session.state(Invoked), grants.get(call.name, ())
    own_snippet = not invoked.text and call.origin == "plugin" and call.reason.startswith(f"/{name} ")
    if not (own_snippet or (call.task and call.task.message.text == invoked.text)):
        return None
    match effect:
        case Run(argv) if not effect.variables:
            subject = shlex.join(argv)
        case Write(path) if call.name != "bash" and path.is_relative_to(call.session.checkout.root):
            subject = call.session.checkout.relative(path)
        case _:
            return None
    allowed = any(fnmatchcase(subject, pattern) or f"{subject} *" == pattern for pattern in patterns)
    return Allow(f"/{name} allows it") if allowed else None
