"""One JSON-RPC client on the socket."""

import asyncio
import json
from collections.abc import Callable
from contextlib import suppress

import anyio

from duscode.api import Connection, Engine
from duscode.protocol import MAX_LINE_BYTES, Json, failure

#: A client that is this far behind is dropped. It can connect again, and replay from its last `seq`.
MAX_BACKLOG_BYTES = 16 * 2**20


class Caller:
    def __init__(self, engine: Engine, writer: asyncio.StreamWriter, own: Callable[[Json], Json]) -> None:
        self._writer, self._own = writer, own
        self._connection = Connection(engine, self._deliver)

    async def serve(self, reader: asyncio.StreamReader, line: bytes) -> None:
        """Requests start in order and run side by side, so that Stop can overtake a slow command."""
        try:
            async with anyio.create_task_group() as group:
                with suppress(OSError):
                    while line:
                        if line.strip():
                            group.start_soon(self._answer, line)
                        try:
                            line = await reader.readline()
                        except ValueError:
                            self.send(failure(None, -32600, f"A line may hold {MAX_LINE_BYTES >> 20} MiB at most."))
                            break
                # Nobody is left to answer a command's question, but a script that only closed its end still reads.
                group.cancel_scope.deadline = anyio.current_time() + 2
        finally:
            with anyio.CancelScope(shield=True):
                await self._connection.close()

    async def _answer(self, line: bytes) -> None:
        try:
            request = json.loads(line)
        except (ValueError, RecursionError):
            return self.send(failure(None, -32700, "The line is not JSON. Send one JSON object a line."))
        if not isinstance(request, dict):
            return self.send(failure(None, -32600, "A request is one JSON object; batches are not supported."))
        own = str(request.get("method")).startswith("daemon/")
        reply = self._own(request) if own else await self._connection.handle(request)
        return self.send(reply) if "id" in request else None

    def _deliver(self, event: Json) -> None:
        self.send({"jsonrpc": "2.0", "method": "event", "params": event})

    def send(self, message: Json) -> None:
        transport = self._writer.transport
        if transport.get_write_buffer_size() > MAX_BACKLOG_BYTES:
            transport.abort()
        elif not transport.is_closing():
            transport.write(json.dumps(message).encode() + b"\n")
