"""What the team costs a lone session, and the check for work in flight among 200 branches.

    python benchmarks/team.py [REPOSITORY]

A given repository is cloned first. Times are medians of the wall clock around the plugins' own hooks.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from inspect import isawaitable
from itertools import product
from pathlib import Path

from duscode.testing import Harness, call
from duscode_team.duplicates import overlapping

OURS = ("team", "worktrees", "workers")
REST = ("files", "shell", "modes", "guards", "dialogue", "undo", "index")
STEPS = 100


def harness(root, name, plugins):
    (root / name).mkdir()
    dus = Harness(root / name)
    dus.use(*plugins)
    dus.configure(mode="auto", maxTurns=0, repoIndex={"map": False})
    if len(sys.argv) > 1:
        dus.git("pull", "--quiet", "--update-shallow", str(Path(sys.argv[1]).resolve()))
    dus.write("counter.py", "def count():\n    return 0\n" + "\n\ndef filler():\n    pass\n" * 250)
    dus.commit()
    return dus


def time_hooks(dus, spent):
    """Adds the time in our hooks and rules to the step that is running."""

    def timed(function):
        def run(*args):
            began = time.perf_counter()
            answer = function(*args)
            if isawaitable(answer):
                return finish(answer, began)
            spent[len(dus.model.requests)] += time.perf_counter() - began
            return timed(answer) if callable(answer) else answer

        return run

    async def finish(answer, began):
        answer = await answer
        spent[len(dus.model.requests)] += time.perf_counter() - began
        return answer

    for hook in ("before_step", "before_call", "after_call", "on_event", "permission_rules"):
        for one in dus.engine.plugins.implementations(hook):
            one.function = timed(one.function) if one.plugin in OURS else one.function


def lone(root):
    kinds = {
        "read": lambda n: call("read_file", path="counter.py", offset=n + 1, limit=5),
        "edit": lambda n: call("edit_file", path="counter.py", old_text=f"return {n}\n", new_text=f"return {n + 1}\n"),
        "new file": lambda n: call("write_file", path=f"new/{n}.py", content="pass\n"),
        "command": lambda n: call("bash", command=f"awk -f /dev/null /dev/null n={n}"),
    }
    with harness(root, "with", REST + OURS) as dus, harness(root, "without", REST) as bare:
        time_hooks(dus, spent := defaultdict(float))
        for kind, step in kinds.items():
            spent.clear()
            assert {one["status"] for one in dus.run("Go", *map(step, range(STEPS))).calls} == {"ok"}
            print(f"Lone session, {kind} step: {statistics.median(spent.values()) * 1000:.3f} ms")
        bare.run("Go")

        def size(one):
            first = one.model.requests[0]
            texts = [first.system, *(t.model_dump_json() for t in first.tools), *(m.text for m in first.messages)]
            return len("".join(texts).replace(str(one.root), "").encode())

        print(f"Lone session, prompt: {size(dus) - size(bare)} bytes")


def flight(root):
    things = "invoice order basket refund coupon parcel supplier stock receipt voucher"
    deeds = "export import archive search paginate translate cache audit schedule validate"
    with harness(root, "flight", REST + OURS) as dus:
        stream = []
        for thing, deed, where in product(things.split(), deeds.split(), ("api", "page")):
            for n, subject in enumerate((f"{deed} each {thing} in the {where}", "Address review", "Add tests")):
                stream += [f"commit refs/heads/{where}/{thing}-{deed}", f"committer A <a@a> {int(time.time())} +0000"]
                stream += [f"data {len(subject)}", subject, *["from refs/heads/main"] * (not n)]
                stream += [f"M 644 inline {where}/{thing}/{deed}_{n}.py", "data 1", "x"]
        subprocess.run(["git", "fast-import", "--quiet"], cwd=dus.repo, input="\n".join(stream), text=True, check=True)

        def check(request, caught):
            began = time.perf_counter()
            assert bool(dus.do(overlapping, session, request)) == caught
            return (time.perf_counter() - began) * 1000

        session = dus.session
        print(f"200 branches, cold: {check('Make the logo larger', False):.0f} ms")
        for request, caught in (
            ("Make the logo on the order page larger", False),
            ("Export each invoice in the API", True),
        ):
            median = statistics.median(check(request, caught) for _ in range(15))
            print(f"200 branches, warm, {'an overlap' if caught else 'no overlap'}: {median:.0f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        lone(Path(scratch))
        flight(Path(scratch))
