"""The index's file: an SQLite database that one process writes at a time, and any number read."""

import json
import os
import sqlite3
from array import array
from enum import IntEnum
from typing import Any

FORMAT = 3
SCHEMA = """
CREATE TABLE facts (name TEXT PRIMARY KEY, value);
CREATE TABLE files (
    id INTEGER PRIMARY KEY, path TEXT UNIQUE, name TEXT, kind INTEGER, language TEXT, package TEXT,
    stamp INTEGER, digest INTEGER, imports TEXT, linked INTEGER);
CREATE INDEX files_by_name ON files (name);
CREATE INDEX files_by_package ON files (package) WHERE package IS NOT NULL;
CREATE INDEX files_unlinked ON files (linked) WHERE linked = 0;
CREATE TABLE contents (file INTEGER PRIMARY KEY, chunks BLOB, chunk_terms BLOB, pairs BLOB, terms BLOB, counts BLOB);
CREATE TABLE postings (term INTEGER PRIMARY KEY, files BLOB);
CREATE TABLE definitions (
    file INTEGER, line INTEGER, name TEXT COLLATE NOCASE, owner TEXT, kind TEXT, end_line INTEGER, signature TEXT,
    PRIMARY KEY (file, line, name)) WITHOUT ROWID;
CREATE INDEX definitions_by_name ON definitions (name);
CREATE TABLE entries (file INTEGER, line INTEGER, kind TEXT, text TEXT);
CREATE INDEX entries_by_file ON entries (file);
CREATE TABLE edges (source INTEGER, target TEXT, PRIMARY KEY (source, target)) WITHOUT ROWID;
CREATE INDEX edges_by_target ON edges (target);
"""
# The blobs are arrays of packed numbers, which Python reads without a loop:
#   postings.files        file << 8 | count
#   contents.terms        each term of the file, with its count at the same place in `counts`
#   contents.chunk_terms  term << 32 | chunk << 8 | count, sorted; only source files have chunks
#   contents.pairs        term ^ term for neighbouring words of a source file, sorted
#   contents.chunks       for each chunk: the line of its definition (or 0), and its length
#   facts.shapes          for each file id: its kind, and the lengths of its body, path and names
SHAPE = 4


class Kind(IntEnum):
    ABSENT = 0
    SOURCE = 1
    TEST = 2
    DOC = 3
    EXAMPLE = 4
    CONFIG = 5  # settings, templates, styles and other text
    BUILT = 6  # generated, bundled or vendored
    OPAQUE = 7  # only its path is known: binary, huge, minified or data
    SECRET = 8  # never read or shown


class Unusable(sqlite3.DatabaseError):
    """The file is of another format, or was not made here."""


def stamp(path: str) -> int:
    """Changes whenever the file does; 0 when there is none."""
    try:
        status = os.lstat(path)
    except OSError:
        return 0
    return (status.st_mtime_ns + 31 * status.st_ctime_ns + 1_000_003 * status.st_size) % 2**62 + 1


def identity(path: str) -> list[int]:
    """A database that came with a clone has another inode than it records, so its rows are never believed."""
    return [FORMAT, os.stat(path).st_ino]


class Store(sqlite3.Connection):
    def fact(self, name: str, default: Any = None) -> Any:
        value = self.one("SELECT value FROM facts WHERE name = ?", name)
        return default if value is None else json.loads(value) if isinstance(value, str) else value

    def set_fact(self, name: str, value: Any) -> None:
        stored = value if isinstance(value, bytes) else json.dumps(value)
        self.execute("INSERT OR REPLACE INTO facts VALUES (?, ?)", (name, stored))

    def one(self, query: str, *values: object) -> Any:
        return (self.execute(query, values).fetchone() or (None,))[0]

    def column(self, query: str, *values: object, **named: object) -> list[Any]:
        return [row[0] for row in self.execute(query, named or values)]

    def postings(self, term: int) -> "array[int]":
        return array("I", self.one("SELECT files FROM postings WHERE term = ?", term) or b"")


def connect(path: str, *, writable: bool = False) -> Store:
    """Raises `sqlite3.DatabaseError` when there is no sound index at `path`."""
    if os.path.islink(path):
        raise Unusable("the index is a link")
    address = path.replace("%", "%25").replace("?", "%3f").replace("#", "%23")
    store = sqlite3.connect(f"file:{address}?mode={'rw' if writable else 'ro'}", factory=Store, uri=True)
    try:
        if store.fact("identity") != identity(path):
            raise Unusable("the index is of another format, or from another place")
    except (sqlite3.DatabaseError, OSError, ValueError) as error:
        store.close()
        raise Unusable(str(error)) from error
    return store
