"""What providers, routing and costs add to a run: prompt size, start-up, step time and stream speed.

Usage: python benchmarks/providers.py. Every figure is taken against a scripted server on loopback.
"""

import json
import resource
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).parent.parent))

from duscode.testing import Harness, Raw, call
from duscode_files.patches import parse, patched
from tests.wires import claude, gemini, gpt, point

RUNS, STEPS = 7, 120


def read(number):
    return {"path": f"{number}.txt"}


#: Each wire's model, its reply with a call, and its last reply.
WIRES = {
    "custom/m": (lambda n: call("read_file", **read(n)), "Done."),
    "anthropic/claude-sonnet-5-6": (
        lambda n: claude({"type": "tool_use", "id": f"t{n}", "name": "read_file", "input": read(n)}),
        claude("Done."),
    ),
    "openai/gpt-6.2-sol": (
        lambda n: gpt(
            {"type": "function_call", "call_id": f"c{n}", "name": "read_file", "arguments": json.dumps(read(n))}
        ),
        gpt("Done."),
    ),
    "gemini/gemini-3.8-flash": (
        lambda n: gemini({"functionCall": {"name": "read_file", "args": read(n)}}),
        gemini("Done."),
    ),
}


@contextmanager
def scene(model, window):
    with tempfile.TemporaryDirectory() as folder, Harness(Path(folder)) as dus:
        dus.use("*")
        point(dus, model.partition("/")[0], model=model, models={model: {"contextWindow": window}})
        dus.server.otherwise = WIRES[model][1]
        yield dus


def prompt_bytes(model, window):
    with scene(model, window) as dus:
        dus.run("Hello")
        body = dus.server.requests[0].json
    system = body.get("system") or body.get("instructions") or body.get("systemInstruction") or body["messages"][0]
    return len(json.dumps([system, body["tools"]], separators=(",", ":"), ensure_ascii=False).encode())


def one_turn(dus):
    """Milliseconds of wall time and of CPU time."""
    start, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
    done = dus.cli("run", "Add a flag")
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    assert done.returncode == 0, done.stderr
    return 1000 * (time.perf_counter() - start), 1000 * (sum(after[:2]) - sum(before[:2]))


def step_times(model):
    """Median milliseconds between two requests, early and late in a conversation that grows to 480 KB."""
    arrivals = []
    with scene(model, 1_000_000) as dus:
        for number in range(STEPS):
            dus.write(f"{number}.txt", f"{'x' * 79}\n" * 48)
            dus.server.script(lambda _, step=WIRES[model][0](number): arrivals.append(time.perf_counter()) or step)  # noqa: B008
        assert dus.cli("run", "Read").returncode == 0
    gaps = [1000 * (later - earlier) for earlier, later in zip(arrivals, arrivals[1:], strict=False)]  # noqa: RUF007
    return median(gaps[10:40]), median(gaps[-30:])


def main():
    for model in WIRES:
        print(
            f"{model}: fixed prompt {prompt_bytes(model, 200_000)} B, on a small window {prompt_bytes(model, 16_000)} B"
        )
        print("  step: {:.2f} ms early, {:.2f} ms late".format(*step_times(model)))
    for model in list(WIRES)[:2]:
        with scene(model, 200_000) as dus:
            first, *rest = [one_turn(dus) for _ in range(RUNS + 1)]
            wall, cpu = map(median, zip(*rest, strict=True))
            print(f"{model}: one turn {wall:.0f} ms ({cpu:.0f} ms CPU); the first, with no cache, {first[0]:.0f} ms")
    with scene("custom/m", 200_000) as dus:
        piece = b'data: {"choices":[{"delta":{"content":"word "}}]}\n\n'
        empty = min(one_turn(dus)[1] for _ in range(3))
        dus.server.script(Raw([piece * 20_000, b"data: [DONE]\n\n"]))
        print(f"streaming: {(one_turn(dus)[1] - empty) / 20:.0f} µs of CPU a piece")
    for lines in (1000, 100_000):
        text = "".join(f"value_{number} = {number}\n" for number in range(lines))
        hunks = "".join(f"@@\n-value_{n} = {n}\n+value_{n} = 0\n" for n in range(1, lines, lines // 50))
        start = time.perf_counter()
        patched(text, parse(f"*** Begin Patch\n*** Update File: f\n{hunks}*** End Patch")[0].hunks, "f")
        print(f"apply_patch: 50 hunks in {lines:,} lines, {1000 * (time.perf_counter() - start):.1f} ms")


if __name__ == "__main__":
    main()
