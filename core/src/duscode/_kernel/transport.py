"""An httpx transport on asyncio's streams and the llhttp parser, for the direct connections that every step uses.

httpx's own, in pure Python, would take a quarter of each step and a twentieth of a launch.
"""

import asyncio
import os
import re
import select
import ssl
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager

import anyio
import httpx
from httptools import HttpParserError, HttpParserUpgrade, HttpResponseParser

Origin = tuple[str, str, int]
IDLE_SECONDS = 60
_PORTS = {"http": 80, "https": 443}
_MOST_WITHOUT_BODY = 256 * 1024  # bytes of headers or trailers
_NAME, _CONTROL = re.compile(rb"[\w!#$%&'*+.^`|~-]+"), re.compile(rb"[\0\r\n]")
_CONNECT_FAILED = re.compile(r"(\d+)\] Connect call failed")  # as asyncio words any cause, once for each address


class Transport(httpx.AsyncBaseTransport):
    """Takes requests whose bodies are in memory. `connect` and `read` are the timeouts that count."""

    def __init__(self, tls: ssl.SSLContext | None) -> None:
        self._tls = tls
        self._idle: list[_Connection] = []
        if tls:
            tls.set_alpn_protocols(["http/1.1"])

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        url, timeout = request.url, request.extensions["timeout"]
        if url.scheme not in _PORTS or not url.raw_host or not 0 <= (url.port or 0) < 2**16:
            raise httpx.UnsupportedProtocol(url.scheme)
        origin, message = (url.scheme, url.raw_host.decode(), url.port or _PORTS[url.scheme]), _encoded(request)
        await anyio.lowlevel.checkpoint_if_cancelled()  # writing does not wait, and a request costs money
        connection = self._reuse(origin) or await self._connect(origin, timeout["connect"])
        answer = _Answer(connection, self._idle, timeout["read"])
        try:
            connection.transport.write(message)
            while not answer.status:
                await answer.receive()
        except BaseException:
            connection.close()
            raise
        answer.cut_short = answer.status >= 400 and bool(request.content)
        return httpx.Response(answer.status, headers=answer.headers, stream=answer)

    def _reuse(self, origin: Origin) -> "_Connection | None":
        for stale in [connection for connection in self._idle if not connection.is_usable()]:
            self._idle.remove(stale)
            stale.close()
        if found := next((connection for connection in self._idle[::-1] if connection.origin == origin), None):
            self._idle.remove(found)
        return found

    async def _connect(self, origin: Origin, seconds: float) -> "_Connection":
        scheme, host, port = origin
        tls = (self._tls or True) if scheme == "https" else None
        connection = _Connection(origin)
        with _failing_as(httpx.ConnectError, httpx.ConnectTimeout, seconds):
            connection.transport, _ = await asyncio.get_running_loop().create_connection(
                lambda: asyncio.StreamReaderProtocol(connection), host, port, ssl=tls, happy_eyeballs_delay=0.25
            )
        return connection

    async def aclose(self) -> None:
        while self._idle:
            self._idle.pop().close()


class _Connection(asyncio.StreamReader):
    transport: asyncio.Transport

    def __init__(self, origin: Origin) -> None:
        super().__init__()
        self.origin, self.idle_since = origin, 0.0
        self._unread = 0
        self._failure: BaseException | None = None

    def feed_data(self, data: bytes) -> None:  # type: ignore[override]
        self._unread += len(data)
        super().feed_data(data)

    def set_exception(self, exc: BaseException) -> None:
        """What came before a reset is still read: a server may refuse a large request, and hang up on the rest."""
        self._failure = exc
        self.feed_eof()

    async def receive(self) -> bytes:
        if not (data := await self.read(2**16)) and self._failure:
            raise self._failure
        self._unread -= len(data)
        return data

    def is_usable(self) -> bool:
        if self._unread or self.transport.is_closing() or time.monotonic() - self.idle_since > IDLE_SECONDS:
            return False
        poll = select.poll()  # the server may have hung up since the loop last looked
        poll.register(self.transport.get_extra_info("socket"), select.POLLIN)
        return not poll.poll(0)

    def close(self) -> None:
        self.transport.abort()


class _Answer(httpx.AsyncByteStream):
    """One response as it arrives. The parser calls the `on_` methods."""

    def __init__(self, connection: _Connection, idle: list[_Connection], patience: float) -> None:
        self._connection, self._idle, self._patience = connection, idle, patience
        self.status = self._without_body = 0
        self.headers: list[tuple[bytes, bytes]] = []
        self._body: list[bytes] = []
        self._whole = self._reusable = False
        self.cut_short = False  # the request may be, by a server that refuses it
        self._parser = HttpResponseParser(self)
        # Servers' slips that other clients forgive. They endanger only a proxy, which passes messages on.
        self._parser.set_dangerous_leniencies(
            lenient_chunked_length=True,
            lenient_headers=True,
            lenient_optional_cr_before_lf=True,
            lenient_spaces_after_chunk_size=True,
        )

    def on_header(self, name: bytes, value: bytes) -> None:
        if not self.status:
            self.headers.append((name, value.strip()))

    def on_headers_complete(self) -> None:
        if (status := self._parser.get_status_code()) < 200:  # the real answer follows
            self.headers.clear()
        self.status = self.status or (status if status >= 200 else 0)

    def on_body(self, piece: bytes) -> None:
        self._body += [] if self._whole else [piece]
        self._without_body = 0

    def on_message_begin(self) -> None:
        self._reusable = False  # for one that nobody asked for

    def on_message_complete(self) -> None:
        self._reusable = not self._whole and self._parser.should_keep_alive()
        self._whole = bool(self.status)

    async def receive(self) -> None:
        with _failing_as(httpx.ReadError, httpx.ReadTimeout, self._patience):
            data = await self._connection.receive()
        self._without_body += len(data)
        try:
            self._parser.feed_data(data)
        except (HttpParserError, HttpParserUpgrade) as error:
            self._reusable = False
            if not self._whole:
                raise httpx.RemoteProtocolError(f"its answer is not HTTP ({error})") from error
        if self._without_body > _MOST_WITHOUT_BODY:
            raise httpx.RemoteProtocolError("its headers do not end")
        if not data:
            framed = any(name.lower() in (b"content-length", b"transfer-encoding") for name, _ in self.headers)
            if framed or not self.status:
                raise httpx.RemoteProtocolError(f"it hung up {'halfway' if self.status else 'without an answer'}")
            self._whole, self._reusable = True, False

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while self._body or not self._whole:
            if pieces := self._body:
                self._body = []
                yield b"".join(pieces)
            else:
                await self.receive()

    async def aclose(self) -> None:
        del self._parser  # which refers back to this
        if self._whole and self._reusable and not self.cut_short:
            self._connection.idle_since = time.monotonic()
            self._idle.append(self._connection)
        else:
            self._connection.close()


def _encoded(request: httpx.Request) -> bytes:
    lines = [b"%b %b HTTP/1.1" % (request.method.encode(), request.url.raw_path)]
    for name, value in request.headers.raw:
        if not _NAME.fullmatch(name) or _CONTROL.search(value):
            raise httpx.LocalProtocolError("A header cannot be sent as it is.")
        lines.append(b"%b: %b" % (name, value))
    return b"\r\n".join([*lines, b"", request.content])


@contextmanager
def _failing_as(failure: type[Exception], timeout: type[Exception], seconds: float) -> Iterator[None]:
    try:
        with anyio.fail_after(seconds):
            yield
    except TimeoutError as error:
        raise timeout("") from error
    except (OSError, UnicodeError) as error:  # the second for a host's name that cannot be one
        causes = dict.fromkeys(os.strerror(int(number)) for number in _CONNECT_FAILED.findall(str(error)))
        raise failure(", ".join(causes) or str(error) or "it hung up") from error
