"""Waiting for a merge, a finish, files, a lock or a reply, without asking the model, and never in a circle."""

import json
import time
from typing import Literal, NamedTuple

import anyio

from duscode_team.board import Board, Row
from duscode_team.member import Member, listed, user_has_written
from duscode_team.merges import reconcile
from duscode_team.seat import Seat, Target

POLL_SECONDS = 0.1
GIT_SECONDS = 3  # between looks for a merge that was made outside Dus
Until = Literal["merge", "finish", "files", "lock", "reply"]


class Ended(NamedTuple):
    reached: bool
    text: str


def awaited(board: Board, wait: Row) -> list[str]:
    """The members that a wait depends on at this moment."""
    seat = Seat(board, wait["party"])
    match wait["until"]:
        case "files":
            return [claim["member"] for claim in seat.blockers(Target(*t) for t in json.loads(wait["target"]))]
        case "lock":
            holder = seat.holder(*_lock(wait["target"]))
            return [holder["member"]] if holder else []
    return [wait["target"]]


def _lock(name: str) -> tuple[str, str]:
    return ("checkout" if name.startswith("/") else "lock"), name


def spoken(board: Board, wait: Row) -> str:
    who = " and ".join(dict.fromkeys(map(board.name, awaited(board, wait)))) or "another session"
    match wait["until"]:
        case "files":
            return f"{who} to free {listed([str(Target(*target)) for target in json.loads(wait['target'])])}"
        case "lock":
            what = "the folder" if _lock(wait["target"])[0] == "checkout" else f"the lock {wait['target']}"
            return f"{who} to free {what}"
    return f"{who} to {wait['until']}"


def _circle(board: Board, start: str) -> list[str] | None:
    """The members through which `start` would wait for itself."""
    edges = {wait["member"]: awaited(board, wait) for wait in board.rows("SELECT * FROM waits")}
    for id, party, gone in board.rows("SELECT id, party, gone FROM members WHERE id!=party"):
        # A session waits for its running workers, and decides on the work of those that have ended.
        edges.setdefault(id if gone else party, []).append(party if gone else id)
    paths, seen = [[start]], set()
    while paths:
        path = paths.pop()
        for other in edges.get(path[-1], ()):
            if other == start:
                return path
            if other not in seen:
                seen.add(other)
                paths.append([*path, other])
    return None


async def wait(member: Member, until: Until, target: str, seconds: float) -> Ended:
    """Files and locks are taken in the same moment as they come free. The user's next words end any wait."""
    board, seat, session = member.board, member.seat, member.session
    began = looked = time.time()
    try:
        while True:
            with seat.acting():
                board.sweep()
                if ended := _ended(member, until, target):
                    return ended
                values = (seat.id, seat.party, until, target, began)
                new = board.change("INSERT OR IGNORE INTO waits VALUES(?,?,?,?,?)", *values)
                row = board.rows("SELECT * FROM waits WHERE member=?", seat.id)[0]
                if circle := _circle(board, seat.id):
                    board.change("DELETE FROM waits WHERE member=?", seat.id)  # at once, so that the others wait on
                    chain = ", which waits for ".join(dict.fromkeys(map(board.name, circle[1:])))
                    advice = "Release what they need, agree by `message`, or ask the user."
                    return Ended(False, f"Deadlock: you would wait for {chain}, which waits for you. {advice}")
                what, others = spoken(board, row), set(awaited(board, row))
            if new:
                session.notify(f"Waiting for {what}.")
                session.set_status("team", "waiting for another session")
            if user_has_written(session):
                return Ended(False, f"Stopped waiting for {what}: the user has written.")
            if time.time() - began > seconds:
                return Ended(False, f"Still waiting for {what}, after {seconds / 60:g} min. Do other work, or ask.")
            await anyio.sleep(POLL_SECONDS)
            if until in ("merge", "files") and time.time() - looked > GIT_SECONDS:
                await reconcile(session, others)
                looked = time.time()
    finally:
        board.change("DELETE FROM waits WHERE member=?", seat.id)
        session.set_status("team", "")


def _ended(member: Member, until: Until, target: str) -> Ended | None:
    board, seat = member.board, member.seat
    if until == "lock":
        return None if seat.reserve(*_lock(target)) else Ended(True, "It is yours now.")
    if until == "files":
        targets = [Target(*one) for one in json.loads(target)]
        if seat.claim(targets, "edit"):
            return None
        member.wanted = {wanted: None for wanted in member.wanted if wanted not in targets}
        member.awaited.update(target.path for target in targets)
        return Ended(True, f"Free, and now claimed for you: {listed(list(map(str, targets)))}.")
    other, name = board.member(target), board.name(target)
    unread = "SELECT 1 FROM messages WHERE recipient=? AND sender=? AND kind='words' AND NOT read"
    if until == "reply" and board.value(unread, seat.id, target):
        return Ended(True, f"{name} has written.")
    unmerged = board.value("SELECT 1 FROM changes WHERE party=?", target)
    if until == "merge" and other and not unmerged and (other["merged"] or 0) >= other["started"] > 0:
        return Ended(True, f"{name} has merged.")
    if not other or other["crashed"]:
        return Ended(False, f"{name} stopped unexpectedly{', and its work is not merged' * bool(unmerged)}.")
    if not other["gone"] and other["state"] != "idle":
        return None
    if until == "finish":
        return Ended(True, f"{name} has finished ({other['outcome'] or 'idle'}).")
    if until == "reply":
        return Ended(False, f"{name} is not working, and reads your message only at its next task.")
    return None if unmerged else Ended(True, f"{name} has nothing left to merge.")
