"""Previews a restore, asks, and carries it out. Each restore is itself recorded, so it can be undone."""

import os
import stat
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import anyio

from duscode.api import Action, Asked, Card, DusError, Event, Option, Session, Text, View
from duscode.contracts import Restoration
from duscode.storage import write_atomically
from duscode_undo.cards import counted, describe
from duscode_undo.planning import Plan, make_plan
from duscode_undo.recorder import save_version
from duscode_undo.records import Record, Step
from duscode_undo.settings import UndoSettings
from duscode_undo.store import blob_of, home_of, is_folder, mode_of

_VERBS = {"added": "bring back", "modified": "restore", "deleted": "remove"}


class FilesRestored(Event):
    type: str = "files.restored"
    files: list[str]


async def wait_until_idle(session: Session) -> None:
    """Until no task that changes this checkout is running, in any process."""
    await session.wait()
    for record in map(Record, home_of(session).glob("*.jsonl")):
        with suppress(FileNotFoundError):  # a task that changed nothing removes its record
            if record.live:
                session.notify(f"Waiting for the task of session {Record.read(record.file).session} to end.")
        while record.live:
            await anyio.sleep(0.05)


async def restore(
    session: Session, records: Sequence[Record], *, yes: bool, force: bool, dry_run: bool = False
) -> Restoration:
    plan = await make_plan(session, records, force)
    title = f"{'Undo the restore' if records[-1].kind == 'restore' else 'Restore to before'}: {_title(records[-1])}"
    if dry_run or (not yes and (plan.steps or plan.conflicts)):
        preview = await anyio.to_thread.run_sync(_preview, plan)
        options = [Option(id="restore", label="Restore", detail="Conflicts stay as they are" * bool(plan.conflicts))]
        if plan.conflicts:
            options.append(Option(id="force", label="Restore, and overwrite the conflicts"))
        options.append(Option(id="cancel", label="Cancel"))
        answer = None if dry_run else await session.ask(Asked(title=title, body=preview, options=options))
        if not answer:
            advice = Text(text="Nothing was changed. Add --yes to do this.")
            return Restoration(False, Card(title=title, body=[*preview, advice]), _data(plan, None))
        if answer.option not in ("restore", "force"):
            return Restoration(False, Card(title="Nothing was changed."), _data(plan, None))
        await wait_until_idle(session)
        shown, plan = plan, await make_plan(session, records, force or answer.option == "force")
        if {step[:3] for step in plan.steps if step.is_of_a_file} - {
            step[:3] for step in (*shown.steps, *shown.conflicts)
        }:
            session.notify("Files changed while you were deciding, so here is the preview again.")
            return await restore(session, records, yes=False, force=force)
    with anyio.CancelScope(shield=True):
        done = await _apply(plan, records)
    session.emit(FilesRestored(files=_files(plan.steps)))
    return Restoration(True, _report(plan, records, done), _data(plan, done))


async def _apply(plan: Plan, records: Sequence[Record]) -> Record:
    store, most_mb = plan.store, plan.store.session.settings(UndoSettings).undo.max_file_mb
    reverts = [record.id for record in records if not record.start_at]
    trims = {record.file.name: record.start_at for record in records if record.start_at}
    done = Record.start(store, kind="restore", title=_title(records[-1]), reverts=reverts, trims=trims)
    try:
        # Recorded first, so that a restore which fails half way can still be undone.
        done.add(plan.steps)
        done.set(conflicts=len(plan.conflicts))
        for step in plan.steps:
            if blob_of(step.after):
                store.put(plan.blobs[blob_of(step.after)], mode_of(step.after))
        await store.protect(done.id, "", done.versions)
        for step in plan.steps:
            if step.before and await save_version(store, step.path, most_mb) != step.before:
                done.file.unlink()
                raise DusError(f"{step.path} changed just now, so nothing was restored. Try again.")
        await anyio.to_thread.run_sync(_write_all, plan)
    except OSError as error:
        done.set(reverts=[], trims={})
        advice = f"Fix that and try again, or go back with `dus undo {done.id}`."
        raise DusError(f"The restore stopped at {error.filename}: {error.strerror}. {advice}") from error
    finally:
        done.close()
    return done


def _write_all(plan: Plan) -> None:
    root = plan.store.root
    for step in plan.steps:
        if is_folder(step.before):  # a command may have made it read-only
            os.chmod(root / step.path, stat.S_IMODE(mode_of(step.before)) | 0o700)
    for step in reversed(plan.steps):
        kinds = [stat.S_IFMT(mode_of(version)) for version in (step.before, step.after)]
        if step.before and (kinds[0] != kinds[1] or kinds[0] == stat.S_IFLNK):
            (os.rmdir if is_folder(step.before) else os.unlink)(root / step.path)
    for step in plan.steps:
        if step.after:
            _write(root / step.path, mode_of(step.after), plan.blobs.get(blob_of(step.after), b""), plan.store.git_dir)
    for step in reversed(plan.steps):  # last, since a folder may become read-only
        if is_folder(step.after):
            os.chmod(root / step.path, stat.S_IMODE(mode_of(step.after)))


def _write(place: Path, mode: int, content: bytes, drafts: Path) -> None:
    (place if stat.S_ISDIR(mode) else place.parent).mkdir(parents=True, exist_ok=True)
    if stat.S_ISLNK(mode):
        os.symlink(content, os.fsencode(place))
    elif stat.S_ISREG(mode):
        if place.exists() and place.stat().st_nlink > 1 and os.access(place, os.W_OK):
            place.write_bytes(content)  # a rename would part it from its hard links
        else:
            write_atomically(place, content, private=not place.exists(), sync=False, drafts=drafts)
        os.chmod(place, stat.S_IMODE(mode))


def _title(record: Record) -> str:
    return " ".join(record.title.split())[:70]


def _files(steps: Sequence[Step]) -> list[str]:
    return [step.path for step in steps if step.is_of_a_file]


def _remark(plan: Plan, step: Step) -> str:
    during = f", which changed during `{step.by.partition(chr(10))[0]}`" * bool(step.by)
    return during + ", keeping the edits of others" * (step.path in plan.merged)


def _preview(plan: Plan) -> list[View]:
    views: list[View] = []
    for step in (*plan.steps, *plan.conflicts):
        if not step.is_of_a_file:
            continue
        change = describe(plan.store.session, [step], plan.blobs)
        if step.doubt:
            title = f"Conflict in {step.path}: {step.doubt}. Overwriting it would do this"
        else:
            title = f"{_VERBS[change.status].capitalize()} {step.path} (+{change.added} -{change.removed})"
            title += _remark(plan, step)
        views.append(Card(title=title, body=[Text(text=change.diff, format="diff")]))
    views += [Text(text=f"Cannot restore {path}: {why}.") for path, why in plan.lost.items()]
    return views or [Text(text="No file differs.")]


def _report(plan: Plan, records: Sequence[Record], done: Record) -> Card:
    files, kept = _files(plan.steps), [step for step in plan.conflicts if step.is_of_a_file]
    lines = [step.path + _remark(plan, step) for step in plan.steps if step.is_of_a_file]
    lines += [f"Conflict, kept as it is: {step.path} ({step.doubt})" for step in kept]
    lines += [f"Cannot restore {path}: {why}." for path, why in plan.lost.items()]
    actions = [Action(label="Undo restore", command=f"undo {done.id}")] if plan.steps else []
    if kept:
        actions.append(Action(label="Overwrite the conflicts", command=f"undo {records[-1].id} --force"))
    title = f"Restored {counted(len(files), 'file')}: {_title(records[-1])}"
    return Card(title=title, body=[Text(text="\n".join(lines))] if lines else [], actions=actions)


def _data(plan: Plan, done: Record | None) -> dict[str, object]:
    return {
        "applied": done is not None,
        "id": done and done.id,
        "files": _files(plan.steps),
        "merged": sorted(plan.merged.intersection(_files(plan.steps))),
        "conflicts": {step.path: step.doubt for step in plan.conflicts if step.is_of_a_file},
        "lost": plan.lost,
    }
