"""Times the terminal front end on a pseudo-terminal: start-up, Stop, and a long reply.

Usage: python benchmarks/repl.py [REPOSITORY]; with one, it also times `@file` completion there.
"""

import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import psutil
from drivers import Repl

from duscode.testing import Harness, Raw, call
from tests.window import streamed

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


class Window(Repl):
    def __init__(self, dus: Harness) -> None:
        super().__init__(dus)
        self.started = time.perf_counter()
        self.launch("--mode", "auto")

    def took(self, wanted: str, keys: str = "") -> float:
        """Milliseconds from typing `keys` until `wanted` is written."""
        since = time.perf_counter()
        self.until(wanted, keys=keys)
        return 1000 * (time.perf_counter() - since)

    def age(self) -> float:
        return 1000 * (time.perf_counter() - self.started)

    def cpu(self) -> float:
        return 1000 * sum(psutil.Process(self.process.pid).cpu_times()[:2])


def slowly(text: str, pause: float = 0) -> Raw:
    return streamed(time.sleep(pause) or text[start : start + 20] for start in range(0, len(text), 20))


def start_up(dus: Harness) -> None:
    figures = []
    for _ in range(7):
        with Window(dus) as window:
            window.took("›")
            prompt = window.age()
            window.took("ж", "ж")
            echo = window.age()
            window.took("Duscode")
            figures.append((prompt, echo, window.age()))
    for title, times in zip(
        ("prompt shows", "first key echoes", "full editor"), zip(*figures, strict=True), strict=True
    ):
        print(f"{title}: {median(times):.0f} ms")


def at_work(dus: Harness) -> None:
    with Window(dus) as window:
        window.took("Duscode")
        for title, step in (
            ("a reply", lambda: slowly("Going on.\n" * 5000, 0.01)),
            ("a command", lambda: call("bash", command="echo Going on; sleep 60")),
        ):
            times = []
            for _ in range(5):
                dus.server.script(step())
                window.took("Going", "go\r")
                time.sleep(0.2)
                times.append(window.took("Stopped", "\x1b"))
                time.sleep(0.1)
            print(f"Esc until Stop shows, during {title}: {median(times):.0f} ms")
        for title, unit in (("Markdown", SECTION), ("one line", "All on one line. ")):
            quarter = unit * (25_000 // len(unit))
            dus.server.script(slowly("".join(f"{quarter}Quarter{number} " for number in range(4)), 0.0005))
            costs = []
            for number in range(4):
                before = window.cpu()
                took = window.took(f"Quarter{number}", "go\r" * (not number))
                costs.append(f"{took:.0f} ({window.cpu() - before:.0f})")
            print(f"100 KB of {title} in 5,000 pieces, each quarter, ms (CPU): {', '.join(costs)}")
            time.sleep(0.3)
        dus.server.script(slowly(SECTION * 400, 0.002))
        window.took("part", "go\r")
        print(f"echo while a reply streams: {median(window.took(key, key) for key in 'бвгджзи'):.0f} ms")
        print(f"memory: {psutil.Process(window.process.pid).memory_info().rss >> 20} MiB")


def completion(dus: Harness, folder: Path) -> None:
    dus.configure(repoIndex=False, lsp=False)
    dus.repo = folder
    with Window(dus) as window:
        window.took("Duscode")
        first = window.took("❯", "@test")
        window.took("Say what", "\x03")
        print(f"@file menu: {first:.0f} ms, then {window.took('❯', '@mdl'):.0f} ms")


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
