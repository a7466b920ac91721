"""Brings the index in line with the files."""

import fcntl
import json
import os
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from posixpath import basename, dirname, splitext
from typing import Any
from zlib import crc32

from duscode_index.indexer import summary
from duscode_index.indexer.imports import BARRELS, MANIFESTS, Resolver
from duscode_index.indexer.kinds import LARGEST
from duscode_index.indexer.listing import Lister
from duscode_index.indexer.pool import cores, in_parallel
from duscode_index.indexer.reading import Job, Reader, Record
from duscode_index.indexer.writing import Writer, create, fullest, prune
from duscode_index.store import Kind, Store, connect, stamp

Json = dict[str, Any]
_WORTH_A_POOL = 60  # files
_BATCH = 24  # files that a process of the pool takes at a time
_BEST_PACE = 4_000_000  # bytes of source that one core of a quick machine indexes in a second
_JUDGED = 400  # files that the engine is asked about at a time


def _lock(path: str, until: ExitStack) -> None:
    lock = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    until.callback(os.close, lock)
    fcntl.lockf(lock, fcntl.LOCK_EX)


class Syncer:
    def __init__(self, setup: Json, tell: Callable[[Json], None], secret: Callable[[list[str]], list[str]]) -> None:
        self._root, self._file = setup["root"], setup["file"]
        self._tell, self._secret = tell, secret
        self._reader = Reader(self._root, setup["languages"], setup["secrets"], setup["mask"])
        self.lister = Lister(self._root, setup["git"], setup["git_dir"])
        self._languages = crc32(json.dumps(setup["languages"]).encode())
        self._visible = {language["name"]: language["visible"] for language in setup["languages"]}
        self._open: tuple[Store, int] | None = None
        self._ignored: set[str] = set()
        self._new_folders: set[str] = set()
        self.folders: list[str] = []

    def sync(self, paths: list[str], scan: bool, rebuild: bool = False) -> Json:
        """Rereads `paths`, and with `scan` looks at every file."""
        with ExitStack() as locks:
            _lock(f"{self._file}.lock", locks)
            try:
                return self._sync(self._create(None) if rebuild else self._seeded(locks), paths, scan)
            except (sqlite3.DatabaseError, ValueError) as error:
                if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_FULL", "SQLITE_BUSY", "SQLITE_IOERR")):
                    raise
                return self._sync(self._create(None), paths, True)
            finally:
                if self._open:
                    self._open[0].rollback()

    def _seeded(self, locks: ExitStack) -> Store:
        """A project is parsed once: its checkouts take turns at a first index, and start from the fullest there is."""
        store, folder = self._connect(), dirname(self._file)
        if store and store.fact("complete"):
            return store
        donor, complete = fullest(folder, self._languages)
        if not complete:
            store = store or self._create(donor)  # something to answer from meanwhile
            _lock(f"{folder}/first.lock", locks)
            donor, _ = fullest(folder, self._languages)
        return store if store and donor == self._file else self._create(donor)

    def _connect(self) -> Store | None:
        if self._open and os.path.exists(self._file) and os.stat(self._file).st_ino == self._open[1]:
            return self._open[0]
        self._close()
        try:
            return self._keep(connect(self._file, writable=True))
        except sqlite3.DatabaseError:
            return None

    def _create(self, donor: str | None) -> Store:
        self._close()
        return self._keep(create(self._file, donor))

    def _keep(self, store: Store) -> Store:
        store.executescript("PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 0; PRAGMA cache_size = -16000;")
        self._open = store, os.stat(self._file).st_ino
        return store

    def _close(self) -> None:
        if self._open:
            self._open[0].close()
        self._open = None

    def _sync(self, store: Store, paths: list[str], scan: bool) -> Json:
        if store.fact("languages", self._languages) != self._languages:
            store = self._create(None)
        query = "SELECT stamp, digest FROM files WHERE path = ?"
        known = {path: row for path in paths if (row := store.execute(query, (path,)).fetchone())}
        # Whether a new file belongs to the project, only a listing can tell.
        unknown = {p: stamped for p in paths if p not in known and (stamped := stamp(f"{self._root}/{p}"))}
        rules_changed = any(basename(path) == ".gitignore" for path in paths)
        scan = scan or rules_changed or bool(unknown.keys() - self._ignored) or not store.fact("complete")
        before = self._stamps_before(store) if scan else {}
        if scan:
            known = {row[0]: row[1:] for row in store.execute("SELECT path, stamp, digest FROM files")}
        stamps = {path: stamp(f"{self._root}/{path}") for path in (self.lister.files() if scan else known)}
        present = [path for path, value in stamps.items() if value]
        gone = [path for path in known if not stamps.get(path)]
        named = set(paths)
        due = [path for path in present if path in named or path not in known or known[path][0] != stamps[path]]
        store.set_fact("languages", self._languages)
        store.set_fact("root", self._root)
        store.set_fact("visible", self._visible)
        changed, problems = self._write(store, due, gone, known)
        self._link(store)
        if scan:
            # A new folder is watched while it is still empty, or its first file would go unseen.
            self._new_folders = {p for p in {*self._new_folders, *unknown} if os.path.isdir(f"{self._root}/{p}")}
            # One that changed meanwhile may have been away while the files were listed.
            unlisted = {p for p in unknown.keys() - stamps.keys() if stamp(f"{self._root}/{p}") == unknown[p]}
            self._ignored = (set() if rules_changed else self._ignored) | unlisted - self._new_folders
            self.folders = sorted({*summary.folders_of(present), *self._new_folders})
        self._summarise(store, present, before, changed, bool(gone))
        if os.path.getsize(f"{self._file}-wal") > 2**20:  # or the next process would read it all to open the index
            store.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        return {"read": len(due), "reread": [path for path in changed if path in known][:200], "problems": problems}

    def _stamps_before(self, store: Store) -> dict[str, int]:
        watched = ["", *store.fact("probes", ()), *self.lister.git_files()]
        return {path: stamp(os.path.join(self._root, path)) for path in watched}

    def _write(self, store: Store, due: list[str], gone: list[str], known: Json) -> tuple[list[str], list[str]]:
        """Returns the files whose content changed, and what went wrong."""
        writer, changed, problems = Writer(store), [], set()
        for path in gone:
            writer.remove(path)
        kinds = {path: self._reader.kind(path) for path in due}
        due.sort(key=kinds.__getitem__)  # source first, for the task that cannot wait for the rest
        sources = sum(kind == Kind.SOURCE for kind in kinds.values())
        if len(new := [path for path in due[:sources] if path not in known]) >= _WORTH_A_POOL:
            self._tell({"progress": [0, len(due)], "usableIn": self._seconds_for(new) or None})
        self._unlink(store, [path for path in due if path not in known], [*due, *gone])
        started = committed = time.monotonic()
        for done, record in enumerate(self._read(self._jobs(due, kinds, known), len(due)), 1):
            writer.put(record)
            changed += [record.path] * (record.kind is not None)
            problems.add(record.problem)
            # Ever rarer, since each commit rewrites the postings of common terms.
            overdue = time.monotonic() - committed > max(0.4, 1.5 * (committed - started))
            if overdue or (done == sources and len(due) - done > 10 * _WORTH_A_POOL):
                if done >= sources:
                    store.set_fact("usable", True)
                writer.commit()
                committed = time.monotonic()
                usable_in: float | None = max(0, sources - done) * (committed - started) / done
                # The first files also pay for loading grammars, so they say little about the pace.
                usable_in = None if usable_in and done < _WORTH_A_POOL else usable_in
                self._tell({"progress": [done, len(due)], "usableIn": usable_in})
        if due or gone:
            writer.commit()
        return changed, sorted(problems - {""})

    def _seconds_for(self, paths: list[str]) -> float:
        """A hopeful guess by their size, so that a task need not wait to see that it is too long."""
        size = 0
        for path in paths:
            with suppress(OSError):
                size += length if (length := os.lstat(f"{self._root}/{path}").st_size) <= LARGEST else 0
        return size / _BEST_PACE / cores()

    def _jobs(self, due: list[str], kinds: dict[str, Kind], known: Json) -> Iterator[Job]:
        """The engine says which are secret, some at a time, so that the first are read meanwhile."""
        for start in range(0, len(due), _JUDGED):
            secret = set(self._secret(some := due[start : start + _JUDGED]))
            for path in some:
                yield Job(
                    path, Kind.SECRET if path in secret else kinds[path], known[path][1] if path in known else None
                )

    def _read(self, jobs: Iterator[Job], count: int) -> Iterator[Record]:
        if count < _WORTH_A_POOL:
            return map(self._reader.read, jobs)
        return in_parallel(self._reader.read, jobs, count, _BATCH)

    def _unlink(self, store: Store, added: list[str], touched: list[str]) -> None:
        """Marks the files whose imports may now lead elsewhere."""
        if len(added) > 20 or any(map(MANIFESTS.search, touched)):
            store.execute("UPDATE files SET linked = 0 WHERE imports != '{}'")
            return
        for path in added:
            stem = basename(path).partition(".")[0]
            name = basename(dirname(path)) if stem in BARRELS or splitext(path)[1] in (".go", ".kt", ".cs") else stem
            store.execute("UPDATE files SET linked = 0 WHERE imports != '{}' AND instr(imports, ?)", (name,))

    def _link(self, store: Store) -> None:
        resolver = Resolver(store, self._root, self._reader.languages)
        for id, path, imports in store.execute("SELECT id, path, imports FROM files WHERE linked = 0").fetchall():
            store.execute("DELETE FROM edges WHERE source = ?", (id,))
            targets = resolver.targets(path, json.loads(imports))
            store.executemany("INSERT INTO edges VALUES (?, ?)", [(id, target) for target in targets])
        store.execute("UPDATE files SET linked = 1 WHERE linked = 0")

    def _summarise(self, store: Store, present: list[str], before: Json, changed: list[str], removed: bool) -> None:
        if before:  # it was a scan
            probes = store.fact("probes", {})
            if changed or removed or not probes or any(before[path] != value for path, value in probes.items()):
                store.set_fact("recent", self.lister.recent(present))
                store.set_fact("outline", summary.outline(store))
                store.set_fact("probes", summary.probes(store, self._root, before))
            store.set_fact("usable", True)
            store.set_fact("complete", True)
            prune(dirname(self._file))
        else:
            store.set_fact("recent", list(dict.fromkeys(changed + store.fact("recent", [])))[:50])
            probes = store.fact("probes", {})
            probes |= {path: store.one("SELECT stamp FROM files WHERE path = ?", path) for path in present[:50]}
            store.set_fact("probes", probes)
        store.commit()
