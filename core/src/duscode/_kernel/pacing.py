"""When a client is given its events: soon enough for a person, and never in the way of the task."""

import asyncio
from collections.abc import Callable
from typing import Any

Deliver = Callable[[dict[str, Any]], None]
INTERVAL = 0.05
_LIVE_OUTPUT = 65536  # characters of a command's output that one interval shows; its result has the rest
_ROUTINE, _ROUTINE_SECONDS = {"request.ended", "step.ended", "call.started", "call.ended"}, 0.02


class Delay:
    """Holds a step's routine events for a moment, so that the next request leaves before they are drawn."""

    def __init__(self, deliver: Deliver) -> None:
        self._deliver = deliver
        self._held: list[dict[str, Any]] = []
        self._timer: asyncio.TimerHandle | None = None

    def __call__(self, event: dict[str, Any]) -> None:
        self._held.append(event)
        if event["type"] not in _ROUTINE:
            self.flush()
        elif not self._timer:
            self._timer = asyncio.get_running_loop().call_later(_ROUTINE_SECONDS, self.flush)

    def flush(self) -> None:
        if self._timer:
            self._timer.cancel()
        held, self._held, self._timer = self._held, [], None
        for event in held:
            self._deliver(event)


class Pacer:
    """Merges streamed pieces, so that a long reply does not become a thousand messages to a client.

    The first piece goes at once. Any other kind of event is passed on at once too, after the pieces before it.
    """

    def __init__(self, deliver: Deliver) -> None:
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
