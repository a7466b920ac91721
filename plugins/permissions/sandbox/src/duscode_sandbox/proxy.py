"""Carries connections out of the sandbox, once the gate has let each host through."""

import base64
import ipaddress
import math
import re
import socket
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from urllib.parse import SplitResult, unquote, urlsplit
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

import anyio
from anyio.abc import SocketAttribute, SocketStream
from anyio.streams.buffered import BufferedByteReceiveStream

from duscode.api import Launch, Reach, Session
from duscode_sandbox.ports import is_ours

_LONGEST_HEAD = 65536
_BROKEN = (OSError, ValueError, anyio.BrokenResourceError, anyio.ClosedResourceError, anyio.EndOfStream)


class _Answers(dict[tuple[str, int], str]):
    """How the gate answered for each host and port. An answer lasts for the task."""


class Proxy:
    def __init__(self, session: Session, running: Iterable[Launch]) -> None:
        self._session, self._running = session, running
        self._asking = 0
        self._time_left: dict[anyio.CancelScope, float] = {}
        self._jobs: set[anyio.CancelScope] = set()
        self._locks: dict[tuple[str, int], anyio.Lock] = {}
        self._refusals: dict[str, str] = {}
        self._answers = _Answers()  # outside a task, for as long as commands run

    def take(self, client: socket.socket, port: int | None) -> None:
        """`port` is the local one that the client took for its server; without one, it speaks to a proxy."""

        async def serve() -> None:
            try:
                with suppress(*_BROKEN, anyio.IncompleteRead, anyio.DelimiterNotFound):
                    async with await SocketStream.from_socket(client) as stream:
                        await (self._forward(stream, port) if port else self._proxy(stream))
            finally:
                client.close()
                self._jobs.discard(job)

        self._jobs.add(job := self._session.spawn(serve))

    def drop_connections(self) -> None:
        self._answers.clear()
        for job in self._jobs:
            job.cancel()

    def take_refusals(self) -> dict[str, str]:
        refusals, self._refusals = self._refusals, {}
        return refusals

    async def _allows(self, host: str, port: int) -> bool:
        session, key = self._session, ("localhost" if Reach(host).local else host, port)
        answers = session.task.state(_Answers) if session.task else self._answers
        async with self._locks.setdefault(key, anyio.Lock()):  # a package manager opens many at once
            if key not in answers:
                with self._timeouts_held():
                    call = await session.call("connect", {"host": key[0], "port": port})
                answers[key] = call.result.status if call.result else "stopped"
        if answers[key] != "ok":
            self._refusals[f"{host}:{port}"] = answers[key]
        return answers[key] == "ok"

    @contextmanager
    def _timeouts_held(self) -> Iterator[None]:
        """The time that the user takes to answer is not the command's."""
        for limit in [launch.limit for launch in self._running]:
            if limit and limit not in self._time_left:
                self._time_left[limit], limit.deadline = limit.deadline - anyio.current_time(), math.inf
        self._asking += 1
        try:
            yield
        finally:
            self._asking -= 1
            while self._time_left and not self._asking:
                limit, left = self._time_left.popitem()
                limit.deadline = anyio.current_time() + left

    async def _forward(self, client: SocketStream, port: int) -> None:
        if await self._allows("localhost", port):
            async with await anyio.connect_tcp("localhost", port) as server:
                await _relay(client, server)

    async def _proxy(self, client: SocketStream) -> None:
        reader = BufferedByteReceiveStream(client)
        request, *headers = (await reader.receive_until(b"\r\n\r\n", _LONGEST_HEAD)).decode("latin-1").split("\r\n")
        method, target, version = request.split(" ")
        tunnel = method == "CONNECT"
        url = urlsplit(f"//{target}" if tunnel else target)
        host, port = (url.hostname or "").rstrip("."), url.port or (443 if tunnel else 80)
        if not re.fullmatch(r"[\w.:-]{1,253}", host, re.ASCII) or not await self._allows(host, port):
            return await _refuse(client, "403 Forbidden", f"Duscode's sandbox does not allow {host}:{port}.")
        headers = [line for line in headers if not line.lower().startswith(("proxy-", "connection:"))]
        headers += [] if tunnel else ["Connection: close"]  # the next request may be for another host
        onward = self._users_proxy(host, tunnel)
        try:
            server = await anyio.connect_tcp(*((onward.hostname or "", onward.port or 80) if onward else (host, port)))
        except OSError as error:
            return await _refuse(client, "502 Bad Gateway", f"Cannot reach {host}:{port}: {error}")
        async with server:
            # A name on the allowlist may point at this computer.
            if not onward and _is_this_computer(server) and await anyio.to_thread.run_sync(is_ours, port):
                return await _refuse(client, "403 Forbidden", "Duscode's own server is never reachable.")
            if onward and onward.username:
                login = f"{unquote(onward.username)}:{unquote(onward.password or '')}"
                headers.append(f"Proxy-Authorization: Basic {base64.b64encode(login.encode()).decode()}")
            if tunnel and not onward:
                await client.send(b"HTTP/1.1 200 Connection established\r\n\r\n")
            else:
                path = target if onward else (url.path or "/") + f"?{url.query}" * bool(url.query)
                await server.send("\r\n".join([f"{method} {path} {version}", *headers, "", ""]).encode("latin-1"))
            if reader.buffer:
                await server.send(reader.buffer)
            return await _relay(client, server)

    def _users_proxy(self, host: str, tunnel: bool) -> SplitResult | None:
        env = {name.lower(): value for name, value in self._session.env.items()}
        address = env.get("https_proxy" if tunnel else "http_proxy")
        if not address or Reach(host).local or proxy_bypass_environment(host, {"no": env.get("no_proxy", "")}):
            return None
        return urlsplit(address if "://" in address else f"http://{address}")


def _is_this_computer(server: SocketStream) -> bool:
    near, far = (server.extra(end)[0] for end in (SocketAttribute.local_address, SocketAttribute.remote_address))
    return near == far or ipaddress.ip_address(str(far).removeprefix("::ffff:")).is_loopback


async def _refuse(client: SocketStream, status: str, text: str) -> None:
    body = f"{text}\n".encode()
    await client.send(f"HTTP/1.1 {status}\r\nContent-Length: {len(body)}\r\nConnection: close\r\n\r\n".encode() + body)


async def _relay(one: SocketStream, other: SocketStream) -> None:
    async def carry(source: SocketStream, sink: SocketStream) -> None:
        try:
            async for chunk in source:
                await sink.send(chunk)
            await sink.send_eof()
        except _BROKEN:
            group.cancel_scope.cancel()

    async with anyio.create_task_group() as group:
        group.start_soon(carry, one, other)
        group.start_soon(carry, other, one)
