import anyio
import pytest

from core.tests.kit import plugin, tool, with_tools
from duscode.api import Continue, Finding, Habit, Hold, Image, Note, ProviderError, Reply, Result, Secret, Section, Stop
from duscode.testing import call, reply


def test_a_result_reaches_the_model_and_the_task_ends_with_its_words(dus):
    dus.add(with_tools(tool("say")))
    ran = dus.run("Go", call("say", word="marmalade"), "All done.")
    assert "marmalade" in dus.model.told
    assert (ran.report.outcome, ran.report.text, ran.report.status) == ("done", "All done.", 0)
    assert ran.events[-1]["type"] == "task.ended"


def test_an_unknown_tool_and_wrong_arguments_go_back_as_errors_to_act_on(dus):
    dus.add(with_tools(tool("search")))
    ran = dus.run("Go", reply(call("serch"), call("search", wrod="x"), call("search", word=3)))
    unknown, misspelt, mistyped = (ended["text"] for ended in ran.calls)
    assert "Did you mean 'search'?" in unknown
    assert "wrod" in misspelt and "search takes: word" in misspelt
    assert "word: Input should be a valid string" in mistyped
    assert ran.report.outcome == "done"


def test_a_tool_that_is_switched_off_is_neither_listed_nor_run(dus):
    dus.add(with_tools(tool("say"), tool("other")))
    dus.configure(tools={"say": False})
    ran = dus.run("Go", call("say"))
    assert [spec.name for spec in dus.model.requests[0].tools] == ["other"]
    assert "switched off" in ran.calls[0]["text"]


def test_rare_tools_are_described_and_called_through_a_fixed_pair(dus):
    dus.add(with_tools(tool("rare", listing="by_name")))
    ran = dus.run("Go", call("describe_tools", query="rare"), call("use_tool", name="rare", args={"word": "found"}))
    assert [spec.name for spec in dus.model.requests[0].tools] == ["describe_tools", "use_tool"]
    assert '"word"' in ran.calls[0]["text"]
    assert (ran.calls[1]["name"], ran.calls[1]["text"]) == ("rare", "found")


def test_reading_calls_run_side_by_side_and_their_results_keep_the_order_of_the_calls(dus):
    second_ran = []

    async def first(args, call):
        while not second_ran:
            await anyio.sleep(0.001)
        return "one"

    second = tool("second", lambda *_: second_ran.append(True) or "two", concurrent=True)
    dus.add(with_tools(tool("first", first, concurrent=True), second))
    dus.run("Go", reply(call("first"), call("second")))
    assert [message.text for message in dus.model.requests[-1].messages[-2:]] == ["one", "two"]


def test_stop_gives_every_open_call_one_result(dus):
    dus.add(with_tools(tool("hang", lambda *_: anyio.sleep_forever()), tool("say")))
    dus.send("Go", reply(call("hang"), call("say")))
    dus.wait_for("call.started")
    dus.request("session/stop")
    assert dus.wait_for("task.ended")["status"] == 130
    dus.reopen()
    dus.run("Again")
    messages = dus.model.requests[-1].messages
    assert [message.kind for message in messages] == ["user", "reply", "result", "result", "user"]
    assert [message.status for message in messages[2:4]] == ["stopped", "stopped"]


def test_the_turn_limit_carries_on_once_and_then_stops(dus):
    dus.add(with_tools(tool("say")))
    dus.model.otherwise = call("say")
    ran = dus.run("Go", maxTurns=3)
    assert len(dus.model.requests) == 6
    assert (ran.report.outcome, ran.report.status) == ("limit", 5)


def test_a_turn_limit_saved_while_a_session_is_open_holds_for_its_next_task(dus):
    dus.add(with_tools(tool("say")))
    assert dus.session
    dus.configure(maxTurns=1)
    assert dus.run("Go", *[call("say")] * 3).report.outcome == "limit"


def test_before_finish_sends_the_task_round_and_its_last_findings_decide(dus):
    rounds = iter([[Finding(title="t", status="failed"), Continue("Mend it")], Finding(title="t", status="failed")])
    dus.add(plugin(before_finish=lambda: next(rounds)))
    ran = dus.run("Go", "All tests pass.", "Really, they pass.")
    assert "Mend it" in dus.model.told
    assert (ran.report.verdict, ran.report.status) == ("failed", 3)


@pytest.mark.parametrize(
    ("findings", "verdict"),
    [
        ([], "unverified"),
        ([("passed", False)], "unverified"),
        ([("passed", True)], "verified"),
        ([("passed", True), ("unknown", False)], "unverified"),
        ([("passed", True), ("failed", False)], "failed"),
    ],
)
def test_only_proof_verifies(dus, findings, verdict):
    def before_finish(task):
        task.files.add("a.py")
        return [Finding(title="t", status=status, proves=proves) for status, proves in findings]

    dus.add(plugin(before_finish=before_finish))
    assert dus.run("Go").report.verdict == verdict


def test_hooks_can_note_hold_and_stop(dus):
    dus.add(with_tools(tool("say")))
    dus.add(
        plugin(
            before_task=lambda: Note(text="Mind the gap"),
            before_call=lambda: Hold("Not now"),
            before_step=lambda task: Stop("Enough") if task.steps == 2 else None,
        )
    )
    ran = dus.run("Go", call("say"), call("say"))
    assert "Mind the gap" in dus.model.told
    assert [ended["status"] for ended in ran.calls] == ["held", "held"]
    assert (ran.report.outcome, ran.report.reason) == ("limit", "Enough")


def test_a_note_never_stands_between_calls_and_their_results(dus):
    dus.add(with_tools(tool("say")))
    dus.add(plugin(after_call=lambda: Note(text="Seen")))
    dus.run("Go", reply(call("say"), call("say")))
    assert [m.kind for m in dus.model.requests[-1].messages] == ["user", "reply", "result", "result", "note", "note"]


def test_a_habit_acts_until_it_is_switched_off(dus):
    dus.add(plugin(habits=lambda: Habit("nag", "Nags", plugin(before_task=lambda: Note(text="Nagging")))))
    dus.run("One")
    dus.run("Two", judgement={"nag": False})
    assert dus.model.told.count("Nagging") == 1


def test_a_crashing_plugin_is_named_once_and_the_task_goes_on(dus):
    dus.expect_crashes = True
    dus.add(with_tools(tool("say")))
    dus.add(plugin(before_step=lambda: 1 / 0), "wobbly")
    ran = dus.run("Go", call("say"))
    assert ran.report.outcome == "done"
    assert ["wobbly" in notice for notice in ran.notices] == [True]


@pytest.mark.parametrize(("answer", "outcome"), [("stop", "error"), ("waive", "done")])
def test_a_crashing_essential_plugin_holds_the_work_until_the_user_decides(dus, answer, outcome):
    dus.expect_crashes, dus.default_answer = True, answer
    dus.add(plugin(before_step=lambda: 1 / 0), essential=True)
    assert dus.run("Go").report.outcome == outcome
    assert len(dus.model.requests) == (outcome == "done")


def test_a_full_disk_is_not_blamed_on_the_plugin_that_met_it(dus):
    def before_step():
        raise OSError(28, "No space left on device")

    dus.expect_crashes = True
    dus.add(plugin(before_step=before_step), essential=True)
    ran = dus.run("Go")
    assert (ran.report.outcome, ran.of("question.asked"), dus.model.requests) == ("error", [], [])
    assert "Make room" in ran.report.reason


def test_an_empty_reply_is_a_fault_that_is_explained(dus):
    dus.model.otherwise = Reply()
    report = dus.run("Go").report
    assert report.outcome == "error"
    assert "empty" in report.reason


def test_an_image_that_the_provider_refuses_is_dropped_for_good(dus):
    picture = Result(text="A picture", images=[Image(media_type="image/png", data="AAAA")])
    dus.add(with_tools(tool("look", lambda *_: picture)))
    ran = dus.run("Go", call("look"), ProviderError("No images", "images"))
    assert ran.report.outcome == "done"
    assert "images" in ran.notices[0]
    dus.reopen()
    dus.run("More")
    assert not any(getattr(message, "images", None) for message in dus.model.requests[-1].messages)


def test_half_a_surrogate_pair_never_enters_the_history(dus):
    dus.add(with_tools(tool("say", lambda *_: "bad \udc80 byte")))
    dus.run("Go \ud83d", call("say", word="\ud83d"), "Ends in \ud83d")
    dus.reopen()
    dus.run("More")
    assert dus.model.told.encode().count("\ufffd".encode()) == 3


def test_a_secret_reaches_neither_model_nor_events_nor_files(dus):
    secret = 'hunter2-"hunter2'
    dus.add(plugin(secrets=lambda: Secret(secret)))
    dus.add(with_tools(tool("say", lambda *_: f"{secret}\n" * 5000)))
    dus.run(f"My key is {secret}", call("say"), f"It is {secret}")
    stored = [path.read_text() for path in (dus.home / ".local").rglob("*") if path.is_file()]
    assert len(stored) == 2
    assert "hunter2" not in "".join([dus.model.told, repr(dus.events), *stored])


@pytest.mark.parametrize("text", ["".join(f"{n}\n" for n in range(5000)), "é" * 100_000])
def test_a_long_result_keeps_head_and_tail_and_the_whole_stays_in_a_file(dus, text):
    dus.add(with_tools(tool("say", lambda *_: text)))
    result = dus.call("say").text
    assert len(result.encode()) <= 32 * 1024 and result.count("\n") <= 2000
    assert (result[:20], result[-20:]) == (text[:20], text[-20:])
    (whole,) = dus.session.output_folder.iterdir()
    assert str(whole) in result
    assert whole.read_text() == text


def test_the_prompt_stays_frozen_when_plugins_change_their_minds(dus):
    versions = iter(["First", "Second"])
    dus.add(plugin(prompt_sections=lambda: Section(next(versions))))
    dus.run("One")
    dus.reopen()
    dus.run("Two")
    assert dus.model.requests[0].system == dus.model.requests[1].system
