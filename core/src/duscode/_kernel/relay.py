"""The thin client: offers a command to the daemon, and does its reading and writing.

The streams stay in this process, so a terminal that is stopped, full or gone holds up nobody else.
"""

import _signal  # type: ignore[import-not-found]  # `signal` would load `enum`
import errno
import os
import select

from duscode import wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from _socket import socket
    from collections.abc import Callable

PATIENCE = 10.0  # seconds for the daemon's first word
_STOPPING = (_signal.SIGINT, _signal.SIGTERM)  # not SIGHUP: work goes on when the terminal closes


def offer(path: str, argv: list[str]) -> int | str:
    """The exit status if the daemon ran the command. Otherwise why it did not, which may be empty."""
    for _ in range(3):
        if not (link := wire.dial(path, PATIENCE)):
            break
        try:
            if wire.peer(link)[0] == os.getpid():  # the daemon itself, starting afresh on the socket that it kept
                break
            if (outcome := _Relay(link).run(argv)) is not None:
                return outcome
        finally:
            link.close()
    return ""


class _Relay:
    def __init__(self, link: "socket") -> None:
        self._link = link
        self._reading = self._interrupted = False
        self._restore: Callable[[], None] | None = None
        self._lost = ""  # why standard output could not be written

    def run(self, argv: list[str]) -> int | str | None:
        """None when the daemon is restarting."""
        try:
            fields = [wire.installation(), os.getcwd(), f"{os.isatty(0):d}{os.isatty(2):d}", str(len(argv)), *argv]
            fields += [f"{name}={value}" for name, value in os.environ.items()]
            self._link.sendall(wire.RELAY)
            kind, data = self._receive()  # first, or a daemon that was only slow would run it a second time
        except TimeoutError:
            return f"The daemon did not answer within {PATIENCE:g} s. Is it suspended?"
        except (OSError, EOFError):
            return ""
        if kind != wire.READY:
            return None if kind == wire.AGAIN else data.decode()
        self._link.settimeout(None)
        usual = {number: _signal.signal(number, self._interrupt) for number in _STOPPING}
        try:
            self._send(wire.OFFER, os.fsencode("\0".join(fields)))
            return self._serve()
        except (OSError, EOFError):
            self._write(2, b"\ndus: the daemon went away. What was done so far is saved: continue with -c.\n")
            return 1
        finally:
            self._end_line()
            for number, handler in usual.items():
                _signal.signal(number, handler)

    def _serve(self) -> int | str | None:
        while True:
            if self._reading and select.select([self._link.fileno(), 0], [], [])[0] == [0]:
                self._reading = False
                self._send(wire.INPUT, _read_input())
                continue
            kind, data = self._receive()
            if kind in (wire.STDOUT, wire.STDERR):
                self._write(int(kind), data)
            elif kind == wire.READ and self._link.fileno() == 0:  # it took the place of a closed input
                self._send(wire.INPUT)
            elif kind in (wire.READ, wire.STOP_READING):
                self._reading = kind == wire.READ
            elif kind == wire.BEGIN_LINE:
                self._restore = wire.begin_line(0, hidden=bool(data))
            elif kind == wire.END_LINE:
                self._end_line()
            elif kind == wire.EXIT and self._lost:
                self._write(2, f"dus: Standard output could not be written: {self._lost}.\n".encode())
                return 1
            elif kind == wire.EXIT:
                return int(data)
            elif self._interrupted:
                return 130
            else:
                return None if kind == wire.AGAIN else data.decode()

    def _interrupt(self, *_: object) -> None:
        if self._interrupted:  # a second time: leave without waiting for the daemon
            raise KeyboardInterrupt
        self._interrupted = True
        self._send(wire.INTERRUPT)

    def _end_line(self) -> None:
        if self._restore:
            self._restore()
            self._restore = None

    def _send(self, kind: bytes, data: bytes = b"") -> None:
        usual = _signal.pthread_sigmask(_signal.SIG_BLOCK, _STOPPING)  # no frame inside another
        try:
            self._link.sendall(wire.frame(kind, data))
        except ConnectionError:
            pass  # its last frames are still to be read
        finally:
            _signal.pthread_sigmask(_signal.SIG_SETMASK, usual)

    def _receive(self) -> tuple[bytes, bytes]:
        head = self._exactly(wire.HEAD)
        return head[:1], self._exactly(int.from_bytes(head[1:]))

    def _exactly(self, size: int) -> bytes:
        data = bytearray()
        while len(data) < size:
            if not (chunk := self._link.recv(size - len(data))):
                raise EOFError
            data += chunk
        return bytes(data)

    def _write(self, stream: int, data: bytes) -> None:
        rest = memoryview(data)
        while rest and stream != self._link.fileno():
            try:
                rest = rest[os.write(stream, rest) :]
            except BlockingIOError:
                select.select([], [stream], [])
            except OSError as error:
                if stream == 1 and error.errno not in (errno.EIO, errno.EPIPE):
                    self._lost = str(error.strerror)
                if error.errno != errno.EIO and not self._interrupted:  # a reader that left, not a closed terminal
                    self._interrupt()
                return


def _read_input() -> bytes:
    try:
        return os.read(0, 2**20)
    except OSError:
        return b""
