"""OAuth tokens. They are kept as JSON in Duscode's home folder, where the guards treat them as they do keys."""

import re
import time
from collections.abc import Iterable
from pathlib import Path

import anyio

from duscode.api import Engine
from duscode.storage import editing_json, read_json

_TOKEN = r'"(?:\w+_token|client_secret)": ?"([^"]+)"'


def file_of(engine: Engine) -> Path:
    return engine.places.home / "mcp-logins.json"


def tokens(engine: Engine) -> Iterable[str]:
    return (token for entry in read_json(file_of(engine)).values() for token in re.findall(_TOKEN, entry["value"]))


class Store:
    """What the SDK asks of a store."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    async def get(self, key: object) -> str | None:
        entry = read_json(file_of(self._engine)).get(str(key))
        return self._masked(entry["value"]) if entry and _is_live(entry["until"]) else None

    async def compare_and_set(self, key: object, expected: str | None, value: str | None, ttl: int | None) -> bool:
        def swap() -> bool:
            with editing_json(file_of(self._engine)) as entries:
                for expired in [name for name, entry in entries.items() if not _is_live(entry["until"])]:
                    del entries[expired]
                if entries.get(str(key), {}).get("value") != expected:
                    return False
                entries.pop(str(key), None)
                if value is not None:
                    entries[str(key)] = {"value": value, "until": None if ttl is None else time.time() + ttl}
                return True

        self._masked(value or "")
        return await anyio.to_thread.run_sync(swap)

    def _masked(self, value: str) -> str:
        """A token may be renewed in the middle of a task, here or by another process."""
        for session in self._engine.sessions.values():
            session.redactor.add(re.findall(_TOKEN, value))
        return value


def _is_live(until: float | None) -> bool:
    return until is None or until > time.time()
