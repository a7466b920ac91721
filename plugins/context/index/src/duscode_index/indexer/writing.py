"""Writes records into the database, keeping its inverted index in step."""

import json
import os
import sqlite3
from array import array
from collections import defaultdict
from collections.abc import Iterable
from contextlib import closing, suppress
from functools import partial
from posixpath import basename

from duscode_index.indexer.reading import Record
from duscode_index.store import SCHEMA, SHAPE, Store, connect, identity


def create(path: str, donor: str | None) -> Store:
    """A new index in place of whatever is at `path`. It starts as a copy of `donor`, if that is sound."""
    draft = f"{path}.new"
    _delete(path, draft)
    with closing(sqlite3.connect(draft, factory=Store)) as store:
        store.executescript("PRAGMA page_size = 16384; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;")
        with suppress(sqlite3.DatabaseError), closing(connect(donor or draft)) as source:
            source.backup(store)
        if not store.one("SELECT count(*) FROM sqlite_master"):
            store.executescript(SCHEMA)
        store.execute("DELETE FROM facts WHERE name IN ('complete', 'probes')")
        store.set_fact("identity", identity(draft))
        store.commit()
        store.execute("PRAGMA journal_mode = WAL")
    os.replace(draft, path)
    return connect(path, writable=True)


def fullest(folder: str, languages: int) -> tuple[str, bool]:
    """The index of the project that has the most to give, and whether it is complete. Of those, the main one."""
    found = [(False, 0, "")]
    for name in os.listdir(folder):
        if name.endswith(".db"):
            with suppress(sqlite3.DatabaseError), closing(connect(path := f"{folder}/{name}")) as store:
                complete = bool(store.fact("complete"))
                merit = name == "main.db" if complete else len(store.fact("shapes", b""))
                found += [(complete, merit, path)] * (store.fact("languages", languages) == languages)
    return max(found)[2], max(found)[0]


def prune(folder: str) -> None:
    """Removes the indexes of worktrees that are gone."""
    for name in os.listdir(folder):
        if name.startswith("worktree-") and name.endswith(".db"):
            with suppress(sqlite3.DatabaseError), closing(connect(path := f"{folder}/{name}")) as store:
                if not os.path.isdir(store.fact("root", "/")):
                    _delete(path, f"{path}.lock")


def _delete(database: str, *others: str) -> None:
    for name in (database, f"{database}-wal", f"{database}-shm", *others):
        with suppress(FileNotFoundError):
            os.unlink(name)


class Writer:
    """One transaction after another. Each leaves a sound index, so a process that is ended keeps its work."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._shapes = array("I", store.fact("shapes", b""))
        self._added: defaultdict[int, array[int]] = defaultdict(partial(array, "I"))
        self._removed: defaultdict[int, set[int]] = defaultdict(set)

    def put(self, record: Record) -> None:
        store = self._store
        if record.kind is None:
            store.execute("UPDATE files SET stamp = ? WHERE path = ?", (record.stamp, record.path))
            return
        imports = json.dumps(record.imports) if record.imports else "{}"
        known = store.execute("SELECT id, linked AND imports = ? FROM files WHERE path = ?", (imports, record.path))
        id, linked = known.fetchone() or (None, not record.imports)
        if id and not linked:  # its importers may take names through it
            query = "UPDATE files SET linked = 0 WHERE id IN (SELECT source FROM edges WHERE target = ?)"
            store.execute(query, (record.path,))
        old = self._clear(id) if id else set()
        named = (id, record.path, basename(record.path), int(record.kind), record.language, record.package)
        row = (*named, record.stamp, record.digest, imports, linked)
        id = store.execute("INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row).lastrowid or 0
        contents = (id, record.chunks, record.chunk_terms, record.pairs, record.terms, record.counts)
        store.execute("INSERT INTO contents VALUES (?, ?, ?, ?, ?, ?)", contents)
        if record.definitions:  # one text for all files, so that SQLite compiles it once
            rows = map((id,).__add__, record.definitions)
            store.executemany("INSERT OR IGNORE INTO definitions VALUES (?, ?, ?, ?, ?, ?, ?)", rows)
        for entry in record.entries:
            store.execute("INSERT INTO entries VALUES (?, ?, ?, ?)", (id, *entry))
        self._shape(id, record.kind, *record.lengths)
        new: Iterable[tuple[int, int]] = zip(array("Q", record.terms), record.counts, strict=True)
        if old:
            new = set(new)
            self._forget(id, old - new)
            new -= old
        added, file = self._added, id << 8
        for term, count in new:
            added[term].append(file | count)

    def remove(self, path: str) -> None:
        """Edges to it stay, since its importers are what its removal breaks."""
        if id := self._store.one("SELECT id FROM files WHERE path = ?", path):
            self._forget(id, self._clear(id))
            self._store.execute("DELETE FROM files WHERE id = ?", (id,))
            self._store.execute("DELETE FROM edges WHERE source = ?", (id,))
            self._shape(id, 0, 0, 0, 0)

    def _clear(self, id: int) -> set[tuple[int, int]]:
        """Returns the terms that it had, with their counts."""
        row = self._store.execute("SELECT terms, counts FROM contents WHERE file = ?", (id,)).fetchone()
        terms, counts = row or (b"", b"")
        for table in ("contents", "definitions", "entries"):
            self._store.execute(f"DELETE FROM {table} WHERE file = ?", (id,))
        return set(zip(array("Q", terms), counts, strict=True))

    def _forget(self, id: int, terms: set[tuple[int, int]]) -> None:
        for term, count in terms:
            self._removed[term].add(id << 8 | count)

    def _shape(self, id: int, *values: int) -> None:
        self._shapes.extend([0] * (SHAPE * (id + 1) - len(self._shapes)))
        self._shapes[SHAPE * id : SHAPE * (id + 1)] = array("I", values)

    def commit(self) -> None:
        store = self._store
        for term, gone in self._removed.items():
            kept = store.postings(term)
            if len(gone) == 1:  # the usual case, without a loop over what may be thousands
                kept.remove(*gone)
            else:
                kept = array("I", [entry for entry in kept if entry not in gone])
            if kept:
                store.execute("UPDATE postings SET files = ? WHERE term = ?", (kept, term))
            else:
                store.execute("DELETE FROM postings WHERE term = ?", (term,))
        append = """INSERT INTO postings VALUES (?, ?)
            ON CONFLICT DO UPDATE SET files = CAST(files || excluded.files AS BLOB)"""
        terms = sorted(self._added)
        store.executemany(append, zip(terms, map(bytearray, map(self._added.__getitem__, terms)), strict=True))
        store.set_fact("shapes", self._shapes.tobytes())
        store.commit()
        self._added.clear()
        self._removed.clear()
