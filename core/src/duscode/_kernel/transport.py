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


class Transport(httpx.AsyncBaseTransport):
    """Takes requests whose bodies are in memory. `connect` and `read` are the timeouts that count."""

    def __init__(self, tls: ssl.SSLContext | None) -> None:
        self._tls = tls
        self._idle: list[_Connection] = []

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        url, timeout = request.url, request.extensions["timeout"]
        if url.scheme not in _PORTS or not url.raw_host:
            raise httpx.UnsupportedProtocol(url.scheme)
        origin, message = (url.scheme, url.raw_host.decode(), url.port or _PORTS[url.scheme]), _encoded(request)
        connection = self._reuse(origin) or await self._connect(origin, timeout["connect"])
        answer = _Answer(connection, self._idle, timeout["read"])
        try:
            connection.writer.write(message)
            while not answer.status:
                await answer.receive()
        except BaseException:
            connection.close()
            raise
        return httpx.Response(answer.status, headers=answer.headers, stream=answer)

    def _reuse(self, origin: Origin) -> "_Connection | None":
        for connection in self._idle[::-1]:
            if not (usable := connection.is_usable()):
                connection.close()
            if not usable or connection.origin == origin:
                self._idle.remove(connection)
                if usable:
                    return connection
        return None

    async def _connect(self, origin: Origin, seconds: float) -> "_Connection":
        scheme, host, port = origin
        tls = (self._tls or True) if scheme == "https" else None
        with _failing_as(httpx.ConnectError, httpx.ConnectTimeout, seconds):
            return _Connection(origin, *await asyncio.open_connection(host, port, ssl=tls, happy_eyeballs_delay=0.25))

    async def aclose(self) -> None:
        while self._idle:
            self._idle.pop().close()


class _Connection:
    def __init__(self, origin: Origin, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.origin, self.reader, self.writer = origin, reader, writer
        self.idle_since = 0.0

    def is_usable(self) -> bool:
        if self.writer.is_closing() or time.monotonic() - self.idle_since > IDLE_SECONDS:
            return False
        poll = select.poll()  # the server may have hung up since the loop last looked
        poll.register(self.writer.get_extra_info("socket"), select.POLLIN)
        return not poll.poll(0)

    def close(self) -> None:
        self.writer.transport.abort()


class _Answer(httpx.AsyncByteStream):
    """One response as it arrives. The parser calls the `on_` methods."""

    def __init__(self, connection: _Connection, idle: list[_Connection], patience: float) -> None:
        self._connection, self._idle, self._patience = connection, idle, patience
        self.status = self._without_body = 0
        self.headers: list[tuple[bytes, bytes]] = []
        self._body: list[bytes] = []
        self._whole = self._reusable = False
        self._parser = HttpResponseParser(self)
        # Servers' slips that other clients forgive. They endanger only a proxy, which passes messages on.
        self._parser.set_dangerous_leniencies(
            lenient_chunked_length=True, lenient_optional_cr_before_lf=True, lenient_spaces_after_chunk_size=True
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
            data = await self._connection.reader.read(2**16)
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
        if self._whole and self._reusable:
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
    except OSError as error:
        refused = isinstance(error, ConnectionRefusedError)  # which asyncio words as "Connect call failed"
        raise failure(os.strerror(error.errno or 0) if refused else str(error)) from error
