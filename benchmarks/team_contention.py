"""32 processes contend for claims, locks, ports and numbers while some are killed. Prints one JSON object.

    python benchmarks/team_contention.py [--no-silence]

Whoever is given something also makes a link named after it, so a second holder shows without trusting the board.
The silent holder is stopped with SIGSTOP and takes 45 s to be given up.
"""

import json
import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from duscode_team.board import Board
from duscode_team.seat import Seat, Target

PROCESSES, OPERATIONS, KILLS = 32, 10_000, 16
#: Each target with the functions that it covers.
CLAIMS = {Target(f"src/{file}", name): [f"{file}.{name}"] for file in "abc" for name in "fgh"}
CLAIMS |= {Target(f"src/{file}"): [f"{file}.{name}" for name in "fgh"] for file in "abc"}
CLAIMS[Target("src")] = [f"{file}.{name}" for file in "abc" for name in "fgh"]


def fork(work, *args):
    if pid := os.fork():
        return pid
    try:
        work(*args)
    except BaseException:
        sys.excepthook(*sys.exc_info())
        os._exit(1)
    os._exit(0)


def sit(root):
    seat = Seat(Board(root / "coord"), os.urandom(5).hex())
    seat.describe(title=str(os.getpid()))
    return seat


def contend(root, seed):
    seat, dice, log = sit(root), random.Random(seed), os.open(root / "log", os.O_WRONLY | os.O_APPEND)

    def record(line):
        os.write(log, f"{line}\n".encode())

    def hold(names):
        for name in names:
            try:
                (root / "held" / name).symlink_to(str(os.getpid()))
            except FileExistsError:
                if not (root / "killed" / os.readlink(root / "held" / name)).exists():
                    record(f"double {name}")
                (root / "held" / name).unlink()
                (root / "held" / name).symlink_to(str(os.getpid()))
        time.sleep(dice.random() / 500)
        for name in names:
            (root / "held" / name).unlink()

    while not (root / "enough").exists():
        kind = dice.choice(["claim", "claim", "lock", "port", "number"])
        if kind == "number":
            record(f"number {seat.next_number('migrations')}")
        elif kind == "claim" and not seat.claim([target := dice.choice(list(CLAIMS))]):
            record("claim given")
            hold(CLAIMS[target])
            seat.release()
        elif kind == "lock" and not seat.reserve("lock", name := dice.choice(["install", "seed"])):
            record("lock given")
            hold([name])
            seat.free("lock", name)
        elif kind == "port" and (port := seat.first_port(range(3000, 3004))):
            record("port given")
            hold([str(port)])
            seat.free("port", "", port)
        else:
            record(f"{kind} refused")
            time.sleep(dice.random() / 50)
    seat.leave()


def contention(root):
    for name in ("held", "killed"):
        (root / name).mkdir()
    (root / "log").touch()
    began, dice, killed = time.monotonic(), random.Random(0), 0
    children = [fork(contend, root, seed) for seed in range(PROCESSES)]
    while (done := (root / "log").read_bytes().count(b"\n")) < OPERATIONS or killed < KILLS:
        if killed < KILLS and done >= (killed + 1) * OPERATIONS // (KILLS + 1):
            victim = children.pop(dice.randrange(len(children)))
            (root / "killed" / str(victim)).touch()
            os.kill(victim, signal.SIGKILL)
            os.waitpid(victim, 0)
            killed += 1
            children.append(fork(contend, root, PROCESSES + killed))
        time.sleep(0.01)
    (root / "enough").touch()
    failed = sum(os.waitpid(child, 0)[1] != 0 for child in children)
    lines = (root / "log").read_text().splitlines()
    numbers = [line for line in lines if line.startswith("number")]
    return {
        "operations": len(lines),
        "outcomes": Counter(line for line in sorted(lines) if line.endswith(("given", "refused"))),
        "killed": killed,
        "failed": failed,
        "two_holders": sum(line.startswith("double") for line in lines),
        "numbers": len(numbers),
        "numbers_twice": len(numbers) - len(set(numbers)),
        "seconds": round(time.monotonic() - began, 1),
    }


def until_released(root, how):
    """Seconds from a signal to a holder until its claim can be taken, and the tries that it took."""

    def holder():
        (seat := sit(root)).claim([Target("file")])
        (root / "holding").touch()
        while seat:
            time.sleep(1)

    root.mkdir()
    child = fork(holder)
    while not (root / "holding").exists():
        time.sleep(0.005)
    seat, tries = sit(root), 1
    assert seat.claim([Target("file")]), "a live holder lost its claim"
    os.kill(child, how)
    began = time.monotonic()
    os.waitpid(child, os.WUNTRACED)
    while seat.claim([Target("file")]):
        tries += 1
        time.sleep(0.1)
    seconds = time.monotonic() - began
    if how != signal.SIGKILL:
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
    seat.board.close()
    return {"seconds": round(seconds, 3), "tries": tries}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        figures = contention(Path(scratch))
        figures["dead_holder"] = until_released(Path(scratch, "dead"), signal.SIGKILL)
        if "--no-silence" not in sys.argv:
            figures["silent_holder"] = until_released(Path(scratch, "silent"), signal.SIGSTOP)
    print(json.dumps(figures))
