"""What an endpoint's list and refusals have told of its models, kept in the cache folder. Losing it costs a request."""

import hashlib
import json
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from duscode.providers import ASSUMED_WINDOW, Model, ProviderError
from duscode.storage import write_atomically

if TYPE_CHECKING:
    from duscode.endpoints import Endpoint

VERSION = 1
_DAY = 86_400


class KnownModels:
    def __init__(self, endpoint: "Endpoint") -> None:
        self._provider = endpoint.name
        self._lifetime = _DAY if endpoint.local else 30 * _DAY
        digest = hashlib.sha256(f"{endpoint.name} {endpoint.base}".encode(errors="replace")).hexdigest()[:16]
        self._file = endpoint.session.engine.places.cache / "models" / f"{digest}.json"
        self._data: dict[str, Any] = {"version": VERSION, "listed": 0, "models": {}, "learned": {}}
        with suppress(OSError, ValueError, TypeError, KeyError):
            if (stored := json.loads(self._file.read_bytes()))["version"] == VERSION:
                self._data = {key: type(empty)(stored[key]) for key, empty in self._data.items()}

    def listed_lately(self) -> bool:
        return bool(time.time() - self._data["listed"] < 7 * _DAY)

    def names(self) -> list[str]:
        return list(self._data["models"])

    def recall(self, name: str) -> Model:
        """A refusal counts for more than the list, which gives a model's best case."""
        listed = self._data["models"].get(name, {}) if time.time() - self._data["listed"] < self._lifetime else {}
        learned = self._data["learned"].get(name, {})
        facts = listed | (learned if time.time() - learned.get("time", 0) < self._lifetime else {})
        window = facts.get("window") or ASSUMED_WINDOW
        return Model(self._provider, name, window, facts.get("ceiling"), facts.get("depths"))

    def replace(self, models: Iterable[Model]) -> None:
        self._data["listed"] = int(time.time())
        self._data["models"] = {m.name: {"window": m.window, "ceiling": m.ceiling, "depths": m.depths} for m in models}
        self._save()

    def learn(self, name: str, refusal: ProviderError) -> None:
        facts = {"window": refusal.window, "ceiling": refusal.ceiling, "depths": refusal.depths}
        if facts := {key: value for key, value in facts.items() if value}:
            self._data["learned"][name] = self._data["learned"].get(name, {}) | facts | {"time": int(time.time())}
            self._save()

    def unlearn(self) -> None:
        self._data["learned"] = {}
        self._save()

    def _save(self) -> None:
        with suppress(OSError):
            write_atomically(self._file, json.dumps(self._data).encode(), sync=False)
