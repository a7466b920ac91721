"""A real daemon and a real Chromium, for the window's tests, benchmark and screenshots."""

import json
import threading
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from duscode.api import Header
from duscode.testing import Raw

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@contextmanager
def chromium(path):
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path, args=QUIET) as browser:
        yield browser


def start_daemon(dus):
    process = dus.spawn("daemon")
    assert "listening" in (line := process.stderr.readline()), line
    threading.Thread(target=process.stderr.read, daemon=True).start()
    return process


def address(dus, *flags):
    printed = dus.cli("window", "address", *flags)
    assert printed.returncode == 0, printed.stderr
    return printed.stdout.strip()


def say(page, text, key="Enter"):
    box = page.get_by_role("textbox", name="Message", exact=True)
    box.fill(text)
    box.press(key)


def streamed(pieces):
    """A reply in pieces. A generator may wait between them."""

    def chunks():
        for piece in pieces:
            yield f"data: {json.dumps({'choices': [{'delta': {'content': piece}}]})}\n\n".encode()
        yield b'data: {"choices": [{"delta": {}, "finish_reason": "stop"}]}\n\ndata: [DONE]\n\n'

    return Raw(chunks())


def long_session(dus, count):
    """Stores a session of `count` messages, and returns its id."""
    header = Header(folder=str(dus.repo))
    lines = [header.model_dump_json()]
    for n in range(1, count + 1):
        answer = f"Answer {n}, with **stress** and a list:\n\n- one\n- two\n\n```python\ndef f():\n    return {n}\n```"
        fields = {"kind": "user", "text": f"Question {n}"} if n % 2 else {"kind": "reply", "text": answer}
        lines.append(json.dumps({"id": n, "parent": n - 1, "time": header.created, **fields}))
    dus.write(f"../home/.local/share/duscode/sessions/{header.id}.jsonl", "\n".join(lines) + "\n")
    return header.id
