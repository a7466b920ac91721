"""`undo`, `redo`, `undo list` and `diff`."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from duscode.api import Args, Command, DusError, Health, Output, Session, Table, Takes, Text, UsageError

if TYPE_CHECKING:
    from duscode_undo.records import Record


class RedoArgs(Args):
    yes: bool = Field(False, description="Restore without asking, for scripts; conflicts stay as they are")
    force: bool = Field(False, description="Overwrite the conflicts too")
    dry_run: bool = Field(False, description="Only show what would change")


class UndoArgs(RedoArgs):
    id: Annotated[str, Takes.WORD] = Field(
        "", description="A task or restore from `undo list`; by default the last task"
    )
    only: bool = Field(False, description="Leave the session's later tasks alone")


class DiffArgs(Args):
    id: Annotated[str, Takes.WORD] = Field("", description="A task from `undo list`; by default the whole session")


def _records(session: Session) -> list["Record"]:
    from duscode_undo.records import newest_first

    return [
        record
        for record in newest_first(session)
        if record.steps or record.cut_off or record.end_at or record.kind == "restore"
    ]


def _own(session: Session, records: list["Record"]) -> list["Record"]:
    """The session's; or, from the command line, those of every session at or below this folder."""
    if session.log.kept:
        return [record for record in records if record.session == session.id]
    return [record for record in records if Path(record.folder).is_relative_to(session.folder)]


def _named(records: list["Record"], id: str) -> "Record":
    if found := next((record for record in records if record.id == id), None):
        return found
    raise UsageError(f"There is no record '{id}' here; it may have been pruned. `dus undo list` shows the rest.")


def _did_work(record: "Record") -> bool:
    """A task that only ran the tests is not "the last change"."""
    return any(not step.doubt and "__pycache__" not in path for path, steps in record.steps.items() for step in steps)


async def _undo(session: Session, args: UndoArgs) -> Output:
    from duscode_undo.restoring import wait_until_idle

    await wait_until_idle(session)
    records = _records(session)
    if not args.id and args.force and records and records[0].conflicts:  # the same again, and not the task before
        return await _restore(session, [record for record in records if record.id in records[0].reverts], args)
    if not args.id:
        tasks = [record for record in _own(session, records) if record.kind == "task" and not record.undone]
        worked = [record for record in tasks if record.cut_off or _did_work(record)]
        return await _restore(session, (worked or tasks)[:1], args)
    target = _named(records, args.id)
    later = [] if args.only or target.kind == "restore" else records[: records.index(target)]
    chosen = [r for r in later if r.session == target.session and r.kind == "task" and not r.undone]
    return await _restore(session, [*chosen, target], args)


async def _redo(session: Session, args: RedoArgs) -> Output:
    from duscode_undo.restoring import wait_until_idle

    await wait_until_idle(session)
    records = _records(session)
    tasks = {name for r in _own(session, records) if r.kind == "task" for name in (r.id, r.file.name)}
    restores = [record for record in records if not record.undone and tasks & {*record.reverts, *record.trims}]
    return await _restore(session, restores[:1], args)


async def _restore(session: Session, records: list["Record"], args: RedoArgs) -> Output:
    from duscode_undo.restoring import restore

    if not records:
        nothing = (
            "There is nothing to undo here." if isinstance(args, UndoArgs) else "There is no restore to undo here."
        )
        return Output(view=Text(text=nothing), data={"applied": False, "files": []})
    done = await restore(session, records, yes=args.yes, force=args.force, dry_run=args.dry_run)
    unasked = not (done.applied or args.dry_run or session.attended)
    return Output(
        view=done.view, data=done.data, status=4 if unasked else 1 if done.applied and done.data["lost"] else 0
    )


async def _list(session: Session, args: Args) -> Output:
    from duscode_undo.records import named

    data, rows = [], []
    for record in _records(session):
        files = sorted(p for p, steps in record.steps.items() if any(step.is_of_a_file for step in steps))
        shared = {name: getattr(record, name) for name in ("id", "kind", "time", "session", "task", "title", "undone")}
        data.append(shared | {"files": files})
        what = "Restore: " * (record.kind == "restore") + " ".join(record.title.split())[:50]
        when = time.strftime("%Y-%m-%d %H:%M", time.localtime(record.time))
        rows.append([record.id, when, what + " (undone)" * record.undone, named(files, 3)])
    table = Table(columns=["Id", "When", "What", "Files"], rows=rows)
    return Output(view=table if rows else Text(text="Dus has changed nothing here yet."), data=data)


async def _diff(session: Session, args: DiffArgs) -> Output:
    import anyio

    from duscode_undo.cards import describe
    from duscode_undo.records import Record
    from duscode_undo.store import Store

    records = _records(session)
    tasks = [record for record in _own(session, records) if record.kind == "task" and not record.undone]
    chosen = [_named(records, args.id)] if args.id else [r for r in tasks if r.session == tasks[0].session]
    whole, blobs = Record(Path()), dict[str, bytes]()
    for record in reversed(chosen):
        for step in (step for steps in record.steps.values() for step in steps if not step.doubt):
            whole.merge(step)
    for git_dir in {record.git_dir for record in chosen}:
        blobs |= await Store(session, git_dir).get(whole.versions)
    files = [steps for path in sorted(whole.steps) if (steps := whole.work_on(path))]
    changes = await anyio.to_thread.run_sync(lambda: [describe(session, steps, blobs) for steps in files])
    diff = Text(text="".join(change.diff for change in changes), format="diff")
    return Output(view=diff if changes else Text(text="Dus has changed nothing."), data=[c._asdict() for c in changes])


async def report_health(session: Session) -> Health:
    from duscode_undo.store import Store
    from duscode_undo.watch import Watch

    try:
        store = Store(session)
        await store.staged()
    except (DusError, OSError) as error:
        return Health("Undo", False, f"{error}. Undo needs git, and a repository that git can read.")
    watch = Watch()
    slow = "; without inotify, each command scans the checkout twice" * (watch.descriptor < 0)
    watch.close()
    return Health("Undo", True, f"{len(_records(session))} on record, with files kept in {store.git_dir}{slow}")


COMMANDS = [
    Command("undo", "Put the files back as they were before a task", _undo, UndoArgs),
    Command("undo list", "List the tasks and restores that can be undone", _list),
    Command("redo", "Undo the last restore", _redo, RedoArgs),
    Command("diff", "Show what Dus changed in this session", _diff, DiffArgs),
]
