"""The daemon's figures: `dus send` beside `dus run`, a command, Stop, and 50 sessions at once.

Usage: python benchmarks/daemon.py [REPOSITORY]   (it is copied first)
"""

import shutil
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import anyio
import psutil

from duscode.protocol import connect_to_daemon
from duscode.testing import Harness, call

DUS = str(Path(sys.executable).with_name("dus"))


def launch(dus, *words):
    """Median milliseconds to the model's request, and to the exit."""
    arrived, times = [], []
    dus.server.otherwise = lambda request: arrived.append(time.perf_counter()) or "Done."
    for _ in range(12):
        started = time.perf_counter()
        subprocess.run(
            [DUS, *words], cwd=dus.repo, env=dus.env, stdin=subprocess.DEVNULL, capture_output=True, check=True
        )
        times.append(((arrived or [started])[-1] - started, time.perf_counter() - started))
    return [1000 * statistics.median(column) for column in zip(*times[2:], strict=True)]


async def begin(dus, client):
    opened = await client.request("session/open", folder=str(dus.repo), env=dus.env, settings={"mode": "auto"})
    await client.request("session/send", session=opened["session"], text="Work")
    return opened["session"]


async def until(client, type):
    while (event := await client.events.receive())["type"] != type:
        pass
    return event


async def stop(dus):
    dus.server.otherwise, times = call("bash", command="sleep 30"), []
    for _ in range(5):
        async with connect_to_daemon(dus.env) as client:
            session = await begin(dus, client)
            await until(client, "call.started")
            await anyio.sleep(0.1)
            started = time.perf_counter()
            await client.request("session/stop", session=session)
            times.append(1000 * (time.perf_counter() - started))
    return statistics.median(times)


async def fifty(dus):
    """Each reads a file ten times. The first step waits until all have begun."""
    together = threading.Barrier(50, timeout=30)

    def model(request):
        if not (steps := sum(message["role"] == "tool" for message in request.json["messages"])):
            together.wait()
        return call("read_file", path="lines.txt", offset=steps + 1, limit=5) if steps < 10 else "Done."

    dus.server.otherwise, started = model, time.perf_counter()
    async with connect_to_daemon(dus.env) as client:
        for _ in range(50):
            await begin(dus, client)
        done = [(await until(client, "task.ended"))["outcome"] for _ in range(50)].count("done")
    return done, time.perf_counter() - started


def main():
    with tempfile.TemporaryDirectory() as root, Harness(Path(root)) as dus:
        if len(sys.argv) > 1:
            shutil.copytree(sys.argv[1], dus.repo, dirs_exist_ok=True, symlinks=True)
        dus.use("*")
        dus.configure(model="custom/scripted")
        dus.write("lines.txt", "".join(f"line {number}\n" for number in range(100)))
        print("dus run:  {:.0f} ms to the request, {:.0f} ms in all".format(*launch(dus, "run", "Hello")))
        alone = launch(dus, "sessions")[1]
        daemon = dus.spawn("daemon")
        daemon.stderr.readline()
        print("dus send: {:.0f} ms to the request, {:.0f} ms in all".format(*launch(dus, "send", "Hello")))
        print(f"dus sessions: {alone:.0f} ms alone, {launch(dus, 'sessions')[1]:.0f} ms with the daemon")
        process = psutil.Process(daemon.pid)
        print(f"The daemon holds {process.memory_info().rss >> 20} MiB")
        print(f"Stop during a command: {anyio.run(stop, dus):.0f} ms")
        before = sum(process.cpu_times()[:2])
        done, seconds = anyio.run(fifty, dus)
        cpu, memory = sum(process.cpu_times()[:2]) - before, process.memory_info().rss >> 20
        print(f"50 sessions of 11 steps: {done} done in {seconds:.1f} s, with {cpu:.1f} s of CPU and {memory} MiB")
        daemon.terminate()
        daemon.wait()


if __name__ == "__main__":
    main()
