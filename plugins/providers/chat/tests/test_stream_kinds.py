"""Model-labelled streams of every kind, alone and mixed: the chunks, and the text and calls or None for a failure."""

import json
from itertools import chain, repeat

import pytest

from duscode.testing import Raw


def chunk(delta=None, finish=None, **more):
    body = {"choices": [{"delta": delta, "finish_reason": finish}], **more}
    return f"data: {json.dumps(body, ensure_ascii=False)}\n\n"


def text(content, finish=None):
    return chunk({"content": content}, finish)


def part(name=None, arguments=None, finish=None, **place):
    function = {key: value for key, value in {"name": name, "arguments": arguments}.items() if value is not None}
    return chunk({"tool_calls": [{**place, "function": function}]}, finish)


CALLS, STOP, DONE = chunk({}, "tool_calls"), chunk({}, "stop"), "data: [DONE]\n\n"
A, B = '{"text":"a"}', '{"text":"b"}'
ECHO_A, ECHO_B, NOW = ("echo", {"text": "a"}), ("echo", {"text": "b"}), ("now", {})
STREAMS = {
    "object": ([part("echo", {"text": "a"}, index=0, id="1"), CALLS], ("", [ECHO_A])),
    "object after empty": (
        [part("echo", "", index=0, id="1"), part(None, {"text": "a"}, index=0), CALLS],
        ("", [ECHO_A]),
    ),
    "empty obj then str": ([part("echo", {}, index=0, id="1"), part(None, A, index=0), CALLS], ("", [ECHO_A])),
    "object no ids x2": ([part("echo", {"text": "a"}), part("echo", {"text": "b"}), STOP], ("", [ECHO_A, ECHO_B])),
    "interleaved": (
        [
            part("echo", A[:4], index=0, id="1"),
            part("echo", B[:5], index=1, id="2"),
            part(None, A[4:], index=0),
            part(None, B[5:], index=1),
            CALLS,
        ],
        ("", [ECHO_A, ECHO_B]),
    ),
    "reverse index": (
        [part("echo", B, index=1, id="2"), part("echo", A, index=0, id="1"), CALLS],
        ("", [ECHO_A, ECHO_B]),
    ),
    "index from 1": (
        [part("echo", A, index=1, id="2"), part("echo", B, index=3, id="1"), CALLS],
        ("", [ECHO_A, ECHO_B]),
    ),
    "name repeated": (
        [part("echo", A[:4], index=0, id="1"), part("echo", A[4:], index=0, id="1"), CALLS],
        ("", [ECHO_A]),
    ),
    "name repeated no id": ([part("echo", A[:4], index=0), part("echo", A[4:], index=0), CALLS], ("", [ECHO_A])),
    "name split": (
        [part("ec", "", index=0, id="1"), part("ho", None, index=0), part(None, A, index=0), CALLS],
        ("", [ECHO_A]),
    ),
    "name late": ([part(None, A[:4], index=0, id="1"), part("echo", A[4:], index=0), CALLS], ("", [ECHO_A])),
    "empty name id": ([part("echo", "", index=0, id="1"), part("", A, index=0, id=""), CALLS], ("", [ECHO_A])),
    "id changes each chunk": (
        [part("echo", A[:4], index=0, id="1"), part(None, A[4:], index=0, id="2"), CALLS],
        ("", [ECHO_A]),
    ),
    "id late": ([part("echo", A[:4], index=0), part(None, A[4:], index=0, id="2"), CALLS], ("", [ECHO_A])),
    "zero ids": (
        [
            part("echo", A[:3], index=0, id="1"),
            part(None, A[3:], index=0),
            part("echo", B[:3], index=0, id="2"),
            part(None, B[3:], index=0),
            CALLS,
        ],
        ("", [ECHO_A, ECHO_B]),
    ),
    "zero interleaved by id": (
        [
            part("echo", A[:3], index=0, id="1"),
            part("echo", B[:3], index=0, id="2"),
            part(None, A[3:], index=0, id="1"),
            part(None, B[3:], index=0, id="2"),
            CALLS,
        ],
        ("", [ECHO_A, ECHO_B]),
    ),
    "zero no ids": ([part("echo", A, index=0), part("echo", B, index=0), CALLS], ("", [ECHO_A, ECHO_B])),
    "zero no ids no arguments": ([part("now", "", index=0), part("echo", B, index=0), CALLS], ("", [NOW, ECHO_B])),
    "same id two index": (
        [part("echo", A, index=0, id="1"), part("echo", B, index=1, id="1"), CALLS],
        ("", [ECHO_A, ECHO_B]),
    ),
    "same id zero": (
        [part("echo", A, index=0, id="1"), part("echo", B, index=0, id="1"), CALLS],
        ("", [ECHO_A, ECHO_B]),
    ),
    "no index frag": (
        [part("echo", A[:3], id="1"), part(None, A[3:]), part("echo", B[:3], id="2"), part(None, B[3:]), DONE],
        ("", [ECHO_A, ECHO_B]),
    ),
    "index first only": (
        [part("echo", A, index=0, id="1"), part("echo", B[:3], index=1, id="2"), part(None, B[3:]), DONE],
        ("", [ECHO_A, ECHO_B]),
    ),
    "null index": (
        [part("echo", A[:3], index=None, id="1"), part(None, A[3:], index=None, id=None), DONE],
        ("", [ECHO_A]),
    ),
    "trailing name repeat": (
        [part("echo", A, index=0, id="1"), part("echo", "", index=0, id="1"), CALLS],
        ("", [ECHO_A]),
    ),
    "trailing name repeat no id": (
        [part("echo", A, index=0, id="1"), part("echo", "", index=0), CALLS],
        ("", [ECHO_A]),
    ),
    "no arguments": ([part("now", None, index=0, id="1"), CALLS], ("", [NOW])),
    "null args": ([part("now", "null", index=0, id="1"), CALLS], ("", [NOW])),
    "surrogate split": (
        [part("echo", '{"text":"\\ud83d', index=0, id="1"), part(None, '\\ude00"}', index=0), CALLS],
        ("", [("echo", {"text": "😀"})]),
    ),
    "surrogate split text": (
        [
            'data: {"choices":[{"delta":{"content":"\\ud83d"}}]}\n\n',
            'data: {"choices":[{"delta":{"content":"\\ude00"}}]}\n\n',
            STOP,
        ],
        ("😀", []),
    ),
    "cut": ([part("echo", A[:5], index=0, id="1"), CALLS, DONE], None),
    "cut second": (
        [part("echo", A, index=0, id="1"), part("echo", B[:5], index=1, id="2"), chunk({}, "length"), DONE],
        None,
    ),
    "cut before args": ([part("echo", "", index=0, id="1"), chunk({}, "length"), DONE], None),
    "whole with length": ([part("echo", A, index=0, id="1"), chunk({}, "length"), DONE], ("", [ECHO_A])),
    "no end": ([part("echo", A, index=0, id="1")], None),
    "no end text": ([text("hi")], None),
    "empty finish": ([text("hi", "")], None),
    "array args": ([part("echo", "[1]", index=0, id="1"), CALLS], None),
    "nameless": ([part(None, A, index=0, id="1"), CALLS], None),
    "error after finish": ([part("echo", A, index=0, id="1"), CALLS, 'data: {"error":{"message":"boom"}}\n\n'], None),
    "error string": ([text("hi"), 'data: {"error":"boom"}\n\n', DONE], None),
    "error event": ([text("hi"), 'event: error\ndata: {"message":"boom"}\n\n', DONE], None),
    "error event plain": ([text("hi"), "event: error\ndata: boom\n\n", DONE], None),
    "error event nodata": ([text("hi"), "event: error\n\n", DONE], None),
    "error field": ([text("hi"), 'error: {"code":500,"message":"boom"}\n\n', DONE], None),
    "error finish": ([text("hi", "error"), DONE], None),
    "error in choice": (
        [text("hi"), 'data: {"choices":[{"delta":{},"error":{"message":"x"},"finish_reason":"stop"}]}\n\n', DONE],
        None,
    ),
    "error object": ([text("hi"), 'data: {"object":"error","message":"x"}\n\n', DONE], None),
    "error type": ([text("hi"), 'data: {"type":"error","message":"x"}\n\n', DONE], None),
    "error list": ([text("hi"), 'data: [{"error":{"message":"x"}}]\n\n', DONE], None),
    "error bare": (['{"error":{"message":"boom"}}'], None),
    "error bare after": ([text("hi"), STOP, '{"error":{"message":"boom"}}\n'], None),
    "error null": ([chunk({"content": "hi"}, "stop", error=None)], ("hi", [])),
    "error in text": ([text('{"error":"x"} data: [DONE]'), STOP], ('{"error":"x"} data: [DONE]', [])),
    "broken json": ([text("hi"), 'data: {"choices":[{"del\n\n', STOP, DONE], None),
    "html": (["<html>Bad gateway</html>"], None),
    "nothing": ([], None),
    "crlf": ([(text("hi") + STOP + DONE).replace("\n", "\r\n")], ("hi", [])),
    "cr": ([(text("hi") + STOP + DONE).replace("\n", "\r")], ("hi", [])),
    "no space": ([(text("hi") + STOP + DONE).replace("data: ", "data:")], ("hi", [])),
    "bom": (["\ufeff" + text("hi") + STOP], ("hi", [])),
    "multiline": (['data: {"choices":\r\n: c\r\ndata: [{"delta":{"content":"hi"}}]}\r\n\r\n', STOP], ("hi", [])),
    "single newline": ([(text("h") + text("i") + STOP + DONE).replace("\n\n", "\n")], ("hi", [])),
    "unterminated": ([text("hi"), STOP.strip()], ("hi", [])),
    "unterminated done": ([text("hi"), "data: [DONE]"], ("hi", [])),
    "cut usage after finish": ([text("hi"), STOP, 'data: {"choices":[],"usa'], ("hi", [])),
    "keepalive": (
        [
            ": ping\n\n",
            "data:\n\n",
            "event: ping\ndata: {}\n\n",
            "event: ping\ndata: ping\n\n",
            "id: 1\nretry: 5\n" + text("hi"),
            "\n\n",
            STOP,
        ],
        ("hi", []),
    ),
    "usage": (
        [
            'data: {"choices":[],"prompt_filter_results":[]}\n\n',
            text("hi"),
            STOP,
            'data: {"choices":null,"usage":{"prompt_tokens":1,"prompt_tokens_details":null}}\n\n',
            DONE,
        ],
        ("hi", []),
    ),
    "usage no finish": ([text("hi"), 'data: {"choices":[],"usage":{"prompt_tokens":1}}\n\n'], None),
    "null delta": ([text("hi"), chunk(None, "stop")], ("hi", [])),
    "null fields": (
        [
            chunk({"content": "hi", "tool_calls": None, "reasoning": None}),
            chunk({"tool_calls": [{"index": 0, "function": None}]}, "stop"),
        ],
        ("hi", []),
    ),
    "after done": ([text("hi"), DONE, text("no")], ("hi", [])),
    "finish each call": (
        [part("echo", A, "tool_calls", index=0, id="1"), part("echo", B, "tool_calls", index=1, id="2"), DONE],
        ("", [ECHO_A, ECHO_B]),
    ),
    "reasoning": (
        [
            chunk({"reasoning": "r", "reasoning_details": [{"type": "reasoning.text", "text": "r"}]}),
            chunk({"reasoning_content": "r", "content": "hi"}),
            STOP,
        ],
        ("hi", []),
    ),
    "think later": ([text("use <think> tags"), STOP], ("use <think> tags", [])),
    "parts": (
        [
            chunk(
                {
                    "content": [
                        {"type": "thinking", "thinking": [{"type": "text", "text": "r"}]},
                        {"type": "text", "text": "hi"},
                    ]
                }
            ),
            STOP,
        ],
        ("hi", []),
    ),
    "name split with arguments": ([part("ec", index=0, id="1"), part("ho", A, index=0), CALLS], ("", [ECHO_A])),
    "cut done after finish": ([text("hi"), STOP, "data: [DO"], ("hi", [])),
    "cut error after finish": ([text("hi"), STOP, 'data: {"error":{"mess'], None),
    "separators": ([text("a\u2028b\u2029c\x85d"), STOP], ("a\u2028b\u2029c\x85d", [])),
    "call as text": ([text('Look:\n<tool_call>\n{"name": "now"}\n</tool_call>\n'), STOP], None),
    "call as xml": ([text("<function=now>\n</function>"), STOP], None),
    "call quoted": ([text("```\n<tool_call>x</tool_call>\n```"), STOP], ("```\n<tool_call>x</tool_call>\n```", [])),
    "text length": ([text("hi", "length"), DONE], ("hi", [])),
    "spaces": ([text(" hi\n"), part("echo", A, "stop", index=0, id="1")], (" hi\n", [ECHO_A])),
}


def first_step(dus, chunks):
    dus.use("chat")
    dus.configure(providers={"custom": {"local": False}})
    dus.server.script(Raw(chunks))
    return dus.run("Go", model="custom/m", retries=0).of("step.ended")[0]


@pytest.mark.parametrize("name", STREAMS)
def test_stream(dus, name):
    chunks, expected = STREAMS[name]
    step = first_step(dus, [piece.encode() for piece in chunks])
    calls = [(call["name"], call["args"]) for call in step["calls"]]
    assert (None if step["error"] and not calls else (step["text"], calls)) == expected


@pytest.mark.parametrize(
    "piece",
    [text("x" * 9999), chunk({"reasoning": "x" * 9999}), part(None, "x" * 9999, index=0)],
    ids=["text", "thinking", "call"],
)
def test_an_endless_reply_meets_a_limit(dus, piece):
    assert (
        "2,000,000 characters"
        in first_step(dus, chain([part("echo", "{", index=0).encode()], repeat(piece.encode())))["error"]
    )


@pytest.mark.parametrize("size", [1, 3, 999])
@pytest.mark.parametrize(
    ("content", "thinking", "answer"),
    [
        ("\n<think>\nIs a < b? </thin\n</think>\n\nYes.", "\nIs a < b? </thin\n", "Yes."),
        ("<thought>Hm</thought>Use <think>x</think>", "Hm", "Use <think>x</think>"),
        ("<think></think> Yes", "", "Yes"),
        ("Write <think>x</think>", "", "Write <think>x</think>"),
        (" <thin> is no tag", "", " <thin> is no tag"),
        ("<thi", "", "<thi"),
    ],
)
def test_inline_thinking_is_no_answer_and_goes_back_as_it_came(dus, content, thinking, answer, size):
    pieces = [text(content[at : at + size]) for at in range(0, len(content), size)]
    step = first_step(dus, [piece.encode() for piece in [*pieces, STOP]])
    assert (step["thinking"], step["text"]) == (thinking, answer)
    assert "".join(event["text"] for event in dus.events if event["type"] == "text.streamed") == answer
    dus.run("More")
    assert dus.server.requests[-1].json["messages"][-2] == {"role": "assistant", "content": content}
