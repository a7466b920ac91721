"""The file of schedules. One entry that cannot be read costs only itself."""

import fcntl
import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

from pydantic import Field, ValidationError

from duscode.api import Record, UsageError, suggest
from duscode.errors import describe
from duscode.places import Places
from duscode.storage import editing_json, read_json
from duscode_schedules.timing import When


class Last(Record):
    started: float
    session: str = ""
    state: str = "working"  # or `needs you`, or the outcome
    detail: str = ""


class Schedule(Record):
    prompt: str
    folder: str
    when: When
    settings: dict[str, Any] = Field(default_factory=dict)
    paused: bool = False
    handled: float = Field(ge=0, lt=1e11)  # no time up to this one is run again
    last: Last | None = None


class Store:
    def __init__(self, places: Places) -> None:
        self.file, self._locks = places.data / "schedules.json", places.state / "schedules"

    def names(self) -> list[str]:
        return list(self._entries(read_json(self.file)))

    def get(self, name: str) -> Schedule:
        return self._parsed(read_json(self.file), name)

    def add(self, name: str, schedule: Schedule) -> None:
        with editing_json(self.file) as data:
            if name in self._entries(data):
                raise UsageError(f"There is already a schedule '{name}'. Remove it, or give another --name.")
            data["schedules"][name] = schedule.model_dump()

    def remove(self, name: str) -> None:
        with editing_json(self.file) as data:
            self._entry(data, name)
            del data["schedules"][name]

    @contextmanager
    def editing(self, name: str) -> Iterator[Schedule]:
        with editing_json(self.file) as data:
            yield (schedule := self._parsed(data, name))
            data["schedules"][name] |= schedule.model_dump()

    def lock(self, name: str) -> BinaryIO | None:
        """Held for as long as a run lasts, in whichever process. None when one does."""
        self._locks.mkdir(0o700, parents=True, exist_ok=True)
        file = (self._locks / hashlib.sha256(os.fsencode(name)).hexdigest()[:16]).open("ab")
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            file.close()
            return None
        return file

    def _entries(self, data: dict[str, Any]) -> dict[str, Any]:
        if not isinstance(entries := data.setdefault("schedules", {}), dict):
            raise UsageError(f'{self.file}: "schedules" must be an object, in braces.')
        return entries

    def _entry(self, data: dict[str, Any], name: str) -> Any:
        if name not in (entries := self._entries(data)):
            raise UsageError(f"There is no schedule '{name}'.{suggest(name, entries)} `dus schedule list` has them.")
        return entries[name]

    def _parsed(self, data: dict[str, Any], name: str) -> Schedule:
        try:
            return Schedule.model_validate(self._entry(data, name))
        except ValidationError as error:
            raise UsageError(f"'{name}' in {self.file} is wrong: {describe(error)}") from error
