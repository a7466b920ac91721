"""A session's file: a header line, then entries that are only ever appended. Each names its parent."""

import fcntl
import gc
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field, TypeAdapter, ValidationError

from duscode._kernel.context import Context
from duscode._kernel.redaction import Redactor
from duscode.errors import DusError, UsageError
from duscode.messages import Entry, Fact, User
from duscode.views import Record

VERSION = 1
E = TypeVar("E", bound=Entry)


class Header(Record):
    format: Literal["duscode.session"] = "duscode.session"
    version: int = VERSION
    id: str = Field(default_factory=lambda: os.urandom(5).hex())
    folder: str
    created: float = Field(default_factory=time.time)
    owner: str = ""  # the session that this one works for


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Loading makes no garbage, and looking for some would take half of its time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


class Log:
    def __init__(self, path: Path, header: Header, redactor: Redactor) -> None:
        self.path, self.header, self._redactor = path, header, redactor
        self.entries: dict[int, Entry] = {}  # of all branches, in the order written
        self.context = Context()
        self.leaf = 0
        self.damaged = 0  # lines that could not be read
        self._facts: dict[str, list[Any]] = {}
        self._descriptor: int | None = None
        self._unwritten = redactor.seal(header)[1] + b"\n"

    @classmethod
    @_collector_paused()
    def read(cls, path: Path, redactor: Redactor | None = None, *, to_continue: bool = False) -> "Log":
        """A line that cannot be read costs only itself."""
        log = cls(path, read_header(path), redactor or Redactor())
        if to_continue:
            log.keep_locked()
        content = path.read_bytes()
        for line in content.split(b"\n")[1:]:
            try:
                entry = _entries().validate_json(line)
            except ValidationError:
                log.damaged += bool(line.strip())
                continue
            if entry.parent and entry.parent not in log.entries:
                entry.parent = log.leaf
            if entry.id <= log.leaf:  # only a hand can have put it there, and it could close a loop
                entry.id, entry.parent = log.leaf + 1, log.leaf
            log.entries[entry.id], log.leaf = entry, entry.id
        log._unwritten = b"" if content.endswith(b"\n") else b"\n"
        log._rebuild()
        return log

    @property
    def kept(self) -> bool:
        """Whether it has a file. A session in which nothing was said leaves none."""
        return self._descriptor is not None

    def append(self, entry: E, *, parent: int | None = None) -> E:
        """Returns the entry as stored, with secrets masked. Another `parent` starts a branch there."""
        entry.id, entry.time = self.leaf + 1, round(time.time(), 3)
        entry.parent = self.leaf if parent is None else parent
        entry, line = self._redactor.seal(entry)
        self.entries[entry.id], self.leaf = entry, entry.id
        if parent is None:
            self._apply(entry)
        else:
            self._rebuild()
        self._unwritten += line + b"\n"
        if self.kept or isinstance(entry, User):
            self.keep()
        return entry

    def branch(self) -> list[Entry]:
        """The entries that lead to the latest one."""
        found, at = [], self.leaf
        while at:
            found.append(self.entries[at])
            at = found[-1].parent
        return found[::-1]

    def facts(self, name: str) -> list[Any]:
        """The data of this branch's facts of one name, oldest first."""
        return self._facts.get(name, [])

    def keep(self) -> None:
        """Writes what is not yet in the file. What a full disk refuses is tried again with the next entry."""
        try:
            descriptor = self.keep_locked()
            while self._unwritten:
                self._unwritten = self._unwritten[os.write(descriptor, self._unwritten) :]
        except OSError as error:
            begun = self._descriptor is not None and os.fstat(self._descriptor).st_size
            advice = f"Make room, then continue with `-s {self.header.id}`." if begun else "Make room, then try again."
            raise DusError(f"Cannot write to {self.path}: {error.strerror}. {advice}") from error

    def keep_locked(self) -> int:
        if self._descriptor is None:
            self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
            descriptor = os.open(self.path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                os.close(descriptor)
                raise DusError(f"Session {self.header.id} is open in another dus. Close it there first.") from None
            self._descriptor = descriptor
        return self._descriptor

    def sync(self) -> None:
        if self._descriptor is not None:
            os.fsync(self._descriptor)

    def close(self) -> None:
        if self._descriptor is not None:
            with suppress(DusError):
                self.keep()
            if not os.fstat(self._descriptor).st_size:  # a full disk took not even its header
                self.path.unlink(missing_ok=True)
            os.close(self._descriptor)
            self._descriptor = None

    def _apply(self, entry: Entry) -> None:
        if isinstance(entry, Fact):
            self._facts.setdefault(entry.name, []).append(entry.data)
        else:
            self.context.add(entry)

    def _rebuild(self) -> None:
        self.context, self._facts = Context(), {}
        for entry in self.branch():
            self._apply(entry)
        self.context.settle()


@cache
def _entries() -> TypeAdapter[Entry]:
    return TypeAdapter(Annotated[Entry, Field(discriminator="kind")])


def read_header(path: Path) -> Header:
    try:
        with path.open("rb") as file:
            header = Header.model_validate_json(file.readline(65536).decode("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise DusError(f"{path} is not a session file, or its first line is damaged.") from error
    if header.version > VERSION:
        raise DusError(f"{path} has format version {header.version}; this Duscode reads {VERSION}. Update Duscode.")
    return header.model_copy(update={"id": path.stem})


def find_session(sessions: Path, wanted: str) -> Path:
    """By its id, or by enough of the start of it."""
    if wanted.isalnum() and (whole := sessions / f"{wanted}.jsonl").exists():
        return whole
    found = list(sessions.glob(f"{wanted}*.jsonl")) if wanted.isalnum() else []
    if len(found) != 1:
        problem = "Several sessions start with" if found else "There is no session"
        raise UsageError(f"{problem} '{wanted}'. `dus sessions` lists them.")
    return found[0]


def newest_first(sessions: Path) -> Iterator[Header]:
    with suppress(FileNotFoundError):
        files = [file for file in os.scandir(sessions) if file.name.endswith(".jsonl")]
        for file in sorted(files, key=lambda file: file.stat().st_mtime_ns, reverse=True):
            with suppress(DusError):
                yield read_header(Path(file))
