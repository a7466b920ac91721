import json

import pytest
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

from tests.support import shared
from tests.wires import (
    KEY,
    PNG,
    check_endless_call,
    check_every_cut,
    check_recording,
    events_of,
    gpt,
    misfit,
    point,
    recorded,
    refusal,
    sse,
)

SOL = "openai/gpt-6.2-sol"
READ = {
    "type": "function_call",
    "id": "fc_1",
    "call_id": "call_1",
    "name": "read_file",
    "arguments": '{"path":"a.png"}',
}
THOUGHT = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"}


@pytest.fixture(autouse=True)
def responses(dus):
    dus.use("responses", "files")
    point(dus, "openai", "xai", model=SOL)
    dus.server.otherwise = gpt("Done.")
    yield
    for request in dus.server.requests:
        # OpenAI's own searches name a kind of source that its request types lack.
        body = json.loads(request.body, object_hook=lambda node: {k: v for k, v in node.items() if k != "sources"})
        assert misfit(body, ResponseCreateParamsStreaming) is None


@pytest.mark.parametrize("size", [1, 100_000])
@pytest.mark.parametrize("recording", sorted(shared("recorded/responses").glob("*.sse")), ids=lambda path: path.stem)
def test_recording(dus, recording, size):
    check_recording(dus, recording, size, "xai/grok-4.7" if recording.stem.startswith("xai") else SOL)


def test_a_stream_that_breaks_off_is_no_reply(dus):
    check_every_cut(dus, "responses/openai_parallel_tool_calls", SOL)


@pytest.mark.parametrize(
    ("name", "model"),
    [("openai_commentary_tool_call", SOL), ("openai_web_search", SOL), ("xai_reasoning_tool_call", "xai/grok-4.7")],
)
def test_items_go_back_as_they_were_finished(dus, name, model):
    items = [event["item"] for event in events_of(f"responses/{name}") if event["type"].endswith("output_item.done")]
    dus.server.script(recorded(f"responses/{name}"))
    dus.run("Go", model=model)
    dus.run("More")
    first, second, *_ = dus.server.requests
    sent = second.json["input"]
    assert sent[1 : len(items) + 1] == items
    assert [item["call_id"] for item in sent if "output" in item] == [i["call_id"] for i in items if "call_id" in i]
    assert second.body.startswith(first.body[:-2])


def test_the_request(dus):
    dus.write("a.png", PNG)
    dus.configure(providers={"openai": {"webSearch": True}})
    dus.server.script(gpt(THOUGHT, READ))
    dus.run("Go")
    request = dus.server.requests[1]
    body = request.json
    assert (request.path, request.headers["authorization"]) == ("/v1/responses", f"Bearer {KEY}")
    assert (body["store"], body["include"]) == (False, ["reasoning.encrypted_content"])
    assert body["prompt_cache_key"] == dus.session.id
    assert [tool.get("strict") for tool in body["tools"]] == [False] * (len(body["tools"]) - 1) + [None]
    assert body["tools"][-1] == {"type": "web_search"}
    assert body["input"][-1]["output"][1]["image_url"].startswith("data:image/png;base64,")


def test_reasoning_without_its_content_or_its_follower_is_not_sent(dus):
    dus.server.script(gpt(THOUGHT | {"encrypted_content": None}, READ), gpt("Cut", THOUGHT))
    dus.run("Go")
    dus.run("More")
    assert not any(id in dus.server.requests[-1].body for id in (b"rs_1", b"fc_1"))


def test_refused_reasoning_is_dropped_with_the_ids_that_it_binds(dus):
    dus.server.script(gpt(THOUGHT, READ), refusal("The encrypted content for item rs_1 could not be verified."))
    assert dus.run("Go").report.outcome == "done"
    assert not any(id in dus.server.requests[-1].body for id in (b"sealed", b"fc_1"))


def test_a_call_that_was_never_finished_does_not_run(dus):
    opened = {"type": "response.output_item.added", "item": READ | {"arguments": ""}}
    dus.server.script(sse(opened, {"type": "response.completed", "response": {"output": []}}))
    ran = dus.run("Go")
    assert ran.calls == []
    assert "cut" in ran.of("step.ended")[0]["error"]


def test_a_flat_error_event_is_reported(dus):
    dus.server.script(sse({"type": "error", "code": "invalid_prompt", "message": "Not allowed"}))
    assert "Not allowed" in dus.run("Go", retries=3).report.reason
    assert len(dus.server.requests) == 1


@pytest.mark.parametrize(
    ("model", "wanted", "sent"),
    [
        ("openai/gpt-6-luna", "none", "none"),
        ("openai/gpt-6.3-astra", "none", "low"),
        ("openai/gpt-6.3-astra", "max", "max"),
        ("openai/gpt-5", "none", "minimal"),
        ("openai/gpt-5.1", "max", "high"),
        ("openai/gpt-5.1", "minimal", "low"),
        ("openai/gpt-5.4", "max", "xhigh"),
        ("openai/gpt-4.1", "high", None),
        ("xai/grok-4.7", "none", "low"),
        ("xai/grok-4.3", "none", "none"),
        ("xai/grok-4.20", "high", None),
    ],
)
def test_reasoning_depth(dus, model, wanted, sent):
    dus.run("Go", model=model, reasoning=wanted)
    assert dus.server.requests[0].json.get("reasoning", {}).get("effort") == sent


def test_the_user_overrides_the_depths(dus):
    dus.run("Go", reasoning="none", models={SOL: {"reasoning": ["none", "high"]}})
    assert dus.server.requests[0].json["reasoning"] == {"effort": "none"}


def test_the_list_leaves_out_what_cannot_chat(dus):
    dus.server.pages["/v1/models"] = {"data": [{"id": id} for id in ("gpt-6-luna", "whisper-1", "text-embedding-3")]}
    assert [model.id for model in dus.do(dus.session.models.provider("openai").models)] == ["openai/gpt-6-luna"]


def test_an_endless_call_meets_a_limit(dus):
    check_endless_call(dus, {"type": "response.function_call_arguments.delta", "delta": "x" * 9999})
