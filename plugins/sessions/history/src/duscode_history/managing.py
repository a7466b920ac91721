"""Listing, searching, naming, pinning, making and deleting sessions."""

import fcntl
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import anyio
from pydantic import Field

from duscode.api import (
    Args,
    Asked,
    Command,
    DusError,
    Header,
    Option,
    Output,
    Reply,
    Session,
    Table,
    Takes,
    Text,
    UsageError,
    User,
)
from duscode.contracts import Worktrees
from duscode_history.files import announce, create, label, opened, path_of, with_title
from duscode_history.skimming import skim, title_of

if TYPE_CHECKING:
    from duscode_history.catalogue import Catalogue

Row = dict[str, Any]
_SHOWN = 30
_NAMING = "Name this coding session in at most six words, in its own language. Reply with the name only."


class ListArgs(Args):
    here: bool = Field(False, description="Only the sessions of this project")
    workers: bool = Field(False, description="Also those that worked for another session")
    limit: int = Field(0, ge=0, description=f"At most so many; by default {_SHOWN} in a table, and all in JSON")


class SearchArgs(ListArgs):
    words: Annotated[str, Takes.TEXT] = Field(description="What was said")


class IdArgs(Args):
    id: Annotated[str, Takes.WORD] = Field("", description="A session, or the start of its id; by default this one")


class DeleteArgs(IdArgs):
    yes: bool = Field(False, description="Delete without asking, for scripts")


class NewArgs(Args):
    title: Annotated[str, Takes.TEXT] = Field("", description="By default, its first message")


class TitleArgs(Args):
    title: Annotated[str, Takes.TEXT] = Field("", description="Without one, the fast model names it")


class RenameArgs(Args):
    id: Annotated[str, Takes.WORD] = Field(description="A session, or the start of its id")
    title: Annotated[str, Takes.TEXT] = Field("", description="Without one, the fast model names it")


def _catalogue(session: Session) -> "Catalogue":
    from duscode_history.catalogue import Catalogue

    return session.engine.state(Catalogue, lambda: Catalogue(session.engine.places))


async def _rows(session: Session) -> list[Row]:
    rows = await anyio.to_thread.run_sync(_catalogue(session).rows)
    for problem in [row["problem"] for row in rows if "problem" in row][:5]:
        session.notify(f"Skipped: {problem}", "warning", once=True)
    return [row for row in rows if "problem" not in row]


def _chosen(session: Session, rows: list[Row], args: ListArgs) -> list[Row]:
    rows = rows if args.workers else [row for row in rows if not row["owner"]]
    if args.here:
        folders = {folder for folder in {row["folder"] for row in rows} if _belongs(session, Path(folder))}
        rows = [row for row in rows if row["folder"] in folders]
    live = session.engine.sessions
    return [
        _as_it_is_now(session, r) if r["id"] in live or r["state"] != "idle" else r for r in rows[: args.limit or None]
    ]


def _belongs(session: Session, folder: Path) -> bool:
    """Worktrees count, wherever they lie."""
    if folder.is_relative_to(session.project.root):
        return True
    return (folder / ".git").is_file() and session.engine.checkout(folder).project is session.project


def _as_it_is_now(session: Session, row: Row) -> Row:
    if live := session.engine.sessions.get(row["id"]):
        return row | {"state": "waiting" if live.questions.waiting else "working" if live.task else "idle"}
    with suppress(FileNotFoundError), (session.engine.places.sessions / f"{row['id']}.jsonl").open("rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return row | {"state": "working"}
    return row


def _table(session: Session, rows: list[Row], limit: int, last: str) -> Table:
    home = f"{session.engine.places.user}/"
    cells = [
        [
            row["id"],
            time.strftime("%Y-%m-%d %H:%M", time.localtime(row["updated"])),
            "[pinned] " * row["pinned"] + row["title"] + f" [{row['state']}]" * (row["state"] != "idle"),
            row["excerpt"] if last == "Found" else row["folder"].replace(home, "~/", row["folder"].startswith(home)),
        ]
        for row in rows[: limit or _SHOWN]
    ]
    if len(rows) > len(cells):
        cells.append(["", "", f"{len(rows) - len(cells):,} more: use --limit, or `sessions search`", ""])
    return Table(columns=["Id", "Updated", "Title", last], rows=cells)


async def _list(session: Session, args: ListArgs) -> Output:
    rows = sorted(await _rows(session), key=lambda row: (row["pinned"], row["updated"]), reverse=True)
    rows = _chosen(session, rows, args)
    return Output(
        view=_table(session, rows, args.limit, "Folder") if rows else Text(text="No sessions yet."), data=rows
    )


async def _search(session: Session, args: SearchArgs) -> Output:
    if not args.words.strip():
        raise UsageError("Say what to look for, as in `sessions search login bug`.")
    most = 0 if args.here else max(200, 2 * args.limit)
    rows = _chosen(session, await anyio.to_thread.run_sync(_catalogue(session).search, args.words, most), args)
    nothing = Text(text=f"No session holds '{args.words}'.")
    return Output(view=_table(session, rows, args.limit, "Found") if rows else nothing, data=rows)


async def _open(session: Session, args: IdArgs) -> Output:
    row = skim(path_of(session, args.id))
    return Output(view=Text(text=f"{row['title']} (dus -s {row['id']})"), data=row, switch=row["id"])


async def _new(session: Session, args: NewArgs) -> Output:
    entries = with_title([], title_of(args.title)) if args.title.strip() else []
    id = create(session, Header(folder=str(session.folder)), entries)
    return Output(view=Text(text=id), data={"id": id, "session": id}, switch=id)


async def _rename(session: Session, args: TitleArgs | RenameArgs) -> Output:
    path, title = path_of(session, getattr(args, "id", "")), args.title
    if not title.strip():
        with opened(session, path) as log:
            said = [f"{e.kind}: {e.text[:400]}" for e in log.branch() if isinstance(e, User | Reply) and e.text]
        if not said:
            raise UsageError("Nothing has been said yet, so give the title yourself.")
        talk = User(text="\n".join(said[:3] + said[3:][-3:]))
        reply = await session.models.complete("title", "fast", _NAMING, [talk])
        if not (title := reply.text.strip().partition("\n")[0].strip(" \"'`*#.“”")):
            raise DusError("The model gave no title. Try again, or give one yourself.")
    label(session, path, "title", title := title_of(title))
    return Output(view=Text(text=f"Session {path.stem} is now: {title}"), data={"id": path.stem, "title": title})


async def _pin(session: Session, args: IdArgs, pinned: bool = True) -> Output:
    label(session, path := path_of(session, args.id), "pinned", pinned)
    text = f"{'Pinned' if pinned else 'Unpinned'} session {path.stem}."
    return Output(view=Text(text=text), data={"id": path.stem, "pinned": pinned})


async def _unpin(session: Session, args: IdArgs) -> Output:
    return await _pin(session, args, pinned=False)


async def _delete(session: Session, args: DeleteArgs) -> Output | str:
    if not args.id and not session.log.kept:
        raise UsageError("Name the session to delete. `dus sessions` lists them.")
    path, rows = path_of(session, args.id), await _rows(session)
    row = next((row for row in rows if row["id"] == path.stem), {"title": "a broken file", "folder": ""})
    if not args.yes:
        options = [Option(id="delete", label="Delete"), Option(id="cancel", label="Cancel", recommended=True)]
        title = f"Delete session {path.stem} ({row['title']}) for good?"
        if not (answer := await session.ask(Asked(title=title, options=options))):
            raise UsageError(f"This would delete session {path.stem} ({row['title']}) for good. Add --yes to do so.")
        if answer.option != "delete":
            return "Nothing was deleted."
    ids = [path.stem]
    for id in ids:  # its workers go with it, and theirs
        await _remove(session, id)
        ids += [other["id"] for other in rows if other["owner"] == id and other["id"] not in ids]
    lines = [f"Deleted session {path.stem}."]
    in_use = any(other["folder"] == row["folder"] and other["id"] not in ids for other in rows)
    folder = Path(row["folder"])
    if (worktrees := session.service(Worktrees)) and row["folder"] and (folder / ".git").is_file() and not in_use:
        lines += filter(None, [await worktrees.remove(folder)])
    await _rows(session)  # so that the index forgets it too
    announce(session)
    start = session.folder if session.folder.is_dir() else session.project.root
    switch = create(session, Header(folder=str(start))) if session.id in ids and session.attended else ""
    return Output(view=Text(text="\n".join(lines)), data={"deleted": ids}, switch=switch)


async def _remove(session: Session, id: str) -> None:
    import shutil

    places, live = session.engine.places, session.engine.sessions.get(id)
    if live and live.task:
        raise DusError(f"Session {id} is working. Stop it first.")
    if _as_it_is_now(session, {"id": id, "state": ""})["state"] == "working":
        raise DusError(f"Session {id} is open in another dus. Close it there first.")
    if live and live is not session:
        await live.close()
    (places.sessions / f"{id}.jsonl").unlink(missing_ok=True)
    shutil.rmtree(places.state / "output" / id, ignore_errors=True)


COMMANDS = [
    Command("sessions", "List the sessions, pinned ones first", _list, ListArgs),
    Command("sessions search", "Find the sessions in which something was said", _search, SearchArgs),
    Command("sessions open", "Move to a session", _open, IdArgs),
    Command("sessions rename", "Give a session a title", _rename, RenameArgs),
    Command("sessions pin", "Keep a session at the top of the list", _pin, IdArgs),
    Command("sessions unpin", "Take a session's pin off", _unpin, IdArgs),
    Command("sessions delete", "Delete a session for good", _delete, DeleteArgs),
    Command("new", "Start a new session here", _new, NewArgs),
    Command("rename", "Give this session a title", _rename, TitleArgs),
]
