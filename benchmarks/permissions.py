"""How long a verdict takes, how quickly a huge command is refused, and what the sandbox adds to a command.

Usage: permissions.py [REPOSITORY]. The cases are only judged; the one command that runs is `printf`.
"""

import json
import re
import statistics
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

from duscode.testing import Harness, call
from duscode_modes.commands import Case, judge_case

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared/cases/permissions.jsonl"
OWN = ROOT / "plugins/permissions/guards/tests/cases.txt"
STEPS = 100


def bash(command: str) -> Case:
    return Case(tool="bash", args={"command": command}, mode="workspace")


def report(title: str, seconds: list[float]) -> None:
    ms = sorted(1000 * each for each in seconds)
    print(f"{title}: median {statistics.median(ms):.2f} ms, 95% {ms[len(ms) * 95 // 100]:.2f}, most {ms[-1]:.2f}")


def main() -> None:
    lines = [line for line in OWN.read_text().splitlines() if not re.match(r"$|#|\[\w|\w+: ", line)]
    sets = {"own commands": [bash(line.replace("⏎", "\n")) for line in lines]}
    if SHARED.exists():
        sets["acceptance cases"] = [Case.model_validate(json.loads(line)) for line in SHARED.read_text().splitlines()]
    huge = ["echo " + "a" * 200_000, "echo " + "$(" * 500 + ")" * 500, "a;" * 15_000, "echo " + "{a,b}" * 40]
    sets["commands past a limit"] = [*map(bash, huge)]
    with tempfile.TemporaryDirectory() as scratch, Harness(Path(scratch)) as dus:
        dus.use("files", "shell", "modes", "guards", "sandbox", "audit")
        session = dus.session = dus.open(Path(sys.argv[1]).resolve() if sys.argv[1:] else None)

        async def timed(case: Case) -> float:
            start = time.perf_counter()
            await judge_case(session, case)
            return time.perf_counter() - start

        print(f"first verdict, with imports and trying bubblewrap: {1000 * dus.do(timed, bash('ls')):.0f} ms")
        for title, cases in sets.items():
            report(f"verdict, {len(cases)} {title}", [min(dus.do(timed, case) for _ in range(3)) for case in cases])
        for mode in ("auto", "workspace"):
            asked_at: list[float] = []

            def step(request: object, asked_at: list[float] = asked_at) -> object:
                asked_at.append(time.perf_counter())
                return call("bash", command=f"printf {len(asked_at)}")

            ran = dus.run("Go", *[step] * STEPS, mode=mode)
            assert all(each["status"] == "ok" for each in ran.calls)
            report(f"shell step in {mode} mode", [b - a for a, b in pairwise(asked_at)])


if __name__ == "__main__":
    main()
