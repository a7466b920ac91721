"""The version of every file of a checkout that git does not ignore, kept up to date folder by folder."""

import marshal
import os
import stat
import time
from collections import deque
from collections.abc import Iterable
from contextlib import suppress

import anyio

from duscode.storage import write_atomically
from duscode_undo import Limits
from duscode_undo.ignores import Ignores
from duscode_undo.store import ABSENT, Store, is_folder, read_entry, unsaved
from duscode_undo.watch import Watch

_CACHE_VERSION = 1
_TICK = 20_000_000  # nanoseconds within which a file can change again and keep its times
_INLINE_FOLDERS = 4

Signature = tuple[int, int, int, int]


class Tree:
    """Folders are named with a closing slash, and the root by the empty text."""

    def __init__(self, store: Store, ignores: Ignores, limits: Limits, watched: bool = True) -> None:
        self._store, self._ignores, self._limits = store, ignores, limits
        self._root = f"{store.root}/"
        self.watch = Watch(watched)
        self.versions: dict[str, str] = {}
        self.staged: dict[str, str] = {}
        self.skipped: set[str] = set()  # there, but not followed: ignored or left out
        self.left_out: dict[str, str] = {}  # the reason, by path
        self.changed: dict[str, str] = {}  # the earlier version of what changed since this was last cleared
        self._names: dict[str, set[str]] = {"": set()}
        self._hashed: dict[str, tuple[Signature, str]] = {}
        self._tracked_folders: set[str] = set()
        self._skipped_inodes: set[tuple[int, int]] = set()
        self._room = int(limits.max_total_mb * 2**20)
        self._lock = anyio.Lock(fast_acquire=True)
        self._first, self._rehashed, self._deadline = True, 0, 0.0
        self._rules_changed = False

    async def scan(self) -> None:
        cache = self._store.home / "hashes"
        with suppress(OSError, ValueError, EOFError, TypeError):
            version, git_dir, hashed = marshal.loads(cache.read_bytes())
            self._hashed = hashed if (version, git_dir) == (_CACHE_VERSION, str(self._store.git_dir)) else {}
        self.staged = await self._store.staged()
        for folder in {path.rpartition("/")[0] for path in self.staged}:
            while folder and folder not in self._tracked_folders:
                self._tracked_folders.add(folder)
                folder = folder.rpartition("/")[0]
        await self._look([""])
        self._first, self.changed = False, {}
        if self._rehashed > 50:
            hashed = {path: known for path, known in self._hashed.items() if path in self.versions}
            with suppress(OSError):
                content = marshal.dumps((_CACHE_VERSION, str(self._store.git_dir), hashed))
                write_atomically(cache, content, private=True, sync=False)

    async def refresh(self) -> None:
        """Costs one system call when nothing changed."""
        async with self._lock:
            if folders := self.watch.take():
                with anyio.CancelScope(shield=True):
                    await self._look(sorted(folders))

    async def _look(self, folders: list[str]) -> None:
        self._deadline = time.monotonic() + self._limits.max_seconds
        admitted: list[str] = []
        while folders or admitted:
            if self._first or admitted or len(folders) > _INLINE_FOLDERS:
                unknown = await anyio.to_thread.run_sync(self._walk, folders, admitted)
            else:
                unknown = self._walk(folders, admitted)
            folders = []
            if self._rules_changed:
                self._rules_changed = False
                await self._ignores.close()
            if time.monotonic() > self._deadline:
                for path in unknown:
                    self._skip(path, "the snapshot ran out of time")
                return
            ignored = await self._ignores.among(unknown) if unknown else set()
            for path in ignored:
                self._skip(path)
            admitted = [path for path in unknown if path not in ignored]

    def _walk(self, folders: Iterable[str], admitted: Iterable[str]) -> list[str]:
        """Returns the paths that git must be asked about."""
        queue, unknown = deque(folders), []
        for path in admitted:
            self._take(path, queue)
        while queue:
            if (folder := queue.popleft()) not in self._names:
                continue
            if self._first and folder and time.monotonic() > self._deadline:  # whole, or its files would take as long
                self._drop(folder[:-1])
                self._skip(folder[:-1], "the snapshot ran out of time")
                continue
            self.watch.add(folder, self._root + folder)  # before listing it, so that nothing falls between
            try:
                names = set(os.listdir(self._root + folder))
            except (FileNotFoundError, NotADirectoryError):
                names = set()
            except OSError:
                continue
            names.discard(".git")
            for name in self._names[folder] - names:
                self._drop(folder + name)
            if not self._first and ".gitignore" in names - self._names[folder]:
                self._rules_changed = True
            self._names[folder] = names
            for name in names:
                path = folder + name
                if path in self.skipped:
                    continue
                if path in self.staged or path in self._tracked_folders or path in self.versions:
                    self._take(path, queue)
                else:
                    unknown.append(path)
        return unknown

    def _take(self, path: str, queue: deque[str]) -> None:
        try:
            status = os.lstat(self._root + path)
        except OSError:
            return self._drop(path)
        if not self._first and path not in self.versions and _identity(status) in self._skipped_inodes:
            return self._skip(path)  # an ignored file under a new name: removing it would lose it
        if stat.S_ISDIR(status.st_mode):
            return self._take_folder(path, status, queue)
        if f"{path}/" in self._names:
            self._drop(path)
        if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
            return self._set(path, self._version(path, status))
        self._drop(path)  # a socket or a pipe
        return self._skip(path)

    def _take_folder(self, path: str, status: os.stat_result, queue: deque[str]) -> None:
        identity = (status.st_ino, 0, 0, 0)
        if f"{path}/" not in self._names:
            if (reason := self._closed(path)) or self._ignores_itself(path):
                self._drop(path)
                return self._skip(path, reason)
            self._names[f"{path}/"] = set()
        elif self._hashed[path][0] == identity:
            return self._set(path, f"{status.st_mode:o}:")
        self._hashed[path] = (identity, "")
        queue.append(f"{path}/")
        return self._set(path, f"{status.st_mode:o}:")

    def _closed(self, folder: str) -> str:
        place = self._root + folder
        if folder in self.staged and self.staged[folder].startswith("160000"):
            return "a submodule"
        if folder not in self._tracked_folders:
            if os.path.lexists(f"{place}/.git"):
                return "a nested repository"
            if not os.access(place, os.R_OK | os.X_OK):
                return "not readable"
        return "the snapshot ran out of time" if time.monotonic() > self._deadline else ""

    def _ignores_itself(self, folder: str) -> bool:
        """As caches and virtual environments do. Git would ignore all that is in it, but not the folder."""
        rules = f"{self._root}{folder}/.gitignore"
        if folder in self._tracked_folders or not os.path.isfile(rules):
            return False
        with suppress(OSError), open(rules, "rb") as file:
            return [line for line in file.read(1024).splitlines() if line and line[:1] != b"#"] == [b"*"]
        return False

    def _version(self, path: str, status: os.stat_result) -> str:
        """Saves the file unless the store has it."""
        signature = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        known = self._hashed.get(path)
        if known and known[0] == signature and (not self._first or self._stored(path, known[1])):
            return f"{status.st_mode:o}:{known[1]}"
        now, reason = time.time_ns(), ""
        if status.st_size > self._limits.max_file_mb * 2**20:
            reason = f"over {self._limits.max_file_mb:g} MB"
        elif time.monotonic() > self._deadline:
            reason = "the snapshot ran out of time"
        else:
            try:
                content = read_entry(self._root + path, status)
            except OSError:
                reason = "not readable"
            else:
                id = self._store.id_of(content)
                if not (known and known[1] == id and not self._first) and not self._stored(path, id):
                    if len(content) > self._room:
                        reason = f"past {self._limits.max_total_mb:g} MB in all"
                    else:
                        self._room -= len(content)
                        self._store.put(content, status.st_mode)
        if reason:
            self.left_out[path] = reason
            return unsaved(status)
        tick = _TICK if status.st_ctime_ns % 10**9 else 2 * 10**9  # some file systems count whole seconds
        self._hashed[path] = (signature if status.st_ctime_ns < now - tick else (0, 0, 0, 0), id)
        self._rehashed += 1
        self.left_out.pop(path, None)
        return f"{status.st_mode:o}:{id}"

    def _stored(self, path: str, id: str) -> bool:
        return self.staged.get(path, "")[7:-2] == id or self._store.has_loose(id)

    def _set(self, path: str, version: str) -> None:
        if (old := self.versions.get(path, ABSENT)) != version:
            self.versions[path] = version
            if not self._first:
                self.changed.setdefault(path, old)
                self._rules_changed |= path.endswith(".gitignore")

    def _drop(self, path: str) -> None:
        self.skipped.discard(path)
        self.left_out.pop(path, None)
        if path in self.versions:
            if is_folder(self.versions[path]):
                for name in self._names.pop(f"{path}/"):
                    self._drop(f"{path}/{name}")
            self._set(path, ABSENT)
            del self.versions[path]

    def _skip(self, path: str, reason: str = "") -> None:
        self.skipped.add(path)
        if reason:
            self.left_out[path] = reason
        with suppress(OSError):
            self._skipped_inodes.add(_identity(os.lstat(self._root + path)))


def _identity(status: os.stat_result) -> tuple[int, int]:
    """What a rename keeps. The time tells it from a new file that was given a freed inode."""
    return status.st_ino, status.st_mtime_ns
