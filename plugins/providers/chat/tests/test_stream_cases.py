import json

import pytest

from duscode.testing import Raw
from tests.support import shared
from tests.wires import check_recording, in_pieces, named, point

CASES = [json.loads(line) for line in shared("cases/streams.jsonl").read_bytes().splitlines()]
RECORDINGS = sorted(shared("recorded/chat").glob("*.sse"))


def first_step(dus, chunks):
    dus.use("chat")
    dus.configure(providers={"custom": {"local": False}})
    dus.server.script(Raw(chunks))
    return dus.run("Go", model="custom/m", retries=0).of("step.ended")[0]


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


@pytest.mark.parametrize("size", [1, 100_000])
@pytest.mark.parametrize("recording", RECORDINGS, ids=lambda path: path.stem)
def test_recording(dus, recording, size):
    vendor = recording.stem.partition("_")[0]
    provider = vendor if vendor in ("deepseek", "openrouter") else "custom"
    dus.use("chat")
    point(dus, provider)
    check_recording(dus, recording, size, f"{provider}/m")
