"""Times the features that wait for an answer, or for the clock, through the protocol in one process.

Usage: python benchmarks/attended.py --small REPOSITORY… --large REPOSITORY…

The projects are those of features.py, and every question is answered at once. A figure is the lesser of two rounds.
"""

import argparse
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import scene
from features import SIZES

from duscode.testing import Harness, call
from duscode.testing.server import Raw


def measure(dus, size, timed, round):
    page = "".join(
        f"<h2>{scene.prose(4)}</h2><p>{scene.prose(200)} <a href='/x'>More</a></p>" for _ in range(20 * size)
    )
    dus.server.pages["/page"] = Raw([page.encode()], headers={"Content-Type": "text/html"})
    dus.session = dus.open(mode="ask")
    ran = timed("An approved `web_fetch`", dus.run, "Read", call("web_fetch", url=f"{dus.server.url}/page"))
    edit = call("write_file", path=f"work/asked{round}.py", content="x = 1\n")
    ran.calls += timed("An approved edit, verified", dus.run, "Write", edit).calls
    assert timed("`review`, until its request is ready", dus.command, "review")["send"]
    dus.commit()

    dus.session = dus.open(worktree=True)
    edit = call("write_file", path=f"work/apart{round}.py", content="x = 1\n")
    ran.calls += timed("A first task in a new worktree", dus.run, "Write", edit).calls
    timed("`merge`, verified", dus.command, "merge")
    assert (dus.repo / f"work/apart{round}.py").exists()

    dus.session = dus.open()
    dus.command(f"schedule add --name s{round} --every 900h Look around")
    timed("`schedule run`, to its end", dus.command, f"schedule run s{round}")
    assert {one["status"] for one in ran.calls} == {"ok"}, "A call that failed would look quick"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in SIZES:
        parser.add_argument(f"--{name}", nargs="+", metavar="REPOSITORY", required=True)
    options, times = parser.parse_args(), defaultdict(lambda: defaultdict(list))
    for name, size in SIZES.items():

        def timed(title, work, *args, name=name):
            started = time.perf_counter()
            result = work(*args)
            times[title][name].append(1000 * (time.perf_counter() - started))
            return result

        with tempfile.TemporaryDirectory() as root, Harness(Path(root).resolve()) as dus:
            scene.build(dus, getattr(options, name), size)
            dus.configure(model="scripted/model")
            for round in range(2):
                measure(dus, size, timed, round)
    print("| | Small | Large |\n|---|---:|---:|")
    for title, row in times.items():
        print(f"| {title} | {' | '.join(f'{min(row[name]):,.0f}' for name in SIZES)} |")


if __name__ == "__main__":
    main()
