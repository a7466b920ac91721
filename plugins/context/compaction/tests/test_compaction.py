import pytest

from duscode.api import ProviderError, Reply, Result, Route, Usage, User, estimate_tokens, hook
from duscode.testing import call, reply
from duscode_compaction.carried import users_words

WINDOW = 8000


@pytest.fixture
def dus(dus):
    dus.use("compaction", "dialogue")
    dus.configure(models={"scripted/model": {"contextWindow": WINDOW}}, maxTurns=0)
    dus.model.side = "A brief that forgot everything."
    return dus


def size(request):
    return sum(map(estimate_tokens, [request.system, repr(request.tools), *request.messages]))


def work(steps, length=400):
    return [call("echo", text=f"step{n}x " + "w" * length) for n in range(steps)]


def of(dus, purpose):
    return [request for request in dus.model.requests if request.purpose == purpose]


def assert_sound(dus, window=WINDOW):
    for request in dus.model.requests:
        assert size(request) < window
        calls = [c.id for m in request.messages if isinstance(m, Reply) for c in m.calls]
        assert calls == [m.call for m in request.messages if isinstance(m, Result)]


def test_one_long_task_keeps_the_last_replies_and_the_users_words(dus):
    ran = dus.run("Tidy up. Never touch src/gen/.", *work(60))
    assert ran.report.outcome == "done"
    assert_sound(dus)
    assert max(map(size, of(dus, "step"))) < 0.65 * WINDOW
    assert all("Never touch src/gen/." in request.messages[0].text for request in of(dus, "step"))
    after = next(request for request in of(dus, "step") if request.messages[0].kind == "note")
    assert sum(isinstance(message, Reply) for message in after.messages) == 4
    card = ran.of("view.shown")[0]["view"]
    assert card["title"].startswith("Context compacted") and "forgot everything" in card["body"][0]["text"]


def test_the_brief_is_cumulative_and_written_by_the_fast_model(dus):
    class Router:
        @hook
        def route(self, tier):
            return Route("scripted/quick") if tier == "fast" else None

    dus.add(Router())
    dus.model.side = lambda request: f"brief number {len(of(dus, 'summary'))}"
    dus.run("Go", *work(40))
    first, second = of(dus, "summary")[:2]
    assert first.model.name == "quick" and "Tried and failed" in first.system and "Next step" in first.system
    assert "step0x" in first.messages[0].text
    assert "brief number 1" in second.messages[0].text and "step0x" not in second.messages[0].text


def test_the_context_is_the_same_after_reopening(dus):
    dus.run("Go", *work(30))
    before = dus.session.log.context.messages
    dus.reopen()
    assert dus.session.log.context.messages == before


def test_huge_parallel_results_and_a_rambling_summary_still_fit(dus):
    dus.model.side = "blah " * 5000 + "NEXT STEP"
    dus.run("Go", *[reply(*work(3, 4000))] * 4, *work(4, 3500))
    assert_sound(dus)
    assert "NEXT STEP" in dus.model.told


def test_a_server_that_counts_too_few_tokens_is_not_believed(dus):
    dus.run("Go", *(Reply(calls=[one], usage=Usage(input=10, output=5)) for one in work(60)))
    assert_sound(dus)


def test_it_stops_when_compacting_frees_nothing(dus):
    ran = dus.run("Go", *(Reply(calls=[one], usage=Usage(input=7000, output=5)) for one in work(60, 10)))
    assert ran.report.outcome == "error" and "freed no room" in ran.report.reason
    assert len(of(dus, "summary")) == 3


def test_a_failing_summary_is_replaced_twice_and_then_stops_the_task(dus):
    dus.model.side = ProviderError("no credit", "quota")
    ran = dus.run("Go. Keep the API.", *work(100))
    assert "failed 3 times in a row: no credit" in ran.report.reason
    assert "Keep the API." in dus.model.told and "Since then" in dus.model.told
    assert_sound(dus)


def test_a_message_that_cannot_fit_is_explained_and_not_sent(dus):
    ran = dus.run("word " * 10_000)
    assert "cannot fit" in ran.report.reason and not dus.model.requests
    assert dus.run("Something shorter, then").report.outcome == "done"
    assert_sound(dus)


@pytest.mark.parametrize("named", [None, 4096])
def test_an_overflow_is_recovered_from_whether_it_names_the_window_or_not(dus, named):
    dus.configure(models={})
    steps = work(40)

    def limited(answer):
        refusal = ProviderError("Too long.", "context_overflow", window=named)
        return lambda request: refusal if size(request) > 4096 else answer()

    dus.model.otherwise, dus.model.side = limited(lambda: steps.pop() if steps else "Done."), limited(lambda: "Brief.")
    ran = dus.run("Go, but not to Paris.")
    assert (ran.report.outcome, steps) == ("done", [])
    assert "not to Paris" in dus.model.told


def test_an_overflow_that_nothing_can_mend_is_explained(dus):
    dus.model.otherwise = ProviderError("Too long.", "context_overflow")
    assert "Compacting cannot fit" in dus.run("Go").report.reason
    assert len(dus.model.requests) <= 3


@pytest.mark.parametrize(("threshold", "highest"), [(0, None), (0.5, 4000), (50, 4000), (10**6, 7200)])
def test_the_threshold_is_a_setting(dus, threshold, highest):
    dus.run("Go", *work(40), compaction={"threshold": threshold, "keepReplies": 2})
    largest = max(map(size, of(dus, "step")))
    assert highest * 0.85 < largest < highest * 1.1 if highest else not of(dus, "summary")


def test_recall_finds_what_left_the_context(dus):
    dus.run("Go", call("echo", text="the port is 48213 " + "y" * 5000 + " THE END"), *work(40))
    assert "48213" not in dus.model.told
    found = dus.call("recall_session", query="Which PORT").text
    assert "48213" in found
    assert "THE END" in dus.call("recall_session", entry=int(found[1 : found.index("]")])).text


def test_compact_fresh_and_context(dus):
    assert "nothing to summarise" in dus.command("compact")["view"]["text"]
    for n in range(6):
        dus.run(f"Question {n}", f"Answer {n} " + "z" * 600)
    before = dus.command("context")["data"]
    assert (before["window"], before["compacts_at"]) == (WINDOW, 4800)
    assert abs(sum(before["parts"].values()) - before["tokens"]) < 5 and before["parts"]["Replies"] > 1000
    dus.command("compact the parser's bugs")
    assert "the parser's bugs" in of(dus, "summary")[0].system
    assert sum(isinstance(m, Reply) for m in dus.session.log.context.messages) == 4
    dus.command("fresh")
    assert [m.text[:8] for m in dus.session.log.context.messages[1:]] == ["Answer 5"]
    after = dus.command("context")["data"]
    assert after["tokens"] < before["tokens"] and after["parts"]["Session brief"]


def test_constraints_outlast_chatter_wherever_they_stand():
    filler = " ".join(f"Background sentence number {n}." for n in range(200))
    texts = [
        f"Port the parser. {filler} Don't add dependencies. {filler}",
        *(f"Now look at file {n}" for n in range(300)),
    ]
    texts[100] = "Fine. From now on, use tabs."
    words = users_words([User(id=n + 1, text=text) for n, text in enumerate(texts)], 600)
    assert len(words) <= 600
    assert all(part in words for part in ("Port the parser.", "Don't add dependencies.", "use tabs", "file 299"))
