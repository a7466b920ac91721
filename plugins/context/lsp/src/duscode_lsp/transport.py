"""multilspy's JSON-RPC client, on a process that the kernel started instead of one of its own."""

import asyncio
import os
import signal
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from types import SimpleNamespace
from typing import Any

import anyio
from multilspy.lsp_protocol_handler.server import (  # type: ignore[import-untyped]
    Error,
    LanguageServerHandler,
    ProcessLaunchInfo,
)

from duscode.api import Process
from duscode_lsp.problems import NotChecked, Refused


class Transport:
    def __init__(self, process: Process) -> None:
        self._process = process
        self._incoming = asyncio.StreamReader(limit=2**20)
        self._outgoing = asyncio.Queue[bytes]()
        self._waiting: set[anyio.CancelScope] = set()
        self._last_words = b""
        self.ended = False
        self.rpc = LanguageServerHandler(ProcessLaunchInfo([]))
        stdin = SimpleNamespace(writelines=self._queue, drain=anyio.lowlevel.checkpoint)
        self.rpc.process = SimpleNamespace(stdin=stdin, stdout=self._incoming)

    def _queue(self, pieces: Iterable[bytes]) -> None:
        self._outgoing.put_nowait(b"".join(pieces))

    async def run(self) -> None:
        """Until the server ends. Cancelling it ends the server."""
        try:
            async with anyio.create_task_group() as group:
                group.start_soon(self._write)
                group.start_soon(self._read)
                with suppress(EOFError, ValueError):  # half a message, or no protocol at all
                    await self.rpc.run_forever()
                group.cancel_scope.cancel()
        finally:
            with anyio.CancelScope(shield=True):
                if self._process.status is None:  # it holds nothing worth a polite shutdown
                    os.killpg(self._process.pid, signal.SIGKILL)
                self.ended = True
                for scope in self._waiting:
                    scope.cancel()
                await self._process.wait()
                await self._process.close()

    async def _write(self) -> None:
        with suppress(BrokenPipeError):
            while True:
                await self._process.write(await self._outgoing.get())

    async def _read(self) -> None:
        async def complaints() -> None:
            async for chunk in self._process.read(stderr=True):
                self._last_words = (self._last_words + chunk)[-4000:]

        async with anyio.create_task_group() as group:
            group.start_soon(complaints)
            async for chunk in self._process.read():
                self._incoming.feed_data(chunk)
                self.rpc.tasks = {key: task for key, task in self.rpc.tasks.items() if not task.done()}
        self._incoming.feed_eof()

    @contextmanager
    def while_alive(self) -> Iterator[None]:
        """multilspy would wait for ever on a server that has died."""
        with anyio.CancelScope() as scope:
            if self.ended:
                scope.cancel()
            self._waiting.add(scope)
            try:
                yield
            finally:
                self._waiting.discard(scope)
        if scope.cancelled_caught:
            lines = self._last_words.decode(errors="replace").strip().splitlines()
            said = next((line for line in lines if "error" in line.lower()), "".join(lines[-1:]))
            raise NotChecked(f"ended ({said.strip()[:200]})" if said else "ended")

    async def request(self, method: str, params: Any) -> Any:
        try:
            with self.while_alive():
                return await self.rpc.send_request(method, params)
        except Error as error:
            raise Refused(error.code, f"answered: {str(error).splitlines()[0][:200]}") from error

    def notify(self, method: str, params: Any) -> None:
        self.rpc.send_notification(method, params)
