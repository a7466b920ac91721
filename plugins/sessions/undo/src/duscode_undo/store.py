"""Versions of files, and the git object store that keeps their bytes exactly as they were on disk.

A version is `MODE:CONTENT`: the file's whole mode in octal, and its blob's id. A folder has no content, a file that
was not saved has `~` and its size and time, and what does not exist is the empty text.
"""

import hashlib
import os
import re
import shutil
import stat
import zlib
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

import anyio

from duscode.api import DusError, Session
from duscode.git import git, read_blobs
from duscode_undo.listings import Listings, Staged, lies_below, split

ABSENT = ""
_MOST_REMOVED = 5000  # git shifts its whole index for each entry removed, so past this an empty one is quicker
_EXCLUDED_WITHOUT_GIT = "node_modules/\n.venv/\n__pycache__/\n.env\n"


def mode_of(version: str) -> int:
    return int(version.partition(":")[0] or "0", 8)


def blob_of(version: str) -> str:
    """Empty for a folder, a missing file and one that was not saved."""
    return "" if is_unsaved(version) else version.partition(":")[2]


def is_folder(version: str) -> bool:
    return version.endswith(":")


def is_file(version: str) -> bool:
    """Links count."""
    return bool(version) and not is_folder(version)


def is_unsaved(version: str) -> bool:
    return "~" in version


def unsaved(status: os.stat_result) -> str:
    return f"{status.st_mode:o}:~{status.st_size}.{status.st_mtime_ns}"


def git_mode(version: str) -> str:
    mode = mode_of(version)
    return "120000" if stat.S_ISLNK(mode) else "100755" if mode & 0o100 else "100644"


def read_entry(path: str, status: os.stat_result) -> bytes:
    """A file's bytes, or the target of a link."""
    if stat.S_ISLNK(status.st_mode):
        return os.readlink(os.fsencode(path))
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        content = os.read(descriptor, status.st_size + 1)
        while len(content) != status.st_size and (more := os.read(descriptor, 2**20)):
            content += more
        return content
    finally:
        os.close(descriptor)


def read_ahead(paths: Iterable[str]) -> None:
    """Has the disk fetch the start of these files side by side, which is several times quicker than one by one."""
    for path in paths if hasattr(os, "posix_fadvise") else ():
        with suppress(OSError):
            descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
            try:
                os.posix_fadvise(descriptor, 0, 2**18, os.POSIX_FADV_WILLNEED)
            finally:
                os.close(descriptor)


def home_of(session: Session) -> Path:
    """Where a checkout's records are kept."""
    key = hashlib.sha256(os.fsencode(session.checkout.root)).hexdigest()[:16]
    return session.engine.places.state / "undo" / key


class Store:
    """The project's own objects, or a private repository for a folder without git.

    Objects are written here rather than by git, so that a step starts no process and no filter can touch them.
    """

    def __init__(self, session: Session, git_dir: str = "") -> None:
        self.session, self.root, self.home = session, session.checkout.root, home_of(session)
        self.home.mkdir(0o700, parents=True, exist_ok=True)
        self.git_dir = Path(git_dir or session.project.git_dir or self.home / "git")
        self.private = self.git_dir == self.home / "git"
        if self.private and not (self.git_dir / "HEAD").exists():
            for name in ("objects", "refs", "info"):
                (self.git_dir / name).mkdir(parents=True, exist_ok=True)
            (self.git_dir / "info/exclude").write_text(_EXCLUDED_WITHOUT_GIT)
            (self.git_dir / "HEAD").write_text("ref: refs/heads/none\n")
        own = self.git_dir if git_dir or self.private else session.checkout.git_dir
        # Named in full, because dus may have been started by a git hook that set these for something else.
        self.env = {"GIT_DIR": str(own), "GIT_WORK_TREE": str(self.root), "GIT_INDEX_FILE": f"{own}/index"}
        config = self.git_dir / "config"
        wide = config.is_file() and re.search(rb"(?i)objectformat\s*=\s*sha256", config.read_bytes())
        self._hash = hashlib.sha256 if wide else hashlib.sha1
        self._objects = f"{self.git_dir}/objects"
        self._staged = Staged()
        self._entries: dict[str, dict[str, str]] = {}  # of `_staged`, for the folders that were asked about

    async def git(self, *args: str, stdin: bytes = b"", index: Path | None = None) -> bytes:
        env = self.env | ({"GIT_INDEX_FILE": str(index)} if index else {})
        if index and index.exists():
            os.utime(index, (0, 0))  # else git reads every newer file again, through its filters
        return (await git(self.session, *args, folder=self.root, env=env, stdin=stdin)).stdout

    def id_of(self, content: bytes, kind: bytes = b"blob") -> str:
        digest = self._hash(b"%b %d\0" % (kind, len(content)))
        digest.update(content)
        return digest.hexdigest()

    def has_loose(self, id: str) -> bool:
        try:
            os.utime(f"{self._objects}/{id[:2]}/{id[2:]}")  # as git does, so that a running gc spares it
        except OSError:
            return False
        return True

    def put(self, content: bytes, mode: int = 0o444, kind: bytes = b"blob", stored: str = "") -> str:
        """The object can be read only by those who may read a file of this `mode`. git is known to have `stored`."""
        id = self.id_of(content, kind)
        if id == stored or self.has_loose(id):
            return id
        folder = f"{self._objects}/{id[:2]}"
        draft = f"{folder}/tmp_obj_{os.urandom(6).hex()}"
        try:
            if not os.path.isdir(folder):
                os.makedirs(folder, exist_ok=True)
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode & 0o444 | 0o400), "wb") as file:
                file.write(zlib.compress(b"%b %d\0%b" % (kind, len(content), content), 1))
            os.rename(draft, f"{folder}/{id[2:]}")
        except OSError as error:
            if os.path.exists(draft):
                os.unlink(draft)
            raise DusError(f"Undo is unavailable: cannot write to {self._objects}: {error.strerror}") from error
        return id

    async def get(self, versions: Iterable[str]) -> dict[str, bytes]:
        """The bytes of these versions, by blob id. One that git no longer has is left out."""
        return await read_blobs(self.session, {id for id in map(blob_of, versions) if id}, self.env)

    def tracked_files(self) -> int:
        """As the header of the user's index counts them."""
        with suppress(OSError), open(self.env["GIT_INDEX_FILE"], "rb") as index:
            return int.from_bytes(index.read(8)[4:]) if index.read(4) == b"DIRC" else 0
        return 0

    def _index_stamp(self) -> object:
        with suppress(OSError):
            status = os.stat(self.env["GIT_INDEX_FILE"])
            return status.st_ino, status.st_size, status.st_ctime_ns
        return None

    async def staged(self) -> Staged:
        if not (stamp := self._index_stamp()):
            return Staged()
        if stamp != self._staged.stamp:
            listing = await self.git("ls-files", "--stage", "-z")
            self._staged, self._entries = await anyio.to_thread.run_sync(Staged, listing, stamp), {}
        return self._staged

    def staged_blob(self, path: str) -> str:
        """What the user's index holds for a file. Empty too when it has changed since `staged`, as this asks no git."""
        if not self._staged.stamp or self._staged.stamp != self._index_stamp():
            return ""
        folder, name = split(path)
        if folder not in self._entries:
            self._entries[folder] = self._staged.get(folder)
        return self._entries[folder].get(name, "")[7:-2]

    async def write_tree(self, files: Listings, staged: Staged, unseen: Collection[str]) -> str:
        """Starts from a copy of the user's index, whose cached trees spare most of the work.

        `unseen` paths stay as the index has them, since taking them out could take longer than saving them.
        """
        index = self.home / f"index-{os.urandom(4).hex()}"
        try:
            with suppress(FileNotFoundError):
                await anyio.to_thread.run_sync(shutil.copyfile, self.env["GIT_INDEX_FILE"], index)
            if staged.stamp != self._index_stamp():
                staged = Staged(await self.git("ls-files", "--stage", "-z", index=index))
            removed, added = await anyio.to_thread.run_sync(_differences, files, staged, unseen)
            if len(removed) > _MOST_REMOVED:
                index.unlink()
                removed, added = await anyio.to_thread.run_sync(_differences, files, Staged(), ())
            nothing = "0" * len(self.id_of(b""))
            lines = [f"0 {nothing} 0\t{path}\0" for path in removed] + added
            if lines:
                update = ("-c", "core.splitIndex=false", "update-index", "-z", "--index-info")
                await self.git(*update, stdin=os.fsencode("".join(lines)), index=index)
            return (await self.git("-c", "core.splitIndex=false", "write-tree", index=index)).decode().strip()
        finally:
            index.unlink(missing_ok=True)

    async def protect(self, name: str, tree: str, versions: Iterable[str]) -> None:
        """Points a private ref at a snapshot and at further versions. It is a tree, so no log shows it."""
        listing = {id: f"100644 {id}\0".encode() + bytes.fromhex(id) for id in map(blob_of, versions) if id}
        if tree:
            listing["before/"] = b"40000 before\0" + bytes.fromhex(tree)
        top = self.put(b"".join(listing[key] for key in sorted(listing)), kind=b"tree")
        await self.git("update-ref", f"refs/duscode/undo/{name}", top)

    async def release(self, names: Iterable[str]) -> None:
        lines = "".join(f"delete refs/duscode/undo/{name}\n" for name in names)
        await self.git("update-ref", "--stdin", stdin=lines.encode())
        if self.private:  # a project's own store is cleaned by the user's `git gc`
            await self.git("prune", "--expire=1.day.ago")


def _differences(files: Listings, staged: Staged, unseen: Collection[str]) -> tuple[list[str], list[str]]:
    """The paths to take out of the index, and the lines that put the files in, a folder's at a time."""
    removed, added, modes = list[str](), list[str](), dict[str, str]()
    for folder in sorted(files.packed.keys() | staged.folders):
        has, wanted = staged.get(folder), {}
        for name, (_, version) in files.get(folder).items():
            mode, _, blob = version.partition(":")
            if blob and blob[0] != "~":
                wanted[name] = f"{modes.get(mode) or modes.setdefault(mode, git_mode(version))} {blob} 0"
        if has != wanted:
            kept = lies_below(folder, unseen)
            removed += [folder + n for n, entry in has.items() if entry[-1] != "0" or not (kept or n in wanted)]
            added.append("".join(f"{e}\t{folder}{n}\0" for n, e in sorted(wanted.items()) if has.get(n) != e))
    return removed, list(filter(None, added))
