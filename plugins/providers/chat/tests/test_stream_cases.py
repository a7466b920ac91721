import json

import pytest

from duscode.testing import Raw
from tests.support import shared

CASES = [json.loads(line) for line in shared("cases/streams.jsonl").read_bytes().splitlines()]
RECORDINGS = sorted(shared("recorded/chat").glob("*.sse"))


def first_step(dus, chunks):
    dus.use("chat")
    dus.server.script(Raw(chunks))
    return dus.run("Go", model="custom/m", retries=0).of("step.ended")[0]


def named(calls):
    return [{"name": call["name"], "args": call["args"]} for call in calls]


def in_pieces(body, size):
    return [body[at : at + size] for at in range(0, len(body), size)]


@pytest.mark.parametrize("bytewise", [False, True])
@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case['id']}-{case['kind']}")
def test_stream(dus, case, bytewise):
    chunks = [chunk.encode() for chunk in case["chunks"]]
    step = first_step(dus, in_pieces(b"".join(chunks), 1) if bytewise else chunks)
    if case["expect"].get("error"):
        assert step["error"]
        assert step["calls"] == []
    else:
        assert step["error"] is None
        assert {"text": step["text"], "tool_calls": named(step["calls"])} == case["expect"]


@pytest.mark.parametrize("size", [7, 100_000])
@pytest.mark.parametrize("recording", RECORDINGS, ids=lambda path: path.stem)
def test_recording(dus, recording, size):
    expected = json.loads(recording.with_suffix(".json").read_text())
    step = first_step(dus, in_pieces(recording.read_bytes(), size))
    if expected["error"]:
        assert expected["error"]["message"] in step["error"]
        return
    assert step["usage"] == expected["usage"]
    if any(call["args"] is None for call in expected["tool_calls"]):
        assert step["error"]
        assert step["calls"] == []
    else:
        assert (step["text"], named(step["calls"])) == (expected["text"], expected["tool_calls"])
        assert step["thinking"].split() == expected["thinking"].split()
