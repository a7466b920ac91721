"""A session as a member of the team: joining, staying alive, and what it is told at a task's start and each step."""

import time
from pathlib import Path
from typing import TYPE_CHECKING

import anyio

from duscode.api import Event, Note, Session, Task, User
from duscode.events import TaskEnded
from duscode_team import member_of
from duscode_team.board import Board
from duscode_team.seat import Seat, Target

if TYPE_CHECKING:
    from duscode_team.acting import Pending

HEARTBEAT_SECONDS = 10


def board_of(session: Session) -> Board:
    def connect() -> Board:
        board = Board(session.project.private("coord"))
        session.project.on_close(board.close)
        return board

    return session.project.state(Board, connect)


def user_has_written(session: Session) -> bool:
    return any(letter.intent != "queue" for letter in session.inbox.letters)


def one_line(text: str, room: int) -> str:
    """Also without what could close the note that quotes it."""
    line = " ".join(text[: room * 4].split()).replace("</", "<\\/")
    return line if len(line) <= room else f"{line[: room - 1].rstrip()}…"


def ago(moment: float) -> str:
    seconds = time.time() - moment
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= size:
            return f"{int(seconds // size)} {unit} ago"
    return "just now"


def listed(items: list[str], most: int = 8) -> str:
    return ", ".join(one_line(item, 120) for item in items[:most]) + f" and {len(items) - most} more" * (
        len(items) > most
    )


class Member:
    def __init__(self, session: Session) -> None:
        self.session, self.board = session, board_of(session)
        self.seat: Seat = Seat(self.board, session.id, member_of(session.owner).seat if session.owner else None)
        self.originals: dict[str, bytes] = {}  # of files that are claimed roughly
        self.wanted: dict[Target, None] = {}  # what it was held back from
        self.awaited: set[str] = set()  # files that it waited for
        self.behind: dict[str, str] = {}  # files that others have merged since, and who
        self.recorded: set[str] = set()  # its changed files that the board knows
        self.warned: set[tuple[str, ...]] = set()
        self.watching: Pending | None = None  # others' claimed files, while it has a background job
        self.indexed = False  # whether it has waited for the index
        self._briefed: Task | None = None
        self._awareness = ""
        self._describe()
        session.on_close(self.seat.leave)
        if not session.owner:
            session.spawn(self._beat)
            if not session.log.facts("team.joined"):
                session.remember("team.joined", True)

    @property
    def root(self) -> Path:
        return self.session.checkout.root

    @property
    def isolated(self) -> bool:
        return self.root != self.session.project.root

    @property
    def knows_of_others(self) -> bool:
        """Sessions that are here, or that left unmerged work in another checkout."""
        left_work = "checkout!=? AND EXISTS(SELECT 1 FROM changes WHERE member=id)"
        query = f"SELECT 1 FROM members WHERE party!=? AND (gone IS NULL OR {left_work}) LIMIT 1"
        return bool(self.board.value(query, self.seat.party, str(self.root)))

    def _describe(self) -> None:
        session, task = self.session, self.session.task
        titles = session.log.facts("title")
        first = next((entry.text for entry in session.log.entries.values() if isinstance(entry, User)), "")
        self.seat.describe(
            title=one_line(str(titles[-1]) if titles else first, 48),
            checkout=str(self.root),
            branch=session.checkout.branch or "",
            state="working" if task else "idle",
            **({"task": one_line(task.message.text, 300), "started": task.message.time} if task and task.id else {}),
        )

    async def _beat(self) -> None:
        while True:
            await anyio.sleep(HEARTBEAT_SECONDS)
            with self.seat.acting():
                pass

    def follow(self, event: Event) -> None:
        if isinstance(event, TaskEnded):
            with self.seat.acting():
                self._describe()
                self.seat.describe(outcome=event.outcome, verdict=event.verdict)
                self._stop_writing()
        elif self.session.task:
            self.seat.describe(state="needs you" if self.session.questions.waiting else "working")

    def _stop_writing(self) -> None:
        """An idle session holds nobody up, except over what it asked for or has yet to merge."""
        self.seat.free("checkout", str(self.root))
        self.recorded.clear()
        self.watching = None
        if not self.isolated:
            self.board.change("DELETE FROM claims WHERE member=? AND how!='asked'", self.seat.id)
            self.originals.clear()

    async def start(self, task: Task) -> list[Note]:
        self._describe()
        return await self._brief(task)

    async def _brief(self, task: Task) -> list[Note]:
        self._briefed = task
        if not (self.knows_of_others or self._awareness):
            return []
        from duscode_team.clashes import awareness

        before, self._awareness = self._awareness, await awareness(self)
        if self._awareness:
            return [Note(text=self._awareness)]
        return [Note(text="No other session works in this project any more.")] if before else []

    async def news(self, task: Task) -> list[Note]:
        notes = await self._brief(task) if self._briefed is not task else []
        if self.board.value("SELECT 1 FROM messages WHERE recipient=? AND NOT read", self.seat.id):
            from duscode_team.messages import deliver

            notes += await deliver(self)
        if self.watching:
            from duscode_team.acting import watch_background

            notes += await watch_background(self, self.watching)
        if freed := [target for target in self.wanted if not self.seat.blockers([target])]:
            self.wanted = {target: None for target in self.wanted if target not in freed}
            notes.append(Note(text=f"No longer claimed: {listed(list(map(str, freed)))}."))
        return notes
