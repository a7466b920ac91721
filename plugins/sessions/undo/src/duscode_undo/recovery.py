"""Finds what a call changed when a kill or a full disk kept it from reporting."""

import math
import os
from pathlib import Path

from duscode.api import Session
from duscode_undo.ignores import Ignores
from duscode_undo.listings import lies_below
from duscode_undo.recorder import save_version
from duscode_undo.records import Record, Step
from duscode_undo.settings import UndoSettings
from duscode_undo.store import ABSENT, Store, blob_of, git_mode, is_folder, mode_of
from duscode_undo.tree import Tree

_SLACK = 30_000_000  # nanoseconds by which the last sign of life may lag behind a change
_WRITING = 1_000_000_000  # nanoseconds within which a tool writes the files that it named


async def add_pending(session: Session, record: Record) -> None:
    store, most_mb = Store(session), session.settings(UndoSettings).undo.max_file_mb
    deadline = record.file.stat().st_mtime_ns + _WRITING
    for step in (Step(*pending) for pending in record.pending):
        if record.start_at <= step.at < (record.end_at or math.inf):
            now, sure = await save_version(store, step.path, most_mb), _changed_at(store.root / step.path) <= deadline
            doubt = "" if sure else "Duscode was cut off while changing it, and it may have changed since"
            last = record.steps.get(step.path, [None])[-1]
            if now != step.before and not (last and last.after == now):
                record.merge(step._replace(after=now, doubt=doubt))


def _changed_at(place: Path) -> int:
    return next(p for p in (place, *place.parents) if os.path.lexists(p)).lstat().st_ctime_ns


async def add_unreported(session: Session, record: Record) -> None:
    """Compares the snapshot with the disk. What changed after the last sign of life is left for the user to decide."""
    store = Store(session)
    tree = Tree(store, ignores := Ignores(store), session.settings(UndoSettings).undo, watched=False)
    try:
        await tree.scan()
    finally:
        await ignores.close()
    listing = await Store(session, record.git_dir).git("ls-tree", "-r", "-z", "--full-tree", record.tree)
    entries = (line.partition("\t") for line in os.fsdecode(listing).split("\0")[:-1])
    earlier = {path: f"{entry.split()[0]}:{entry.split()[2]}" for entry, _, path in entries}
    earlier |= {path: steps[-1].after for path, steps in record.steps.items()}
    unseen = {*record.unseen, *tree.skipped}
    last_alive = record.file.stat().st_mtime_ns + _SLACK
    versions = dict(tree.listings.versions())
    for path in {*earlier, *versions}:
        before, now = earlier.get(path, ABSENT), versions.get(path, ABSENT)
        if before == now or is_folder(now) or is_folder(before) or path in unseen or lies_below(path, unseen):
            continue
        if before and now and git_mode(before) == git_mode(now):  # git keeps less of a mode than the disk does
            before = f"{mode_of(now):o}:{blob_of(before)}"
        elif before.startswith("120000"):
            before = f"120777:{blob_of(before)}"
        if before != now:
            place = store.root / path
            sure = record.since <= _changed_at(place) <= last_alive and place.is_relative_to(Path(record.folder))
            doubt = "" if sure else "Duscode was killed during a command, and this may have changed apart from it"
            record.merge(Step(path, before, now, record.running, doubt))
