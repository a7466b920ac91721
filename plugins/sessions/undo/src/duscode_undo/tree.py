"""The version of every file of a checkout that git does not ignore, kept up to date folder by folder."""

import math
import os
import stat
import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import islice

import anyio

from duscode.api import DusError
from duscode_undo.ignores import Ignores
from duscode_undo.listings import UNFOLLOWED, Entries, Entry, Listings, Staged, split
from duscode_undo.settings import Limits
from duscode_undo.store import ABSENT, Store, blob_of, is_folder, read_ahead, read_entry, unsaved
from duscode_undo.watch import Watch

OUT_OF_TIME = "the snapshot ran out of time"
_TICK = 20_000_000  # nanoseconds within which a file can change again and keep its times
_INLINE_FOLDERS = 4
_ASKED_AT_ONCE = 10_000
_READ_AHEAD = 1000  # files of one folder
_SCAN_SHARE = 0.8  # of the time allowed; the rest is for git to write the result down

#: By folder, the names that git must be asked about, each with what an earlier task knew of it.
Unknown = dict[str, Entries]


class Tree:
    def __init__(self, store: Store, ignores: Ignores, limits: Limits, watched: bool = True) -> None:
        self._store, self._ignores, self._limits = store, ignores, limits
        self._root = f"{store.root}/"
        self.watch = Watch(watched)
        self.listings, self.staged = Listings(), Staged()
        self.skipped: set[str] = set()  # there, but not followed: ignored or left out
        self.left_out: dict[str, str] = {}  # the reason, by path
        self.changed: dict[str, tuple[str, str]] = {}  # from and to, since this was last cleared
        self._cached = Listings()
        self._skipped_inodes: set[tuple[int, int]] = set()
        self._queue: deque[str] = deque()
        self._room = int(limits.max_total_mb * 2**20)
        self._lock = anyio.Lock(fast_acquire=True)
        self._first, self._rehashed, self._deadline = True, 0, 0.0
        self._rules_changed = False
        self._on_spec = False  # the task may never change anything, so no content may enter the store

    async def scan(self, on_spec: bool = False) -> None:
        """What one scan has hashed the next need not read, so one that ran out of time gets further each task."""
        self._deadline = math.inf
        if not on_spec:
            self.start_clock()
        cache = self._store.home / "hashes"
        self._cached.load(cache, self._store.git_dir)
        self.staged = await self._store.staged()
        self.listings.put("", {})
        self._on_spec = on_spec
        await self._look([""])
        self._on_spec = False
        self._first, kept, self._cached = False, self._cached, Listings()
        if self._rehashed > 50:
            kept.packed = (kept.packed if OUT_OF_TIME in self.left_out.values() else {}) | self.listings.packed
            await anyio.to_thread.run_sync(kept.save, cache, self._store.git_dir)

    def start_clock(self) -> None:
        """A scan's time counts from when somebody waits for it."""
        self._deadline = min(self._deadline, time.monotonic() + self._limits.max_seconds * _SCAN_SHARE)

    async def refresh(self) -> None:
        """Costs one system call when nothing changed."""
        async with self._lock:
            if folders := self.watch.take():
                self._deadline = time.monotonic() + self._limits.max_seconds
                with anyio.CancelScope(shield=True):
                    await self._look(sorted(folders))

    async def _look(self, folders: list[str]) -> None:
        admitted: Unknown = {}
        while folders or admitted:
            if self._first or admitted or len(folders) > _INLINE_FOLDERS:
                unknown = await anyio.to_thread.run_sync(
                    self._walk, folders, admitted, anyio.from_thread.check_cancelled
                )
            else:
                unknown = self._walk(folders, admitted, lambda: None)
            if self._rules_changed:
                self._rules_changed = False
                await self._ignores.close()
            paths = [folder + name for folder, names in unknown.items() for name in names]
            for start in range(0, len(paths), _ASKED_AT_ONCE):
                some, late = paths[start : start + _ASKED_AT_ONCE], time.monotonic() > self._deadline
                for path in some if late else await self._ignores.among(some):
                    self._skip(path, OUT_OF_TIME * late)
                    folder, name = split(path)
                    del unknown[folder][name]
            folders, admitted = [], {folder: names for folder, names in unknown.items() if names}

    def _walk(self, folders: Iterable[str], admitted: Unknown, stop_if_cancelled: Callable[[], None]) -> Unknown:
        self._queue, unknown, late = deque(folders), Unknown(), dict[str, list[str]]()
        for folder, names in admitted.items():
            stop_if_cancelled()
            if folder in self.listings:
                taken = {name: self._take(folder + name, hint, "") for name, hint in names.items()}
                self.listings.put(folder, self.listings.get(folder) | taken)
        while self._queue:
            stop_if_cancelled()
            if (folder := self._queue.popleft()) not in self.listings:
                continue
            if self._first and folder and time.monotonic() > self._deadline:  # whole, or its files would take as long
                self.listings.pop(folder)
                self._skip(folder[:-1], OUT_OF_TIME)
                late.setdefault(split(folder[:-1])[0], []).append(split(folder[:-1])[1])
            else:
                unknown[folder] = self._list(folder)
        for folder, left in late.items():
            self.listings.put(folder, self.listings.get(folder) | dict.fromkeys(left, UNFOLLOWED))
        return unknown

    def _list(self, folder: str) -> Entries:
        """Returns what git must be asked about."""
        place, first = self._root + folder, self._first
        self.watch.add(folder, place)  # before listing it, so that nothing falls between
        try:
            names = set(os.listdir(place))
        except (FileNotFoundError, NotADirectoryError):
            names = set()
        except OSError:
            return {}
        names.discard(".git")
        old, staged = self._cached.pop(folder) if first else self.listings.get(folder), self.staged.get(folder)
        if not first:
            for name in old.keys() - names:
                self._drop(folder + name, old[name][1])
            self._rules_changed |= ".gitignore" in names and ".gitignore" not in old
        elif len(unread := (staged.keys() & names) - old.keys()) > 2:
            read_ahead(place + name for name in islice(unread, _READ_AHEAD))
        entries, unknown = dict.fromkeys(names, UNFOLLOWED), Entries()
        for name in names:
            if (path := folder + name) in self.skipped:
                continue
            known = old.get(name, UNFOLLOWED)
            if name in staged or (known[1] and not first) or f"{path}/" in self.staged.folders:
                entries[name] = self._take(path, known, staged.get(name, ""))
            else:
                unknown[name] = known
        self.listings.put(folder, entries)
        return unknown

    def _take(self, path: str, known: Entry, staged: str) -> Entry:
        """In the first scan `known` is from an earlier task, and holds only while the store has its content."""
        try:
            status = os.lstat(self._root + path)
        except OSError:
            return self._drop(path, known[1])
        signature = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        if known[0] == signature and (not self._first or self._stored(known[1][7:], staged)):
            return known
        old = ABSENT if self._first else known[1]
        if not self._first and not old and _identity(status) in self._skipped_inodes:
            return self._skip(path)  # an ignored file under a new name: removing it would lose it
        if stat.S_ISDIR(status.st_mode):
            return self._take_folder(path, status, known[0], old, staged)
        if is_folder(old):
            self._drop(path, old)
        if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
            return self._note(path, old, self._save(path, status, signature, old, staged))
        self._drop(path, old)  # a socket or a pipe
        return self._skip(path)

    def _take_folder(self, path: str, status: os.stat_result, inode: tuple[int, ...], old: str, staged: str) -> Entry:
        if not is_folder(old):
            if (reason := self._closed(path, staged)) or self._ignores_itself(path):
                self._drop(path, old)
                return self._skip(path, reason)
            self.listings.put(f"{path}/", {})
        if not is_folder(old) or inode != (status.st_ino,):
            self._queue.append(f"{path}/")
        return self._note(path, old, ((status.st_ino,), f"{status.st_mode:o}:"))

    def _closed(self, folder: str, staged: str) -> str:
        place = self._root + folder
        if staged.startswith("160000"):
            return "a submodule"
        if f"{folder}/" not in self.staged.folders:
            if os.path.lexists(f"{place}/.git"):
                return "a nested repository"
            if not os.access(place, os.R_OK | os.X_OK):
                return "not readable"
        return OUT_OF_TIME if time.monotonic() > self._deadline else ""

    def _ignores_itself(self, folder: str) -> bool:
        """As caches and virtual environments do. Git would ignore all that is in it, but not the folder."""
        rules = f"{self._root}{folder}/.gitignore"
        if f"{folder}/" in self.staged.folders or not os.path.isfile(rules):
            return False
        with suppress(OSError), open(rules, "rb") as file:
            return [line for line in file.read(1024).splitlines() if line and line[:1] != b"#"] == [b"*"]
        return False

    def _save(self, path: str, status: os.stat_result, signature: tuple[int, ...], old: str, staged: str) -> Entry:
        """Saves the file unless the store has it."""
        now, reason = time.time_ns(), ""
        if status.st_size > self._limits.max_file_mb * 2**20:
            reason = f"over {self._limits.max_file_mb:g} MB"
        elif time.monotonic() > self._deadline:
            reason = OUT_OF_TIME
        else:
            try:
                content = read_entry(self._root + path, status)
            except OSError:
                reason = "not readable"
            else:
                id = self._store.id_of(content)
                if not (old and blob_of(old) == id) and not self._stored(id, staged):
                    if self._on_spec:
                        raise DusError("Nothing is stored ahead.")
                    if len(content) > self._room:
                        reason = f"past {self._limits.max_total_mb:g} MB in all"
                    else:
                        self._room -= len(content)
                        self._store.put(content, status.st_mode)
        if reason:
            self.left_out[path] = reason
            return (), unsaved(status)
        tick = _TICK if status.st_ctime_ns % 10**9 else 2 * 10**9  # some file systems count whole seconds
        self._rehashed += 1
        self.left_out.pop(path, None)
        return signature if status.st_ctime_ns < now - tick else (), f"{status.st_mode:o}:{id}"

    def _stored(self, id: str, staged: str) -> bool:
        return staged[7:-2] == id or self._store.has_loose(id)

    def _note(self, path: str, old: str, entry: Entry) -> Entry:
        if not self._first and old != entry[1]:
            self.changed[path] = (self.changed.get(path, (old,))[0], entry[1])
            self._rules_changed |= path.endswith(".gitignore")
        return entry

    def _drop(self, path: str, old: str) -> Entry:
        self.skipped.discard(path)
        self.left_out.pop(path, None)
        if is_folder(old):
            for name, (_, version) in self.listings.pop(f"{path}/").items():
                self._drop(f"{path}/{name}", version)
        return self._note(path, old, UNFOLLOWED)

    def _skip(self, path: str, reason: str = "") -> Entry:
        self.skipped.add(path)
        if reason:
            self.left_out[path] = reason
        with suppress(OSError):
            self._skipped_inodes.add(_identity(os.lstat(self._root + path)))
        return UNFOLLOWED


def _identity(status: os.stat_result) -> tuple[int, int]:
    """What a rename keeps. The time tells it from a new file that was given a freed inode."""
    return status.st_ino, status.st_mtime_ns
