from datetime import UTC, datetime

import pytest

from duscode.api import Answer
from duscode.testing import call
from duscode_dialogue import RESTATE_EVERY

QUESTION = call("ask_user", question="Which database?", options=["SQLite", "Postgres"])


@pytest.fixture(autouse=True)
def dialogue(dus):
    dus.use("dialogue")


def test_the_plan_is_shown_and_restated_with_the_task_and_the_outline(dus):
    dus.write("src/a.py")
    plan = call("plan", steps=[{"text": "Find it", "status": "done"}, {"text": "Mend it", "status": "active"}])
    ran = dus.run("Mend the cart", plan, *[call("echo", text="x")] * (RESTATE_EVERY - 1))
    assert ran.of("view.shown")[0]["view"]["items"] == [["done", "Find it"], ["active", "Mend it"]]
    note = dus.model.requests[-1].messages[-1].text
    assert note == "The task is still: Mend the cart\n[x] Find it\n[>] Mend it\nThe project: src/"


@pytest.mark.parametrize(("answer", "told"), [("Postgres", "Postgres"), (Answer(text="DuckDB"), "DuckDB")])
def test_the_user_picks_an_option_or_answers_freely(dus, answer, told):
    dus.answers.append(answer)
    ran = dus.run("Go", QUESTION)
    assert [option["recommended"] for option in ran.of("question.asked")[0]["options"]] == [True, False]
    assert ran.calls[0]["text"] == f"The user answered: {told}"


def test_one_option_is_no_choice(dus):
    assert "two to four" in dus.call("ask_user", question="?", options=["Only"]).text


def test_a_question_never_waits_when_nobody_is_there(dus):
    dus.attended = False
    ran = dus.run("Go", QUESTION)
    assert "Nobody is here" in ran.calls[0]["text"]
    assert ran.report.status == 0


def test_now_and_echo(dus):
    before = datetime.now(UTC).replace(microsecond=0)
    assert before <= datetime.fromisoformat(dus.call("now").text.split()[0]) <= datetime.now(UTC)
    assert dus.call("echo", text="$1 \\n").text == "$1 \\n"
