"""What the user sees, and what is sent again, when a request fails."""

import json
import re
import threading

import pytest

from duscode.http_errors import failure
from duscode.testing import Raw, call
from tests.support import free_port, shared
from tests.wires import KEY, point, refusal, sse

PIECE = b'data: {"choices": [{"delta": {"content": "Half"}}]}\n\n'


@pytest.fixture
def chat(dus):
    dus.use("chat", "files")
    point(dus, "custom", model="custom/m", retries=4, providers={"custom": {"local": False}})
    return dus


@pytest.fixture
def stalled():
    """A reply that stops halfway, until the test is over."""
    over = threading.Event()

    def chunks():
        yield PIECE
        over.wait(60)

    yield Raw(chunks())
    over.set()


@pytest.mark.parametrize("path", sorted(shared("recorded/errors").glob("*.json")), ids=lambda path: path.stem)
def test_recorded_error(path):
    case = json.loads(path.read_text())
    error = failure(case["status"], case["body"])
    kind = "bad_request" if error.kind == "opaque" else error.kind  # a bad request that we can mend
    assert (kind, error.window, error.retry_after) == (case["kind"], case["window"], case["retry_after"])
    assert "\n" not in str(error)


@pytest.mark.parametrize(
    ("message", "taught"),
    [
        ("max_tokens: 9000 > 8192, which is the maximum allowed number of output tokens", {"ceiling": 8192}),
        ("max_tokens is too large: 99999. This model supports at most 4096 completion tokens", {"ceiling": 4096}),
        ("the supported range is from 1 (inclusive) to 65537 (exclusive)", {"ceiling": 65536}),
        ("Invalid max_tokens value, the valid range of max_tokens is [1, 8192]", {"ceiling": 8192}),
        ("This model's maximum prompt length is 131072 but the request contains 200000 tokens", {"window": 131072}),
        ("greater than the context length (n_keep: 5000 >= n_ctx: 4096)", {"window": 4096}),
        (
            "'max_completion_tokens' is too large: 9000. This model's maximum context length is 8192 tokens "
            "and your request has 2000 input tokens",
            {"window": 8192, "room": 6192},
        ),
        (
            "does not support effort level 'xhigh'. Supported levels: high, low, max.",
            {"depths": ["low", "high", "max"]},
        ),
    ],
)
def test_what_a_refusal_teaches(message, taught):
    error = vars(failure(400, {"error": {"message": message}}))
    assert {key: error[key] for key in ("window", "ceiling", "room", "depths") if error[key]} == taught


def test_a_brief_limit_is_waited_out_visibly(chat):
    chat.server.script(refusal("Slow down", 429, retry_after_ms="10"), refusal("Oops", 503, retry_after="0"))
    ran = chat.run("Go")
    assert [event["wait"] for event in ran.of("request.retried")] == [0.01, 0]
    assert ran.report.outcome == "done"


@pytest.mark.parametrize(
    ("response", "advice"),
    [
        (refusal(f"Incorrect API key provided: {KEY}", 401), "CUSTOM_API_KEY"),
        (refusal("insufficient_quota", 429), "Add credit"),
        (refusal("Slow down", 429, retry_after="7200"), "7200 s"),
        (Raw.json({"error": {"message": "Quota", "details": [{"quotaId": "RequestsPerDay"}]}}, 429), "Add credit"),
        (refusal("tools param requires --jinja flag", 500), "--jinja"),
        (refusal("No such model", 404), "dus models"),
        (Raw([b"<html>Log in</html>"], 200, {"Content-Type": "text/html"}), "base URL"),
    ],
)
def test_what_cannot_heal_stops_at_once_with_the_next_step(chat, response, advice):
    chat.server.otherwise = response
    report = chat.run("Go").report
    assert (report.status, len(chat.server.requests)) == (1, 1)
    assert advice in report.reason
    assert "\n" not in report.reason
    assert KEY not in str(chat.events)


def test_a_server_that_never_answered_is_not_retried(chat):
    chat.env["CUSTOM_BASE_URL"] = f"127.0.0.1:{free_port()}/v1"
    ran = chat.run("Go")
    assert ran.of("request.retried") == []
    assert "Cannot reach http://127.0.0.1" in ran.report.reason


def test_retries_end(chat):
    chat.server.otherwise = refusal("Down", 500, retry_after="0")
    assert "-c" in chat.run("Go").report.reason
    assert len(chat.server.requests) == 5


def test_a_dropped_stream_is_discarded_and_sent_again(chat):
    chat.server.script(Raw([PIECE]), "Whole")
    assert chat.run("Go").report.text == "Whole"
    assert chat.server.requests[0].body == chat.server.requests[1].body


def test_a_wait_can_be_stopped(chat):
    chat.server.script(refusal("Slow down", 429, retry_after="55"))
    chat.send("Go")
    chat.wait_for("request.retried")
    chat.request("session/stop")
    assert chat.wait_for("task.ended")["outcome"] == "stopped"
    assert len(chat.server.requests) == 1


def test_a_stream_can_be_stopped_and_the_session_goes_on(chat, stalled):
    chat.server.script(stalled)
    chat.send("Go")
    chat.wait_for("text.streamed")
    chat.request("session/stop")
    chat.wait_for("task.ended")
    assert chat.run("More").report.outcome == "done"
    assert chat.server.requests[1].json["messages"][2] == {"role": "assistant", "content": "Half"}


def endless(piece, pause=0.01):
    yield PIECE
    while not threading.Event().wait(pause):
        yield piece


def test_a_silent_provider_is_announced_and_tried_once_more(chat):
    chat.configure(retries=4, providers={"custom": {"silenceSeconds": 1}})
    chat.server.otherwise = lambda request: Raw(endless(PIECE, 30))
    ran = chat.run("Go")
    assert "was silent" in ran.report.reason and "providers.custom.silenceSeconds" in ran.report.reason
    assert len(ran.of("request.retried")) == 1 and "Nothing has come from custom" in ran.notices[0]


@pytest.mark.parametrize("ping", [b": ping\n\n", b"event: ping\ndata: {}\n\n"])
def test_keep_alives_alone_do_not_hold_a_task_for_ever(chat, ping):
    chat.configure(retries=4, providers={"custom": {"silenceSeconds": 0.4}})
    chat.server.otherwise = lambda request: Raw(endless(ping))
    assert re.search("only keep-alives|was silent", chat.run("Go").report.reason)  # a busy machine may hold a ping up


@pytest.mark.parametrize("piece", [PIECE, b'data: {"choices": []}\n\n'])
def test_a_reply_that_trickles_for_ever_meets_a_limit(chat, piece):
    chat.configure(providers={"custom": {"replyMinutes": 0.005}})
    chat.server.script(Raw(endless(piece)))
    assert "had not ended after 0.005 minutes" in chat.run("Go").report.reason
    assert chat.run("More", providers={"custom": {"replyMinutes": 5}}).report.outcome == "done"


def test_an_empty_reply_is_a_fault_to_explain(chat):
    chat.server.otherwise = sse({"choices": [{"delta": {"content": ""}, "finish_reason": "stop"}]})
    report = chat.run("Go").report
    assert report.outcome == "error"
    assert "window may be too small" in report.reason


def test_a_ceiling_is_learned_once_and_for_later_sessions(chat):
    chat.configure(maxOutput=50_000, retries=0)
    chat.server.script(refusal("max_tokens is too large: 50000. This model supports at most 4096 completion tokens"))
    assert chat.run("Go").report.outcome == "done"
    chat.session = chat.open()
    chat.run("Again")
    assert [request.json["max_tokens"] for request in chat.server.requests] == [50_000, 4096, 4096]


@pytest.mark.parametrize("window", [8000, 200_000])
def test_a_window_is_learned_and_the_step_resent(chat, window):
    chat.server.script(refusal(f"This model's maximum context length is {window} tokens. You requested more"))
    assert chat.run("Go").report.outcome == "done"
    assert chat.session.log.context.prompt.small == (window == 8000)
    chat.session = chat.open()
    assert chat.run("Again").of("model.chosen")[0]["window"] == window


def test_a_refusal_without_a_number_lowers_the_window_for_this_session_only(chat):
    chat.server.script(refusal("Your input exceeds the context window of this model."))
    chat.run("word " * 40_000)
    assert 50_000 < chat.do(chat.session.models.get, "custom/m").window < 66_000
    assert chat.do(chat.open().models.get, "custom/m").window == 128_000


def test_a_depth_that_is_refused_is_left_out(chat):
    chat.server.script(refusal('"m" does not support thinking'), call("glob", pattern="*"))
    assert chat.run("Go", reasoning="high").report.outcome == "done"
    assert ["reasoning_effort" in request.json for request in chat.server.requests] == [True, False, False]


@pytest.mark.parametrize("content", [b"", b"[]", b'{"version": 1, "listed": "x", "models": 3}', b"\xff"])
def test_a_damaged_cache_is_ignored(chat, content):
    chat.server.script(refusal("maximum context length is 8000 tokens"))
    chat.run("Go")
    (file,) = chat.home.glob(".cache/duscode/models/*.json")
    file.write_bytes(content)
    chat.session = chat.open()
    assert chat.run("Again").of("model.chosen")[0]["window"] == 128_000
