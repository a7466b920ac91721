"""Times the features that wait for an answer, or for the clock, through the protocol in one process.

Usage: python benchmarks/attended.py --small REPOSITORY… --large REPOSITORY…

The projects are those of features.py, and every question is answered at once. A figure is the lesser of two rounds.
The browser's rows need agent-browser and Chromium on PATH.
"""

import argparse
import shutil
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import anyio
import scene
from features import SIZES

from duscode.api import Reply, Usage
from duscode.testing import Harness, call
from duscode.testing.server import Raw

DONE = Reply(text="Done.", usage=Usage(input=1000, output=2))  # or the scripted model would take time to count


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

    def in_a_worktree():
        dus.session = dus.open(worktree=True)
        return dus.run("Write", call("write_file", path=f"work/apart{round}.py", content="x = 1\n"))

    ran.calls += timed("A new worktree, and a first task in it", in_a_worktree).calls
    dus.command("index")  # as it is long before anybody merges
    timed("`merge`, verified", dus.command, "merge")
    assert (dus.repo / f"work/apart{round}.py").exists()
    timed("`worktrees remove`", dus.command, "worktrees remove")
    dus.wait_for(lambda: not list(dus.home.glob(".local/share/duscode/worktrees/*/*")))

    dus.session = dus.open()
    dus.command(f"schedule add --name s{round} --every 900h Look around")
    timed("`schedule run`, to its end", dus.command, f"schedule run s{round}")
    assert {one["status"] for one in ran.calls} == {"ok"}, "A call that failed would look quick"


def think(dus, size, timed, round):
    """A model takes its time over a reply, and what is done meanwhile is not waited for."""

    async def slowly(request):
        await anyio.sleep(1)
        replied.append(True)
        return call("bash", command=f"sh work/idle.sh {round}", reason="Work")

    replied, dus.session = [], dus.open()
    dus.send("Go", slowly)
    dus.wait_for(lambda: replied)
    timed("`bash`, after the model has thought for a second", dus.do, dus.session.wait)


def steer(dus, size, timed, round):
    """Each message comes while the model replies, in a long session. The model's verdict on it takes no time."""
    dus.session, dus.model.side = dus.open(resume=scene.long_session(dus, size)), "STEER"
    for kind, text in (("steering", "Use tabs"), ("queued", "When you are done, use spaces")):
        replying, heard = dus.do(anyio.Event), dus.do(anyio.Event)

        async def held(request, replying=replying):
            await replying.wait()
            return DONE

        def hear(request, text=text, heard=heard):
            heard.set()
            assert text in [message.text for message in request.messages[-5:]]
            return DONE

        async def reply(replying=replying, heard=heard):
            replying.set()
            await heard.wait()

        dus.send("Go on with the work", held, hear)
        dus.wait_for(lambda: len(dus.model.steps) == 1)
        timed("A message during a task, until it shows as waiting", dus.send, text)
        timed(f"From the reply's end to the request with a {kind} message", dus.do, reply)
        dus.do(dus.session.wait)


def browse(dus, size, timed, round):
    def act(title, action, target=""):
        result = timed(f"`browser`: {title}", lambda: dus.call("browser", action=action, target=target))
        assert result.status == "ok", result.text

    dus.session = dus.open()
    dus.server.pages["/form"] = Raw([b"<button>Go</button>"], headers={"Content-Type": "text/html"})
    act("its start, and a first page", "open", f"{dus.server.url}/form")
    act("a click", "click", "button")
    act("opening the page", "open", f"{dus.server.url}/page")
    for action in ("snapshot", "text", "screenshot"):
        act(f"its {action}", action)
    timed("`browser`: closing it with the session", dus.do, dus.session.close)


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
            dus.configure(models={"scripted/model": {"contextWindow": 4_000_000}})
            dus.env["AGENT_BROWSER_ARGS"] = "--host-resolver-rules=MAP *.com ~NOTFOUND"
            for round in range(2):
                for part in (measure, think, steer, *[browse] * bool(shutil.which("agent-browser"))):
                    part(dus, size, timed, round)
    print("| | Small | Large |\n|---|---:|---:|")
    for title, row in times.items():
        print(f"| {title} | {' | '.join(f'{min(row[name]):,.0f}' for name in SIZES)} |")


if __name__ == "__main__":
    main()
