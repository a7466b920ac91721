"""A checkout's records: one file for each task that changed something and for each restore.

They are kept apart from sessions, because the files are shared by all sessions and all their branches.
"""

import fcntl
import json
import math
import os
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from duscode.api import DusError, Note, Session
from duscode_undo.settings import Limits
from duscode_undo.store import Store, home_of, is_file

VERSION = 1
_MOST_NAMED = 30
_MOST_AT_ONCE = 32  # tasks in one checkout


class Step(NamedTuple):
    """One change of one file, from version to version."""

    path: str
    before: str
    after: str
    by: str = ""  # the command during which it happened; empty for a tool that named the file
    doubt: str = ""  # why it may not be Dus's
    at: int = 0  # the session's latest log entry then

    @property
    def is_of_a_file(self) -> bool:
        return is_file(self.before) or is_file(self.after)


@dataclass
class Record:
    file: Path
    kind: str = "task"  # or "restore"
    session: str = ""
    task: int = 0
    title: str = ""
    folder: str = ""
    git_dir: str = ""
    time: float = 0
    tree: str = ""  # the whole snapshot, when a command called for one
    reverts: list[str] = field(default_factory=list)
    trims: dict[str, int] = field(default_factory=dict)  # records that it takes back only from a log entry on
    conflicts: int = 0  # that a restore left as they were
    running: str = ""  # a command that never reported
    since: int = 0  # when it started, in nanoseconds
    pending: list[list[Any]] = field(default_factory=list)  # steps that tools began and never reported
    unseen: list[str] = field(default_factory=list)  # what the snapshot did not follow
    steps: dict[str, list[Step]] = field(default_factory=dict)
    undone: bool = False
    start_at: int = 0
    end_at: int = 0
    _descriptor: int | None = None

    @property
    def id(self) -> str:
        return self.file.stem.partition("-")[2]

    @property
    def cut_off(self) -> bool:
        """Whether it may have changed more than its steps say."""
        return bool(self.running or self.pending)

    @property
    def versions(self) -> list[str]:
        return [version for steps in self.steps.values() for step in steps for version in (step.before, step.after)]

    def work_on(self, path: str) -> list[Step]:
        """The steps that count as the task's work on a file. Bytecode is undone with the rest, but is no work."""
        steps = [step for step in self.steps.get(path, ()) if not step.doubt]
        ends = (steps[0].before, steps[-1].after) if steps else ()
        return steps if any(map(is_file, ends)) and "__pycache__/" not in path else []

    @classmethod
    def start(cls, store: Store, **header: Any) -> "Record":
        """Holds its file locked until `close`, which is how other processes know that the task still runs."""
        session, now = store.session, time.time_ns()
        record = cls(store.home / f"{now}-{os.urandom(3).hex()}.jsonl")
        record._descriptor = os.open(record.file, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        fcntl.flock(record._descriptor, fcntl.LOCK_EX)
        header["title"] = session.redactor(header["title"])[:200]
        place = {"session": session.id, "folder": str(session.folder), "git_dir": str(store.git_dir)}
        try:
            record.set(version=VERSION, time=now / 1e9, **place, **header)
        except OSError:  # or its lock would keep every later undo waiting
            record.close()
            record.file.unlink()
            raise
        return record

    def set(self, **values: Any) -> None:
        vars(self).update(values)
        self._write([values])

    def add(self, steps: list[Step]) -> None:
        for step in steps:
            self.merge(step)
        self._write(steps)

    def merge(self, step: Step) -> None:
        """Changes that follow each other with nobody else's in between count as one."""
        steps = self.steps.setdefault(step.path, [])
        if steps and steps[-1].after == step.before and steps[-1].doubt == step.doubt:
            last = steps.pop()
            step = step._replace(before=last.before, by=step.by or last.by)
        if step.before != step.after:
            steps.append(step)
        elif not steps:
            del self.steps[step.path]

    def _write(self, lines: Iterable[object]) -> None:
        assert self._descriptor is not None
        content = "".join(f"{json.dumps(line)}\n" for line in lines).encode()
        while content:
            content = content[os.write(self._descriptor, content) :]

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    @property
    def live(self) -> bool:
        with suppress(FileNotFoundError), self.file.open("rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    @classmethod
    def read(cls, file: Path, start: int = 0, end: int = 0) -> "Record":
        """With only the steps from the log entry `start` to before `end`, where those are given."""
        record = cls(file, start_at=start, end_at=end)
        for line in file.read_bytes().splitlines():
            with suppress(ValueError, TypeError):  # a crash can tear the last line
                item = json.loads(line)
                if isinstance(item, list):
                    if start <= (step := Step(*item)).at < (end or math.inf):
                        record.merge(step)
                elif item.pop("version", VERSION) > VERSION:
                    raise DusError(f"{file} was written by a newer Duscode. Update Duscode.")
                else:
                    vars(record).update(item)
        return record


def newest_first(session: Session, after: str = "") -> Iterator[Record]:
    """With `undone` filled in: a record is undone by a restore that is not itself undone."""
    reverted, trimmed = set[str](), dict[str, int]()
    for file in sorted(home_of(session).glob("*.jsonl"), reverse=True):
        if file.name <= after:
            return
        with suppress(FileNotFoundError):
            record = Record.read(file, end=trimmed.get(file.name, 0))
            record.undone = record.id in reverted
            if not record.undone:
                reverted.update(record.reverts)
                trimmed = record.trims | trimmed
            yield record


def claimed_by_others(own: Record) -> set[tuple[str, str]]:
    """The paths and versions that other tasks in this checkout have recorded since the running command began."""
    with os.scandir(own.file.parent) as entries:
        files = [entry for entry in entries if entry.name.endswith(".jsonl") and entry.name != own.file.name]
    claimed: set[tuple[str, str]] = set()
    for file in sorted(files, key=lambda file: file.name)[-_MOST_AT_ONCE:]:
        with suppress(FileNotFoundError):
            if file.stat().st_mtime_ns >= own.since:
                steps = (step for steps in Record.read(Path(file)).steps.values() for step in steps)
                claimed.update((step.path, step.after) for step in steps if not step.doubt)
    return claimed


async def prune(store: Store, limits: Limits) -> None:
    """Also clears up after checkouts that have long been unused, such as removed worktrees."""
    oldest = time.time() - limits.keep_days * 86400
    files = sorted(store.home.glob("*.jsonl"), reverse=True)
    old = [file for n, file in enumerate(files) if n >= limits.keep_tasks or file.name < str(int(oldest * 1e9))]
    unused = [Path(home) for home in os.scandir(store.home.parent) if home.stat().st_mtime < oldest]
    records = map(Record.read, [*old, *(file for home in unused for file in home.glob("*.jsonl"))])
    stale = [record for record in records if not record.live]
    for git_dir in {record.git_dir for record in stale if os.path.isdir(record.git_dir)}:
        with suppress(DusError):  # a repository that is locked or broken keeps a few refs
            await Store(store.session, git_dir).release(record.id for record in stale if record.git_dir == git_dir)
    for record in stale:
        record.file.unlink(missing_ok=True)
    for index in store.home.glob("index-*"):  # of a snapshot that was killed
        with suppress(FileNotFoundError):
            if index.stat().st_ctime < time.time() - 3600:
                index.unlink()
    for home in unused:
        if not any(home.glob("*.jsonl")):
            shutil.rmtree(home, ignore_errors=True)


def notes_on_restores(session: Session) -> list[Note]:
    """The fact `undo` names the newest record that this branch of the conversation knows of."""
    news = list(newest_first(session, after=session.log.facts("undo")[-1]))
    if news:
        session.remember("undo", news[0].file.name)
    paths = sorted({path for record in news if record.kind == "restore" for path in record.steps})
    if not paths:
        return []
    return [Note(text=f"The user undid changes, so these differ from what you last saw: {named(paths)}. Read again.")]


def named(paths: list[str], most: int = _MOST_NAMED) -> str:
    return ", ".join(paths[:most]) + (f" and {len(paths) - most:,} more" if len(paths) > most else "")
