"""The `Snapshots` contract."""

import hashlib
import os
import stat
import tempfile
from collections.abc import AsyncIterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import anyio

from duscode.api import Session, Task
from duscode.contracts import FileChange, Restoration
from duscode.storage import remove_tree, white_out
from duscode_undo import Recording
from duscode_undo.cards import describe
from duscode_undo.ignores import Ignores
from duscode_undo.listings import Listings, lies_below, split
from duscode_undo.recorder import recorder_of, too_wide
from duscode_undo.records import Record, Step, newest_first
from duscode_undo.settings import UndoSettings
from duscode_undo.store import ABSENT, Store, blob_of, is_folder, is_unsaved, mode_of, read_entry

_LARGEST_KEPT = 2**20
_COPIERS = min(8, os.cpu_count() or 1)


class _Described:
    """Several plugins ask for a task's changes, and then for each file's original."""

    def __init__(self) -> None:
        self.changes: dict[tuple[Step, ...], FileChange] = {}
        self.originals: dict[str, bytes] = {}


class SessionSnapshots:
    def __init__(self, session: Session) -> None:
        self._session = session

    async def changes(self, task: Task) -> list[FileChange] | None:
        recorder = task.state(Recording).recorder
        if not recorder or not recorder.record:
            return []
        known = task.state(_Described)
        files = [tuple(steps) for path in sorted(recorder.record.steps) if (steps := recorder.record.work_on(path))]
        if new := [steps for steps in files if steps not in known.changes]:
            blobs = await recorder.store.get(v for steps in new for step in steps for v in (step.before, step.after))
            described = await anyio.to_thread.run_sync(lambda: {s: describe(self._session, s, blobs) for s in new})
            known.changes |= described
            first = (blob_of(steps[0].before) for steps in new)
            known.originals |= {id: blobs[id] for id in first if id in blobs and len(blobs[id]) < _LARGEST_KEPT}
        return [known.changes[steps] for steps in files]

    async def fingerprint(self) -> str | None:
        from duscode_undo.tree import Tree

        session = self._session
        if too_wide(store := Store(session)):
            return None
        recorder = session.task.state(Recording).recorder if session.task else None
        if recorder and not recorder.finished and (tree := recorder.tree):
            await tree.refresh()
        else:
            tree = Tree(store, ignores := Ignores(store), session.settings(UndoSettings).undo, watched=False)
            try:
                await tree.scan()
            finally:
                await ignores.close()
        if any("time" in reason for reason in tree.left_out.values()):
            return None
        lines = [f"{p}\0{v}" for p, v in tree.listings.versions() if not is_folder(v) and "__pycache__/" not in p]
        if recorder and recorder.record:  # edits inside nested repositories
            lines += [f"{p}\0{s[-1].after}" for p, s in recorder.record.steps.items() if lies_below(p, tree.left_out)]
        return hashlib.sha256(os.fsencode("\0".join(sorted(lines)))).hexdigest()

    async def original(self, task: Task, path: str) -> bytes | None:
        recorder = task.state(Recording).recorder
        if recorder and recorder.record and (steps := recorder.record.steps.get(path)):
            id, kept = blob_of(steps[0].before), task.state(_Described).originals
            return (kept if id in kept else await recorder.store.get([steps[0].before])).get(id)
        file = anyio.Path(self._session.checkout.root / path)
        return await file.read_bytes() if await file.is_file() else None

    @asynccontextmanager
    async def baseline(self, task: Task, *, layer: bool = False) -> AsyncIterator[Path | None]:
        recorder = recorder_of(task)
        if not (tree := await recorder.snapshot()) or not recorder.record:
            yield None
            return
        await tree.refresh()
        earlier = {path: steps[0].before for path, steps in recorder.record.steps.items()}
        if any(map(is_unsaved, earlier.values())) or any(lies_below(path, tree.left_out) for path in earlier):
            yield None
            return
        blobs = await recorder.store.get(earlier.values())
        scratch = Path(tempfile.mkdtemp(prefix="dus-baseline-")).resolve()
        try:
            folder = scratch / (recorder.store.root.name or "root")
            now, linked = (Listings(), set()) if layer else (tree.listings, set(tree.left_out) - set(earlier))
            await anyio.to_thread.run_sync(_fill, folder, recorder.store.root, now, earlier, blobs, linked)
            if layer:
                await anyio.to_thread.run_sync(white_out, folder, [path for path in earlier if not earlier[path]])
            yield folder
        finally:
            with anyio.CancelScope(shield=True):
                await anyio.to_thread.run_sync(remove_tree, scratch)

    async def unprotected(self, task: Task, paths: Sequence[Path], *, ignored: bool = True) -> list[str]:
        recorder = recorder_of(task)
        root, tree = recorder.store.root, await recorder.snapshot()
        if not tree:
            return [str(path) for path in paths]
        await tree.refresh()
        found = [str(path) for path in paths if not path.is_relative_to(root) or ".git" in path.relative_to(root).parts]
        wanted = [f"{path}/" for path in paths if str(path) not in found and os.path.lexists(path)]
        for gap in sorted({*tree.left_out, *(tree.skipped if ignored else ())}):
            place = f"{root}/{gap}/"
            found += [gap] * any(place.startswith(path) or path.startswith(place) for path in wanted)
        return found

    async def restore(self, since: int, *, yes: bool = False, force: bool = False) -> Restoration | None:
        from duscode_undo.restoring import restore, wait_until_idle

        await wait_until_idle(session := self._session)
        names = set(session.log.facts("undo.record"))
        # Its other branches count, and so do the tasks that it shares with the session that it branched from.
        tasks = (record for record in newest_first(session) if record.kind == "task" and not record.undone)
        own = [record for record in tasks if record.session == session.id or record.file.name in names]
        # A message that steered a task lies in the middle of that task's record.
        parts = [record if record.task >= since else Record.read(record.file, since, record.end_at) for record in own]
        records = [record for record in parts if record.steps or (record.cut_off and record.task >= since)]
        return await restore(session, records, yes=yes, force=force) if records else None


def _fill(
    folder: Path, root: Path, now: Listings, earlier: Mapping[str, str], blobs: Mapping[str, bytes], linked: set[str]
) -> None:
    """What the task did not touch is copied from the checkout, and what is too large to copy is linked."""
    others: dict[str, dict[str, str]] = {}
    for path, version in (dict.fromkeys(linked, ABSENT) | dict(earlier)).items():
        others.setdefault(split(path)[0], {})[path] = version

    def fill_one(part: str) -> None:
        versions = {part + name: version for name, (_, version) in now.get(part).items()} | others.get(part, {})
        if present := {path: version for path, version in versions.items() if version or path in linked}:
            os.makedirs(f"{folder}/{part}", exist_ok=True)
        for path, version in present.items():
            with suppress(FileNotFoundError):  # the user removed it just now
                if path in linked:
                    os.symlink(f"{root}/{path}", f"{folder}/{path}")
                else:
                    _copy(f"{root}/{path}", f"{folder}/{path}", version, blobs.get(blob_of(version)))

    folder.mkdir()
    with ThreadPoolExecutor(_COPIERS) as pool:
        try:
            for _ in pool.map(fill_one, {*now.packed, *others}):
                anyio.from_thread.check_cancelled()
        finally:
            pool.shutdown(cancel_futures=True)


def _copy(source: str, target: str, version: str, content: bytes | None) -> None:
    mode = mode_of(version)
    if is_folder(version):
        return os.makedirs(target, exist_ok=True)
    content = read_entry(source, os.lstat(source)) if content is None else content
    if stat.S_ISLNK(mode):
        return os.symlink(os.fsdecode(content), target)
    descriptor = os.open(target, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        while content:
            content = content[os.write(descriptor, content) :]
        return os.fchmod(descriptor, stat.S_IMODE(mode))
    finally:
        os.close(descriptor)
