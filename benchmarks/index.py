"""Times the index on a copy of a git repository: index.py REPOSITORY [--aider PYTHON] [--times 10]"""

import argparse
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from duscode.contracts import Index
from duscode.testing import Harness

REQUESTS = [
    "Fix the redirect after login",
    "Cookies are lost when a session is copied",
    "Wrong encoding of headers with non-ASCII characters\n"
    + "When a response has a header whose value holds an accent, reading it raises an error instead of giving the "
    "decoded text. It happens with the default settings, on every version that I tried, and only when the request "
    "went through a proxy. The cache stores the raw bytes, so a second request for the same URL fails as well.\n"
    "```\nresponse = client.get(url, headers={'Accept-Language': 'fr'})\nprint(response.headers['Location'])\n```\n"
    "UnicodeDecodeError: 'ascii' codec can't decode byte 0xc3 in position 4: ordinal not in range(128)",
]
AIDER = """
import subprocess, sys, time
from aider.io import InputOutput
from aider.repomap import RepoMap

class Model:
    def token_count(self, text):
        return len(text) // 4

files = [f"{sys.argv[1]}/{name}" for name in subprocess.check_output(["git", "ls-files"], text=True).splitlines()]
repo_map = RepoMap(2048, sys.argv[1], Model(), InputOutput(pretty=False, yes=True), refresh="always")
for words in ({"redirect", "login"}, {"cookies", "session"}):
    start = time.perf_counter()
    assert repo_map.get_repo_map([], files, mentioned_idents=words)
    print("seconds", time.perf_counter() - start)
"""


def timed(function, *args):
    start = time.perf_counter()
    function(*args)
    return time.perf_counter() - start


def memory(process):
    """MiB of a process and all its descendants, with shared pages counted once."""
    total = 0
    for each in [process, *process.children(recursive=True)]:
        with suppress(psutil.Error):
            total += each.memory_full_info().pss
    return total / 2**20


def first_index(dus):
    before, start, peak = os.times(), time.perf_counter(), 0
    process = dus.spawn("index")
    while process.poll() is None:
        with suppress(psutil.Error, subprocess.TimeoutExpired):
            peak = max(peak, memory(psutil.Process(process.pid)))
            process.wait(0.25)
    assert process.returncode == 0, process.stderr.read()
    seconds, cpu = time.perf_counter() - start, sum(os.times()[2:4]) - sum(before[2:4])
    print(f"first index: {seconds:.2f} s, {cpu:.2f} s of CPU, at most {peak:.0f} MiB")
    print(f"on disk: {(dus.repo / '.duscode/index/main.db').stat().st_size / 2**20:.0f} MiB")
    return seconds


def while_open(dus):
    from duscode_index.briefing import draw
    from duscode_index.keeper import Keeper

    dus.run("Hello", repoIndex=False)
    without = memory(psutil.Process())
    dus.run(REQUESTS[0], repoIndex=True)
    keeper = dus.do(Keeper.of, dus.session)
    time.sleep(4)  # until the watcher has started
    print(f"a look at every file: {1000 * min(timed(dus.command, 'map') for _ in range(3)):.0f} ms")
    for request in REQUESTS:
        drawing = [timed(dus.do, keeper.read, lambda s, r=request: draw(dus.session, s, r, 2000)) for _ in range(7)]
        print(f"a map for {len(request.split())} words: {1000 * statistics.median(drawing):.1f} ms")
    sources, times = dus.git("ls-files", "*.py", "*.ts", "*.go").splitlines(), []
    for path in random.Random(1).choices(sources, k=60):
        with (dus.repo / path).open("a") as file:
            file.write(f"\nadded_{len(times)} = 1\n")
        times.append(timed(lambda path=path: (dus.do(keeper.edited, [path]), dus.do(keeper.settle, 60))))
    times.sort()
    print(f"a changed file: median {1000 * times[30]:.1f} ms, 90% {1000 * times[54]:.1f}, most {1000 * times[-1]:.1f}")
    assert dus.do(dus.session.service(Index).ready, 60)
    print(f"added to a long-running process, with its indexer: {memory(psutil.Process()) - without:.0f} MiB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repository", type=Path)
    parser.add_argument("--aider", help="a Python in which aider is installed, to time its map too")
    parser.add_argument("--times", type=int, default=1, help="index this many copies side by side")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, Harness(Path(scratch)) as dus:
        dus.use("index", "guards")
        for count in range(args.times):
            folder = dus.repo / (f"copy{count}" if args.times > 1 else "")
            shutil.copytree(
                args.repository, folder, True, shutil.ignore_patterns(".git", ".duscode"), dirs_exist_ok=True
            )
        dus.git("config", "gc.auto", "0")
        dus.commit()
        seconds = first_index(dus)
        while_open(dus)
        if args.aider:
            done = subprocess.run([args.aider, "-c", AIDER, dus.repo], cwd=dus.repo, capture_output=True, text=True)
            times = [float(line.split()[1]) for line in done.stdout.splitlines() if line.startswith("seconds")]
            if len(times) != 2:
                sys.exit(done.stderr[-2000:])
            print(f"aider: first map {times[0]:.1f} s ({times[0] / seconds:.1f} times ours), next {times[1]:.1f} s")


if __name__ == "__main__":
    main()
