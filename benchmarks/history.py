"""Times snapshots, undo, the list of sessions, search and resuming.

Usage: python benchmarks/history.py REPOSITORY    (a large one, such as Django; it is copied first)
"""

import random
import shutil
import statistics
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from duscode.api import Allow, Header, Reply, Result, ToolCall, Usage, User, hook
from duscode.events import TaskEnded
from duscode.messages import Fact
from duscode.testing import Harness, call

SESSIONS, STEPS = 10_000, 10_000


class Stopwatch:
    """Allows every call, and times what happens between that and its start."""

    def __init__(self):
        self.before = []

    @hook
    def permission_rules(self):
        return [lambda effect, call: Allow("a benchmark")]

    @hook(tryfirst=True)
    def before_call(self):
        self.started = time.perf_counter()

    @hook
    def on_event(self, event):
        if event.type == "call.started":
            self.before.append((time.perf_counter() - self.started) * 1000)


def timed(work, repeats=1):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append((time.perf_counter() - start) * 1000)
    return statistics.median(times)


def report(name, milliseconds):
    print(f"{name:<52}{milliseconds:9.2f} ms", flush=True)


def snapshots(dus, watch):
    files = [name for name in dus.git("ls-files").splitlines() if name.endswith(".py")][:200:10]
    dus.write("../change.sh", "".join(f"echo changed >> '{name}'\n" for name in files))
    dus.write("../idle.sh")
    taken, undone = [], []
    for _ in range(6):
        watch.before.clear()
        ran = dus.run("Change", call("bash", command="sh ../change.sh"), *[call("bash", command="sh ../idle.sh")] * 9)
        assert ran.report.files == sorted(files)
        taken.append(watch.before[0])
        undone.append(timed(lambda: dus.command("undo --yes")))
    assert not dus.git("status", "--porcelain")
    report("Snapshot, the first ever in this repository", taken[0])
    report("Snapshot", statistics.median(taken[1:]))
    report("Before each further command", statistics.median(watch.before[1:]))
    report(f"Undo of {len(files)} files", statistics.median(undone))


def write_session(dus, steps, dice, words):
    def prose(count):
        return " ".join(dice.choices(words, k=count))

    entries = [User(text=prose(30))]
    for n in range(steps):
        calls = [ToolCall(id=f"c{n}", name="bash", args={"command": prose(6)})]
        entries.append(Reply(text=prose(25), calls=calls, usage=Usage(input=1000, output=50)))
        entries.append(Result(text=prose(120), call=f"c{n}", name="bash"))
    entries.append(Fact(name="event", data=TaskEnded(outcome="done").model_dump()))
    for n, entry in enumerate(entries):
        entry.id, entry.parent = n + 1, n
    header = Header(folder=str(dus.repo))
    lines = [record.model_dump_json() for record in (header, *entries)]
    (dus.engine.places.sessions / f"{header.id}.jsonl").write_text("\n".join([*lines, ""]))
    return header.id


def sessions(dus):
    dice = random.Random(0)
    words = ["".join(dice.choices("abcdefghijklmnop", k=dice.randint(3, 9))) for _ in range(20_000)] + ["the"] * 900
    for _ in range(SESSIONS):
        write_session(dus, 5, dice, words)
    report(f"List {SESSIONS:,} sessions, building the index", timed(lambda: dus.command("sessions")))
    report(f"List {SESSIONS:,} sessions, warm", timed(lambda: dus.command("sessions"), 7))
    report("The same, the newest 100", timed(lambda: dus.command("sessions --limit 100"), 7))
    report("Search, building the index", timed(lambda: dus.command(f"sessions search {words[0]}")))
    report("Search for a rare word, warm", timed(lambda: dus.command(f"sessions search {words[1]}"), 7))
    report("Search for a word in every session, warm", timed(lambda: dus.command("sessions search the"), 7))
    with dus.spawn("daemon") as daemon:
        dus.wait_for(lambda: dus.cli("ping").returncode == 0)
        for line in ("sessions", "sessions --json", "sessions search the"):
            report(f"`dus {line}`, through the daemon", timed(partial(dus.cli, *line.split()), 7))
        daemon.terminate()
    long = write_session(dus, STEPS, dice, words)

    def resume():
        dus.session = dus.open(resume=long)
        dus.request("session/detach")

    report(f"Resume a session of {STEPS:,} steps", timed(resume, 3))


with tempfile.TemporaryDirectory() as scratch, Harness(Path(scratch).resolve()) as dus:
    shutil.rmtree(dus.repo)
    shutil.copytree(sys.argv[1], dus.repo, symlinks=True)
    dus.git("status", "--short")
    dus.use("undo", "history", "shell", "daemon")
    dus.add(watch := Stopwatch())
    snapshots(dus, watch)
    sessions(dus)
