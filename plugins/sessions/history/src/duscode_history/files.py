"""Reaches a session's log, whether the session is open or not, and makes new ones."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from duscode.api import Event, Header, Log, Session, UsageError, find_session
from duscode.messages import Entry, Fact
from duscode.storage import write_atomically


def path_of(session: Session, id: str = "") -> Path:
    """The session named; else this one or, on the command line, the folder's last."""
    if not id and not session.log.kept and not (id := session.engine.latest(session.folder)):
        raise UsageError(f"No session was started in {session.folder} yet. `dus sessions` lists the others.")
    return find_session(session.engine.places.sessions, id) if id else session.log.path


@contextmanager
def opened(session: Session, path: Path, *, to_write: bool = False) -> Iterator[Log]:
    if live := session.engine.sessions.get(path.stem):
        yield live.log
        return
    log = Log.read(path, session.redactor, to_continue=to_write)
    try:
        yield log
    finally:
        log.close()


def latest_fact(log: Log, name: str) -> Any:
    """On any branch."""
    facts = (entry for entry in reversed(log.entries.values()) if isinstance(entry, Fact) and entry.name == name)
    return next((fact.data for fact in facts), None)


def label(session: Session, path: Path, name: str, value: Any) -> None:
    """Keeps the file's time, so that a new title or pin does not make it the last session."""
    with opened(session, path, to_write=True) as log:
        before = path.stat()
        log.append(Fact(name=name, data=value))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    announce(session)


def create(session: Session, header: Header, entries: Iterable[Entry] = ()) -> str:
    lines = [session.redactor.seal(record)[1] for record in (header, *entries)]
    write_atomically(session.engine.places.sessions / f"{header.id}.jsonl", b"\n".join([*lines, b""]), private=True)
    announce(session)
    return header.id


def with_title(entries: list[Entry], title: str) -> list[Entry]:
    last = entries[-1].id if entries else 0
    return [*entries, Fact(id=last + 1, parent=last, name="title", data=title)]


def announce(session: Session) -> None:
    for one in list(session.engine.sessions.values()):
        one.emit(Event(type="sessions.changed"))
