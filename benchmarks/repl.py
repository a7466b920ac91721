"""Times the terminal front end on a pseudo-terminal: start-up, Stop, and a long reply.

Usage: python benchmarks/repl.py [REPOSITORY]; with one, it also times `@file` completion there.
"""

import json
import os
import select
import subprocess
import sys
import tempfile
import termios
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import psutil

from duscode.testing import Harness, Raw, call

SECTION = """\
## A part

Some **prose** with `code` and a [link](https://example.invalid), long enough to wrap at the edge of the window.

- One item
- Another

```python
def double(number: int) -> int:
    return 2 * number  # twice
```

| Name | Size |
|---|--:|
| a | 1 |

"""


class Window:
    def __init__(self, master: int, process: subprocess.Popen[bytes], started: float) -> None:
        self.master, self.process, self.started = master, process, started

    def until(self, wanted: str, keys: str = "") -> float:
        """Milliseconds from typing `keys` until `wanted` is written."""
        since, seen = time.perf_counter(), b""
        os.write(self.master, keys.encode())
        while wanted.encode() not in seen:
            if not select.select([self.master], [], [], 30)[0]:
                raise TimeoutError(f"{wanted!r} did not show")
            seen = seen[-100:] + os.read(self.master, 65536)
        return 1000 * (time.perf_counter() - since)

    def age(self) -> float:
        return 1000 * (time.perf_counter() - self.started)

    def cpu(self) -> float:
        return 1000 * sum(psutil.Process(self.process.pid).cpu_times()[:2])


@contextmanager
def opened(dus: Harness, folder: Path) -> Iterator[Window]:
    master, slave = os.openpty()
    termios.tcsetwinsize(slave, (40, 100))
    command, started = [Path(sys.executable).with_name("dus"), "--mode", "auto"], time.perf_counter()
    with subprocess.Popen(command, cwd=folder, env=dus.env, stdin=slave, stdout=slave, stderr=slave) as process:
        try:
            yield Window(master, process, started)
        finally:
            process.terminate()
            os.close(master)
            os.close(slave)


def streamed(text: str, pause: float = 0) -> Raw:
    def chunks() -> Iterator[bytes]:
        for start in range(0, len(text), 20):
            time.sleep(pause)
            yield f"data: {json.dumps({'choices': [{'delta': {'content': text[start : start + 20]}}]})}\n\n".encode()
        yield b'data: {"choices": [{"delta": {}, "finish_reason": "stop"}]}\n\ndata: [DONE]\n\n'

    return Raw(chunks())


def start_up(dus: Harness) -> None:
    figures = []
    for _ in range(7):
        with opened(dus, dus.repo) as window:
            window.until("›")
            prompt = window.age()
            window.until("ж", "ж")
            echo = window.age()
            window.until("Duscode")
            figures.append((prompt, echo, window.age()))
    for title, times in zip(
        ("prompt shows", "first key echoes", "full editor"), zip(*figures, strict=True), strict=True
    ):
        print(f"{title}: {median(times):.0f} ms")


def at_work(dus: Harness) -> None:
    with opened(dus, dus.repo) as window:
        window.until("Duscode")
        for title, step in (
            ("a reply", lambda: streamed("Going on.\n" * 5000, 0.01)),
            ("a command", lambda: call("bash", command="echo Going on; sleep 60")),
        ):
            times = []
            for _ in range(5):
                dus.server.script(step())
                window.until("Going", "go\r")
                time.sleep(0.2)
                times.append(window.until("Stopped", "\x1b"))
                time.sleep(0.1)
            print(f"Esc until Stop shows, during {title}: {median(times):.0f} ms")
        for title, unit in (("Markdown", SECTION), ("one line", "All on one line. ")):
            quarter = unit * (25_000 // len(unit))
            dus.server.script(streamed("".join(f"{quarter}Quarter{number} " for number in range(4)), 0.0005))
            costs = []
            for number in range(4):
                before = window.cpu()
                took = window.until(f"Quarter{number}", "go\r" * (not number))
                costs.append(f"{took:.0f} ({window.cpu() - before:.0f})")
            print(f"100 KB of {title} in 5,000 pieces, each quarter, ms (CPU): {', '.join(costs)}")
            time.sleep(0.3)
        dus.server.script(streamed(SECTION * 400, 0.002))
        window.until("part", "go\r")
        print(f"echo while a reply streams: {median(window.until(key, key) for key in 'бвгджзи'):.0f} ms")
        print(f"memory: {psutil.Process(window.process.pid).memory_info().rss >> 20} MiB")


def completion(dus: Harness, folder: Path) -> None:
    dus.configure(repoIndex=False, lsp=False)
    with opened(dus, folder) as window:
        window.until("Duscode")
        first = window.until("❯", "@test")
        window.until("Say what", "\x03")
        print(f"@file menu: {first:.0f} ms, then {window.until('❯', '@mdl'):.0f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as root, Harness(Path(root)) as harness:
        harness.use("*")
        harness.env |= {"TERM": "xterm-256color", "DUSCODE_MODEL": "custom/scripted"}
        harness.configure(models={"custom/scripted": {"contextWindow": 4_000_000}})
        assert harness.server
        start_up(harness)
        at_work(harness)
        for repository in sys.argv[1:]:
            completion(harness, Path(repository))
