import json
import sys

from duscode.testing import call


def test_a_scripted_model_repairs_a_failing_test(dus):
    dus.use("*")
    dus.write(".gitignore", "__pycache__/\n")
    dus.write("prices.py", "def total(items):\n    return sum(items) + 1\n")
    dus.write("test_prices.py", "from prices import total\n\ndef test_total():\n    assert total([1, 2]) == 3\n")
    dus.commit()
    pytest = f"{sys.executable} -B -m pytest -q -p no:cacheprovider"
    dus.server.script(
        call("bash", command=pytest, reason="See the failure"),
        call("grep", pattern="def total"),
        call("read_file", path="prices.py"),
        call("edit_file", path="prices.py", old_text=" + 1", new_text="", reason="The total was one too high"),
        call("bash", command=pytest, reason="Confirm"),
        "Fixed the total.",
    )

    done = dus.cli("run", "--mode", "auto", "--json", "Fix the failing test")

    events = [json.loads(line) for line in done.stdout.splitlines()]
    results = [event["text"] for event in events if event["type"] == "call.ended" and event["origin"] == "model"]
    assert done.returncode == 0, done.stderr
    assert "1 failed" in results[0]
    assert results[1] == "prices.py:1:def total(items):"
    assert "1 passed" in results[4]
    assert events[-1] | {"type": "task.ended", "outcome": "done", "files": ["prices.py"]} == events[-1]
    assert dus.git("status", "--short") == " M prices.py\n"
    bodies = [request.body for request in dus.server.requests]
    assert all(later.startswith(earlier[:-2]) for earlier, later in zip(bodies, bodies[1:], strict=False))  # noqa: RUF007
