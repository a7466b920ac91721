"""Follows one task, and records exactly the changes that its calls make.

A call that names the files it writes is recorded by reading those files before and after. For any other, the
whole checkout is saved once, and from then on only the folders that changed are looked at again.
"""

import os
import stat
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import anyio

from duscode.api import Call, DusError, Task, Write
from duscode.git import git
from duscode_undo import HEAD_START, Recording
from duscode_undo.blame import is_open_ended, judged
from duscode_undo.cards import change_card
from duscode_undo.ignores import Ignores
from duscode_undo.records import Record, Step, claimed_by_others, named, prune
from duscode_undo.settings import UndoSettings
from duscode_undo.store import ABSENT, Store, read_entry, unsaved

if TYPE_CHECKING:
    from duscode_undo.tree import Tree

_INLINE_BYTES = 256 * 1024
MOST_FILES = 1_000_000
_CLOCK_LAG = 10_000_000  # nanoseconds by which the times of files run behind the clock


class Window(NamedTuple):
    """A call that is running."""

    named: dict[str, str]  # the versions before it of the files that it names
    command: str  # empty unless it can change files that it does not name
    brings_in: bool  # it removes something older than the task that undo does not follow, as `mv .env x` does


def recorder_of(task: Task) -> "Recorder":
    """A task that moves to another checkout gets a record there too."""
    recording = task.state(Recording)
    if not recording.recorder or recording.recorder.store.root != task.session.checkout.root:
        recording.recorder = Recorder(task)
        recording.all.append(recording.recorder)
    return recording.recorder


def too_wide(store: Store) -> str:
    """Why the checkout gets no snapshot, if so."""
    if store.session.engine.places.user.resolve().is_relative_to(store.root):
        return "is too wide to snapshot"
    return f"has over {MOST_FILES:,} files, too many to snapshot" if store.tracked_files() > MOST_FILES else ""


class Recorder:
    def __init__(self, task: Task) -> None:
        self.task, self.session = task, task.session
        self.store, self.limits = Store(self.session), self.session.settings(UndoSettings).undo
        self.root = f"{self.store.root}/"
        self.record: Record | None = None
        self.tree: Tree | None = None
        self._prepared: tuple[Tree, str] | None = None  # with the id that git gave it
        self._scanned: Tree | None = None  # the latest, finished or not
        self._preparing: anyio.CancelScope | None = None
        self._ignores: dict[Path | None, Ignores] = {None: Ignores(self.store)}
        self._followed: dict[str, bool] = {}
        self._windows: dict[Call, Window] = {}
        self._pending: dict[Call, list[Step]] = {}
        self._lock = anyio.Lock(fast_acquire=True)
        self._in_background = self.finished = False

    # Around each call

    async def begin(self, call: Call) -> None:
        if self.finished:
            return
        command = (self.session.redactor(call.title or call.name)[:80]) if is_open_ended(call) else ""
        if command and (tree := await self.snapshot()):
            await tree.refresh()
            if not any(window.command for window in self._windows.values()):
                self._settle_between_calls(tree)
            self._open_record().set(running=command, since=time.time_ns() - _CLOCK_LAG)
        paths = [path for effect in call.effects if isinstance(effect, Write) for path in self._with_parents(effect)]
        versions = {path: await self._version(path) for path in paths if await self.follows(path)}
        removed = [str(effect.path) for effect in call.effects if isinstance(effect, Write) and effect.deletes]
        brings_in = any(place.removeprefix(self.root) not in versions and self._is_old(place) for place in removed)
        if versions and not command:  # written down first, since a kill or a full disk may come before `end`
            at = self.session.log.leaf
            self._pending[call] = [Step(path, before, before, at=at) for path, before in versions.items()]
            self._save_pending()
            self._preparing = self._preparing or self.task.spawn(self.prepare)
        self._windows[call] = Window(versions, command, brings_in)

    def _save_pending(self) -> None:
        self._open_record().set(pending=[step for steps in self._pending.values() for step in steps])

    def _is_old(self, place: str) -> bool:
        return os.path.lexists(place) and os.lstat(place).st_mtime < self.task.message.time - _CLOCK_LAG / 1e9

    async def end(self, call: Call) -> None:
        if not (window := self._windows.pop(call, None)):
            return
        with anyio.CancelScope(shield=True):
            steps = [Step(path, before, await self._version(path)) for path, before in window.named.items()]
            if window.command and self.tree:
                await self.tree.refresh()
                unnamed = [step for step in self._drain(self.tree, window.command) if step.path not in window.named]
                claimed = claimed_by_others(self._open_record()) if unnamed else set()
                steps += judged((step for step in unnamed if (step.path, step.after) not in claimed), call)
                self._in_background |= bool(call.result and call.result.data.get("job"))
            if window.brings_in:
                doubt = "it was moved here, and may be the only copy"
                steps = [s._replace(doubt=doubt) if self._is_old(self.root + s.path) else s for s in steps]
            self.add([step for step in steps if step.before != step.after])
            made = {step.path for step in steps if step.before != step.after and not step.doubt} & self.task.files
            call.changed += map(Path, sorted({self.root + path for path in made}.difference(map(str, call.changed))))
            if window.command and self.record:
                self.record.set(running="")
            if self._pending.pop(call, None):
                self._save_pending()

    async def finish(self) -> None:
        try:
            if self.tree and self._in_background:
                await self.tree.refresh()
                self._settle_between_calls(self.tree)
            if (record := self.record) and record.steps:
                await self.store.protect(record.id, record.tree, record.versions)
                if not self.session.owner and (card := change_card(record)):
                    self.session.show(card)
                await prune(self.store, self.limits)
            elif record and not record.cut_off:
                if record.tree:
                    await self.store.release([record.id])
                record.file.unlink(missing_ok=True)
        finally:
            self.finished = True
            if self.record:
                self.record.close()
            for ignores in self._ignores.values():
                await ignores.close()
            if self._prepared:  # closing waits for the kernel, and the user need not
                self.session.engine.spawn(_close, self._prepared[0])

    # The whole checkout

    async def snapshot(self) -> "Tree | None":
        """None in a folder that is too wide for one."""
        if self.finished or self.tree:
            return self.tree
        if reason := too_wide(self.store):
            text = f"{self.store.root} {reason}: undo covers edits here, but not what commands change."
            self.session.notify(text, "warning", once=True)
            return None
        if self._scanned:
            self._scanned.start_clock()
        async with self._lock:
            if not self.tree:
                if self._prepared:
                    await self._prepared[0].refresh()
                tree, id = self._prepared = self._prepared or await self._scan()
                if any(step.is_of_a_file for step in self._drain(tree, "")):  # someone else's, since it was prepared
                    id = await self.store.write_tree(tree.listings, tree.staged, tree.left_out)
                record = self._open_record()
                record.set(tree=id, unseen=sorted({*tree.skipped, *tree.left_out}))
                await self.store.protect(record.id, id, ())
                self.tree = tree
                if tree.watch.descriptor >= 0:
                    self.task.spawn(self._keep_up, tree, record)
                if tree.left_out:
                    text = f"Undo cannot bring back what commands change in: {_by_reason(tree.left_out)}."
                    self.session.notify(text, "warning", once=True)
        return self.tree

    async def _scan(self, on_spec: bool = False) -> "tuple[Tree, str]":
        from duscode_undo.tree import Tree

        tree = self._scanned = Tree(self.store, self._ignores[None], self.limits)
        try:
            await tree.scan(on_spec)
            return tree, await self.store.write_tree(tree.listings, tree.staged, tree.left_out)
        except BaseException:
            tree.watch.close()
            raise

    async def prepare(self, on_spec: bool = False) -> None:
        """Takes the snapshot ahead. A command or a check follows nearly every edit; before any, it is `on_spec`."""
        if self.store.private or too_wide(self.store):
            return
        with suppress(DusError, OSError):  # the command meets it again, and says so
            await self.store.staged()  # which also spares further edits their question to git
            await anyio.sleep(0 if on_spec else HEAD_START)
            async with self._lock:
                self._prepared = self._prepared or await self._scan(on_spec)

    async def _keep_up(self, tree: "Tree", record: Record) -> None:
        """Empties the kernel's queue, and leaves a sign of life that tells after a crash how far a command got."""
        while True:
            await anyio.wait_readable(tree.watch.descriptor)
            tree.watch.collect()
            with suppress(OSError):
                os.utime(record.file)
            await anyio.sleep(0.005)

    def _drain(self, tree: "Tree", by: str, doubt: str = "") -> list[Step]:
        changed, tree.changed = tree.changed, {}
        changed.pop(".duscode", None)  # other plugins make this folder whenever they first need it
        steps = (Step(path, before, after, by, doubt) for path, (before, after) in changed.items())
        return [step for step in steps if step.before != step.after and not self._is_recorded(step)]

    def _is_recorded(self, step: Step) -> bool:
        own = self.record.steps.get(step.path) if self.record else None
        return bool(own and own[-1].after == step.after)

    def _settle_between_calls(self, tree: "Tree") -> None:
        """What changed while no command ran is someone else's, unless one runs in the background."""
        steps = self._drain(tree, "", "it changed while a background job ran")
        if self._in_background:
            self.add(steps)

    # Files that a call names

    def _with_parents(self, effect: Write) -> Iterator[str]:
        if effect.exact and (place := str(effect.path)).startswith(self.root):
            path = place.removeprefix(self.root)
            yield path
            while (path := path.rpartition("/")[0]) and not os.path.lexists(self.root + path):
                yield path

    async def follows(self, path: str) -> bool:
        """Whether git does not ignore it, by the rules of the repository that holds it."""
        if path not in self._followed and self.store.staged_blob(path):
            self._followed[path] = True
        elif path not in self._followed:
            parts = path.split("/")
            folders = (Path(self.root, *parts[:n]) for n in range(len(parts) - 1, 0, -1))
            nested = next((folder for folder in folders if os.path.lexists(folder / ".git")), None)
            if nested not in self._ignores:
                self._ignores[nested] = Ignores(self.store, nested)
            inner = os.path.relpath(self.root + path, nested) if nested else path
            if ".git" in parts:
                self._followed[path] = False
            elif await self._ignores[nested].among([inner]):
                words = ("--literal-pathspecs", "ls-files", "--error-unmatch", "--", inner)
                self._followed[path] = not (await git(self.session, *words, folder=nested, check=False)).status
            else:
                self._followed[path] = True
        return self._followed[path]

    async def _version(self, path: str) -> str:
        return await save_version(self.store, path, self.limits.max_file_mb)

    # The record

    def _open_record(self) -> Record:
        if not self.record:
            self.record = Record.start(self.store, task=self.task.id, title=self.task.message.text)
            self.session.remember("undo", self.record.file.name)
            self.session.remember("undo.record", self.record.file.name)
        return self.record

    def add(self, steps: list[Step]) -> None:
        if not steps or self.finished:
            return
        record = self._open_record()
        record.add([step._replace(at=self.session.log.leaf) for step in steps])
        for step in steps:
            if record.work_on(step.path):
                self.task.files.add(step.path)
            else:
                self.task.files.discard(step.path)
        owner = self.session.owner
        if owner and owner.task and owner.checkout is self.session.checkout:  # a worker's work is its owner's too
            recorder_of(owner.task).add(steps)


async def _close(tree: "Tree") -> None:
    with anyio.CancelScope(shield=True):
        await anyio.to_thread.run_sync(tree.watch.close)


def _by_reason(left_out: dict[str, str]) -> str:
    paths: dict[str, list[str]] = {}
    for path, why in sorted(left_out.items()):
        paths.setdefault(why, []).append(path)
    return "; ".join(f"{named(some, 5)} ({why})" for why, some in paths.items())


async def save_version(store: Store, path: str, most_mb: float) -> str:
    place, staged = f"{store.root}/{path}", store.staged_blob(path)

    def save() -> str:
        return f"{status.st_mode:o}:{store.put(read_entry(place, status), status.st_mode, stored=staged)}"

    try:
        status = os.lstat(place)
    except (FileNotFoundError, NotADirectoryError):
        return ABSENT
    if stat.S_ISDIR(status.st_mode):
        return f"{status.st_mode:o}:"
    if status.st_size <= most_mb * 2**20 and (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)):
        with suppress(PermissionError):
            return save() if status.st_size < _INLINE_BYTES else await anyio.to_thread.run_sync(save)
    return unsaved(status)
