"""The glob and grep tools. Both ask git, so that there is one reading of .gitignore and one dialect."""

import os
import re
from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing
from pathlib import Path

import anyio
from pydantic import Field

from duscode.api import Args, Call, Read, Tool, ToolError
from duscode.contracts import Guards
from duscode.git import git, git_launch

MOST_FILES = 500
MOST_MATCHES = 200
LONGEST_LINE = 300
LARGEST_FILE = 64 * 2**20
SECONDS = 60


class GlobArgs(Args):
    pattern: str
    path: str = ""


class GrepArgs(Args):
    pattern: str = Field(description="Perl-style regular expression; (?i) ignores case")
    path: str = ""
    glob: str = ""


class Glob(Tool[GlobArgs]):
    name, args, concurrent = "glob", GlobArgs, True
    description = "List the files that match a pattern such as src/**/*.py, without ignored ones."

    def effects(self, args: GlobArgs, call: Call) -> list[Read]:
        return [Read(_anchored(args, call)[0])]

    async def run(self, args: GlobArgs, call: Call) -> str:
        folder, pattern = _anchored(args, call)
        if not folder.is_dir():
            raise ToolError(f"{_shown(folder, call)} is not a folder.")
        names = await _names(folder, _pathspecs(pattern), call)
        paths = [path for name in names[: 2 * MOST_FILES] if os.path.lexists(path := folder / os.fsdecode(name))]
        more = [f"[{len(names) - MOST_FILES:,} more; narrow the pattern.]"] * (len(paths) > MOST_FILES)
        return "\n".join([*(_shown(path, call) for path in paths[:MOST_FILES]), *more]) or "No file matches."


class Grep(Tool[GrepArgs]):
    name, args, concurrent = "grep", GrepArgs, True
    description = "Search the text of files, without ignored ones."

    def effects(self, args: GrepArgs, call: Call) -> list[Read]:
        return [Read(call.path(args.path))]

    async def run(self, args: GrepArgs, call: Call) -> str:
        target = call.path(args.path)
        if not target.exists():
            raise ToolError(f"{args.path} does not exist.")
        named = not target.is_dir()
        folder, pathspecs = (target.parent, [f":(literal){target.name}"]) if named else (target, _pathspecs(args.glob))
        ignoring = [] if named or await _is_ignored(folder, call) else ["--exclude-standard"]
        try:
            return await _grep(args.pattern, folder, pathspecs, ignoring, named, call)
        except _TooLarge:  # rare, so only now are the sizes worth looking up
            names = [target.name] if named else map(os.fsdecode, await _names(folder, pathspecs, call))
            large = await anyio.to_thread.run_sync(_large_among, folder, names)
        shown = ", ".join(_shown(folder / name, call) for name in large[:20])
        left_out = f"[Over {LARGEST_FILE >> 20} MiB, so search with a command instead: {shown}]"
        if named:
            raise ToolError(left_out[1:-1])
        pathspecs += [f":(exclude,literal){name}" for name in large]
        return f"{await _grep(args.pattern, folder, pathspecs, ignoring, named, call)}\n{left_out}"


class _TooLarge(ToolError):
    pass


def _large_among(folder: Path, names: Iterable[str]) -> list[str]:
    return [name for name in names if (path := folder / name).is_file() and path.stat().st_size > LARGEST_FILE]


async def _grep(pattern: str, folder: Path, pathspecs: list[str], ignoring: list[str], named: bool, call: Call) -> str:
    options = ["--no-index", *ignoring, "-zInP", "--no-color", "--no-full-name", "--no-column"]
    guards = None if named else call.session.service(Guards)  # a named file has passed the gate
    found: list[str] = []
    command = ["grep", *options, "-e", pattern, "--", *pathspecs]
    env = {"GIT_ALLOC_LIMIT": str(2 * LARGEST_FILE)}  # git reads each file whole
    async with aclosing(_records(command, folder, call, b"\n", env)) as records:
        async for record in records:
            name, number, line = [*record.split(b"\0", 2), b"", b""][:3]
            path = folder / os.fsdecode(name)
            if not number or not path.exists() or (guards and guards.is_secret(path)):
                continue
            if len(found) == MOST_MATCHES:
                return "\n".join([*found, "[There are more; narrow the pattern or the path.]"])
            text = call.session.redactor(line.decode(errors="replace")).rstrip()
            found.append(f"{_shown(path, call)}:{number.decode()}:{text[:LONGEST_LINE]}")
    return "\n".join(found) or "No matches."


async def _names(folder: Path, pathspecs: list[str], call: Call) -> list[bytes]:
    env = {}
    if not (call.session.checkout.git_dir and folder.is_relative_to(call.session.checkout.root)):
        empty = call.session.engine.places.cache / "empty.git"  # ls-files needs a repository
        if not (empty / "HEAD").exists():
            await git(call.session, "init", "--quiet", "--bare", str(empty))
        env = {"GIT_DIR": str(empty), "GIT_WORK_TREE": str(folder)}
    ignoring = [] if await _is_ignored(folder, call) else ["--exclude-standard"]
    command = ["ls-files", "-z", "--cached", "--others", *ignoring, "--", *pathspecs]
    return sorted({name async for name in _records(command, folder, call, b"\0", env)})


def _anchored(args: GlobArgs, call: Call) -> tuple[Path, str]:
    """The folder that is really listed, and the pattern from there: a pattern may itself lead elsewhere."""
    literal = re.match(r"[^*?\[{]*/", args.pattern)
    if not literal:
        return call.path(args.path), args.pattern
    return call.path(os.path.join(args.path, literal[0])), "/" + (args.pattern[literal.end() :] or "**")


def _pathspecs(pattern: str) -> list[str]:
    """As in .gitignore, a pattern without a slash matches at any depth."""
    if braces := re.search(r"\{([^{}]*,[^{}]*)\}", pattern):
        if pattern.count("{") > 4:
            raise ToolError("The pattern has more than four pairs of braces. Search in several calls.")
        choices = (pattern[: braces.start()] + choice + pattern[braces.end() :] for choice in braces[1].split(","))
        return [pathspec for choice in choices for pathspec in _pathspecs(choice)]
    if ".." in pattern.split("/"):
        raise ToolError("A pattern cannot hold `..` there. Give the folder as `path`.")
    magic, pattern = ("glob,exclude", pattern[1:]) if pattern.startswith("!") else ("glob", pattern)
    return [f":({magic}){pattern.lstrip('/') if '/' in pattern else '**/' + pattern}"] if pattern else []


async def _is_ignored(folder: Path, call: Call) -> bool:
    """An ignored folder that is asked for by name is searched after all."""
    if folder == call.session.checkout.root:
        return False
    return not (await git(call.session, "check-ignore", "--quiet", str(folder), check=False)).status


async def _records(
    command: list[str], folder: Path, call: Call, separator: bytes, env: dict[str, str] | None = None
) -> AsyncGenerator[bytes, None]:
    deadline, unfinished = anyio.current_time() + SECONDS, b""
    async with await call.session.start(git_launch(*command, folder=folder, env=env)) as process:
        chunks = process.read()
        while True:
            with anyio.CancelScope(deadline=deadline) as waiting:
                chunk = await anext(chunks, b"")
            if waiting.cancelled_caught:
                raise ToolError(f"The search took over {SECONDS} s. Narrow the path or simplify the pattern.")
            if not chunk:
                break
            *records, unfinished = (unfinished[:65536] + chunk).split(separator)
            for record in records:
                yield record
        complaint = b"".join([chunk async for chunk in process.read(stderr=True)])
        if await process.wait() > 1:
            kind = _TooLarge if b"over limit" in complaint else ToolError
            raise kind(f"The search failed: {complaint.decode(errors='replace').strip()}")


def _shown(path: Path, call: Call) -> str:
    return str(path).removeprefix(f"{call.session.folder}/")
