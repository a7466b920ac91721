import json
import socket
import threading
from contextlib import ExitStack
from itertools import count

import pytest

from duscode import wire


class Wire:
    """A client that shares no code with ours: JSON lines on the socket."""

    def __init__(self, dus):
        self.dus, self.events, self._ids = dus, [], count(1)
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(60)
        wire.at_address(self.socket.connect, wire.socket_path(dus.env))
        self.lines = self.socket.makefile("rb")

    def post(self, method, **params):
        id = next(self._ids)
        self.socket.sendall(
            json.dumps({"jsonrpc": "2.0", "id": id, "method": method, "params": params}).encode() + b"\n"
        )
        return id

    def read(self):
        message = json.loads(self.lines.readline())
        self.events += [message["params"]] if "method" in message else []
        return message

    def request(self, method, **params):
        id = self.post(method, **params)
        while (message := self.read()).get("id") != id:
            pass
        assert "error" not in message, message
        return message["result"]

    def open(self, **params):
        return self.request("session/open", **{"folder": str(self.dus.repo), "env": self.dus.env, **params})

    def until(self, type, **fields):
        while not (found := [e for e in self.events if e["type"] == type and fields.items() <= e.items()]):
            self.read()
        return found[-1]

    def close(self):
        self.lines.close()
        self.socket.close()


class Daemon:
    def __init__(self, dus, stack):
        self.dus, self._stack = dus, stack

    def start(self):
        self.process = self.dus.spawn("daemon")
        assert "listening" in (line := self.process.stderr.readline()), line
        return self.process

    def client(self):
        self._stack.callback((client := Wire(self.dus)).close)
        return client

    def status(self):
        return self.client().request("daemon/status")

    def gate(self, step):
        """A reply that the model gives only once `opened` is set."""

        def held(request):
            held.reached.set()
            held.opened.wait(60)
            return step

        held.reached, held.opened = threading.Event(), threading.Event()
        self._stack.callback(held.opened.set)
        return held


@pytest.fixture
def idle(dus):
    """Everything is set up for a daemon, which is not yet started."""
    dus.use("daemon", "headless", "steering", "chat", "dialogue", "files", "guards", "modes", "shell")
    dus.configure(model="custom/scripted", retries=0)
    dus.server  # noqa: B018
    with ExitStack() as stack:
        yield Daemon(dus, stack)


@pytest.fixture
def daemon(idle):
    idle.start()
    return idle
