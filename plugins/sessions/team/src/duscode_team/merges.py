"""What each session has not merged, as git tells it, and what follows when it merges."""

import json
import os
import time
from collections.abc import Collection
from pathlib import Path
from typing import Any

import anyio

from duscode.api import DusError, Event, Session
from duscode.git import git
from duscode_team.board import MOST_CHANGES, Board, Row
from duscode_team.member import Member, board_of


async def git_names(session: Session, folder: Path, *args: str) -> list[str] | None:
    """The NUL-separated answer of a git command; None when it fails."""
    try:
        said = await git(session, *args, folder=folder, check=False)
    except DusError:  # the folder went this very moment, or there is no git
        return None
    return None if said.status else [name for name in said.stdout.decode(errors="replace").split("\0") if name]


async def uncommitted(session: Session, folder: Path) -> list[str] | None:
    entries = await git_names(session, folder, "status", "--porcelain", "-z", "--no-renames", "-uall")
    return entries and [entry[3:] for entry in entries]


async def unmerged_files(session: Session, folder: Path) -> set[str] | None:
    """Those of a checkout that the main one lacks; in the main one, the uncommitted. None when git cannot tell."""
    project = session.project
    if not os.path.exists(folder / ".git"):
        return set() if project.git_dir else None
    if (dirty := await uncommitted(session, folder)) is None or folder == project.root:
        return None if dirty is None else set(dirty)
    base = session.engine.checkout(project.root).branch
    base = f"refs/heads/{base}" if base else "main-worktree/HEAD"
    compare = ("diff", "--name-only", "-z", "--no-renames", "--no-ext-diff")
    if not (committed := await git_names(session, folder, *compare, f"{base}...HEAD", "--")):
        return None if committed is None else set(dirty)
    differing = await git_names(session, folder, *compare, base, "HEAD", "--")  # a squashed merge leaves none
    return {*dirty, *set(committed).intersection(differing or ())}


async def reconcile(session: Session, members: Collection[str] | None = None) -> None:
    """Corrects the board by git, which also knows of merges, commits and edits that were made outside Dus."""
    board, began = board_of(session), time.time()
    rows = board.rows(
        "SELECT *, (SELECT count(*) FROM changes WHERE member=id) AS changed FROM members ORDER BY active"
    )
    by_checkout: dict[str, list[Row]] = {}
    for row in rows:
        apart = row["checkout"] != str(session.project.root)
        if row["id"] == row["party"] and (row["changed"] or (apart and not row["gone"])):
            by_checkout.setdefault(row["checkout"], []).append(row)
    limiter = anyio.CapacityLimiter(4)

    async def look(checkout: str, sessions: list[Row]) -> None:
        async with limiter:
            files = await unmerged_files(session, Path(checkout))
        isolated = checkout != str(session.project.root)
        with board.transaction():
            if files is None or board.value("SELECT 1 FROM members WHERE checkout=? AND merged>?", checkout, began):
                return
            for row in sessions:
                _correct(board, row, files, began, isolated)
            if isolated:
                board.add_changes(sessions[-1]["id"], sessions[-1]["id"], sorted(files))

    async with anyio.create_task_group() as group:
        for checkout, sessions in by_checkout.items():
            if members is None or any(row["id"] in members for row in sessions):
                group.start_soon(look, checkout, sessions)


def _correct(board: Board, row: Row, files: set[str], began: float, isolated: bool) -> None:
    known = [r[0] for r in board.rows("SELECT path FROM changes WHERE member=? AND time<?", row["id"], began)]
    if known and isolated and not files:
        _settle(board, row, began, everything=row["state"] == "idle" or bool(row["gone"]))
        _announce(board, row["id"], row["checkout"], known, "")
    for name in set(known) - files:
        board.change("DELETE FROM changes WHERE member=? AND path=?", row["id"], name)
    if known and not files.intersection(known):
        board.change("UPDATE members SET merged=? WHERE id=?", began, row["id"])


def _settle(board: Board, row: Row, moment: float, everything: bool) -> None:
    """Work that merely vanished may have been taken back, so what the session asked for by name then stays."""
    id = row["id"]
    board.change("DELETE FROM changes WHERE member=? AND time<=?", id, moment)
    board.change("DELETE FROM claims WHERE member=? AND touched<=? AND (? OR how!='asked')", id, moment, everything)
    board.change("DELETE FROM reserved WHERE member=? AND kind='number' AND ?", id, everything)
    board.change("UPDATE members SET merged=? WHERE id=?", moment, id)


def _announce(board: Board, sender: str, checkout: str, files: list[str], into: str, branch: str = "") -> None:
    """Each other session is sent the files, and tells for itself whether its work overlaps."""
    news = json.dumps({"files": files[:MOST_CHANGES], "into": into, "who": branch or board.name(sender)})
    concerned = "id=party AND checkout!=? AND (gone IS NULL OR id IN (SELECT member FROM changes))"
    for (id,) in board.rows(f"SELECT id FROM members WHERE {concerned}", checkout):
        board.tell(id, news, "merge", sender)


def follow_worktree(session: Session, event: Event) -> None:
    board, told = board_of(session), dict[str, Any](event)
    with board.transaction():
        rows = board.rows("SELECT * FROM members WHERE checkout=? ORDER BY active", told["folder"])
        for row in rows:
            id, party = row["id"], row["party"]
            if event.type == "worktree.merged" and id != party:  # a worker's claims become its session's
                for table in ("claims", "changes", "reserved"):
                    board.change(f"UPDATE OR IGNORE {table} SET member=? WHERE member=?", party, id)
                board.change("UPDATE members SET merged=? WHERE id=?", time.time(), id)
            for table in ("claims", "changes", "reserved") if event.type == "worktree.removed" or id != party else ():
                board.change(f"DELETE FROM {table} WHERE member=?", id)
        sessions = [row for row in rows if row["id"] == row["party"]]
        if event.type == "worktree.merged" and (sessions or not rows):
            for row in sessions:
                _settle(board, row, time.time(), everything=True)
            sender = sessions[-1]["id"] if sessions else ""
            _announce(board, sender, told["folder"], told["files"], told["into"], "" if sender else told["branch"])


async def caught_up(member: Member) -> None:
    """After bringing the base in, which changes files that are not the session's work."""
    member.behind.clear()
    member.recorded.update(member.session.task.files if member.session.task else ())
    await reconcile(member.session, {member.seat.id})
