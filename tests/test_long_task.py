"""A very long task on a small window, with every plugin installed."""

import json
from itertools import count

import pytest

from duscode.testing import call

STEPS, WINDOW = 2000, 8000
CONSTRAINT = "Whatever happens, never rename anything in vendor/."


@pytest.mark.timeout(600)  # 2,000 steps, on a machine that may be busy
def test_it_never_overflows_keeps_its_first_constraint_and_can_be_rewound(dus):
    dus.use("*")
    dus.configure(models={"custom/default": {"contextWindow": WINDOW}}, maxTurns=0)
    for n in range(50):
        dus.write(f"notes/{n}.txt", "".join(f"Note {n}, line {line} of some length.\n" for line in range(40)))
    dus.commit()
    steps = count()

    def answer(received):
        if "tools" not in received.json:
            return "A summary that mentions no constraint."
        if (n := next(steps)) >= STEPS:
            return "Done."
        if n % 10 == 0:
            return call("write_file", path=f"out/{n}.txt", content=f"{n}\n", reason="Keep a result")
        return call("read_file", path=f"notes/{n % 50}.txt", offset=1 + n // 50, limit=1 + n % 23)

    dus.server.otherwise = answer
    message = f"Go through the notes. {CONSTRAINT} " + "Here is some background. " * 100
    report = json.loads(dus.cli("run", "--mode", "auto", "--json", message).stdout.splitlines()[-1])
    assert (report["outcome"], len(report["files"])) == ("done", STEPS // 10), report["reason"]
    assert max(len(request.body) for request in dus.server.requests) / 3 < WINDOW
    assert CONSTRAINT in json.dumps([r.json for r in dus.server.requests[-5:] if "tools" in r.json][-1]["messages"])

    first = json.loads(dus.cli("messages", "--json").stdout)[0]["entry"]
    assert json.loads(dus.cli("rewind", str(first), "--yes", "--json").stdout)["text"] == message
    assert not dus.git("status", "--porcelain") and not (dus.repo / "out").exists()
    assert dus.cli("run", "-c", "Start over").returncode == 0
    assert "vendor/" not in dus.server.requests[-1].body.decode()
