"""The terminal of a launcher that had its command run here."""

import asyncio
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import anyio

from duscode import wire
from duscode.api import Terminal

_LONGEST_FRAME = 16 * 2**20


async def read_frame(reader: asyncio.StreamReader) -> tuple[bytes, bytes]:
    head = await reader.readexactly(wire.HEAD)
    if (size := int.from_bytes(head[1:])) > _LONGEST_FRAME:
        raise EOFError
    return head[:1], await reader.readexactly(size)


class RelayedTerminal(Terminal):
    def __init__(self, offer: bytes, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.installation, folder, self._terminals, count, *rest = os.fsdecode(offer).split("\0")
        self.argv = rest[: int(count)]
        super().__init__(Path(folder), dict(pair.partition("=")[::2] for pair in rest[int(count) :]))
        self.remote = True
        self._reader, self._writer = reader, writer
        self._input: asyncio.Queue[bytes] = asyncio.Queue()

    @property
    def has_keyboard(self) -> bool:
        return self._terminals[0] == "1"

    @property
    def interactive(self) -> bool:
        return self._terminals == "11"

    async def write(self, stream: int, text: str) -> None:
        if text:
            self.tell(wire.STDOUT if stream == self.stdout else wire.STDERR, text.encode(errors="backslashreplace"))
            with suppress(OSError):  # `listen` notices
                await self._writer.drain()

    async def read(self) -> bytes:
        if not self._input.empty():
            return self._input.get_nowait()
        self.tell(wire.READ)
        try:
            return await self._input.get()
        except anyio.get_cancelled_exc_class():
            self.tell(wire.STOP_READING)
            raise

    def begin_line(self, hidden: bool) -> Callable[[], None]:
        self._input = asyncio.Queue()  # a line that was meant for an earlier question
        self.tell(wire.BEGIN_LINE, b"hidden" * hidden)
        return lambda: self.tell(wire.END_LINE)

    def tell(self, kind: bytes, data: bytes = b"") -> None:
        if not self._writer.is_closing():
            self._writer.write(wire.frame(kind, data))

    async def listen(self, command: anyio.CancelScope) -> None:
        """A launcher that vanishes ends its command, but not the task that the command began."""
        with suppress(OSError, EOFError):
            while True:
                kind, data = await read_frame(self._reader)
                if kind == wire.INPUT:
                    self._input.put_nowait(data)
                else:
                    self.interrupted.set()
        command.cancel()
