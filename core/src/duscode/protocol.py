"""The client's side of the protocol: JSON-RPC 2.0 requests in, events out. Every UI is one of these."""

import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from itertools import count
from typing import TYPE_CHECKING, Any

import anyio

if TYPE_CHECKING:
    from duscode._kernel.engine import Engine

Json = dict[str, Any]


class RequestFailed(Exception):
    def __init__(self, error: Json) -> None:
        super().__init__(error["message"])
        self.status: int = error.get("data", {}).get("status", 1)


class Client:
    """A transport implements `exchange` and hands events to `deliver`."""

    def __init__(self) -> None:
        self._ids = count(1)
        self._incoming, self.events = anyio.create_memory_object_stream[Json](math.inf)

    async def request(self, method: str, /, **params: Any) -> Any:
        reply = await self.exchange({"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params})
        if "error" in reply:
            raise RequestFailed(reply["error"])
        return reply["result"]

    async def exchange(self, request: Json) -> Json:
        raise NotImplementedError

    def deliver(self, event: Json) -> None:
        self._incoming.send_nowait(event)

    async def batch(self) -> list[Json]:
        """The next event, and all that are waiting behind it."""
        first = await self.events.receive()
        return [first, *self.drain()]

    def drain(self) -> list[Json]:
        return [self.events.receive_nowait() for _ in range(self.events.statistics().current_buffer_used)]

    def close(self) -> None:
        self._incoming.close()
        self.events.close()


@asynccontextmanager
async def connect_in_process(engine: "Engine") -> AsyncIterator[Client]:
    from duscode._kernel.methods import Connection

    client = Client()
    connection = Connection(engine, client.deliver)
    client.exchange = connection.handle  # type: ignore[method-assign,assignment]
    try:
        yield client
    finally:
        with anyio.CancelScope(shield=True):
            await connection.close()
        client.close()
