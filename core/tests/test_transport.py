"""Raw bytes on a real socket, as servers really send them."""

import asyncio
import gzip
import random
import socket
import struct
from contextlib import asynccontextmanager

import anyio
import httpx
import pytest

from duscode._kernel.transport import Transport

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
        self.connections += 1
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
    return [await peer.ask(), await peer.ask()]


@pytest.mark.parametrize(
    ("answer", "connections"),
    [
        ([SIZED], 1),
        ([CHUNKED], 1),
        ([b"HTTP/1.1 103 Early Hints\r\nContent-Length: 0\r\n\r\n", SIZED], 1),
        ([b"HTTP/1.1 100 Continue\r\n\r\n" + OK + b"\r\nhello", HANG_UP], 2),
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
