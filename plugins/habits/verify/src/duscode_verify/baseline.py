"""Runs a check on other files than the checkout's, in surroundings that are otherwise the same.

Where a sandbox can, those files are mounted at the checkout's own path, so that an editable install or a linked
package leads to them. Where it can overlay, only what differs is written. Without one the files stay in their
scratch folder, and such links are pointed there.
"""

import json
import os
import re
import shutil
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

import anyio

from duscode.api import DusError, Launch, Session
from duscode.contracts import CheckRun, FileChange, Sandbox
from duscode.storage import white_out
from duscode_verify.dependencies import last_installed
from duscode_verify.detection import Check, parsed
from duscode_verify.files import CACHES, folders_above, holds_dependencies, read_text
from duscode_verify.running import Job, Runner
from duscode_verify.start import Start

_MOST_COPIED_BYTES, _MOST_COPIED_FILES = 512 * 2**20, 20_000
_BUILD_CACHES = (".cache", ".tmp", ".vite", ".vite-temp", ".vitest")  # in node_modules
#: An overlay cannot rename a folder of the checkout, nor write to a file of another group.
_OVERLAY_TROUBLE = "(?i)cross-device|EXDEV|too large for defined data type|EOVERFLOW"
#: Python runs this after it has read the .pth files and finders that editable installs leave.
_REDIRECT = """\
import os, sys
root, tree, leak = {!r}, {!r}, {!r}
def moved(path):
    inside = isinstance(path, str) and (path + "/").startswith(root + "/") and "/site-packages" not in path
    return tree + path[len(root):] if inside and "/lib/python" not in path else path
sys.path[:] = map(moved, sys.path)
for name, module in list(sys.modules.items()):
    if name.startswith("__editable__") and hasattr(module, "MAPPING"):
        module.MAPPING.update({{key: moved(path) for key, path in module.MAPPING.items()}})
def watch(event, args):
    path = getattr(args[0], "co_filename", "") if event == "exec" else ""
    if moved(path) != path and "/bin/" not in path:
        open(leak, "w").close()
sys.addaudithook(watch)
"""


class Stage:
    """Completes a snapshot with what snapshots leave out: dependencies and other ignored files."""

    def __init__(self, root: Path, tree: Path, since: float, changes: Sequence[FileChange], mounting: bool) -> None:
        self._root, self._tree, self._since, self._mounting = root, tree, since, mounting
        self.copies_dependencies = False
        self._changed = {change.path for change in changes}
        self._around_changes = {folder for path in self._changed for folder in folders_above(path)}
        self._bytes = self._files = 0
        self.mounts: list[tuple[Path, ...]] = [(tree, root)]
        self.doubt = ""

    def complete(self, folder: str = "") -> None:
        copied = {entry.name for entry in os.scandir(self._tree / folder) if entry.is_file(follow_symlinks=False)}
        for entry in list(os.scandir(self._root / folder)):
            if (
                entry.name in copied
                or entry.name in CACHES
                or (path := os.path.join(folder, entry.name)) in self._changed
            ):
                continue
            source, target = self._root / path, self._tree / path
            with suppress(FileNotFoundError, PermissionError):
                if os.path.islink(target):
                    if os.readlink(target) == str(source):  # too large for a snapshot
                        target.unlink()
                        self._share(path)
                elif os.path.lexists(target):
                    if entry.is_dir(follow_symlinks=False) and target.is_dir():
                        self.complete(path)
                elif entry.name == ".git":
                    if self._mounting:
                        self._share(path)
                elif entry.is_symlink():
                    target.symlink_to(self._redirected(source))
                elif entry.is_dir():
                    self._add_folder(path)
                elif entry.is_file() and (status := entry.stat()).st_ctime < self._since:
                    # A file written since may have been built from the new code.
                    self._bytes, self._files = self._bytes + status.st_size, self._files + 1
                    if self._bytes > _MOST_COPIED_BYTES or self._files > _MOST_COPIED_FILES:
                        self.doubt = "the ignored files are too many to copy"
                    else:
                        shutil.copy2(source, target)

    def _add_folder(self, path: str) -> None:
        source, target = self._root / path, self._tree / path
        if holds_dependencies(source):
            if self.copies_dependencies:
                with suppress(shutil.Error):  # which comes last, and lists what could not be read
                    shutil.copytree(source, target, symlinks=True)
            else:
                self._share(path)
            self._doubt_if_installed(path)
        elif not _is_apart(source):
            target.mkdir()
            self.complete(path)
            if path in self._around_changes and not os.listdir(target):
                target.rmdir()

    def _doubt_if_installed(self, path: str) -> None:
        if last_installed(self._root / path) >= self._since:
            self.doubt = f"packages were installed in {path} since"

    def overlay(self, strays: Iterable[str]) -> None:
        """Instead of `complete`: the checkout shows through the tree, but for what that would not have copied."""
        hidden = {*self._changed, *self._unwanted(strays)}
        for folder in sorted(self._around_changes, reverse=True):  # Python would import even an empty one
            with suppress(OSError):
                if hidden.issuperset(f"{folder}/{name}" for name in os.listdir(self._root / folder)):
                    hidden.add(folder)
        white_out(self._tree, hidden)
        (work := self._tree.with_name(f"{self._tree.name}.work")).mkdir()
        self.mounts = [(self._tree, self._root, work), *((git, git) for git in self._root.glob(".git"))]

    def _unwanted(self, paths: Iterable[str]) -> Iterator[str]:
        for path in paths:
            source = self._root / path
            with suppress(FileNotFoundError, PermissionError):
                if source.is_symlink() or source.name == ".git":
                    continue
                if not source.is_dir():
                    yield from [path] * (source.stat().st_ctime >= self._since)
                elif holds_dependencies(source):
                    self._doubt_if_installed(path)
                    yield from (f"{path}/{name}" for name in _BUILD_CACHES if source.name == "node_modules")
                elif source.name in CACHES or _is_apart(source):
                    yield path
                else:
                    yield from self._unwanted(f"{path}/{name}" for name in os.listdir(source))

    def _share(self, path: str) -> None:
        source, target = self._root / path, self._tree / path
        if self._mounting:
            target.mkdir() if source.is_dir() else target.touch()
            self.mounts.append((source, source))  # which makes it read-only
            for cache in (source / name for name in _BUILD_CACHES if source.name == "node_modules"):
                if cache.is_dir() and not cache.is_symlink():
                    (empty := target / cache.name).mkdir()
                    self.mounts.append((empty, cache))
        elif source.name == "node_modules" or source.name.startswith("@"):
            target.mkdir()
            for name in set(os.listdir(source)).difference(_BUILD_CACHES):
                if (source / name).is_symlink():
                    (target / name).symlink_to(self._redirected(source / name))
                else:
                    self._share(f"{path}/{name}")
        else:
            target.symlink_to(source)

    def _redirected(self, link: Path) -> str:
        real = link.resolve()
        if self._mounting:
            return os.readlink(link)
        return str(self._tree / real.relative_to(self._root) if real.is_relative_to(self._root) else real)

    def bring_in(self, changes: Sequence[FileChange], pinned: Collection[str]) -> None:
        """Applies the task's changes, but for those to what defines the check."""
        for change in changes:
            source, target = self._root / change.path, self._tree / change.path
            if not target.parent.resolve().is_relative_to(self._tree):
                continue
            if change.path in pinned:
                if target.name == "package.json" and (package := parsed(json.loads, read_text(source))):
                    package["scripts"] = parsed(json.loads, read_text(target), "scripts")
                    target.unlink()
                    target.write_text(json.dumps(package))
                continue
            with suppress(OSError):
                target.unlink()
            if change.status != "deleted":
                with suppress(OSError):
                    target.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copy(source, target, follow_symlinks=False)


def _is_apart(folder: Path) -> bool:
    """A cache, or another worktree."""
    return (folder / "CACHEDIR.TAG").exists() or (folder / ".git").is_file()


async def _can_overlay(session: Session, root: Path, changes: Sequence[FileChange]) -> bool:
    """It depends on bubblewrap, the kernel and both file systems, so it is tried."""
    with suppress(DusError, OSError), TemporaryDirectory() as upper, TemporaryDirectory() as work:
        # What is mounted in the checkout would not show through, and a changed submodule would.
        if f"{root}/".replace(" ", r"\040") in Path("/proc/self/mounts").read_text(errors="replace"):
            return False
        launch = Launch(["true"], root, network=False, mounts=[(Path(upper), root, Path(work))])
        submodules = any((root / change.path / ".git").exists() for change in changes)
        return not submodules and not (await (await session.start(launch)).communicate()).status
    return False


async def run_elsewhere(
    session: Session,
    runner: Runner,
    start: Start,
    changes: Sequence[FileChange],
    check: Check,
    *,
    pinned: Collection[str] = (),
    seconds: float = 0,
    copying: Literal["changes", "files", "dependencies"] = "changes",
) -> CheckRun | None:
    """On the files as they were. With `pinned`, on the files as they are, but for those."""
    root, sandbox = runner.root, session.service(Sandbox)
    mounting = bool(sandbox and not await sandbox.problem())
    layer = mounting and copying == "changes" and not pinned and await _can_overlay(session, root, changes)
    async with start.tree(layer) as tree:
        if not tree:
            return None

        def existed(path: Path) -> bool:
            """Also seen through a layer, whose whiteouts are devices."""
            gone = any((tree / part).is_char_device() for part in (path, *path.parents))
            return not gone and ((tree / path).exists() or (layer and (root / path).exists()))

        stage = Stage(root, tree, float("inf") if pinned else start.time, changes, mounting)
        stage.copies_dependencies = copying == "dependencies"
        if layer:
            await anyio.to_thread.run_sync(stage.overlay, await start.strays())
        if not existed(Path(check.folder)):  # all that is in it is the task's own
            return None if pinned else CheckRun(0, "", {})
        if not layer:
            await anyio.to_thread.run_sync(stage.complete)
        if pinned:
            await anyio.to_thread.run_sync(stage.bring_in, changes, pinned)
        if check.targets:
            check = replace(check, targets=tuple(t for t in check.targets if existed(Path(check.folder, t))))
            if not check.targets:
                return CheckRun(0, "", {})
        label = "  # as the check was before the changes" if pinned else "  # on the files as they were"
        job, leak = Job(check, root, seconds or runner.seconds, label=label), tree.parent / "leak"
        # Neither may write the old state into what the user's next build uses.
        env = {"UV_NO_SYNC": "1", "CARGO_TARGET_DIR": str((root if mounting else tree) / check.folder / "target")}
        if mounting:
            job.mounts = stage.mounts
        else:
            (startup := tree.parent / "startup").mkdir()
            (startup / "sitecustomize.py").write_text(_REDIRECT.format(str(root), str(tree), str(leak)))
            job.relocated, env["PYTHONPATH"] = tree, str(startup)
        job.env = env
        run = await runner.run(job)
        if not job.started:
            return None
        leaked = "it loaded code from the changed folder" if leak.exists() else ""
    again = partial(run_elsewhere, session, runner, start, changes, check, pinned=pinned, seconds=seconds)
    if run.failures and layer and re.search(_OVERLAY_TROUBLE, run.output):
        return await again(copying="files")
    if run.failures and len(job.mounts) > 1 and re.search("Read-only file system|EROFS", run.output):
        if not layer and copying != "dependencies":  # it installs or builds among them, as tox does, so it gets its own
            return await again(copying="dependencies")
        if not run.named:
            return None
    return run._replace(doubt=leaked or stage.doubt or run.doubt)
