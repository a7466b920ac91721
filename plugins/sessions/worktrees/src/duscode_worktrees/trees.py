"""One worktree: making it, what it has not merged, who works in it, and removing it."""

import fcntl
import hashlib
import json
import os
import re
import time
from dataclasses import dataclass
from pathlib import Path

import anyio

from duscode.api import Capture, DusError, Event, Launch, Session, UsageError, suggest
from duscode.contracts import FileChange
from duscode.storage import read_json, remove_tree, write_atomically
from duscode_worktrees import PREFIX
from duscode_worktrees.plumbing import Repo
from duscode_worktrees.settings import WorktreeSettings

SETUP_SECONDS = 900
_REMOVED = ".dus-removed-"
_RECORD = "duscode.json"  # in the worktree's git folder, so that it goes when the worktree does


class WorktreeEvent(Event):
    """`worktree.merged` or `worktree.removed`."""

    folder: str
    branch: str
    into: str = ""
    files: list[str] = []  # noqa: RUF012


class Presence:
    """A session's shared lock on its worktree's git folder. It writes nothing, and ends with the process."""

    def __init__(self) -> None:
        self._descriptor: int | None = None
        self.git_dir: Path | None = None

    def enter(self, git_dir: Path) -> None:
        self.leave()
        self._descriptor, self.git_dir = os.open(git_dir, os.O_RDONLY), git_dir
        fcntl.flock(self._descriptor, fcntl.LOCK_SH)

    def leave(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
        self._descriptor = self.git_dir = None


class Creating:
    """git writes a new worktree's records one by one, and another git that reads them halfway fails."""

    def __init__(self) -> None:
        self.lock, self.sweeping = anyio.Lock(), anyio.Lock()


@dataclass
class Tree:
    session: Session
    folder: Path

    def __post_init__(self) -> None:
        self.checkout = self.session.engine.checkout(self.folder)
        if self.checkout.root != self.folder or not self.checkout.git_dir:
            raise DusError(f"The worktree {self.folder} is gone.")
        self.git_dir, self.git = self.checkout.git_dir, Repo(self.session, self.folder)
        self.record = read_json(self.git_dir / _RECORD)  # empty for another tool's

    @classmethod
    async def create(cls, session: Session, name: str, start: str, /, **record: str) -> "Tree":
        project = session.project
        key = hashlib.sha256(os.fsencode(project.root)).hexdigest()[:8]
        home = (session.engine.places.data / "worktrees" / f"{project.root.name}-{key}").resolve()
        home.mkdir(0o700, parents=True, exist_ok=True)
        here, add = Repo(session, session.checkout.root), ("worktree", "add", "--quiet", "--no-checkout", "--no-track")
        with anyio.CancelScope(shield=True):  # half a worktree is worse than a late Stop
            async with project.state(Creating).lock:
                await here(*add, "-b", PREFIX + name, str(home / name), start)
            tree = cls(session, home / name)
            try:
                await tree._check_out()
            except DusError:
                await tree._delete(here)
                raise
            tree.keep(start=start, session=session.id, **record)
        return tree

    async def _check_out(self) -> None:
        began = time.time()
        await self.git("reset", "--quiet", "--hard")
        # Every later git would read all files again that were written in the same second as the index. Nobody else
        # is here yet, so the index can be dated to the next second, where that is worth waiting for.
        now = time.time()
        if (wait := 1.02 - now % 1) < 3 * min(now % 1, now - began - 0.05):
            await anyio.sleep(wait)
            os.utime(self.git_dir / "index")

    @classmethod
    async def named(cls, session: Session, name: str) -> "Tree":
        """By folder, branch or folder name; without a name, the session's own."""
        if not session.project.git_dir:
            raise UsageError(f"{session.folder} is not in a git repository, so it has no worktrees.")
        trees = await Repo(session, session.checkout.root).linked()
        place = (session.folder / Path(name).expanduser()).resolve() if name else session.checkout.root
        names = {short: folder for folder, b in trees.items() for short in (folder.name, b.removeprefix(PREFIX), b)}
        if folder := place if place in trees else name and names.get(name):
            return cls(session, folder)
        problem = f"There is no worktree '{name}'.{suggest(name, names)}" if name else "Name a worktree."
        raise UsageError(f"{problem} `dus worktrees` lists them.")

    def keep(self, **values: str) -> None:
        self.record |= values
        write_atomically(self.git_dir / _RECORD, json.dumps({"version": 1, **self.record}).encode())

    @property
    def branch(self) -> str:
        return self.checkout.branch or ""

    @property
    def label(self) -> str:
        return self.branch or self.folder.name

    @property
    def is_fork(self) -> bool:
        """Whether it is a worker's, which merges into its session's files instead of a branch."""
        return "into" in self.record

    @property
    def base(self) -> str:
        """The branch that it merges into; empty when there is none."""
        return self.record.get("base") or self.session.engine.checkout(self.checkout.project.root).branch or ""

    @property
    def in_use(self) -> bool:
        """By any session but this one, in any process."""
        presence = self.session.state(Presence)
        if here := presence.git_dir == self.git_dir:
            presence.leave()
        descriptor = os.open(self.git_dir, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return False
        except BlockingIOError:
            return True
        finally:
            os.close(descriptor)
            if here:
                presence.enter(self.git_dir)

    async def parted_at(self) -> str:
        """The last commit that it shares with where it came from."""
        shared = not self.is_fork and await self.git("merge-base", "HEAD", f"refs/heads/{self.base}", check=False)
        return shared or self.record.get("start") or "HEAD"

    async def changes(self) -> list[FileChange]:
        return await self.git.changes(await self.parted_at(), await self.git.snapshot())

    async def has_unmerged_work(self) -> bool:
        now, base = await self.git.snapshot(), await self.git.resolve(f"refs/heads/{self.base}")
        if (start := self.record.get("start")) and not await self.git.differing(start, now):
            return now != start and not self.is_fork and await self.parted_at() != await self.git.resolve("HEAD")
        if self.is_fork or not base:
            return True
        # Merging that would change nothing also recognises work that was squashed or rebased in.
        return (await self.git.merged_tree(base, now))[0] != await self.git.resolve(f"{base}^{{tree}}")

    async def set_up(self) -> str:
        """Runs the set-up command. Returns what went wrong, if anything."""
        if not (command := self.session.settings(WorktreeSettings).worktree_setup):
            return ""
        self.session.notify(f"Setting up {self.label}: {command}")
        # As a session of that worktree, so that a sandbox lets it write there and nowhere else.
        inside = await self.visit()
        try:
            launch = Launch(["sh", "-c", command], env={"DUSCODE_MAIN_CHECKOUT": str(self.session.project.root)})
            capture, status = Capture(inside), None
            async with await inside.start(launch) as process:
                with anyio.move_on_after(SETUP_SECONDS):
                    async for chunk in process.read():
                        capture.write(chunk)
                    status = await process.wait()
        finally:
            await inside.close()
        if status == 0:
            return ""
        ending = f"was ended after {SETUP_SECONDS} s" if status is None else f"failed with status {status}"
        problem = f"The set-up command `{command}` {ending}:\n{capture.finish()[-1500:]}".rstrip()
        self.session.notify(problem, "warning")
        return problem

    async def visit(self) -> Session:
        """A session in the worktree that works for ours, with its settings. Close it."""
        return await self.session.engine.open(self.folder, settings=self.session.settings.values, owner=self.session)

    async def remove(self, *, discard: bool = False) -> str | None:
        """Why it stays; None when it is gone."""
        session, branch, project = self.session, self.branch, self.checkout.project
        if not self.record:
            return f"{self.folder} was not made by Duscode, so it is left as it is."
        if self.in_use:
            return f"{self.label} is kept: another session works in it."
        if not discard and await self.has_unmerged_work():
            merge = f"workers -s {self.record['session']}" if self.is_fork else f"merge {self.label}"
            how = f"Merge it through `dus {merge}`, or give it up with `dus worktrees remove --discard {self.label}`."
            return f"{self.label} is kept, in {self.folder}: it has unmerged work. {how}"
        others = {name: folder for folder, name in (await self.git.worktrees()).items() if folder != self.folder}
        # A bare repository has no main folder, so another of its worktrees serves.
        rest = [project.root] if project.root != self.folder else [others.get(self.base), *others.values()]
        if not (elsewhere := next(filter(None, rest), None)):
            return f"{self.label} is kept: it is the repository's only checkout."
        main = Repo(session, elsewhere)
        if session.checkout is self.checkout:
            session.state(Presence).leave()
            session.move(main.folder)
            session.note(f"The worktree was removed. The working folder is now {session.folder}.")
        with anyio.CancelScope(shield=True):
            await self._delete(main)
        session.emit(WorktreeEvent(type="worktree.removed", folder=str(self.folder), branch=branch))
        return None

    async def _delete(self, main: Repo) -> None:
        """Its files are moved aside, and deleted while the user goes on."""
        branch, project = self.branch, self.checkout.project
        await self.checkout.close()  # its watchers and language servers
        project.checkouts.pop(self.folder, None)
        aside = self.folder.with_name(f"{_REMOVED}{os.urandom(4).hex()}")
        async with project.state(Creating).lock:
            self.folder.rename(aside)
            try:
                await main("worktree", "remove", "--force", str(self.folder))
            except DusError:  # such as for one that the user has locked
                aside.rename(self.folder)
                raise
            if branch.startswith(PREFIX):  # else the user has moved it to a branch of their own
                await main("branch", "--delete", "--force", branch)
        self.session.engine.spawn(_sweep, aside.parent, project.state(Creating).sweeping)


async def _sweep(home: Path, lock: anyio.Lock) -> None:
    """Also takes what a killed process left."""
    with anyio.CancelScope(shield=True):
        async with lock:
            await anyio.to_thread.run_sync(lambda: [*map(remove_tree, home.glob(f"{_REMOVED}*"))])


def slug(text: str) -> str:
    return "-".join(re.findall(r"[a-z0-9]+", text[:200].lower())[:5])[:32].strip("-")
