"""Finds what a command changed when Duscode was killed before the command could report."""

import os
from pathlib import Path

from duscode.api import Session
from duscode_undo import UndoSettings
from duscode_undo.ignores import Ignores
from duscode_undo.records import Record, Step
from duscode_undo.store import ABSENT, Store, blob_of, git_mode, is_folder, mode_of
from duscode_undo.tree import Tree

_SLACK = 30_000_000  # nanoseconds by which the last sign of life may lag behind a change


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
    unseen = tuple(f"{path}/" for path in (*record.unseen, *tree.skipped))
    last_alive = record.file.stat().st_mtime_ns + _SLACK
    for path in {*earlier, *tree.versions}:
        before, now = earlier.get(path, ABSENT), tree.versions.get(path, ABSENT)
        if is_folder(now) or is_folder(before) or f"{path}/".startswith(unseen):
            continue
        if before and now and git_mode(before) == git_mode(now):  # git keeps less of a mode than the disk does
            before = f"{mode_of(now):o}:{blob_of(before)}"
        elif before.startswith("120000"):
            before = f"120777:{blob_of(before)}"
        if before != now:
            place = store.root / path
            changed = next(p for p in (place, *place.parents) if os.path.lexists(p)).lstat().st_ctime_ns
            sure = record.since <= changed <= last_alive and place.is_relative_to(Path(record.folder))
            doubt = "" if sure else "Duscode was killed during a command, and this may have changed apart from it"
            record.merge(Step(path, before, now, record.running, doubt))
