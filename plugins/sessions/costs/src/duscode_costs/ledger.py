"""Every charge, as JSON Lines in one file a day, shared by all of the user's sessions and processes."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from duscode.api import DusError, Session

VERSION = 1
Row = dict[str, Any]
_compact = json.JSONEncoder(separators=(",", ":")).encode


def append(path: Path | str, row: Row) -> None:
    """One write, so that processes cannot mix their lines. The break comes first, to end a line that was torn."""
    line = b"\n" + _compact({"version": VERSION, **row}).encode()
    flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT
    try:
        try:
            descriptor = os.open(path, flags, 0o600)
        except FileNotFoundError:
            Path(path).parent.mkdir(0o700, parents=True, exist_ok=True)
            descriptor = os.open(path, flags, 0o600)
        try:
            os.write(descriptor, line)
        finally:
            os.close(descriptor)
    except OSError as error:
        raise DusError(f"Cannot write to {path}: {error.strerror}.") from error


def rows(content: bytes) -> Iterator[Row]:
    """A line that cannot be read costs only itself."""
    for line in content.split(b"\n"):
        try:
            row = from_json(line)
        except ValueError:
            continue
        if isinstance(row, dict) and row.get("version") == VERSION:
            yield row


def _lines_with(mark: bytes, content: bytes) -> Iterator[bytes]:
    end = 0
    while (at := content.find(mark, end)) >= 0:
        end = content.find(b"\n", at) % (len(content) + 1)
        yield content[content.rfind(b"\n", 0, at) + 1 : end]


class Ledger:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._day, self._read = "", 0
        self._spent = self._limit = 0

    @classmethod
    def of(cls, session: Session) -> "Ledger":
        return session.engine.state(cls, lambda: cls(session.engine.places.data / "costs"))

    def add(self, row: Row) -> None:
        append(f"{self.folder}/{time.strftime('%Y-%m-%d')}.jsonl", {"time": int(time.time()), **row})

    def today(self) -> tuple[int, int]:
        """What was spent, and what the user raised the day's budget to. Reads only the lines that are new."""
        if (day := time.strftime("%Y-%m-%d")) != self._day:
            self._day, self._read, self._spent, self._limit = day, 0, 0, 0
        with suppress(FileNotFoundError), open(self.folder / f"{day}.jsonl", "rb") as file:
            file.seek(self._read)
            content = file.read()
            self._read += len(content)
            for row in rows(content):
                self._spent += row.get("nano") or row.get("assumed") or 0
                self._limit = max(self._limit, row.get("raised", 0))
        return self._spent, self._limit

    def charges(self, session: str, created: float) -> list[int | None]:
        """What each of a session's requests cost; None where the price was unknown."""
        first_day, mark = time.strftime("%Y-%m-%d", time.gmtime(created - 86_400)), f'"session":"{session}"'.encode()
        days = (path.read_bytes() for path in self.folder.glob("????-??-??.jsonl") if path.stem >= first_day)
        lines = [line for day in days for line in _lines_with(mark, day)]
        return [row.get("nano") for row in rows(b"\n".join(lines))]
