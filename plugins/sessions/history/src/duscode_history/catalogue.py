"""An index of all session files, in SQLite. It is a cache: the files are the truth, and it follows them."""

import json
import os
import re
import sqlite3
import threading
from collections.abc import Callable, Iterable
from contextlib import closing
from pathlib import Path
from typing import Any, TypeVar

from duscode.api import DusError
from duscode.places import Places
from duscode_history.skimming import skim, spoken

T = TypeVar("T")
Row = dict[str, Any]
_FILE = "sessions-1.sqlite"  # the number is the format's version
_SCHEMA = """
PRAGMA synchronous = OFF;
PRAGMA secure_delete = ON;
CREATE TABLE IF NOT EXISTS sessions (number INTEGER PRIMARY KEY, name TEXT UNIQUE, stamp TEXT, row TEXT, indexed TEXT);
CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5(title, said, tokenize = 'unicode61 remove_diacritics 2');
"""
_UNSPACED = re.compile("[\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]")  # scripts whose words run together
_AROUND = 60


class Catalogue:
    """Its methods block, so they run in a thread. One serves the whole engine."""

    def __init__(self, places: Places) -> None:
        self._sessions, self._file = places.sessions, places.cache / _FILE
        self._known: dict[str, tuple[str, Row]] = {}  # by file name: its size and time, and its row
        self._lock = threading.Lock()

    def rows(self) -> list[Row]:
        """A broken file's row has only a `problem`."""
        self._with_database(self._follow_files)
        return [row for _, row in self._known.values()]

    def search(self, query: str, limit: int) -> list[Row]:
        """Sessions that hold every word, or a word that starts with it; the best first."""

        def find(database: sqlite3.Connection) -> list[Row]:
            self._follow_files(database)
            self._index(database)
            words = query.split()
            if _UNSPACED.search(query) or not re.search(r"[^\W_]", query):
                holds = " AND ".join(["instr(lower(title || ' ' || said), lower(?))"] * len(words))
                hits = database.execute(f"SELECT rowid FROM words WHERE {holds} ORDER BY rowid DESC", words)
            else:
                terms = " ".join('"{}"*'.format(word.replace('"', '""')) for word in words)
                hits = database.execute("SELECT rowid FROM words(?) ORDER BY bm25(words, 5, 1)", [terms])
            text = "SELECT name, said FROM sessions, words WHERE number = ? AND words.rowid = ?"
            found = [database.execute(text, [*hit, *hit]).fetchone() for hit in hits.fetchmany(limit or 10**9)]
            return [self._known[n][1] | {"excerpt": _excerpt(said, words)} for n, said in found if n in self._known]

        return self._with_database(find)

    def _with_database(self, work: Callable[[sqlite3.Connection], T]) -> T:
        def attempt(place: Path | str) -> T:
            with closing(sqlite3.connect(place, timeout=30)) as database, database:
                database.executescript(_SCHEMA)
                return work(database)

        with self._lock:
            try:
                self._file.parent.mkdir(0o700, parents=True, exist_ok=True)
                if not self._file.exists():
                    self._known = {}
                    self._file.touch(0o600)
                return attempt(self._file)
            except (OSError, sqlite3.DatabaseError) as error:
                if type(error) is sqlite3.DatabaseError:  # damaged, and not merely busy or full
                    self._file.unlink(missing_ok=True)
                self._known = {}
                return attempt(":memory:")

    def _follow_files(self, database: sqlite3.Connection) -> None:
        if not self._known:
            stored = database.execute("SELECT name, stamp, row FROM sessions").fetchall()
            rows = json.loads(f"[{','.join(row for _, _, row in stored)}]")
            self._known = {name: (stamp, row) for (name, stamp, _), row in zip(stored, rows, strict=True)}
        stamps = dict(self._stamps())
        known = self._known = dict(self._known)  # the last answer may still be in use
        for name in known.keys() - stamps.keys():
            del known[name]
            database.execute("DELETE FROM words WHERE rowid IN (SELECT number FROM sessions WHERE name = ?)", [name])
            database.execute("DELETE FROM sessions WHERE name = ?", [name])
        for name, stamp in stamps.items():
            if name not in known or known[name][0] != stamp:
                try:
                    row = skim(self._sessions / name) | {"updated": int(stamp.partition(" ")[0]) / 1e9}
                except (DusError, OSError) as error:
                    row = {"problem": str(error)}
                known[name] = stamp, row
                upsert = "INSERT INTO sessions (name, stamp, row) VALUES (?, ?, ?) ON CONFLICT (name) DO UPDATE"
                upsert += " SET stamp = excluded.stamp, row = excluded.row"
                database.execute(upsert, [name, stamp, json.dumps(row)])

    def _stamps(self) -> Iterable[tuple[str, str]]:
        if not self._sessions.is_dir():
            return
        folder = os.open(self._sessions, os.O_RDONLY)
        try:
            for name in os.listdir(folder):
                if name.endswith(".jsonl") and name.isprintable():
                    try:
                        status = os.stat(name, dir_fd=folder)
                    except OSError:
                        continue
                    yield name, f"{status.st_mtime_ns} {status.st_size}"
        finally:
            os.close(folder)

    def _index(self, database: sqlite3.Connection) -> None:
        """Only a search pays for this."""
        stale = database.execute("SELECT number, name FROM sessions WHERE indexed IS NOT stamp").fetchall()
        for number, name in stale:
            row = self._known[name][1] if name in self._known else {"problem": "gone"}
            database.execute("DELETE FROM words WHERE rowid = ?", [number])
            if "problem" not in row and (self._sessions / name).exists():
                values = [number, row["title"].encode(errors="replace").decode(), spoken(self._sessions / name)]
                database.execute("INSERT INTO words (rowid, title, said) VALUES (?, ?, ?)", values)
            database.execute("UPDATE sessions SET indexed = stamp WHERE number = ?", [number])


def _excerpt(text: str, words: list[str]) -> str:
    lowered = text.lower()
    at = next((at for word in (" ".join(words), *words) if (at := lowered.find(word.lower())) >= 0), 0)
    start = max(0, at - _AROUND // 2)
    return "…" * bool(start) + " ".join(text[start : at + _AROUND].split())
