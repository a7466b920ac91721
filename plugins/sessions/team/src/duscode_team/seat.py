"""What one member holds on the board: claims, locks, ports and numbers."""

import fcntl
import os
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple

from duscode_team.board import CLAIM_SECONDS, Board, Row

LOOSE = "-"  # ends a symbol that stands for lines outside any function, such as imports
ROUGH = "?"  # somewhere in the file: a session that is alone does not work out where
How = Literal["edit", "asked", "shared"]


class Target(NamedTuple):
    """A file or folder, relative to the checkout, or with a `symbol` one definition in a file.

    A symbol is dotted, as in `Cart.total`. `*.total` is any definition of that name.
    """

    path: str
    symbol: str = ""

    def __str__(self) -> str:
        symbol = self.symbol.removeprefix("*.").removesuffix(LOOSE).strip(f".{ROUGH}")
        return f"{self.path}::{symbol}" if symbol else self.path

    @classmethod
    def of(cls, claim: Row) -> "Target":
        return cls(claim["path"], claim["symbol"])

    def covers(self, other: "Target") -> bool:
        if self.symbol:
            named = self.symbol.startswith("*.") and self.symbol[2:] in other.symbol.split(".")
            return self.path == other.path and (named or f"{other.symbol}.".startswith(f"{self.symbol}."))
        return self.path == "." or f"{other.path}/".startswith(f"{self.path}/")

    def clashes(self, other: "Target") -> bool:
        if self.path == other.path and ROUGH in (self.symbol, other.symbol):
            return True
        if self.symbol.endswith(LOOSE) and other.symbol.endswith(LOOSE):
            return False
        return self.covers(other) or other.covers(self)


class Seat:
    def __init__(self, board: Board, id: str, leader: "Seat | None" = None) -> None:
        self.board, self.id, self._leader = board, id, leader
        self.party: str = leader.party if leader else id
        self._mark: int | None = None
        self._acting = False
        self._described: dict[str, Any] = {}

    @contextmanager
    def acting(self) -> Iterator[None]:
        """A transaction that shows the member to be alive, and lets it in again if it was given up."""
        if self._acting:
            yield
            return
        with self.board.transaction():
            if self._leader:
                self._leader._appear()
            self._appear()
            self._acting = True
            try:
                yield
            finally:
                self._acting = False

    def _appear(self) -> None:
        board, now = self.board, time.time()
        present = self._mark is not None or self._leader
        if present and board.change("UPDATE members SET seen=? WHERE id=? AND gone IS NULL", now, self.id):
            return
        if not self._leader:
            self._drop_mark()
            board.mark(self.id).unlink(missing_ok=True)
            self._mark = os.open(board.mark(self.id), os.O_CREAT | os.O_EXCL, 0o644)
            fcntl.flock(self._mark, fcntl.LOCK_EX)
        board.change(
            "INSERT INTO members(id, party, host, joined, seen, active) VALUES(?,?,?,?,?,?)"
            " ON CONFLICT DO UPDATE SET host=excluded.host, seen=excluded.seen, gone=NULL, crashed=0",
            *(self.id, self.party, board.host, now, now, now),
        )
        self._store(self._described)
        if not self._leader:
            self._take_up_lapsed()

    def _take_up_lapsed(self) -> None:
        for claim in self.board.rows("SELECT * FROM claims WHERE party=? AND lapsed", self.party):
            if blockers := self.blockers([Target.of(claim)]):
                self.board.change("DELETE FROM claims WHERE id=?", claim["id"])
                holder = self.board.name(blockers[0]["member"])
                self.board.tell(self.id, f"While you were away, {holder} claimed {Target.of(claim)}, which was yours.")
            else:
                # What the file was before is forgotten, so a rough claim can no longer be narrowed.
                taken_up = "UPDATE OR REPLACE claims SET lapsed=0, symbol=IIF(symbol=?, '', symbol) WHERE id=?"
                self.board.change(taken_up, ROUGH, claim["id"])

    def describe(self, **columns: Any) -> None:
        self._described |= columns
        with self.acting():
            self._store(columns | {"active": time.time()})

    def _store(self, columns: dict[str, Any]) -> None:
        if columns:
            assignments = ", ".join(f"{name}=?" for name in columns)
            self.board.change(f"UPDATE members SET {assignments} WHERE id=?", *columns.values(), self.id)

    def leave(self) -> None:
        """A worker's claims stay until its work is merged or discarded."""
        with self.board.transaction():
            if self._leader:
                self.board.change("UPDATE members SET gone=? WHERE id=?", time.time(), self.id)
                self.board.change("DELETE FROM reserved WHERE member=? AND kind!='number'", self.id)
            else:
                self.board.retire(self.id, crashed=False)
                self.board.forget_the_past()
        self._drop_mark()

    def _drop_mark(self) -> None:
        if self._mark is not None:
            os.close(self._mark)
        self._mark = None

    @property
    def has_company(self) -> bool:
        return bool(self.board.value("SELECT 1 FROM members WHERE gone IS NULL AND party!=? LIMIT 1", self.party))

    # Claims

    def others_claims(self) -> list[Row]:
        fresh = time.time() - CLAIM_SECONDS
        return self.board.rows("SELECT * FROM claims WHERE party!=? AND NOT lapsed AND touched>=?", self.party, fresh)

    def blockers(self, targets: Iterable[Target]) -> list[Row]:
        """The claims in the way, of sessions that are still there. What the party holds already is never blocked."""
        wanted = list(targets)

        def find() -> list[Row]:
            found = [(c, t) for c in self.others_claims() for t in wanted if Target.of(c).clashes(t)]
            held = "SELECT * FROM claims WHERE party=? AND NOT lapsed AND touched>=? AND symbol!=?"
            ours = self.board.rows(held, self.party, time.time() - CLAIM_SECONDS, ROUGH) if found else []
            return list({c["id"]: c for c, t in found if not any(Target.of(o).covers(t) for o in ours)}.values())

        if not find():
            return []
        self.board.sweep()
        return find()

    def claim(self, targets: Sequence[Target], how: How = "asked") -> list[Row]:
        """All of them, or none and the claims in the way. Claims that cover them are renewed."""
        with self.acting():
            if how != "shared" and (blockers := self.blockers(targets)):
                return blockers
            now = time.time()
            for target in targets:
                around = "party=? AND (path='.' OR substr(?||'/', 1, length(path)+1)=path||'/')"
                self.board.change(f"UPDATE claims SET touched=? WHERE {around}", now, self.party, target.path)
                self.board.change(
                    "INSERT INTO claims(member, party, path, symbol, how, touched) VALUES(?,?,?,?,?,?)"
                    " ON CONFLICT DO UPDATE SET how=IIF(excluded.how='edit', how, excluded.how),"
                    " touched=excluded.touched, lapsed=0",
                    *(self.id, self.party, *target, how, now),
                )
            return []

    def release(self, targets: Sequence[Target] | None = None) -> list[Target]:
        """Gives up the claims within `targets`, or all. A session may release its workers' too."""
        with self.acting():
            held = self.board.rows("SELECT * FROM claims WHERE ? IN (member, party)", self.id)
            freed = [c for c in held if targets is None or any(t.covers(Target.of(c)) for t in targets)]
            for claim in freed:
                self.board.change("DELETE FROM claims WHERE id=?", claim["id"])
            return [Target.of(claim) for claim in freed]

    # Locks, ports and numbers

    def holder(self, kind: str, name: str, number: int = 0) -> Row | None:
        """Another party's reservation."""
        query = "SELECT * FROM reserved WHERE kind=? AND name=? AND number=? AND party!=?"
        if not self.board.rows(query, kind, name, number, self.party):
            return None
        self.board.sweep()
        return next(iter(self.board.rows(query, kind, name, number, self.party)), None)

    def holds(self, kind: str, name: str, number: int = 0) -> bool:
        query = "SELECT 1 FROM reserved WHERE kind=? AND name=? AND number=? AND member=?"
        return bool(self.board.value(query, kind, name, number, self.id))

    def reserve(self, kind: str, name: str, number: int = 0) -> Row | None:
        """None when it is ours now; else the reservation in the way."""
        with self.acting():
            if other := self.holder(kind, name, number):
                return other
            if not self.holds(kind, name, number):
                query = "INSERT INTO reserved(member, party, kind, name, number, time) VALUES(?,?,?,?,?,?)"
                self.board.change(query, self.id, self.party, kind, name, number, time.time())
            if kind == "number":
                raised = "INSERT INTO counters VALUES(?,?) ON CONFLICT DO UPDATE SET last=max(last, excluded.last)"
                self.board.change(raised, name, number)
            return None

    def free(self, kind: str, name: str, number: int = 0) -> bool:
        with self.acting():
            query = "DELETE FROM reserved WHERE kind=? AND name=? AND number=? AND member=?"
            return bool(self.board.change(query, kind, name, number, self.id))

    def next_number(self, series: str, in_use: int = 0) -> int:
        """Above every number that was ever given out, so that none is given twice, even after a release."""
        with self.acting():
            number = max(in_use, self.board.value("SELECT last FROM counters WHERE name=?", series) or 0) + 1
            self.reserve("number", series, number)
            return int(number)

    def first_port(self, candidates: Iterable[int]) -> int | None:
        with self.acting():
            self.board.sweep()
            taken = {row[0] for row in self.board.rows("SELECT number FROM reserved WHERE kind='port'")}
            if port := next((port for port in candidates if port not in taken), None):
                self.reserve("port", "", port)
            return port


def is_name(text: str) -> bool:
    """Names reach other sessions' models in the engine's own notices, so they cannot be sentences."""
    return bool(re.fullmatch(r"[\w$][\w$.:/-]{0,79}", text))
