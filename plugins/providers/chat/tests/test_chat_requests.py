import json

import pytest
from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming

from duscode.api import Args, Tool, hook
from duscode.testing import call, reply
from tests.wires import PNG, events_of, misfit, point, recorded, sse

#: What vendors add to OpenAI's request, by their own documentation.
DIALECTS = {"reasoning", "reasoning_content", "reasoning_details", "thinking", "cache_control"}


@pytest.fixture(autouse=True)
def chat(dus):
    dus.use("chat", "files")
    point(dus, "custom", "deepseek", "openrouter")
    yield
    for request in dus.server.requests:
        body = json.loads(request.body, object_hook=lambda node: {k: node[k] for k in node.keys() - DIALECTS})
        body["tools"] = [tool for tool in body["tools"] if tool["type"] != "openrouter:web_search"]
        assert misfit(body, CompletionCreateParamsStreaming) is None


def test_parallel_results_come_before_their_images(dus):
    dus.write("a.png", PNG)
    dus.server.script(reply(call("read_file", path="a.png"), call("read_file", path="b")))
    dus.run("Go", model="custom/m", maxOutput=100)
    first, second = dus.server.requests
    messages = second.json["messages"]
    assert [message["role"] for message in messages] == ["system", "user", "assistant", "tool", "tool", "user"]
    assert [call["id"] for call in messages[2]["tool_calls"]] == [m["tool_call_id"] for m in messages[3:5]]
    assert messages[5]["content"][1]["image_url"]["url"].startswith("data:image/png")
    assert second.body.startswith(first.body[:-2])


@pytest.mark.parametrize(
    ("name", "model", "field"),
    [
        ("deepseek_reasoning_parallel_tool_calls", "deepseek/deepseek-flash", "reasoning_content"),
        ("ollama_reasoning_tool_call", "custom/m", "reasoning"),
    ],
)
def test_reasoning_goes_back_in_the_field_that_it_came_in(dus, name, model, field):
    dus.server.script(recorded(f"chat/{name}"))
    thinking = dus.run("Go", model=model).of("step.ended")[0]["thinking"]
    assert dus.server.requests[1].json["messages"][2][field] == thinking != ""


def test_deepseek_gets_the_field_on_another_models_replies(dus):
    dus.run("Go", model="custom/m")
    dus.run("More", model="deepseek/deepseek-flash")
    assert dus.server.requests[1].json["messages"][2]["reasoning_content"] == ""


def test_openrouter_gets_details_joined_and_cache_marks(dus):
    name = "chat/openrouter_reasoning_details_tool_call"
    parts = [d for e in events_of(name) for c in e["choices"] for d in c["delta"].get("reasoning_details") or ()]
    dus.configure(providers={"openrouter": {"webSearch": True}})
    dus.server.script(recorded(name))
    dus.run("Go", model="openrouter/anthropic/claude-sonnet-5.6")
    body = dus.server.requests[1].json
    system, _, assistant, result = body["messages"]
    (detail,) = assistant["reasoning_details"]
    assert detail["text"] == "".join(part.get("text", "") for part in parts)
    assert detail["signature"] == parts[-1]["signature"]
    assert "cache_control" in system["content"][0]
    assert "cache_control" in result["content"][0]
    assert body["tools"][-1] == {"type": "openrouter:web_search"}


@pytest.mark.parametrize(
    ("model", "depth", "sent"),
    [
        ("deepseek/deepseek-flash", "none", {"thinking": {"type": "disabled"}}),
        ("deepseek/deepseek-flash", "medium", {"reasoning_effort": "high"}),
        ("openrouter/a/b", "xhigh", {"reasoning": {"effort": "xhigh"}}),
        ("custom/m", "low", {"reasoning_effort": "low"}),
        ("custom/m", None, {}),
    ],
)
def test_reasoning_depth(dus, model, depth, sent):
    dus.run("Go", model=model, reasoning=depth)
    body = dus.server.requests[0].json
    assert {key: body[key] for key in ("thinking", "reasoning", "reasoning_effort") if key in body} == sent


def test_a_tool_with_an_awkward_name_can_be_called(dus):
    class Awkward(Tool):
        name, description, args = "9.files/" + "x" * 80, "", Args

        @hook
        def tools(self):
            return self

        def effects(self, args, call):
            return []

        async def run(self, args, call):
            return "ran"

    def call_it(request):
        (name,) = (t["function"]["name"] for t in request.json["tools"] if "xxx" in t["function"]["name"])
        assert len(name) <= 64
        return call(name)

    dus.add(Awkward())
    dus.server.script(call_it)
    assert dus.run("Go", model="custom/m").calls[0]["text"] == "ran"
    assert b"9.files" not in dus.server.requests[1].body


def test_roles_alternate_after_a_reply_that_was_not_used(dus):
    dus.server.script(sse({"choices": [{"delta": {}, "finish_reason": "stop"}]}))
    dus.run("Go", model="custom/m")
    assert [message["role"] for message in dus.server.requests[1].json["messages"]] == ["system", "user"]


def test_the_paged_list_stays_on_its_host(dus):
    reasoning = {"supported_efforts": ["high", "low"], "mandatory": True}
    row = {"id": "a/b", "context_length": 9000, "top_provider": {"max_completion_tokens": 50}, "reasoning": reasoning}
    toolless = {"id": "c/d", "supported_parameters": ["temperature"]}
    elsewhere = f"http://localhost:{dus.server.server_port}/elsewhere?offset=1"
    dus.server.pages["/v1/models"] = {"data": [toolless], "links": {"next": elsewhere}}
    dus.server.pages["/v1/models?offset=1"] = {"data": [row], "links": {"next": None}}
    (model,) = dus.do(dus.session.models.provider("openrouter").models)
    assert (model.id, model.window, model.ceiling, model.depths) == ("openrouter/a/b", 9000, 50, ["low", "high"])
