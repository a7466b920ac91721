"""Scopes own state, background work and clean-up. This module has the base and the two that are places."""

import hashlib
import inspect
import os
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import anyio
from anyio.abc import TaskGroup

from duscode.storage import write_atomically

if TYPE_CHECKING:
    from duscode._kernel.engine import Engine

T = TypeVar("T")


class Scope:
    def __init__(self, group: TaskGroup, report: Callable[[str, Exception], None]) -> None:
        self._group, self._report = group, report
        self._state: dict[type, Any] = {}
        self._jobs: dict[anyio.CancelScope, anyio.Event] = {}
        self._closers: list[Callable[[], object]] = []

    def state(self, key: type[T], make: Callable[[], T] | None = None) -> T:
        """This scope's one instance of `key`, made on first use."""
        if key not in self._state:
            self._state[key] = (make or key)()
        return self._state[key]  # type: ignore[no-any-return]

    def spawn(self, work: Callable[..., Awaitable[object]], *args: object) -> anyio.CancelScope:
        """Runs `work` in the background until it ends, is cancelled or the scope closes."""
        job, ended = anyio.CancelScope(), anyio.Event()

        async def run() -> None:
            try:
                with job:
                    await work(*args)
            except Exception as error:
                self._report(getattr(work, "__module__", "a background job"), error)
            finally:
                self._jobs.pop(job).set()

        self._jobs[job] = ended
        self._group.start_soon(run)
        return job

    def on_close(self, closer: Callable[[], object]) -> None:
        """`closer` may be async. Closers run last in, first out, after background work has ended."""
        self._closers.append(closer)

    async def close(self) -> None:
        with anyio.CancelScope(shield=True):
            while self._jobs:
                for job in self._jobs:
                    job.cancel()
                await next(iter(self._jobs.values())).wait()
            while self._closers:
                closer = self._closers.pop()
                try:
                    if inspect.isawaitable(closing := closer()):
                        await closing
                except Exception as error:
                    self._report(getattr(closer, "__module__", "a clean-up"), error)


class Project(Scope):
    """One repository, or one folder outside any."""

    def __init__(self, engine: "Engine", root: Path, git_dir: Path | None) -> None:
        super().__init__(engine._group, engine._report)
        self.engine, self.root = engine, root
        self.git_dir = git_dir  # the one that all its worktrees share
        self.checkouts: dict[Path, Checkout] = {}

    def private(self, name: str) -> Path:
        """The folder `.duscode/NAME`, which ignores itself. Where that is unsafe, one among the user's state."""
        folder = self.root / ".duscode" / name
        # A cloned project could point these names at any folder of the user's.
        linked = folder.parent.is_symlink() or folder.is_symlink()
        if linked or self.root == self.engine.places.user.resolve() or not os.access(self.root, os.W_OK):
            key = hashlib.sha256(os.fsencode(self.root)).hexdigest()[:16]
            folder = self.engine.places.state / "projects" / key / name
        if not os.path.lexists(folder / ".gitignore"):
            write_atomically(folder / ".gitignore", b"*\n", sync=False)  # an empty one would ignore nothing, for good
        return folder


class Checkout(Scope):
    """A project's main folder, or one of its worktrees."""

    def __init__(self, project: Project, root: Path, git_dir: Path | None) -> None:
        super().__init__(project._group, project._report)
        self.project, self.root, self.git_dir = project, root, git_dir

    @property
    def branch(self) -> str | None:
        """None without git, and on a detached head."""
        head = (self.git_dir / "HEAD").read_text(errors="replace") if self.git_dir else ""
        return head.strip().partition("ref: refs/heads/")[2] or None

    def relative(self, path: Path) -> str:
        """How a path is shown: from the root when it is inside, else whole."""
        return str(path).removeprefix(f"{self.root}/")


def locate(folder: Path, home: Path) -> tuple[Path, Path | None, Path | None]:
    """A folder's checkout root, its git folder and the git folder that worktrees share. Runs no git."""
    for root in (folder, *folder.parents):
        if root == home != folder:  # a repository of dotfiles does not own every folder below it
            break
        git_dir = root / ".git"
        if git_dir.is_file():
            git_dir = (root / os.fsdecode(git_dir.read_bytes()).removeprefix("gitdir:").strip()).resolve()
        if (git_dir / "HEAD").is_file():
            pointer = git_dir / "commondir"
            shared = git_dir / os.fsdecode(pointer.read_bytes()).strip() if pointer.is_file() else git_dir
            return root, git_dir, shared.resolve()
    return folder, None, None
