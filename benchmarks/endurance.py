"""Wears Duscode out, with every plugin: a long-lived daemon, kills, a full disk, floods and a huge repository.

Usage: python benchmarks/endurance.py [steps] [kills] [disk] [floods] [providers] [files] [SIZES]

The full sizes are `--steps 20000 --sessions 200 --kills 200 --megabytes 5000 --files 300000`. Linux only; `disk`
mounts a tmpfs, so it needs root or `unshare -rm`.
The exit status is 1 if anything was lost, torn, left behind or kept growing.
"""

import argparse
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import anyio
import psutil
from drivers import start_daemon

from duscode.client import open_session
from duscode.testing import Harness, Raw, call

LANES = 4  # sessions at once, in two projects
faults = []


def expect(holds, fault):
    if not holds:
        faults.append(fault)
        print(f"FAULT: {fault}", flush=True)


def module(number):
    lines = [f"def work_{number}_{n}(value):\n    return value + {n}\n\n" for n in range(30)]
    return f"STATE = 0\n\n\n{''.join(lines)}"


@contextmanager
def scene(root):
    with Harness(root) as dus:
        dus.use("*")
        dus.configure(model="custom/scripted", mode="auto", retries=0, checks=["true"])
        dus.configure(prices={"custom/scripted": {"input": 1, "output": 2}})
        for number in range(40):
            dus.write(f"app/m{number}.py", module(number))
        dus.commit()
        dus.server  # noqa: B018
        yield dus


def answering(dus, step, pick=max):
    """`step` is given a task's name and how many of its steps have gone. Side requests get a few words."""
    taken = Counter()

    def model(request):
        dus.server.requests.clear()
        if b'"tools"' not in request.body or not (names := re.findall(rb"Job-(\d+)", request.body)):
            return "A summary."
        taken[name := pick([int(name) for name in names])] += 1
        return step(name, taken[name] - 1, request)

    dus.server.otherwise = model
    return taken


def holdings(pid):
    process, watches = psutil.Process(pid), 0
    for info in Path(f"/proc/{pid}/fdinfo").iterdir():
        with suppress(OSError):
            watches += info.read_text().count("inotify wd:")
    return {
        "MiB": process.memory_info().rss >> 20,
        "open files": process.num_fds(),
        "watches": watches,
        "threads": process.num_threads(),
        "processes": len(process.children(recursive=True)),
    }


def cap(limits):
    """Ends this benchmark's own processes when one is too large, or the time is up."""
    deadline = time.monotonic() + 60 * limits.minutes
    while True:
        time.sleep(1)
        with suppress(psutil.Error):
            children = psutil.Process().children(recursive=True)
            large = [child for child in children if child.memory_info().rss >> 20 > limits.memory]
            if large or time.monotonic() > deadline:
                expect(False, f"over {limits.memory} MiB: {large[0].cmdline()}" if large else "out of time")
                for child in children:
                    child.kill()


def steps(root, sizes):
    each = sizes.steps // sizes.sessions

    def step(name, n, request):
        path = f"app/m{(name + n) % 40}.py"
        turn = [
            call("read_file", path=path, offset=n % 50 + 1, limit=20),
            call("grep", pattern=f"work_{n % 40}_{name % 30}\\b"),
            call("write_file", path=f"app/new{name}.py", content=f"STATE = {n}\n", reason="Work"),
            call("edit_file", path=f"app/new{name}.py", old_text=f"= {n - 1}", new_text=f"= {n}", reason="Work"),
            call("bash", command=f"echo {name} {n} > out{name % LANES}.txt; echo {n}", reason="Work"),
            call("find_symbol", name=f"work_{n % 40}_{name % 30}"),
            call("glob", pattern=f"app/m{n % 40}*"),
        ]
        return "Done." if n >= each - 1 else turn[n % len(turn)]

    async def session(name):
        async with open_session(projects[name % 2], daemon=True, env=dus.env) as conversation:
            report = await conversation.run(f"Job-{name}: work on the app")
        expect(report.outcome == "done", f"session {name} ended as {report.outcome}: {report.reason}")

    async def together(names):
        async with anyio.create_task_group() as group:
            for name in names:
                group.start_soon(session, name)

    with scene(root) as dus:
        dus.git("clone", "--quiet", ".", str(root / "second"))
        taken = answering(dus, step, pick=lambda names: names[0])  # later ones are those of its neighbours
        projects, daemon, seen = [dus.repo, root / "second"], start_daemon(dus), []
        rounds = [range(at, min(at + LANES, sizes.sessions)) for at in range(0, sizes.sessions, LANES)]
        spent = done = 0
        for number, names in enumerate(rounds, 1):
            anyio.run(together, names)
            time.sleep(0.2)
            seen.append(holdings(daemon.pid))
            if number % max(1, len(rounds) // 10) == 0:
                cpu = sum(psutil.Process(daemon.pid).cpu_times()[:2])
                pace = f"{1000 * (cpu - spent) / (taken.total() - done):.1f} ms of CPU a step"
                spent, done = cpu, taken.total()
                held = ", ".join(f"{count} {what}" for what, count in seen[-1].items())
                print(f"After {done:,} steps in {names[-1] + 1} sessions: {held}; {pace}", flush=True)
        for what in seen[0]:
            half, end = (max(one[what] for one in part) for part in (seen[: len(seen) // 2 + 1], seen[-2:]))
            expect(end <= 1.1 * half + 4, f"{what} grew from {half} to {end} in the second half")
        daemon.terminate()
        daemon.wait()


def large_text(version):
    return f"version {version}\n" + f"a line of version {version} {'.' * 100}\n" * 300


def rewriting(name, n, request):
    """Never ends, and leaves each file as one whole `large_text`. Checks that the conversation is sound."""
    messages = request.json["messages"]
    asked = [one["id"] for message in messages for one in message.get("tool_calls") or ()]
    expect(asked == [m["tool_call_id"] for m in messages if m["role"] == "tool"], f"a call of {name} has no result")
    path, version = f"data/f{n // 4 % 3}.txt", 1000 * name + n
    old, new = (f"version {number}" for number in (version - 1, version))
    return [
        call("read_file", path=path, limit=n + 1),
        call("write_file", path=path, content=large_text(version), reason="Work"),
        call("edit_file", path=path, old_text=old, new_text=new, replace_all=True, reason="Work"),
        call("bash", command=f"echo {version}", reason="Work"),
    ][n % 4]


def inspect(dus, when):
    """What the user owns is whole, and nothing lies about in their repository."""
    for file in (dus.repo / "data").glob("f?.txt"):
        text = file.read_text()
        expect(text and text == large_text(text.split()[1]), f"{file.name} is torn {when}")
    for file in (dus.home / ".duscode").glob("*.json"):
        try:
            json.loads(file.read_text())
        except ValueError:
            expect(False, f"{file.name} is torn {when}")
    status = dus.git("--no-optional-locks", "status", "--porcelain", "--untracked-files=all").splitlines()
    for line in status:
        expect(re.fullmatch(r" M data/f\d.txt", line), f"git status shows '{line}' {when}")
        if line.startswith("??"):
            (dus.repo / line[3:]).unlink()
    for lock in (dus.repo / ".git").rglob("*.lock"):
        expect("duscode" in str(lock.relative_to(dus.repo)), f"{lock} blocks git {when}")


def with_data(dus):
    for number in range(3):
        dus.write(f"data/f{number}.txt", large_text(0))
    dus.commit()


def resumes(dus, session, when):
    dus.server.otherwise = "Done."
    ran = dus.cli("run", "-s", session, "Finish")
    expect(ran.returncode == 0, f"session {session} does not resume {when}: {ran.stderr}")


def kills(root, sizes):
    """Of `dus run`, of the daemon, of an undo and of a change to the settings."""
    chance, hit = random.Random(sizes.seed), Counter()
    with scene(root) as dus:
        with_data(dus)
        sessions = [dus.cli("new").stdout.strip() for _ in range(max(1, sizes.kills // 10))]
        taken, name, seconds = answering(dus, rewriting), 0, {"undo": 0.5, "config": 0.3}
        while hit.total() < sizes.kills:
            name += 1
            kind = chance.choice(["run"] * 4 + ["daemon"] * 2 + ["undo", "config"])
            session = chance.choice(sessions)
            if kind in seconds:
                words = ["undo", "--yes", "--force"] if kind == "undo" else ["config", "set", "maxTurns", f"{name}000"]
                victim = client = dus.spawn(*words, stdout=subprocess.DEVNULL)
                with suppress(subprocess.TimeoutExpired):  # its work comes last, so aim near its end
                    victim.wait(seconds[kind] * chance.uniform(0.8, 1))
                seconds[kind] *= 1.1 if victim.returncode is None else 0.85
            else:
                daemon = start_daemon(dus) if kind == "daemon" else None
                client = dus.spawn("send" if daemon else "run", "-s", session, f"Job-{name}: rewrite the data")
                victim, wanted = daemon or client, chance.randrange(10)
                while taken[name] < wanted and client.poll() is None:
                    time.sleep(0.001)
                time.sleep(chance.uniform(0, 0.02 if wanted else 0.3))
                if client.poll() is not None:
                    expect(False, f"session {session} did not go on: {client.stderr.read()}")
            hit[kind] += victim.poll() is None
            victim.kill()
            victim.wait()
            client.wait()
            inspect(dus, f"after kill {name}, of {kind}")
        for session in sessions:
            resumes(dus, session, "at the end")
        dus.git("fsck", "--no-dangling", "--no-progress")
        left = [process for process in psutil.process_iter(["cwd"]) if str(root) in (process.info["cwd"] or "")]
        expect(not left, f"processes were left: {left}")
        print(f"{hit.total()} kills {dict(hit)} in {taken.total():,} steps; {len(sessions)} sessions were resumed")


def disk(root, sizes):
    """The home folder and the repository share a disk that fills up at a random step, to a random last few pages."""
    chance, endings = random.Random(sizes.seed), Counter()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=48m", "tmpfs", root], check=True)

    def fill(pages):
        with suppress(OSError), (root / "ballast").open("ab", buffering=0) as file:
            while file.write(bytes(2**20)):
                pass
        os.truncate(root / "ballast", max(0, (root / "ballast").stat().st_size - 4096 * pages))

    def step(name, n, request):
        if n == moment:
            fill(chance.choice([0, 0, 1, 4, 12, 30]))
        return rewriting(name, n, request) if n < 12 else "Done."

    try:
        with tempfile.TemporaryDirectory() as roomy, scene(root) as dus:
            with_data(dus)
            (state := dus.home / ".local/state/duscode").mkdir(parents=True)
            (state / "crashes.log").symlink_to(Path(roomy, "crashes.log"))  # so that they can be read
            for name in range(max(4, sizes.kills // 10)):
                session, moment = dus.cli("new").stdout.strip(), chance.randrange(-2, 9)
                daemon = start_daemon(dus) if name % 2 else None
                answering(dus, step)
                if moment < 0:
                    fill(0)
                runs = [dus.cli("send" if daemon else "run", "-s", session, f"Job-{name}: rewrite the data")]
                endings[runs[0].returncode] += 1
                fill(0)
                for words in (["config", "set", "maxTurns", "99"], ["undo", "--yes"], ["sessions"]):
                    runs.append(dus.cli(*words))
                for ran in runs:
                    said = ran.stdout + ran.stderr
                    clear = not ran.returncode or re.search("space|full|Nothing to undo", said, re.IGNORECASE)
                    expect(clear and not re.search(r"Traceback|Error\b|crash", said), f"{ran.args} said: {said}")
                (root / "ballast").unlink()
                inspect(dus, f"after full disk {name}")
                resumes(dus, session, f"after full disk {name}")
                if daemon:
                    expect(dus.cli("send", "-s", session, "Again").returncode == 0, "the daemon did not recover")
                    daemon.terminate()
                    daemon.wait()
            dus.git("fsck", "--no-dangling", "--no-progress")
            print(f"{endings.total()} full disks; tasks by exit status: {dict(endings)}")
    finally:
        subprocess.run(["umount", "--lazy", root], check=True)


def timed(dus, *words, status=0, daemon=None):
    """Prints the time, the peak memory of `dus` or its daemon, and the start of what it said. Returns when it began."""
    started, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile("w+") as errors:
        process = dus.spawn(*words, stdout=subprocess.DEVNULL, stderr=errors)
        while process.poll() is None:
            with suppress(OSError, TypeError):
                usage = Path(f"/proc/{(daemon or process).pid}/status").read_text()
                peak = int(re.search(r"VmHWM:\s*(\d+)", usage)[1]) >> 10
            time.sleep(0.02)
        errors.seek(0)
        said = [line[:160] for line in errors if not line.startswith(("Estimate", "●", " "))][:6]
    print(f"dus {' '.join(words)}: {time.perf_counter() - started:.1f} s, {peak} MiB", flush=True)
    print("".join(f"    {line.rstrip()}\n" for line in said), end="")
    expect(process.returncode == status, f"dus {words[0]} ended with {process.returncode}")
    return started


def floods(root, sizes):
    """Each goes through `dus run` and through the daemon. What the model was told is printed too."""
    flood, large, line = sizes.megabytes * 10**6, sizes.megabytes * 400_000, sizes.megabytes * 10_000
    edit = partial(call, "edit_file", old_text="needle", new_text="thread", reason="Work")
    trials = {
        f"{flood:,} bytes of output": [call("bash", command=f"yes 'a line of output' | head -c {flood}")],
        "the same on one line": [call("bash", command=f"tr '\\0' x < /dev/zero | head -c {flood}")],
    }
    for what, path in ((f"a file of {large:,} bytes", "large.py"), (f"a line of {line:,} bytes", "line.py")):
        reads = [
            call("read_file", path=path),
            call("read_file", path=path, offset=10**7),
            call("grep", pattern="needle"),
        ]
        trials[what] = [*reads, edit(path=path), call("bash", command=f"sh -c 'echo >> {path}; cat {path}'")]
        trials[f"mentioning @{path}"] = []
    with scene(root) as dus:
        subprocess.run(
            f"yes 'value = 1' | head -c {large} > large.py; echo needle >> large.py", shell=True, cwd=dus.repo
        )
        dus.write("line.py", "x" * line + "needle\n")
        for verb in ("run", "send"):
            daemon = start_daemon(dus) if verb == "send" else None
            for what, script in trials.items():
                dus.server.script(*script)
                timed(dus, verb, what, daemon=daemon)
                expect(len(dus.server.requests[-1].body) < 500_000, f"{what} flooded the conversation")
        timed(dus, "diff")
        stored = sum(file.stat().st_size for file in dus.home.rglob("*") if file.is_file())
        print(f"Kept in the home folder: {stored >> 20} MiB")


def providers(root, sizes):
    """The limits in time are set to seconds; the others are as they come."""

    def endless(piece, pause=0):
        def chunks():
            while True:
                yield piece
                time.sleep(pause)

        return lambda request: Raw(chunks())

    def delta(**fields):
        return f"data: {json.dumps({'choices': [{'delta': fields}]})}\n\n".encode()

    arguments = [{"index": 0, "id": "a", "function": {"name": "bash", "arguments": "more "}}]
    trials = {
        "text for ever": endless(delta(content="more ") * 100),
        "reasoning for ever": endless(delta(reasoning_content="more ") * 100),
        "a call for ever": endless(delta(tool_calls=arguments) * 100),
        "one line for ever": endless(b"x" * 65536),
        "one event for ever": endless(b"data: more\n" * 8192),
        "keep-alives for ever": endless(b": ping\n\n", 0.1),
        "a trickle for ever": endless(delta(content="more "), 0.1),
        "silence": endless(b"", 60),
    }
    with scene(root) as dus:
        for what, answer in trials.items():
            limits = {"silenceSeconds": 2, "replyMinutes": 0.1 if "trickle" in what else 120}
            dus.configure(retries=4, providers={"custom": limits})
            dus.server.otherwise = answer
            timed(dus, "run", what, status=1)


def files(root, sizes):
    script = [
        call("glob", pattern="**/f77.py"),
        call("grep", pattern="work_77_3\\b"),
        call("read_file", path="app/m1.py"),
        call("edit_file", path="app/m1.py", old_text="STATE = 0", new_text="STATE = 1", reason="Work"),
        call("bash", command='sh -c "date > made-$$.txt"', reason="Work"),
        call("find_symbol", name="work_7_3"),
        "Done.",
    ]
    arrived = []

    def step(name, n, request):
        arrived.append(time.perf_counter())
        return script[min(n, len(script) - 1)]

    with scene(root) as dus:
        for number in range(sizes.files):  # few contents, so that the commit is quick
            dus.write(f"p{number // 10_000}/d{number // 100}/f{number % 100}.py", f"def work_{number % 997}_3(): ...\n")
        dus.git("config", "gc.auto", "0")
        dus.commit()
        print(f"A repository of {sizes.files:,} files", flush=True)
        answering(dus, step)
        for name in (1, 2):  # the second finds the files hashed
            arrived.clear()
            moments = [timed(dus, "run", f"Job-{name}: change the state"), *arrived, time.perf_counter()]
            for what, start, end in zip(["first request", *script], moments, moments[1:], strict=False):
                print(f"  {getattr(what, 'name', what)}: {end - start:.2f} s")
            timed(dus, "undo", "--yes")
            expect(not dus.git("status", "--porcelain"), "undo left changes")
        dus.configure(checks=["grep -q 'STATE = 0' app/m1.py"], checkRounds=0)
        timed(dus, "run", "Job-3: change the state, which fails the check", status=3)


def main():
    parts = {part.__name__: part for part in (steps, kills, disk, floods, providers, files)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    for name, usual in {"steps": 800, "sessions": 16, "kills": 10, "megabytes": 100, "files": 10_000}.items():
        parser.add_argument(f"--{name}", type=int, default=usual)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--memory", type=int, default=2048, help="MiB that any one process may take")
    parser.add_argument("--minutes", type=float, default=20, help="for the whole run")
    sizes = parser.parse_args()
    threading.Thread(target=cap, args=(sizes,), daemon=True).start()
    for name in sizes.parts or parts:
        with tempfile.TemporaryDirectory() as root:
            parts[name](Path(root), sizes)
    print(f"{len(faults)} fault(s)")
    sys.exit(bool(faults))


if __name__ == "__main__":
    main()
