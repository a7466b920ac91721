"""A scripted Chat Completions server on loopback, for tests of real `dus` processes and of providers."""

import json
import threading
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from duscode.messages import Reply
from duscode.testing.model import Step, reply


@dataclass
class Raw:
    """A response sent exactly so, one chunk at a time. A generator may wait between chunks."""

    chunks: Iterable[bytes]
    status: int = 200
    headers: dict[str, str] = field(default_factory=lambda: {"Content-Type": "text/event-stream"})

    @classmethod
    def json(cls, body: Any, status: int = 200, **headers: str) -> "Raw":
        named = {name.replace("_", "-"): value for name, value in headers.items()}
        return cls([json.dumps(body).encode()], status, {"Content-Type": "application/json", **named})


@dataclass
class Received:
    path: str
    headers: dict[str, str]
    body: bytes

    @property
    def json(self) -> Any:
        return json.loads(self.body)


class Server(ThreadingHTTPServer):
    """POSTs get the script's replies in order, then `otherwise`. GETs get what `pages` holds for the path."""

    request_queue_size = 128

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.steps: deque[Step | Raw] = deque()
        self.otherwise: Step | Raw = "Done."
        self.pages: dict[str, Any] = {}
        self.requests: list[Received] = []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def script(self, *steps: Step | Raw) -> None:
        self.steps += steps

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True
    server: Server

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self) -> None:
        page = self.server.pages.get(self.path, Raw([], 404))
        self._send(page if isinstance(page, Raw) else Raw.json(page))

    def do_POST(self) -> None:
        headers = {name.lower(): value for name, value in self.headers.items()}
        received = Received(self.path, headers, self.rfile.read(int(headers["content-length"])))
        if len(received.body) < int(headers["content-length"]):  # its sender was killed
            return
        self.server.requests.append(received)
        step: Any = self.server.steps.popleft() if self.server.steps else self.server.otherwise
        step = step(received) if callable(step) else step
        if not isinstance(step, Raw):
            step = Raw([_stream(step if isinstance(step, Reply) else reply(step), len(received.body) // 4)])
        self._send(step)

    def _send(self, raw: Raw) -> None:
        self.send_response(raw.status)
        for name, value in {**raw.headers, "Transfer-Encoding": "chunked"}.items():
            self.send_header(name, value)
        self.end_headers()
        for chunk in filter(None, raw.chunks):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, format: str, *args: Any) -> None:
        pass


def _stream(answer: Reply, tokens: int) -> bytes:
    calls = [
        {"index": index, "id": call.id, "function": {"name": call.name, "arguments": json.dumps(call.args)}}
        for index, call in enumerate(answer.calls)
    ]
    delta = {"reasoning_content": answer.thinking, "content": answer.text, "tool_calls": calls}
    chunk = {
        "choices": [{"delta": delta, "finish_reason": "tool_calls" if calls else "stop"}],
        "usage": {
            "prompt_tokens": answer.usage.input or tokens,
            "completion_tokens": answer.usage.output or 10,
        },
    }
    return f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode()
