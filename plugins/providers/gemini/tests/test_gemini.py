import base64
import json

import pytest
from google.genai import types

from duscode.testing import Raw
from tests.support import shared
from tests.wires import (
    KEY,
    PNG,
    check_endless_call,
    check_every_cut,
    check_recording,
    events_of,
    gemini,
    point,
    recorded,
    refusal,
    sse,
)

FLASH = "gemini/gemini-3.8-flash"
READ = {"functionCall": {"id": "own-1", "name": "read_file", "args": {"path": "a.png"}}, "thoughtSignature": "c2ln"}
FIELDS = {
    "contents": types.Content,
    "systemInstruction": types.Content,
    "tools": types.Tool,
    "toolConfig": types.ToolConfig,
    "generationConfig": types.GenerationConfig,
}


@pytest.fixture(autouse=True)
def google(dus):
    dus.use("gemini", "files")
    point(dus, "gemini", model=FLASH)
    dus.server.otherwise = gemini("Done.")
    yield
    for request in dus.server.requests:  # the SDK's models refuse unknown keys
        for key, value in request.json.items():
            for item in [] if key == "continuationToken" else value if isinstance(value, list) else [value]:
                FIELDS[key].model_validate_json(json.dumps(item))


@pytest.mark.parametrize("size", [1, 100_000])
@pytest.mark.parametrize("recording", sorted(shared("recorded/gemini").glob("*.sse")), ids=lambda path: path.stem)
def test_recording(dus, recording, size):
    check_recording(dus, recording, size, FLASH)


def test_a_stream_that_breaks_off_is_no_reply(dus):
    check_every_cut(dus, "gemini/tool_call_signature", FLASH)


def test_a_signature_goes_back_on_its_part_and_no_id_is_made_up(dus):
    dus.server.script(recorded("gemini/tool_call_signature"))
    dus.run("Go")
    first, second = dus.server.requests
    _, said, heard = second.json["contents"]
    assert said == events_of("gemini/tool_call_signature")[0]["candidates"][0]["content"]
    assert heard["parts"][0]["functionResponse"].keys() == {"name", "response"}
    assert second.body.startswith(first.body[:-2])


def test_the_request(dus):
    dus.write("a.png", PNG)
    dus.configure(providers={"gemini": {"webSearch": True}})
    dus.server.script(gemini({"text": "Hm", "thought": True}, "Let ", "me look.", READ))
    dus.run("Go")
    request = dus.server.requests[1]
    assert request.path == "/v1beta/models/gemini-3.8-flash:streamGenerateContent?alt=sse"
    assert request.headers["x-goog-api-key"] == KEY
    assert request.json["tools"][1] == {"googleSearch": {}}
    assert request.json["toolConfig"] == {"includeServerSideToolInvocations": True}
    _, said, heard = request.json["contents"]
    assert said["parts"] == [{"text": "Let me look."}, READ]
    assert heard["parts"][0]["functionResponse"]["id"] == "own-1"
    assert heard["parts"][1]["inlineData"]["mimeType"] == "image/png"


def test_a_response_is_named_as_its_call_was(dus):
    call = {"functionCall": {"name": "use_tool", "args": {"name": "glob", "args": {"pattern": "*"}}}}
    dus.server.script(gemini(call))
    dus.run("Go")
    assert dus.server.requests[1].json["contents"][2]["parts"][0]["functionResponse"]["name"] == "use_tool"


def test_a_refused_signature_gives_way_to_the_placeholder(dus):
    dus.server.script(gemini(READ), refusal("Corrupted thought signature."))
    assert dus.run("Go").report.outcome == "done"
    signature = dus.server.requests[2].json["contents"][1]["parts"][0]["thoughtSignature"]
    assert base64.b64decode(signature) == b"skip_thought_signature_validator"


@pytest.mark.parametrize(
    ("model", "depth", "config"),
    [
        ("gemini-4-argon", "none", {"thinkingLevel": "LOW"}),
        ("gemini-4-argon", "max", {"thinkingLevel": "HIGH"}),
        ("gemini-3.5-flash", "none", {"thinkingLevel": "MINIMAL"}),
        ("gemini-3.8-flash", "minimal", {"thinkingLevel": "LOW"}),
        ("gemini-3-pro-preview", "medium", {"thinkingLevel": "HIGH"}),
        ("gemini-2.5-flash", "none", {"thinkingBudget": 0, "includeThoughts": False}),
        ("gemini-2.5-pro", "none", {"thinkingBudget": 512}),
    ],
)
def test_reasoning_depth(dus, model, depth, config):
    dus.run("Go", model=f"gemini/{model}", reasoning=depth)
    assert dus.server.requests[0].json["generationConfig"]["thinkingConfig"] == {"includeThoughts": True} | config


def test_a_reply_is_continued_with_its_token(dus):
    dus.server.script(gemini("One, ", finishReason="CONTINUATION", continuationToken="bmV4dA=="), gemini("two."))
    assert dus.run("Go").report.text == "One, two."
    assert dus.server.requests[1].json["continuationToken"] == "bmV4dA=="


@pytest.mark.parametrize(
    ("stream", "said"),
    [
        (gemini(READ, finishReason="SAFETY"), "SAFETY"),
        (gemini(finishReason="MALFORMED_FUNCTION_CALL"), "MALFORMED"),
        (sse({"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}}), "PROHIBITED"),
        (sse({"error": {"code": 503, "message": "Overloaded"}}), "Overloaded"),
        (Raw([json.dumps({"error": {"code": 503, "message": "Overloaded"}}, indent=2).encode()]), "Overloaded"),
    ],
)
def test_failures_inside_a_stream(dus, stream, said):
    dus.server.script(stream)
    ran = dus.run("Go")
    assert said in ran.of("step.ended")[0]["error"]
    assert ran.calls == []


def test_the_paged_list(dus):
    chat = {"supportedGenerationMethods": ["generateContent"], "inputTokenLimit": 9000, "outputTokenLimit": 100}
    other = {"name": "models/veo", "supportedGenerationMethods": ["predict"]}
    dus.server.pages["/v1beta/models?pageSize=1000"] = {"models": [other], "nextPageToken": "a/b="}
    dus.server.pages["/v1beta/models?pageSize=1000&pageToken=a%2Fb%3D"] = {"models": [{"name": "models/g", **chat}]}
    (model,) = dus.do(dus.session.models.provider("gemini").models)
    assert (model.id, model.window, model.ceiling) == ("gemini/g", 9000, 100)


def test_an_endless_call_meets_a_limit(dus):
    part = {"functionCall": {"name": "read_file", "args": {"path": "x" * 9999}}}
    check_endless_call(dus, {"candidates": [{"content": {"parts": [part]}}]})
