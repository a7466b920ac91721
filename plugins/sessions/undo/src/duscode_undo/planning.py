"""Works out what a restore would do to each file. It changes nothing in the checkout."""

import os
import stat
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from duscode.api import Session
from duscode.git import git
from duscode_undo.recorder import save_version
from duscode_undo.records import Record, Step
from duscode_undo.settings import UndoSettings
from duscode_undo.store import ABSENT, Store, blob_of, is_folder, is_unsaved, mode_of


@dataclass
class Plan:
    store: Store
    blobs: dict[str, bytes] = field(default_factory=dict)
    steps: list[Step] = field(default_factory=list)  # from what is there now to what will be
    merged: set[str] = field(default_factory=set)  # files in which someone else's edits are kept
    conflicts: list[Step] = field(default_factory=list)  # what forcing would do; `doubt` says why it is not done
    lost: dict[str, str] = field(default_factory=dict)  # what not even forcing brings back, and why


async def make_plan(session: Session, records: Sequence[Record], force: bool) -> Plan:
    """`records` come newest first."""
    plan, history = Plan(Store(session)), dict[str, list[Step]]()
    for record in records:
        if record.pending:
            from duscode_undo.recovery import add_pending

            await add_pending(session, record)
        if record.running:
            from duscode_undo.recovery import add_unreported

            await add_unreported(session, record)
        for path, steps in record.steps.items():
            history.setdefault(path, []).extend(reversed(steps))
    for git_dir in {record.git_dir for record in records if os.path.isdir(record.git_dir)}:
        versions = (version for record in records if record.git_dir == git_dir for version in record.versions)
        plan.blobs |= await Store(session, git_dir).get(versions)
    most_mb = session.settings(UndoSettings).undo.max_file_mb
    targets: dict[str, str] = {}
    for path in sorted(history):
        blocker = _blocker(plan.store.root, path)
        now = ABSENT if blocker else await save_version(plan.store, path, most_mb)
        if blob_of(now) and blob_of(now) not in plan.blobs:
            plan.blobs |= await plan.store.get([now])
        step = await _go_back(plan, path, now, history[path], force)
        targets[path] = now if step.doubt else step.after
        if step.after == now:
            continue
        if blocker and not is_folder(targets.get(blocker, ABSENT)):
            plan.lost[path] = f"{blocker} is no longer a folder"
        elif is_unsaved(step.after) or is_unsaved(now):
            plan.lost[path] = "it is too large or could not be read, so it was not saved"
        elif blob_of(step.after) and blob_of(step.after) not in plan.blobs:
            plan.lost[path] = "git no longer has its earlier content"
        else:
            (plan.conflicts if step.doubt else plan.steps).append(step)
    _spare_occupied_folders(plan)
    return plan


def _blocker(root: Path, path: str) -> str:
    """A link or a file where one of its folders should be. Going through a link could leave the checkout."""
    parts = path.split("/")
    for n in range(1, len(parts)):
        try:
            if not stat.S_ISDIR(os.lstat(root.joinpath(*parts[:n])).st_mode):
                return "/".join(parts[:n])
        except FileNotFoundError:
            break
    return ""


async def _go_back(plan: Plan, path: str, now: str, steps: list[Step], force: bool) -> Step:
    version, doubt = now, ""
    for step in steps:
        if version == step.before:
            continue
        if version == step.after or (is_folder(version) and is_folder(step.after) and not is_folder(step.before)):
            version, doubt = step.before, doubt or step.doubt
        elif (merged := await _merged(plan, version, step)) is not None:
            version, doubt = merged, doubt or step.doubt
            plan.merged.add(path)
        else:
            version, doubt = step.before, doubt or ("it was changed since" if version else "it was deleted since")
    return Step(path, now, version, next((step.by for step in steps if step.by), ""), "" if force else doubt)


async def _merged(plan: Plan, version: str, step: Step) -> str | None:
    """`version` without the step's change but with everyone else's; None when the two overlap."""
    sides = (version, step.after, step.before)
    if not all(stat.S_ISREG(mode_of(side)) and blob_of(side) in plan.blobs for side in sides):
        return None
    mode = mode_of(step.before if mode_of(version) == mode_of(step.after) else version)
    now, after, before = map(blob_of, sides)
    if now in (after, before) or after == before:
        return f"{mode:o}:{before if now == after else now}"
    with tempfile.TemporaryDirectory(dir=plan.store.home) as folder:
        for id in (now, after, before):
            Path(folder, id).write_bytes(plan.blobs[id])
        words = ("merge-file", "--stdout", "--quiet", now, after, before)
        done = await git(plan.store.session, *words, folder=Path(folder), check=False)
    if done.status:
        return None
    id = plan.store.put(done.stdout, mode)
    plan.blobs[id] = done.stdout
    return f"{mode:o}:{id}"


def _spare_occupied_folders(plan: Plan) -> None:
    """A folder goes only when nothing is left in it, such as the user's files or ignored ones."""
    leaving, spared = set[str](), set[Step]()
    for step in plan.steps[::-1]:
        goes = is_folder(step.before) and not is_folder(step.after)
        if goes and any(f"{step.path}/{name}" not in leaving for name in os.listdir(plan.store.root / step.path)):
            spared.add(step)
            if step.after:
                plan.lost[step.path] = "a folder with other files is in its place"
        elif not step.after:
            leaving.add(step.path)
    plan.steps = [step for step in plan.steps if step not in spared]
