"""A real `dus` on a real pseudo-terminal, read through a terminal emulator."""

import fcntl
import json
import os
import select
import termios
import threading
import time

import pyte
import pytest

from duscode.testing import Raw


class Pty:
    def __init__(self, dus, args, columns=80, rows=24):
        self.master, self.slave = os.openpty()
        termios.tcsetwinsize(self.slave, (rows, columns))
        self.usual_modes = termios.tcgetattr(self.slave)
        self.raw = b""
        self.emulator = pyte.HistoryScreen(columns, rows, history=10_000)
        self._stream = pyte.ByteStream(self.emulator)
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), self.slave)
        self.process = dus.spawn(
            *args, **streams, start_new_session=True, preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0)
        )

    def read(self, seconds=0.02):
        while select.select([self.master], [], [], seconds)[0]:
            self.raw += (chunk := os.read(self.master, 65536))
            self._stream.feed(chunk)
            seconds = 0

    def type(self, keys):
        rest = keys.encode()
        os.set_blocking(self.master, False)
        while rest:
            try:
                rest = rest[os.write(self.master, rest) :]
            except BlockingIOError:
                self.read()

    def enter(self, text):
        """Types a line, and presses Enter once it shows."""
        self.type(text)
        self.wait(f"› {text}".rstrip())
        self.type("\r")

    @property
    def screen(self):
        return "\n".join(line.rstrip() for line in self.emulator.display)

    @property
    def scrollback(self):
        columns = range(self.emulator.columns)
        return "\n".join("".join(row[x].data for x in columns).rstrip() for row in self.emulator.history.top)

    @property
    def text(self):
        return f"{self.scrollback}\n{self.screen}"

    def wait(self, wanted):
        deadline = time.monotonic() + 40
        while not (wanted() if callable(wanted) else wanted in self.text):
            assert time.monotonic() < deadline, f"Still waiting for {wanted!r}:\n{self.text}"
            self.read()

    def ready(self):
        self.wait("Duscode")
        return self

    def card(self):
        """Until a card takes keys."""
        self.wait("▌ ›")

    def ended(self):
        self.wait(lambda: self.process.poll() is not None)
        self.read(0)
        return self.process.returncode

    def assert_restored(self):
        assert termios.tcgetattr(self.slave) == self.usual_modes
        for mode in (b"2004", b"1004", b"2026"):
            assert self.raw.rfind(b"\x1b[?%sl" % mode) >= self.raw.rfind(b"\x1b[?%sh" % mode), mode
        assert not self.emulator.cursor.hidden
        assert pyte.modes.DECAWM in self.emulator.mode


@pytest.fixture
def terminal(dus):
    dus.use("repl", "chat", "files", "shell", "dialogue", "modes", "guards", "prompts")
    dus.env |= {"TERM": "xterm-256color", "DUSCODE_MODEL": "custom/scripted"}
    assert dus.server
    opened = []

    def start(*args, **size):
        opened.append(Pty(dus, args, **size))
        return opened[-1]

    yield start
    for pty in opened:
        pty.process.kill()
        os.close(pty.slave)
        if pty.master is not None:
            os.close(pty.master)


class Held:
    """A reply that streams its first part, and the rest once it is released."""

    def __init__(self, first, rest=""):
        self.release = (released := threading.Event()).set

        def chunks():
            yield _delta(first)
            released.wait(60)
            yield _delta(rest, "stop") + b"data: [DONE]\n\n"

        self.step = Raw(chunks())


def _delta(text, finish=None):
    return f"data: {json.dumps({'choices': [{'delta': {'content': text}, 'finish_reason': finish}]})}\n\n".encode()


@pytest.fixture
def held():
    return Held


@pytest.fixture
def said(dus):
    """The user's messages in the last request."""

    def messages():
        sent = dus.server.requests[-1].json["messages"] if dus.server.requests else []
        texts = [message["content"] for message in sent if message["role"] == "user"]
        return [text for text in texts if not str(text).startswith("<note>")]

    return messages
