"""The protocol over the daemon's socket, one JSON object a line; and starting a daemon."""

import asyncio
import json
import os
import socket
import subprocess
import sys
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress

import anyio

from duscode import wire
from duscode.places import Places
from duscode.protocol import MAX_LINE_BYTES, VERSION, Client, Json, NoDaemon, RequestFailed

PATIENCE = 10.0  # seconds for a listening daemon's first word
START_PATIENCE = 60.0
_GONE = {"error": {"code": -32001, "message": "The daemon went away. What was done so far is saved."}}


class SocketClient(Client):
    remote = True

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        super().__init__()
        self._writer = writer
        self._replies: dict[int, asyncio.Future[Json]] = {}
        self._listening = asyncio.create_task(self._listen(reader))  # a task group would wrap the caller's errors

    async def exchange(self, request: Json) -> Json:
        if self._listening.done():
            return _GONE
        reply = self._replies[request["id"]] = asyncio.Future[Json]()
        try:
            self._writer.write(json.dumps(request).encode() + b"\n")
            return await reply
        finally:
            del self._replies[request["id"]]

    async def _listen(self, reader: asyncio.StreamReader) -> None:
        try:
            with suppress(OSError, EOFError):
                while True:
                    message = json.loads(await reader.readuntil())
                    if message.get("method") == "event":
                        self.deliver(message["params"])
                    elif (reply := self._replies.get(message["id"])) and not reply.done():
                        reply.set_result(message)
        finally:
            self._incoming.close()
            for reply in self._replies.values():
                if not reply.done():
                    reply.set_result(_GONE)

    def close(self) -> None:
        self._listening.cancel()
        self._writer.close()
        super().close()


@asynccontextmanager
async def connect(env: Mapping[str, str], start: bool, any_daemon: bool) -> AsyncIterator[Client]:
    client = await _greet(env, any_daemon)
    if not client and start:
        await _start(env)
        client = await _greet(env, any_daemon)
    if not client:
        raise NoDaemon
    try:
        yield client
    finally:
        client.close()


async def _greet(env: Mapping[str, str], any_daemon: bool) -> Client | None:
    for _ in range(3):  # a daemon that finds itself out of date restarts, and is asked again
        if not (link := wire.dial(wire.socket_path(env), PATIENCE)):
            break
        streams = await asyncio.open_unix_connection(sock=socket.socket(fileno=link.detach()), limit=MAX_LINE_BYTES)
        client, usable = SocketClient(*streams), False
        try:
            who = {} if any_daemon else {"installation": wire.installation(), "env": dict(env)}
            with anyio.fail_after(PATIENCE):
                hello = await client.request("daemon/hello", version=VERSION, **who)
            if usable := not hello["restarting"]:
                client.warning = hello["warning"]
                return client
        except TimeoutError:
            raise NoDaemon(f"The daemon did not answer within {PATIENCE:g} s. Is it suspended?") from None
        except RequestFailed as error:
            if str(error) != _GONE["error"]["message"]:
                raise NoDaemon(str(error)) from None
        finally:
            if not usable:
                client.close()
    return None


async def _start(env: Mapping[str, str]) -> None:
    """Returns once a daemon listens, be it this one or one that started at the same time."""
    path = Places(env).state / "daemon.log"
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    with open(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "ab") as log:
        command = [sys.executable, "-P", "-m", "duscode", "daemon"]
        child = subprocess.Popen(
            command, cwd="/", env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
        )
    with anyio.move_on_after(START_PATIENCE) as waiting:
        while not (link := wire.dial(wire.socket_path(env), PATIENCE)):
            if child.poll() is not None:  # it may have lost to one that is about to listen
                waiting.deadline = min(waiting.deadline, anyio.current_time() + 1)
            await anyio.sleep(0.01)
        link.close()
        child.returncode = 0  # it is meant to outlive this object
        return
    last = path.read_text(errors="replace").strip().rpartition("\n")[2]
    raise NoDaemon(f"The daemon did not start. {path} ends with: {last}")
