"""The state that a project's sessions share, in SQLite, and who of them is still there.

Every change is one short transaction that takes the write lock first, so checking and taking cannot be split.
"""

import fcntl
import os
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from duscode.errors import DusError
from duscode.storage import write_atomically

VERSION = 1
SILENT_SECONDS = 45
CLAIM_SECONDS = 2 * 3600
KEPT_SECONDS = 14 * 86400  # of messages, and of sessions that left unmerged work
KEPT_SESSIONS = 20  # of those that left none
MOST_CHANGES = 2000  # files recorded at once
Row = sqlite3.Row

# A member is a session or a worker. Its party is the session that it belongs to.
_SCHEMA = """
CREATE TABLE members(id TEXT PRIMARY KEY, party TEXT, host TEXT, joined REAL, seen REAL, active REAL, gone REAL,
    crashed INT DEFAULT 0, title TEXT DEFAULT '', task TEXT DEFAULT '', checkout TEXT DEFAULT '',
    branch TEXT DEFAULT '', state TEXT DEFAULT 'idle', outcome TEXT DEFAULT '', verdict TEXT DEFAULT '',
    started REAL DEFAULT 0, merged REAL);
CREATE TABLE claims(id INTEGER PRIMARY KEY AUTOINCREMENT, member TEXT, party TEXT, path TEXT, symbol TEXT,
    how TEXT, touched REAL, lapsed INT DEFAULT 0, UNIQUE(member, path, symbol));
CREATE TABLE changes(member TEXT, party TEXT, path TEXT, time REAL, PRIMARY KEY(member, path)) WITHOUT ROWID;
CREATE TABLE reserved(id INTEGER PRIMARY KEY AUTOINCREMENT, member TEXT, party TEXT, kind TEXT, name TEXT,
    number INT, time REAL);
CREATE TABLE counters(name TEXT PRIMARY KEY, last INT) WITHOUT ROWID;
CREATE TABLE messages(id INTEGER PRIMARY KEY AUTOINCREMENT, thread INT, kind TEXT, sender TEXT, recipient TEXT,
    text TEXT, command TEXT DEFAULT '', planning INT DEFAULT 0, broadcast INT DEFAULT 0, time REAL, read INT DEFAULT 0);
CREATE INDEX unread ON messages(recipient) WHERE NOT read;
CREATE TABLE waits(member TEXT PRIMARY KEY, party TEXT, until TEXT, target TEXT, time REAL) WITHOUT ROWID;
CREATE TABLE declined(party TEXT, command TEXT, PRIMARY KEY(party, command)) WITHOUT ROWID
"""


class Board:
    def __init__(self, folder: Path) -> None:
        self.folder, self.host = folder, os.uname().nodename
        self._file = folder / "team.db"
        self._connect()

    def _connect(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        lock = os.open(self.folder, os.O_RDONLY)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)  # SQLite does not wait its turn to switch a new file to WAL
            try:
                self._open()
            except sqlite3.DatabaseError as error:
                if error.sqlite_errorname not in ("SQLITE_NOTADB", "SQLITE_CORRUPT"):
                    raise
                self.db.close()  # live sessions rejoin, and numbers are told from the files again
                self._file.replace(self.folder / "team.db.damaged")
                self._open()
        finally:
            os.close(lock)

    def _open(self) -> None:
        if self._file.is_symlink():  # a cloned project could aim it at any file of the user's
            self._file.unlink()
        if not self._file.exists():  # closing a file that SQLite has open would drop its locks
            self._file.touch(0o600)
        self.db = sqlite3.connect(self._file, timeout=30, isolation_level=None, check_same_thread=False)
        self.db.row_factory, self._inode = Row, self._file.stat().st_ino
        self.db.execute("PRAGMA synchronous=OFF")  # a killed process loses nothing; a power cut ends all sessions
        if not (version := self.value("PRAGMA user_version")):
            self.db.execute("PRAGMA page_size=1024")  # every edit writes five pages, for a few short rows
            self.db.executescript(f"PRAGMA journal_mode=WAL; BEGIN; {_SCHEMA}; PRAGMA user_version={VERSION}; COMMIT")
        elif version != VERSION:
            raise DusError(f"{self._file} has format version {version}; this Duscode reads {VERSION}. Update Duscode.")

    def close(self) -> None:
        self.db.close()

    def follow_file(self) -> None:
        """`git clean -x` removes the file under running sessions, who would each go on with their own."""
        with suppress(FileNotFoundError):
            if os.stat(self._file).st_ino == self._inode:
                return
        self.db.close()
        self._connect()
        write_atomically(self.folder / ".gitignore", b"*\n", sync=False)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        if self.db.in_transaction:
            yield
            return
        self.follow_file()
        self.db.execute("BEGIN IMMEDIATE")
        with self.db:
            yield

    def rows(self, query: str, *values: Any) -> list[Row]:
        return self.db.execute(query, _storable(values)).fetchall()

    def value(self, query: str, *values: Any) -> Any:
        return next((row[0] for row in self.rows(query, *values)), None)

    def change(self, query: str, *values: Any) -> int:
        """Returns how many rows it touched."""
        return self.db.execute(query, _storable(values)).rowcount

    def member(self, id: str) -> Row | None:
        return next(iter(self.rows("SELECT * FROM members WHERE id=?", id)), None)

    def name(self, id: str) -> str:
        """How the session that a member belongs to is spoken of."""
        query = "SELECT s.id, s.title FROM members m JOIN members s ON s.id=m.party WHERE m.id=?"
        party, title = next(iter(self.rows(query, id)), (id, ""))
        return f'"{title}" ({party[:6]})' if title else f"session {party[:6]}"

    def tell(self, recipient: str, text: str, kind: str = "notice", sender: str = "") -> None:
        """The engine's own words, read at the recipient's next step."""
        query = "INSERT INTO messages(kind, sender, recipient, text, time) VALUES(?,?,?,?,?)"
        self.change(query, kind, sender, recipient, text, time.time())

    def add_changes(self, member: str, party: str, paths: Sequence[str]) -> int:
        """Returns how many were new."""
        rows = (_storable((member, party, path, time.time())) for path in paths[:MOST_CHANGES])
        return self.db.executemany("INSERT OR IGNORE INTO changes VALUES(?,?,?,?)", rows).rowcount

    # Who is there

    def mark(self, id: str) -> Path:
        """The file that a session keeps locked while its process lives."""
        return self.folder / f"{id if id.isalnum() else 'invalid'}.live"

    def sweep(self) -> None:
        """Releases what dead and silent sessions held, and claims that have expired."""
        with self.transaction():
            now = time.time()
            for id, host, seen in self.rows("SELECT id, host, seen FROM members WHERE gone IS NULL AND id=party"):
                if now - seen > SILENT_SECONDS or (host == self.host and not _is_locked(self.mark(id))):
                    self.retire(id, crashed=True)
            for claim in self.rows("DELETE FROM claims WHERE touched<? RETURNING *", now - CLAIM_SECONDS):
                if claim["how"] != "edit" and not claim["lapsed"]:
                    self.tell(claim["member"], f"Your claim on {claim['path']} expired after 2 hours without activity.")

    def retire(self, party: str, *, crashed: bool) -> None:
        """Its claims lapse, to be taken up if it returns and they are free. Its numbers stay its own."""
        gone = "UPDATE members SET gone=IIF(?, seen, ?), crashed=? WHERE party=? AND gone IS NULL"
        self.change(gone, crashed, time.time(), crashed, party)
        self.change("UPDATE claims SET lapsed=1 WHERE party=?", party)
        self.change("DELETE FROM reserved WHERE party=? AND kind!='number'", party)
        self.change("DELETE FROM waits WHERE party=?", party)
        self.mark(party).unlink(missing_ok=True)

    def forget_the_past(self) -> None:
        old = time.time() - KEPT_SECONDS
        idle = "gone AND id=party AND id NOT IN (SELECT party FROM changes)"
        stale = self.rows(f"SELECT id FROM members WHERE {idle} ORDER BY gone DESC LIMIT -1 OFFSET ?", KEPT_SESSIONS)
        crowded = "SELECT id FROM members WHERE gone AND id=party ORDER BY gone DESC LIMIT -1 OFFSET ?"
        stale += self.rows("SELECT id FROM members WHERE id=party AND gone<?", old)
        stale += self.rows(crowded, 10 * KEPT_SESSIONS)
        for (party,) in stale:
            for table in ("members", "claims", "changes", "reserved", "declined"):
                self.change(f"DELETE FROM {table} WHERE party=?", party)
            self.change("DELETE FROM messages WHERE recipient=?", party)
        self.change("DELETE FROM messages WHERE time<?", old)


def _storable(values: Sequence[Any]) -> list[Any]:
    """A file's name need not be UTF-8, and SQLite's text must."""
    return [value.encode(errors="replace").decode() if isinstance(value, str) else value for value in values]


def _is_locked(path: Path) -> bool:
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError as error:
        return isinstance(error, PermissionError)  # another user's, so only its silence can tell
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        return False
    except BlockingIOError:
        return True
    finally:
        os.close(descriptor)
