"""The files as they were before the work that is judged: at a task's start, or at a git revision."""

import os
import tempfile
import time
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Protocol

import anyio

from duscode.api import Session, Task, UsageError
from duscode.contracts import FileChange, Snapshots
from duscode.diffs import unified_diff
from duscode.git import git, read_blobs
from duscode.storage import remove_tree
from duscode_verify.files import is_no_project, read_text, walk


class Start(Protocol):
    time: float
    known: bool  # whether the earlier content of files can be had

    async def changes(self) -> list[FileChange]: ...
    async def original(self, path: str) -> str: ...
    def tree(self, layer: bool) -> AbstractAsyncContextManager[Path | None]:
        """A `layer` has only the files that differ now."""

    async def strays(self) -> list[str]:
        """The files and folders of the checkout that `tree` knows nothing of, such as ignored ones."""


class TaskStart:
    def __init__(self, task: Task) -> None:
        self._task, self._snapshots = task, task.session.service(Snapshots)
        self.time, self.known = task.message.time, True
        self._originals: dict[str, bytes] = {}

    async def changes(self) -> list[FileChange]:
        if self._snapshots and (changes := await self._snapshots.changes(self._task)) is not None:
            return changes
        self.known = False
        session, root = self._task.session, self._task.session.checkout.root
        paths = {path for path in self._task.files if not os.path.isabs(path)}
        if session.ran_commands and not is_no_project(session):
            paths |= await anyio.to_thread.run_sync(_touched, root, self.time)
        return [FileChange(p, "modified" if os.path.lexists(root / p) else "deleted", 0, 0, "") for p in sorted(paths)]

    async def original(self, path: str) -> str:
        if not (self._snapshots and self.known):
            return read_text(self._task.session.checkout.root / path)
        if path not in self._originals:
            self._originals[path] = await self._snapshots.original(self._task, path) or b""
        return self._originals[path].decode("utf-8-sig", "replace")

    def tree(self, layer: bool) -> AbstractAsyncContextManager[Path | None]:
        return self._snapshots.baseline(self._task, layer=layer) if self._snapshots and self.known else nullcontext()

    async def strays(self) -> list[str]:
        assert self._snapshots
        gaps = partial(self._snapshots.unprotected, self._task, [self._task.session.checkout.root])
        return sorted(set(await gaps(ignored=True)) - set(await gaps(ignored=False)))


def _touched(root: Path, since: float) -> set[str]:
    found = set()
    for path in walk(root):
        with suppress(OSError):
            found.update([path] * (os.lstat(root / path).st_ctime >= since))
    return found


class RevisionStart:
    known = True

    def __init__(self, session: Session, revision: str) -> None:
        self._session, self._revision, self._root = session, revision, session.checkout.root
        self.time = time.time()
        self._originals: dict[str, bytes] = {}

    async def changes(self) -> list[FileChange]:
        session = self._session
        words = ("rev-parse", "--verify", "--quiet", "--end-of-options", f"{self._revision}^{{tree}}")
        if (found := await git(session, *words, check=False)).status:
            raise UsageError(f"There is no git revision '{self._revision}' here to compare with.")
        self._revision = found.stdout.decode().strip()
        tracked = await git(session, "diff", "--raw", "--no-abbrev", "--no-renames", "-z", self._revision, "--")
        untracked = await git(session, "ls-files", "--others", "--exclude-standard", "-z")
        fields = os.fsdecode(tracked.stdout).split("\0")
        letters = dict.fromkeys(os.fsdecode(untracked.stdout).split("\0")[:-1], "A")
        listed = {path: line.split() for path, line in zip(fields[1::2], fields[::2], strict=False)}
        letters |= {path: words[4] for path, words in listed.items()}
        blobs = await read_blobs(session, {words[2] for words in listed.values() if words[0] != ":160000"})
        self._originals = {path: blobs.get(words[2], b"") for path, words in listed.items() if words[4] != "U"}
        return [await self._change(path, letter) for path, letter in sorted(letters.items())]

    async def _change(self, path: str, letter: str) -> FileChange:
        before = None if letter == "A" else await self.original(path)
        after = None if letter == "D" else read_text(self._root / path)
        with suppress(OSError):  # what was built after the first change may hold it
            self.time = min(self.time, os.lstat(self._root / path).st_mtime)
        diff = "" if "\0" in f"{before}{after}" else unified_diff(path, before, after)
        added, removed = (sum(line.startswith(sign) for line in diff.split("\n")[2:]) for sign in "+-")
        if before is None:
            return FileChange(path, "added", added, removed, diff)
        return FileChange(path, "deleted" if after is None else "modified", added, removed, diff)

    async def original(self, path: str) -> str:
        if path not in self._originals:
            found = await git(self._session, "cat-file", "blob", f"{self._revision}:{path}", check=False)
            self._originals[path] = found.stdout
        return self._originals[path].decode("utf-8-sig", "replace")

    async def strays(self) -> list[str]:
        listed = await git(self._session, "ls-files", "-z", "--others", "--directory")
        return [path.removesuffix("/") for path in os.fsdecode(listed.stdout).split("\0")[:-1]]

    @asynccontextmanager
    async def tree(self, layer: bool) -> AsyncIterator[Path | None]:
        scratch = Path(tempfile.mkdtemp(prefix="dus-baseline-")).resolve()
        try:
            folder, index = scratch / self._root.name, {"GIT_INDEX_FILE": f"{scratch}/index"}
            folder.mkdir()
            await git(self._session, "read-tree", self._revision, env=index)
            differing = ("diff", "--name-only", "--no-renames", "--diff-filter=a", "-z", self._revision, "--")
            paths = (await git(self._session, *differing)).stdout if layer else b""
            words = ("checkout-index", f"--prefix={folder}/", "-z", "--stdin" if layer else "--all")
            done = await git(self._session, *words, env=index, stdin=paths, check=False)
            yield None if done.status else folder
        finally:
            with anyio.CancelScope(shield=True):
                await anyio.to_thread.run_sync(remove_tree, scratch)
