"""Merges streamed pieces, so that a long reply does not become a thousand messages to a client."""

import asyncio
from collections.abc import Callable
from typing import Any

INTERVAL = 0.05
_LIVE_OUTPUT = 65536  # characters of a command's output that one interval shows; its result has the rest


class Pacer:
    """The first piece goes at once. Any other kind of event is sent at once too, after the pieces before it."""

    def __init__(self, deliver: Callable[[dict[str, Any]], None]) -> None:
        self._deliver = deliver
        self._held: dict[tuple[str, str, str], dict[str, Any]] = {}
        self._timer: asyncio.TimerHandle | None = None

    def __call__(self, event: dict[str, Any]) -> None:
        if not event["type"].endswith(".streamed"):
            self.flush(event["session"])
            self._deliver(event)
        elif not self._timer:
            self._timer = asyncio.get_running_loop().call_later(INTERVAL, self._tick)
            self._deliver(event)
        else:
            key = (event["session"], event["type"], event["call"])
            text = self._held.pop(key, {"text": ""})["text"] + event["text"]  # taken out, so `seq` keeps rising
            self._held[key] = event | {"text": text[-_LIVE_OUTPUT:] if event["call"] else text}

    def flush(self, session: str | None = None) -> None:
        for key in [key for key in self._held if session in (None, key[0])]:
            self._deliver(self._held.pop(key))

    def _tick(self) -> None:
        self._timer = asyncio.get_running_loop().call_later(INTERVAL, self._tick) if self._held else None
        self.flush()
