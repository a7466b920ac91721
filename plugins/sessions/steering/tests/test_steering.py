"""Every message sent during a task is delivered exactly once, or handed back."""

import json
import random

import anyio
import pytest

from duscode.api import ProviderError, UsageError, User, hook
from duscode.protocol import RequestFailed
from duscode.testing import call

PICTURE = {"media_type": "image/png", "data": "aGk="}


@pytest.fixture(autouse=True)
def steering(dus):
    dus.use("steering", "dialogue")
    dus.default_answer = None


def begin(dus, step="First done."):
    """Starts a task whose first reply waits for the returned function."""
    event = dus.do(anyio.Event)

    async def held(request):
        await event.wait()
        return step

    steps = len(dus.model.requests)
    dus.send("first", held)
    dus.wait_for(lambda: len(dus.model.requests) > steps)
    return lambda: dus.do(event.set)


def finish(dus):
    dus.do(dus.session.wait)
    dus.wait_for(lambda: dus.events[-1]["seq"] == dus.session.seq)


def said(dus):
    return [(e.text, e.steer) for e in dus.session.log.entries.values() if isinstance(e, User)]


def queue(dus, line="queue"):
    return [one["text"] for one in dus.command(line)["data"]]


@pytest.mark.parametrize(
    ("text", "verdict", "steers", "asked"),
    [
        ("use tabs", "STEER", True, 1),
        ("write the changelog", "Queue.", False, 1),
        ("hm", "no idea what you want", True, 1),
        ("hm", ProviderError("down"), True, 1),
        ("No, the other file", "QUEUE", True, 0),
        ("When you’re done, write the changelog", "STEER", False, 0),
        ("After this line add a comment", "STEER", True, 1),
        ("Stop words should be removed from the index", "QUEUE", False, 1),
    ],
)
def test_a_message_is_read_at_the_next_step(dus, text, verdict, steers, asked):
    dus.model.side = verdict
    go_on = begin(dus)
    dus.send(text)
    go_on()
    finish(dus)
    assert said(dus) == [("first", False), (text, steers)]
    assert [request.purpose for request in dus.model.requests] == ["step", *["triage"] * asked, "step"]
    assert sum(event["type"] == "task.ended" for event in dus.events) == (1 if steers else 2)


@pytest.mark.parametrize(("option", "steers"), [("steer", True), ("queue", False), (None, False)])
def test_when_unsure_it_asks_and_the_task_does_not_wait(dus, option, steers):
    dus.model.side = "UNSURE"
    go_on = begin(dus, call("echo", text="x"))
    dus.send("and the docs")
    question = dus.wait_for("question.asked")
    if option:
        dus.request("session/answer", id=question["id"], option=option)
        dus.wait_for("question.answered")
    go_on()
    finish(dus)
    assert said(dus)[1:] == [("and the docs", steers)] and not dus.session.questions.waiting


def test_with_nobody_to_ask_an_unclear_message_steers(dus):
    dus.attended, dus.model.side = False, "UNSURE"
    go_on = begin(dus)
    dus.send("and the docs")
    go_on()
    finish(dus)
    assert said(dus)[1:] == [("and the docs", True)]


def test_the_user_overrules_a_triage_that_is_still_thinking(dus):
    dus.model.side = lambda request: anyio.sleep_forever()
    go_on = begin(dus)
    dus.send("one"), dus.send("two", intent="queue")
    dus.command("queue later 1"), dus.command("queue now 2")
    go_on()
    finish(dus)
    assert said(dus)[1:] == [("two", True), ("one", False)]


def test_another_plugin_triages_first(dus):
    class Team:
        @hook
        def triage(self):
            return "queue"

    dus.add(Team())
    go_on = begin(dus)
    dus.send("No, wait")
    go_on()
    finish(dus)
    assert said(dus)[1:] == [("No, wait", False)]


def test_the_queue_is_listed_reordered_and_edited(dus):
    go_on = begin(dus)
    for text in "abcd":
        dus.command(f"queue add {text}")
    assert queue(dus, "queue move 3 1") == ["c", "a", "b", "d"]
    assert queue(dus, "queue edit 2 it's new") == ["c", "it's new", "b", "d"]
    assert queue(dus, "queue remove 3") == ["c", "it's new", "d"]
    assert dus.command("queue edit 3")["draft"] == "d"
    with pytest.raises(RequestFailed, match="No message '3'"):
        dus.command("queue remove 3")
    go_on()
    finish(dus)
    assert [text for text, _ in said(dus)] == ["first", "c", "it's new"]
    assert not list(dus.home.rglob("queues/*"))


@pytest.mark.parametrize("ending", ["stop", "error"])
def test_stop_and_errors_hand_messages_back(dus, ending):
    dus.model.side = lambda request: anyio.sleep_forever()
    go_on = begin(dus, ProviderError("broken"))
    dus.send("being read"), dus.send("queued", intent="queue"), dus.send("steering", intent="steer")
    dus.request("session/stop") if ending == "stop" else go_on()
    finish(dus)
    assert dus.wait_for("messages.returned")["texts"] == ["being read", "queued", "steering"]
    dus.reopen()
    assert said(dus) == [("first", False)] and queue(dus) == []


def test_with_nobody_there_the_queue_is_kept_with_its_images(dus):
    go_on = begin(dus, ProviderError("broken"))
    dus.send("one", intent="queue", images=[PICTURE]), dus.send("two", intent="steer")
    dus.request("session/detach")
    go_on()
    dus.wait_for(lambda: not dus.engine.sessions)
    dus.session = dus.open(resume=dus.session.id)
    assert queue(dus) == ["one", "two"] and not dus.session.task
    dus.send(dus.command("queue run")["send"])
    finish(dus)
    assert said(dus)[1:] == [("one", False), ("two", False)]
    assert [len(m.images) for m in dus.model.requests[-1].messages if isinstance(m, User)] == [0, 1, 0]


def test_a_crash_just_after_delivery_does_not_repeat_it(dus):
    go_on = begin(dus)
    dus.send("first", intent="steer"), dus.send("same", intent="queue"), dus.send("same", intent="queue")
    file = next(dus.home.rglob("queues/*.json"))
    saved = file.read_bytes()
    dus.command("queue remove 3")
    go_on()
    finish(dus)
    dus.request("session/detach")
    file.write_bytes(saved)  # as if no later write had happened
    dus.session = dus.open(resume=dus.session.id)
    assert queue(dus) == ["same"]


def test_secrets_and_damage_in_the_saved_queue(dus):
    dus.run("first")
    dus.session.redactor.add(["key-that-is-secret"])
    dus.command("queue add use key-that-is-secret")
    file = next(dus.home.rglob("queues/*.json"))
    assert "is-secret" not in file.read_text() and json.loads(file.read_text())["version"] == 1
    file.write_text("{broken")
    dus.reopen()
    assert queue(dus) == [] and file.with_suffix(".unread").read_text() == "{broken"


@pytest.mark.parametrize("seed", range(12))
def test_whatever_happens_each_message_arrives_once_or_comes_back(dus, seed):
    dice = random.Random(seed)

    async def dawdle():
        for _ in range(dice.randrange(6)):
            await anyio.lowlevel.checkpoint()

    async def slowly(replies):
        await dawdle()
        return dice.choice(replies)

    class Slow:
        @hook
        async def before_message(self):
            await dawdle()

        @hook
        async def before_finish(self):
            await dawdle()

    dus.add(Slow())
    dus.model.otherwise = lambda request: slowly(["Done.", call("now"), call("now"), UsageError("broken")])
    dus.model.side = lambda request: slowly(["STEER", "QUEUE", "UNSURE"])
    session, texts = dus.session.id, [f"m{number}" for number in range(60)]

    async def type_away():
        for text in texts:
            intent = dice.choice([None, "steer", "queue"])
            await dus.client.request("session/send", session=session, text=text, intent=intent)
            await dawdle(), await dawdle()
            if dice.random() < 0.1:
                await dus.client.request("session/stop", session=session)

    dus.do(type_away)
    finish(dus)
    returned = [text for event in dus.events if event["type"] == "messages.returned" for text in event["texts"]]
    assert sorted(returned + [text for text, _ in said(dus)]) == sorted(texts)
