"""Questions to git, and trees and commits made without touching an index, a branch or a file."""

import re
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from itertools import groupby
from os import fsdecode
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from duscode.api import DusError, Session
from duscode.contracts import FileChange
from duscode.git import git

OLDEST_GIT = (2, 38)  # for `merge-tree --write-tree`
_STATUSES: dict[str, Literal["added", "modified", "deleted"]] = {"new file": "added", "deleted file": "deleted"}
_OUR_IDENTITY = {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "Duscode"), ("EMAIL", "duscode@localhost"))
}


class Repo:
    """Git, in one checkout."""

    def __init__(self, session: Session, folder: Path) -> None:
        self.session, self.folder = session, folder

    async def __call__(self, *args: str, env: dict[str, str] | None = None, check: bool = True) -> str:
        finished = await git(self.session, *args, folder=self.folder, env=env, check=check)
        return "" if finished.status else fsdecode(finished.stdout).rstrip("\n")

    async def resolve(self, name: str) -> str:
        """Empty when there is no such thing."""
        return await self("rev-parse", "--quiet", "--verify", "--end-of-options", name, check=False)

    async def identity(self) -> dict[str, str]:
        """Variables that name an author, where git knows none."""
        return {} if await self("var", "GIT_COMMITTER_IDENT", check=False) else _OUR_IDENTITY

    @asynccontextmanager
    async def staged_aside(self) -> AsyncIterator[dict[str, str]]:
        """Variables for an index of our own that holds the checkout's files as they are."""
        with TemporaryDirectory(prefix="dus-") as scratch:
            env = {"GIT_INDEX_FILE": f"{scratch}/index"}
            with suppress(FileNotFoundError):  # with its time, by which git tells which files to read again
                shutil.copy2(self.folder / await self("rev-parse", "--git-path", "index"), env["GIT_INDEX_FILE"])
            # A nested repository without a commit fails, and is rightly left out.
            added = await git(self.session, "add", "--all", "--ignore-errors", folder=self.folder, env=env, check=False)
            problems = fsdecode(added.stderr).strip()
            if added.status and not ("does not have a commit" in problems and "open(" not in problems):
                raise DusError(f"git cannot read the files of {self.folder}: {problems}")
            yield env

    async def snapshot(self, env: dict[str, str] | None = None) -> str:
        """A commit of the files as they are, on top of HEAD and on no branch. HEAD itself when nothing differs."""
        if env is None:
            async with self.staged_aside() as aside:
                return await self.snapshot(aside)
        tree = await self("write-tree", env=env)
        head, committed = (await self("rev-parse", "HEAD", "HEAD^{tree}")).split()
        return head if tree == committed else await self.commit(tree, "Uncommitted work", head)

    async def commit(self, tree: str, message: str, *parents: str) -> str:
        named = [word for parent in parents for word in ("-p", parent)]
        return await self("commit-tree", tree, *named, "-m", message, env=await self.identity())

    async def merged_tree(self, ours: str, theirs: str) -> tuple[str, list[str]]:
        """The tree that merging would give, and the paths in it that have conflicts."""
        options = ("--write-tree", "--name-only", "--no-messages", "-z")
        finished = await git(self.session, "merge-tree", *options, ours, theirs, folder=self.folder, check=False)
        if not finished.stdout:
            raise DusError(await git_problem(self.session) or f"git cannot merge: {fsdecode(finished.stderr).strip()}")
        tree, *conflicts = filter(None, fsdecode(finished.stdout).split("\0"))
        return tree, conflicts

    async def differing(self, old: str, new: str) -> list[str]:
        return (await self("diff-tree", "-r", "--name-only", "-z", old, new)).split("\0")[:-1]

    async def changes(self, old: str, new: str) -> list[FileChange]:
        compare = ("diff-tree", "-r", "--no-renames", old, new)
        counts = filter(None, (await self(*compare, "--numstat", "-z")).split("\0"))
        parts = re.split(r"(?m)^(?=diff --git )", await self(*compare, "--patch") + "\n")[1:]
        # A file that became a link has two parts.
        diffs = ("".join(same) for _, same in groupby(parts, lambda part: part.partition("\n")[0]))
        found = []
        for count, diff in zip(counts, diffs, strict=True):
            added, removed, path = count.split("\t", 2)
            marks = " ".join(re.findall(r"(?m)^(?:new|deleted) file(?= mode)", diff))
            status = _STATUSES.get(marks, "modified")
            found.append(FileChange(path, status, int(added.strip("-") or 0), int(removed.strip("-") or 0), diff))
        return found

    async def worktrees(self) -> dict[Path, str]:
        """Each checkout that exists, the main one first, with its branch; empty on a detached head."""
        listing = (await self("worktree", "list", "--porcelain", "-z")).split("\0\0")
        entries = [dict(line.partition(" ")[::2] for line in entry.split("\0")) for entry in listing if entry]
        return {
            Path(entry["worktree"]).resolve(): entry.get("branch", "").removeprefix("refs/heads/")
            for entry in entries
            if "bare" not in entry and Path(entry["worktree"]).is_dir()
        }

    async def linked(self) -> dict[Path, str]:
        """All but the main one, which a bare repository does not have."""
        found = {self.session.engine.checkout(folder): branch for folder, branch in (await self.worktrees()).items()}
        return {one.root: branch for one, branch in found.items() if one.git_dir != one.project.git_dir}


async def git_problem(session: Session) -> str | None:
    try:
        said = fsdecode((await git(session, "--version")).stdout).strip()
    except DusError:
        return "git is not installed."
    if tuple(map(int, re.findall(r"\d+", said)[:2])) < OLDEST_GIT:
        return f"Merging worktrees needs git {'.'.join(map(str, OLDEST_GIT))} or later, and this is {said}. Update git."
    return None
