"""Raw bytes on a real socket, as servers really send them."""

import asyncio
import gzip
import random
import socket
import ssl
import struct
from contextlib import asynccontextmanager
from types import SimpleNamespace

import anyio
import httpx
import pytest

from duscode._kernel.transport import Transport
from duscode.http import get_json
from duscode.providers import ProviderError

OK = b"HTTP/1.1 200 OK\r\n"
SIZED = OK + b"Content-Length: 5\r\n\r\nhello"
CHUNKED = OK + b"Transfer-Encoding: chunked\r\n\r\n2\r\nhe\r\n3;note=1\r\nllo\r\n0\r\nTrailer: x\r\n\r\n"
ZIPPED = gzip.compress(b"hello")
HANG_UP, RESET, WAIT = "hang up", "reset", "wait"


class Peer:
    """Answers each request with the next script: pieces to send, and things to do."""

    def __init__(self, scripts):
        self.scripts, self.requests, self.connections = list(scripts), [], 0
        self.transport, self.hung_up = Transport(None), anyio.Event()

    async def serve(self, reader, writer):
        self.connections, self.writer = self.connections + 1, writer
        try:
            while True:
                head = await reader.readuntil(b"\r\n\r\n")
                length = int(head.lower().partition(b"content-length: ")[2].partition(b"\r")[0] or 0)
                self.requests.append(head + await reader.readexactly(length))
                for piece in self.scripts.pop(0):
                    if piece == RESET:
                        linger = struct.pack("ii", 1, 0)
                        writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
                    if piece in (HANG_UP, RESET):
                        return
                    if piece == WAIT:
                        await reader.read()
                        return
                    writer.write(piece)
                    await writer.drain()
                    await asyncio.sleep(0)
        except (asyncio.IncompleteReadError, ConnectionError):
            pass
        finally:
            writer.close()
            with anyio.CancelScope(shield=True):
                await asyncio.gather(writer.wait_closed(), return_exceptions=True)
            self.hung_up.set()

    async def open(self, seconds=30, **options):
        timeout = {"connect": 30, "read": seconds}
        return await self.transport.handle_async_request(
            httpx.Request("POST", self.url, extensions={"timeout": timeout}, **options)
        )

    async def ask(self, **options):
        response = await self.open(**options)
        try:
            return await response.aread()
        finally:
            await response.aclose()


def talk(conversation, *scripts):
    @asynccontextmanager
    async def listening(peer):
        server = await asyncio.start_server(peer.serve, "127.0.0.1", 0)
        peer.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/a b?c=é"
        try:
            yield
        finally:
            await peer.transport.aclose()
            server.close()

    async def main():
        async with listening(peer := Peer(scripts)):
            return await conversation(peer), peer

    return anyio.run(main)


async def twice(peer):
    return [await peer.ask(content=b"{}"), await peer.ask(content=b"{}")]


@pytest.mark.parametrize(
    ("answer", "connections"),
    [
        ([SIZED], 1),
        ([CHUNKED], 1),
        ([b"HTTP/1.1 103 Early Hints\r\nContent-Length: 0\r\n\r\n", SIZED], 1),
        ([b"HTTP/1.1 100 Continue\r\n\r\n" + OK + b"\r\nhello", HANG_UP], 2),
        ([SIZED.replace(OK, OK + b"Folded: a\r\n b\r\nOdd: \x01\xff\r\n")], 1),
        ([SIZED.replace(b"200 OK", b"413 Too Large"), WAIT], 2),
        ([b"HTTP/1.1 200\nContent-Length: 5\n\nhello"], 1),
        ([CHUNKED.replace(OK, OK + b"Content-Length: 99\r\n")], 1),
        ([OK + b"Content-Encoding: gzip\r\nContent-Length: %d\r\n\r\n%b" % (len(ZIPPED), ZIPPED)], 1),
        ([b"HTTP/1.0 200 OK\r\n\r\nhel", b"lo", HANG_UP], 2),
        ([SIZED.replace(OK, OK + b"Connection: close\r\n"), WAIT], 2),
        ([SIZED + b"surplus", WAIT], 2),
        ([SIZED + SIZED, WAIT], 2),
    ],
)
def test_every_framing_gives_the_body_and_keeps_only_a_clean_connection(answer, connections):
    bodies, peer = talk(twice, answer, answer)
    assert (bodies, peer.connections) == ([b"hello"] * 2, connections)


@pytest.mark.parametrize("seed", range(20))
def test_an_answer_may_be_split_anywhere(seed):
    answer = b"HTTP/1.1 100 Continue\r\n\r\n" + (CHUNKED if seed % 2 else SIZED)
    cuts = sorted(random.Random(seed).sample(range(1, len(answer)), 12))
    pieces = [answer[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
    bodies, peer = talk(twice, pieces, pieces)
    assert (bodies, peer.connections) == ([b"hello"] * 2, 1)


def test_a_large_request_arrives_whole_under_an_encoded_path():
    content = random.Random(1).randbytes(5_000_000)
    _, peer = talk(lambda peer: peer.ask(content=content, headers={"x-key": "k"}), [SIZED])
    head, _, body = peer.requests[0].partition(b"\r\n\r\n")
    assert head.startswith(b"POST /a%20b?c=%C3%A9 HTTP/1.1\r\nHost: 127.0.0.1:")
    assert b"\r\nx-key: k" in head
    assert body == content


def test_a_connection_that_the_server_closed_meanwhile_is_not_used():
    async def after_a_hang_up(peer):
        await peer.ask()
        await peer.hung_up.wait()
        return await peer.ask()

    body, peer = talk(after_a_hang_up, [SIZED, HANG_UP], [SIZED])
    assert (body, peer.connections) == (b"hello", 2)


def test_an_answer_that_is_given_up_ends_its_connection():
    async def give_up(peer):
        await (await peer.open()).aclose()
        await peer.hung_up.wait()
        return await peer.ask()

    assert talk(give_up, [SIZED[:-2], WAIT], [SIZED])[0] == b"hello"


@pytest.mark.parametrize(
    ("answer", "error", "words"),
    [
        ([HANG_UP], httpx.RemoteProtocolError, "without an answer"),
        ([SIZED[:-2], HANG_UP], httpx.RemoteProtocolError, "halfway"),
        ([CHUNKED[:-20], HANG_UP], httpx.RemoteProtocolError, "halfway"),
        ([b"SSH-2.0-OpenSSH\r\n", WAIT], httpx.RemoteProtocolError, "not HTTP"),
        ([OK, *[b"A: " + b"b" * 60_000 + b"\r\n"] * 6, WAIT], httpx.RemoteProtocolError, "headers do not end"),
        ([RESET], httpx.ReadError, "reset"),
    ],
)
def test_a_broken_answer_is_an_error(answer, error, words):
    with pytest.raises(error, match=words):
        talk(Peer.ask, answer)


def test_silence_is_a_timeout():
    with pytest.raises(httpx.ReadTimeout):
        talk(lambda peer: peer.ask(seconds=0.05), [WAIT])


@pytest.mark.parametrize("headers", [{"x-key": "k\r\nx-admin: 1"}, {"x-key": "k\n"}, {"x: y": "k"}, {"": "k"}])
def test_a_header_cannot_add_another(headers):
    async def refused(peer):
        with pytest.raises(httpx.LocalProtocolError):
            await peer.ask(headers=headers)

    assert talk(refused)[1].connections == 0


async def until(condition):
    while not condition():
        await anyio.sleep(0.001)


def test_what_a_server_says_on_an_idle_connection_is_not_the_next_answer():
    async def after_a_remark(peer):
        await peer.ask()
        peer.writer.write(b"HTTP/1.1 408 Timeout\r\nContent-Length: 0\r\n\r\n")
        await until(lambda: peer.transport._idle[0]._unread)
        return await peer.ask()

    assert talk(after_a_remark, [SIZED], [SIZED])[0] == b"hello"


def test_what_came_before_a_reset_is_read():
    async def read_late(peer):
        response = await peer.open()
        connection = response.stream._connection
        peer.writer.write(b"hello")
        await until(lambda: connection._unread)
        peer.writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        peer.writer.close()
        await until(lambda: connection._failure)
        return await response.aread()

    assert talk(read_late, [SIZED[:-5], WAIT])[0] == b"hello"


def test_old_connections_are_closed_while_a_newer_one_is_in_use():
    async def after_a_burst(peer):
        for response in [await peer.open(), await peer.open()]:
            await response.aread()
        peer.transport._idle[0].idle_since -= 3600
        await peer.ask()
        return len(peer.transport._idle)

    assert talk(after_a_burst, *[[SIZED]] * 3)[0] == 1


def test_nothing_is_sent_after_a_stop():
    async def stopped(peer):
        await peer.ask()
        with anyio.CancelScope() as scope:
            scope.cancel()
            await peer.ask()
        await peer.ask()

    peer = talk(stopped, *[[SIZED]] * 3)[1]
    assert (len(peer.requests), peer.connections) == (2, 1)


@pytest.mark.parametrize(
    ("place", "error", "words"),
    [
        ("localhost:{port}", httpx.ConnectError, "^(?!.*Errno).*Connection refused"),
        ("127.0.0.1:99999", httpx.UnsupportedProtocol, "http"),
        ("a..invalid", httpx.ConnectError, "label empty"),
    ],
)
def test_a_place_that_cannot_be_reached_is_a_plain_error(monkeypatch, place, error, words):
    resolve = socket.getaddrinfo

    def two_addresses(host, *rest):
        return [resolve(host.replace("localhost", address), *rest)[0] for address in ("127.0.0.1", "::ffff:127.0.0.1")]

    monkeypatch.setattr(socket, "getaddrinfo", two_addresses)

    async def elsewhere(peer):
        with socket.socket() as deaf:
            deaf.bind(("127.0.0.1", 0))
            peer.url = "http://" + place.format(port=deaf.getsockname()[1])
            await peer.ask()

    with pytest.raises(error, match=words):
        talk(elsewhere)


def test_the_handshake_names_the_protocol_and_a_hang_up_in_it_is_no_timeout():
    async def main():
        async def hang_up(reader, writer):
            hello.append(await reader.readexactly(int.from_bytes((await reader.readexactly(5))[3:])))
            writer.close()

        async with await asyncio.start_server(hang_up, "127.0.0.1", 0) as server:
            peer = Peer([])
            peer.transport = Transport(ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
            peer.url = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}"
            with pytest.raises(httpx.ConnectError, match="it hung up"):
                await peer.ask()

    hello = []
    anyio.run(main)
    assert b"http/1.1" in hello[0]


def test_a_refusal_whose_body_breaks_off_is_still_that_refusal():
    async def refused(peer):
        engine = SimpleNamespace(state=lambda kind, make: kind())
        with pytest.raises(ProviderError) as caught:
            await get_json(SimpleNamespace(engine=engine, env={}), peer.url, {})
        return str(caught.value)

    message, _ = talk(refused, [SIZED.replace(b"200 OK", b"401 No")[:-2], HANG_UP])
    assert "401" in message and "broke" not in message
