import json
from itertools import pairwise

import pytest
from anthropic.types.message_create_params import MessageCreateParamsStreaming

from duscode.messages import Summary
from tests.support import shared
from tests.wires import (
    KEY,
    PNG,
    check_endless_call,
    check_every_cut,
    check_recording,
    claude,
    events_of,
    misfit,
    point,
    recorded,
    refusal,
    sse,
)

SONNET = "anthropic/claude-sonnet-5-6"
THOUGHT = {"type": "thinking", "thinking": "", "signature": "signed"}


def read(path, id="toolu_1"):
    return {"type": "tool_use", "id": id, "name": "read_file", "input": {"path": path}}


@pytest.fixture(autouse=True)
def anthropic(dus):
    dus.use("anthropic", "files")
    point(dus, "anthropic", model=SONNET)
    dus.server.otherwise = claude("Done.")
    yield
    for request in dus.server.requests:
        assert misfit(request.json, MessageCreateParamsStreaming) is None
        assert request.body.count(b'"cache_control"') <= 4


@pytest.mark.parametrize("size", [1, 100_000])
@pytest.mark.parametrize("recording", sorted(shared("recorded/anthropic").glob("*.sse")), ids=lambda path: path.stem)
def test_recording(dus, recording, size):
    check_recording(dus, recording, size, SONNET)


def test_a_stream_that_breaks_off_is_no_reply(dus):
    check_every_cut(dus, "anthropic/thinking_tool_call", SONNET)


def test_the_check_against_the_sdk_can_fail():
    body = {"model": "m", "stream": True, "max_tokens": 1, "messages": [{"role": "user", "content": "Hi"}]}
    assert misfit(body, MessageCreateParamsStreaming) is None
    assert misfit(body | {"unheard_of": 1}, MessageCreateParamsStreaming)
    assert misfit(body | {"messages": [{"role": "user", "content": [{"type": "text"}]}]}, MessageCreateParamsStreaming)


@pytest.mark.parametrize("name", ["thinking_tool_call", "redacted_thinking", "web_search"])
def test_blocks_go_back_as_the_sdk_assembles_them(dus, name):
    from anthropic import Anthropic

    dus.server.script(recorded(f"anthropic/{name}"), recorded(f"anthropic/{name}"))
    client = Anthropic(api_key="none", base_url=dus.server.url)
    with client, client.messages.stream(model="m", max_tokens=1, messages=[]) as stream:
        expected = [block.to_dict(exclude_none=True) for block in stream.get_final_message().content]
    dus.run("Go")
    dus.reopen()
    dus.run("More")
    sent = dus.server.requests[-1].json["messages"][1]["content"]
    assert json.loads(json.dumps(sent), object_hook=lambda d: {k: v for k, v in d.items() if v is not None}) == expected


def test_parallel_results_images_and_cache_marks(dus):
    dus.write("a.png", PNG)
    dus.server.script(claude(THOUGHT, read("a.png"), read("missing", "toolu_2"), stop="tool_use"))
    dus.run("Look")
    first, second = dus.server.requests
    assert (first.path, first.headers["x-api-key"]) == ("/v1/messages", KEY)
    assert first.headers["anthropic-version"]
    assert "cache_control" in first.json["system"][-1]
    user, assistant, results = (message["content"] for message in second.json["messages"])
    assert assistant == [THOUGHT, read("a.png"), read("missing", "toolu_2")]
    assert results[0]["content"][-1]["source"]["media_type"] == "image/png"
    assert results[1]["is_error"]
    assert "cache_control" in user[-1]
    assert "cache_control" in results[-1]


def test_only_the_cache_marks_move(dus):
    dus.server.script(*(claude(THOUGHT, read(f"{n}", f"toolu_{n}"), stop="tool_use") for n in range(4)))
    dus.run("Look")
    bodies = [r.body.replace(b',"cache_control":{"type":"ephemeral"}', b"") for r in dus.server.requests]
    assert bodies[-1].count(b"signed") == 4
    assert all(later.startswith(earlier[:-2]) for earlier, later in pairwise(bodies))


def test_thinking_is_left_out_once_what_stood_before_it_changed(dus):
    dus.run("First")
    dus.server.script(claude(THOUGHT, "Old."), claude(THOUGHT | {"signature": "new"}, "New."))
    kept = dus.run("Second").of("message.added")[0]["entry"]
    dus.do(dus.session.log.append, Summary(text="A summary", first_kept=kept))
    dus.run("Third")
    dus.run("Fourth")
    replies = [m["content"] for m in dus.server.requests[-1].json["messages"] if m["role"] == "assistant"]
    assert [[block.get("signature") for block in reply] for reply in replies] == [[None], ["new", None]]


def test_refused_thinking_is_dropped_for_good(dus):
    bound = "Invalid `signature` in `thinking` block. The block is bound to a different conversation"
    dus.server.script(claude(THOUGHT, read("a"), stop="tool_use"), refusal(bound))
    assert dus.run("Go").report.outcome == "done"
    assert [b"signed" in request.body for request in dus.server.requests] == [False, True, False]


@pytest.mark.parametrize(
    ("model", "depth", "thinking", "effort"),
    [
        ("claude-opus-5-6", None, "adaptive", None),
        ("claude-opus-5-6", "none", "adaptive", "low"),
        ("claude-opus-5-6", "max", "adaptive", "max"),
        ("claude-sonnet-5-6", "none", "between_tools", None),
        ("claude-haiku-5-5", "none", "disabled", None),
        ("claude-opus-5", "none", "disabled", None),
        ("claude-sonnet-4-6", "xhigh", "adaptive", "max"),
        ("claude-sonnet-4-6", "none", None, None),
        ("claude-haiku-4-5-20251001", "high", "enabled", None),
        ("claude-3-5-haiku", "high", None, None),
    ],
)
def test_reasoning_depth(dus, model, depth, thinking, effort):
    dus.run("Go", model=f"anthropic/{model}", reasoning=depth)
    body = dus.server.requests[0].json
    assert (body.get("thinking", {}).get("type"), body.get("output_config", {}).get("effort")) == (thinking, effort)
    assert body.get("thinking", {}).get("budget_tokens", 0) < body["max_tokens"]


def test_a_paused_search_is_continued(dus):
    dus.configure(providers={"anthropic": {"webSearch": True}})
    search = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {"query": "x"}}
    dus.server.script(claude("Searching. ", search, stop="pause_turn"), claude("Found."))
    ran = dus.run("Go")
    first, second = (request.json for request in dus.server.requests)
    assert first["tools"][-1] == {"type": "web_search_20250305", "name": "web_search"}
    assert second["messages"][-1]["content"][-1] == search
    assert (ran.report.text, ran.report.usage.input, ran.calls) == ("Searching. Found.", 200, [])


def test_sources_are_shown(dus):
    dus.server.script(recorded("anthropic/web_search"))
    ran = dus.run("Go")
    assert "wunderground" in str(ran.of("view.shown"))
    assert ran.of("web.searched")[0]["searches"] == 1


def test_an_overload_in_the_stream_is_retried_and_billed(dus):
    overloaded = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    dus.server.script(sse(*events_of("anthropic/thinking_tool_call")[:4], overloaded))
    ran = dus.run("Go", retries=1)
    assert (ran.report.text, ran.report.usage.input) == ("Done.", 598 + 100)


@pytest.mark.parametrize("stop", ["refusal", "schema_enforcement_failed"])
def test_calls_of_a_failed_reply_do_not_run(dus, stop):
    dus.server.script(claude(read("a"), stop=stop))
    assert dus.run("Go").calls == []


def test_limits_come_from_the_paged_list_behind_the_first_request(dus):
    yes = {"supported": True}
    can = {"effort": {"low": yes, "high": yes, "max": {"supported": False}}, "thinking": {"types": {"adaptive": yes}}}
    row = {"id": "claude-sonnet-5-6", "max_input_tokens": 1_000_000, "max_tokens": 20_000, "capabilities": can}
    dus.server.pages["/v1/models?limit=1000"] = {"data": [{"id": "a"}], "has_more": True, "last_id": "a"}
    dus.server.pages["/v1/models?limit=1000&after_id=a"] = {"data": [row], "has_more": False}
    assert dus.run("Go").of("model.chosen")[0]["window"] == 128_000
    dus.wait_for(lambda: list(dus.home.glob(".cache/duscode/models/*.json")))
    dus.session = dus.open()
    assert dus.run("Go", reasoning="max").of("model.chosen")[0]["window"] == 1_000_000
    body = dus.server.requests[-1].json
    assert (body["max_tokens"], body["output_config"]) == (20_000, {"effort": "high"})


def test_a_cap_that_crowds_the_window_is_lowered(dus):
    dus.server.script(refusal("input length and `max_tokens` exceed context limit: 190000 + 32000 > 200000"))
    assert dus.run("Go").report.outcome == "done"
    assert [request.json["max_tokens"] for request in dus.server.requests] == [32_000, 10_000]


def test_an_endless_call_meets_a_limit(dus):
    delta = {"type": "input_json_delta", "partial_json": "x" * 9999}
    start = {"type": "content_block_start", "index": 0, "content_block": read("a")}
    check_endless_call(dus, {"type": "content_block_delta", "index": 0, "delta": delta}, start)
