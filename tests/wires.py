"""For the tests of providers: recordings, scripted streams, and checks against the SDKs' request types."""

import base64
import json
import types
import typing
from collections import abc
from functools import cache
from itertools import chain, cycle

import typing_extensions

from duscode.testing import Raw
from tests.support import shared

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
)
KEY = "test-key-0123456789"
_PATHS = {"anthropic": "", "gemini": "", "deepseek": ""}


def point(dus, *providers, **settings):
    """Sets providers up, at the scripted server and nowhere else."""
    url = dus.server.url
    del dus.env["CUSTOM_BASE_URL"]
    for name in providers:
        dus.env |= {f"{name.upper()}_BASE_URL": url + _PATHS.get(name, "/v1"), f"{name.upper()}_API_KEY": KEY}
    dus.configure(**{"retries": 0} | settings)


def sse(*events):
    return Raw([f"data: {json.dumps(event)}\n\n".encode() for event in events])


def check_endless_call(dus, piece, *opening):
    """A call whose arguments never end meets the limit."""
    dus.server.script(Raw(chain(sse(*opening).chunks, cycle(sse(piece).chunks))))
    step = dus.run("Go").of("step.ended")[0]
    assert "2,000,000 characters" in step["error"]
    assert step["calls"] == []


def recorded(name):
    return Raw([shared(f"recorded/{name}.sse").read_bytes()])


def events_of(name):
    lines = shared(f"recorded/{name}.sse").read_bytes().splitlines()
    return [json.loads(line[5:]) for line in lines if line.startswith(b"data: {")]


def refusal(message, status=400, **headers):
    return Raw.json({"error": {"message": message}}, status, **headers)


def claude(*blocks, stop="end_turn", **usage):
    """A Messages stream. A string is a text block."""
    events = [{"type": "message_start", "message": {"usage": {"input_tokens": 100, "output_tokens": 10} | usage}}]
    for index, block in enumerate(blocks):
        block = {"type": "text", "text": block} if isinstance(block, str) else block
        events.append({"type": "content_block_start", "index": index, "content_block": block})
    return sse(*events, {"type": "message_delta", "delta": {"stop_reason": stop}}, {"type": "message_stop"})


def gpt(*items):
    """A Responses stream. A string is a message."""
    output = [
        {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed"}
        | {"content": [{"type": "output_text", "text": item, "annotations": []}]}
        if isinstance(item, str)
        else item
        for item in items
    ]
    return sse({"type": "response.completed", "response": {"output": output, "usage": {"input_tokens": 100}}})


def gemini(*parts, **candidate):
    content = {"role": "model", "parts": [{"text": part} if isinstance(part, str) else part for part in parts]}
    candidates = [{"content": content, "finishReason": "STOP"} | candidate]
    return sse({"candidates": candidates, "usageMetadata": {"promptTokenCount": 100}})


def named(calls):
    return [{"name": call["name"], "args": call["args"]} for call in calls]


def in_pieces(body, size):
    return [body[at : at + size] for at in range(0, len(body), size)]


def check_recording(dus, recording, size, model):
    expected = json.loads(recording.with_suffix(".json").read_text())
    body = recording.read_bytes()
    dus.server.script(Raw(in_pieces(body, size if size > 1 or len(body) < 12_000 else 13)))
    dus.server.otherwise = refusal("Enough")
    step = dus.run("Go", model=model, retries=0).of("step.ended")[0]
    if expected["error"]:
        assert expected["error"]["message"].rstrip(".") in step["error"]
        assert step["calls"] == []
        return
    assert step["usage"] == expected["usage"]
    if any(call["args"] is None for call in expected["tool_calls"]):
        assert step["error"]
        assert step["calls"] == []
    else:
        assert (step["text"], named(step["calls"])) == (expected["text"], expected["tool_calls"])
        assert "".join(step["thinking"].split()) == "".join(expected["thinking"].split())


def check_every_cut(dus, name, model):
    """However early a stream breaks off before its end, nothing of it counts."""
    lines = shared(f"recorded/{name}.sse").read_bytes().rstrip().splitlines(keepends=True)
    for end in range(1, len(lines), max(1, len(lines) // 12)):
        dus.server.script(Raw(lines[:end]))
        ran = dus.run("Go", model=model)
        assert (ran.report.outcome, ran.calls) == ("error", []), end
        assert "ended early" in ran.report.reason


_hints = cache(lambda kind: typing_extensions.get_type_hints(kind, include_extras=True))


def misfit(value, kind, place="body"):
    """Where a JSON value departs from an SDK's type; None if nowhere. Unlike pydantic, it refuses unknown keys."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if isinstance(kind, typing_extensions.TypeAliasType):
        return misfit(value, kind.__value__, place)
    if origin in (typing.Annotated, typing_extensions.Required, typing_extensions.NotRequired):
        return misfit(value, arguments[0], place)
    if origin in (typing.Union, types.UnionType):
        problems = [misfit(value, choice, place) for choice in arguments]
        return max(problems, key=len) if all(problems) else None
    if origin in (typing.Literal, typing_extensions.Literal):
        return None if value in arguments else f"{place}: {value!r}"
    if typing_extensions.is_typeddict(kind) and isinstance(value, dict):
        hints = _hints(kind)
        required = {key for key, hint in hints.items() if typing.get_origin(hint) is typing_extensions.Required}
        if wrong := (value.keys() - hints.keys()) | (required - value.keys()):
            return f"{place}: unknown or missing {sorted(wrong)}"
        return next(filter(None, (misfit(item, hints[key], f"{place}.{key}") for key, item in value.items())), None)
    if origin in (list, abc.Iterable, abc.Sequence) and isinstance(value, list):
        return next(filter(None, (misfit(item, arguments[0], f"{place}[{n}]") for n, item in enumerate(value))), None)
    fits = kind is object or type(value) is (origin or kind) or (kind is float and type(value) is int)
    return None if fits else f"{place}: {type(value).__name__}"
