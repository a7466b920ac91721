"""Where `dus run` spends its time until the first request, the floor that its libraries set, and what steps cost.

Usage: python benchmarks/startup.py [REPOSITORY]. Run it with the Python of a real install, since an editable one
starts more slowly. It works on a copy, against a scripted server on loopback. Linux only. Every figure is CPU time,
the least of several runs, so a busy machine matters little.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from itertools import pairwise
from pathlib import Path
from statistics import median

from duscode.testing import call
from duscode.testing.server import Server

RUNS, STEPS = 7, 30
DUS = "from duscode.launcher import main; main()"
TASK = ["run", "--mode", "auto", "--model", "custom/scripted", "Say hello"]
#: The least that any program on these libraries does, given the same help from the launcher.
FLOOR = """
import gc, os, sys
gc.disable()
from duscode._kernel.bundle import Bundle
Bundle().install()
from duscode._kernel.postponed import postpone
from duscode._kernel.precompiled import Precompiled
postpone()
Precompiled().install()
import anyio, httpx, pluggy, pydantic
from duscode._kernel.transport import Transport

class Arguments(pydantic.BaseModel):
    path: str = pydantic.Field(description="A file")

async def main():
    request = httpx.Request("POST", os.environ["CUSTOM_BASE_URL"], json=Arguments(path="a").model_dump())
    request.extensions["timeout"] = {"connect": 9, "read": 9}
    await Transport(None).handle_async_request(request)

anyio.run(main)
"""
#: Charges each import with its own time, and prints the accounts instead of sending the request.
PROBE = """
import _frozen_importlib as machinery, _thread, os, sys
from time import thread_time as clock

spent, inner, load, own = {"(python)": clock()}, [0.0], machinery._find_and_load, _thread.get_ident()

def timed(name, *rest):
    if _thread.get_ident() != own:
        return load(name, *rest)
    inner.append(0.0)
    began = clock()
    try:
        return load(name, *rest)
    finally:
        took = clock() - began
        spent[name] = spent.get(name, 0) + took - inner.pop()
        inner[-1] += took

def loaded(name, *rest):
    module = timed(name, *rest)
    if name == "duscode._kernel.transport":
        send = module.Transport.handle_async_request

        def sending(pool, request):
            if request.method == "POST":
                spent["(work)"] = clock() - sum(spent.values())
                os.write(1, sys.modules["json"].dumps(spent).encode())
                os._exit(0)
            return send(pool, request)

        module.Transport.handle_async_request = sending
    return module

machinery._find_and_load = loaded
"""
PARTS = {
    "(python)": "Python's own start",
    "(work)": "work: settings, validators, schemas, hooks, the log",
    "duscode": "the kernel's modules and classes",
    "plugins": "the plugins' modules and classes",
    **dict.fromkeys(
        ["pydantic", "pydantic_core", "annotated_types", "typing_extensions", "typing_inspection"], "pydantic"
    ),
    **dict.fromkeys(["httpx", "httptools"], "httpx"),
    **dict.fromkeys(["anyio", "sniffio", "asyncio"], "anyio and asyncio"),
    "pluggy": "pluggy",
}


class Bench:
    def __init__(self, scratch, source):
        self.repository, self.server = scratch / "repository", Server()
        if source:
            shutil.copytree(source, self.repository, symlinks=True)
        else:
            subprocess.run(["git", "init", "-q", self.repository], check=True)
        (scratch / "home/.duscode").mkdir(parents=True)
        (scratch / "home/.duscode/config.json").write_text('{"models": {"custom/scripted": {"contextWindow": 400000}}}')
        self.env = {"PATH": os.environ["PATH"], "HOME": str(scratch / "home"), "DUSCODE_LOCAL_SERVERS": ""}
        self.env["CUSTOM_BASE_URL"] = f"{self.server.url}/v1"

    def run(self, program, words=TASK, steps=()):
        """Its output, its CPU milliseconds at each request, and what it used in all."""
        marks = []

        def marked(step):
            def answer(_):
                threads = Path(f"/proc/{process.pid}/task").glob("*/schedstat")
                marks.append(sum(int(thread.read_text().split()[0]) for thread in threads) / 1e6)
                return step

            return answer

        self.server.steps.clear()
        self.server.script(*map(marked, [*steps, "Hello."]))
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        argv = [sys.executable, "-P", "-c", program, *words]
        process = subprocess.Popen(argv, cwd=self.repository, env=self.env, **streams)
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"dus {' '.join(words)} failed.")
        return output, marks, usage

    def step(self, make):
        for number in range(STEPS):
            (self.repository / f"note{number}.txt").write_text(f"first {number}\n" + "More text.\n" * 20)
        marks = self.run(DUS, steps=map(make, range(STEPS)))[1]
        return median(later - earlier for earlier, later in pairwise(marks))


def breakdown(bench):
    runs = [json.loads(bench.run(PROBE + DUS)[0]) for _ in range(RUNS)]
    parts, plugins = Counter(), Counter()
    for name in runs[-1]:
        least, package = 1000 * min(run.get(name, 0) for run in runs), name.partition(".")[0]
        if package.startswith("duscode_"):
            plugins[package.removeprefix("duscode_")] += least
            package = "plugins"
        parts[PARTS.get(package, "the standard library, mostly for those libraries")] += least
    print("Of the time to the first request (measuring adds a little):")
    for part, least in parts.most_common():
        print(f"  {least:6.1f} ms  {part}")
    print("Slowest plugins to load:", ", ".join(f"{name} {least:.1f}" for name, least in plugins.most_common(8)))


def main():
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Path(scratch), sys.argv[1] if sys.argv[1:] else None)
        bench.run(DUS, ["map", "hello"])  # builds the index
        pairs = [(bench.run(DUS), bench.run(FLOOR)) for _ in range(RUNS)]
        print(f"Launch to first request: {min(dus[1][0] for dus, _ in pairs):.0f} ms")
        print(f"The libraries alone:     {min(floor[1][0] for _, floor in pairs):.0f} ms")
        print(f"A whole turn:            {min(dus[2].ru_utime + dus[2].ru_stime for dus, _ in pairs) * 1000:.0f} ms")
        print(f"Peak memory:             {min(dus[2].ru_maxrss for dus, _ in pairs) / 1024:.0f} MiB")
        breakdown(bench)
        steps = {
            "Read": lambda n: call("read_file", path=f"note{n}.txt"),
            "Edit": lambda n: call("edit_file", path=f"note{n}.txt", old_text=f"first {n}", new_text="edited"),
            "Shell": lambda n: call("bash", command=f"printf ran-{n}"),
        }
        for name, make in steps.items():
            print(f"{name} step, without child processes: {min(bench.step(make) for _ in range(3)):.2f} ms")


if __name__ == "__main__":
    main()
