"""Bounds text as it arrives: the head and the tail stay in memory, and the whole goes to a file."""

import codecs
import os
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from duscode._kernel.redaction import RedactedStream

if TYPE_CHECKING:
    from duscode._kernel.session import Session

MAX_BYTES = 32 * 1024
MAX_LINES = 2000
MAX_FILE_BYTES = 256 * 2**20
_KEPT_SECONDS = 14 * 86400
_ROOM_BYTES, _ROOM_LINES = 600, 8  # for the line that marks the gap, and for what a tool adds at the end


class Capture:
    def __init__(self, session: "Session", limit: int = 0, listener: Callable[[str], None] | None = None) -> None:
        self._session, self._listener = session, listener
        self._limit = limit or session.result_limit
        self._max_lines = max(MAX_LINES, MAX_LINES * self._limit // MAX_BYTES)
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._stream = RedactedStream(session.redactor)
        self._reset()

    def _reset(self) -> None:
        self._head = self._tail = b""
        self._size = self._lines = self._stored = 0
        self._file: BinaryIO | None = None
        self.path: Path | None = None  # set once the text is too long to give whole

    def write(self, piece: bytes | str) -> None:
        self._add(self._stream.feed(piece if isinstance(piece, str) else self._decoder.decode(piece)))

    def flush(self) -> None:
        """No more will come, so what was held back as a possible secret is none."""
        self._add(self._stream.feed(self._decoder.decode(b"", True)) + self._stream.finish())

    def finish(self) -> str:
        self.flush()
        return self.take()

    def take(self) -> str:
        """What was written since the last `take`."""
        if self._file:
            self._file.close()
        text = self._render()
        self._reset()
        return text

    def _render(self) -> str:
        if not self.path:
            return self._head.decode()
        size, lines = (self._limit - _ROOM_BYTES) // 2, (self._max_lines - _ROOM_LINES) // 2
        head = b"\n".join(self._head[:size].split(b"\n")[:lines])
        tail = b"\n".join(self._tail[-size:].split(b"\n")[-lines:])
        whole = "The whole output is" if self._stored == self._size else f"The first {self._stored:,} bytes are"
        missing = self._size - len(head) - len(tail)
        gap = f"[{missing:,} bytes left out of {self._lines:,} lines. {whole} in {self.path}]"
        return f"{head.decode(errors='ignore')}\n{gap}\n{tail.decode(errors='ignore')}"

    def _add(self, text: str) -> None:
        if not text:
            return
        if self._listener:
            self._listener(text)
        data = text.encode()
        self._size += len(data)
        self._lines += data.count(b"\n")
        if not self.path:
            data = self._head = self._head + data
            if self._size <= self._limit and self._lines <= self._max_lines:
                return
            self._head = data[: self._limit]
            self._open_file()
        self._tail = (self._tail + data)[-self._limit :]
        if self._file and self._stored < MAX_FILE_BYTES:
            try:
                self._stored += self._file.write(data)
            except OSError:  # a full disk costs the middle of the output, not the step
                self._file.close()
                self._file = None

    def _open_file(self) -> None:
        folder = self._session.output_folder
        self.path = folder / f"{os.urandom(4).hex()}.txt"
        with suppress(OSError):
            if not folder.exists():
                folder.mkdir(0o700, parents=True)
                for other in folder.parent.iterdir():
                    if other.stat().st_mtime < time.time() - _KEPT_SECONDS:
                        shutil.rmtree(other, ignore_errors=True)
            self._file = self.path.open("wb", buffering=0)


def capped(session: "Session", text: str, limit: int = 0) -> str:
    capture = Capture(session, limit)
    capture.write(text)
    return capture.finish()
