import pytest

from duscode.api import Continue, hook
from duscode.testing import call, reply

READ = call("read_file", path="a")


@pytest.fixture(autouse=True)
def costs(dus):
    dus.use("costs", "files", "shell")
    dus.write("a", "0")


def edit(old, new):
    return call("edit_file", path="a", old_text=old, new_text=new)


@pytest.mark.parametrize(
    ("steps", "requests"),
    [
        ([READ] * 9, 3),
        ([call("bash", command="true", reason=f"Try {number}") for number in range(9)], 3),
        ([READ, call("glob", pattern="*")] * 5, 5),
        ([edit("absent", f"{number}") for number in range(9)], 3),
        ([call("bash", command=f"echo 1 failed in 0.{number}s; false") for number in range(9)], 3),
    ],
)
def test_a_loop_stops_a_run_that_nobody_attends(dus, steps, requests):
    dus.attended = False
    report = dus.run("Go", *steps).report
    assert (report.status, len(dus.model.requests)) == (5, requests)
    assert "3 times" in report.reason


@pytest.mark.parametrize(
    "steps",
    [
        [reply(READ, READ, READ), call("glob", pattern="*")],
        [step for n in range(4) for step in (edit(f"{n}", f"{n + 1}"), call("bash", command="true"))],
        [call("bash", command=f"grep {word} a") for word in "wxyz"],
        [call("bash", command="echo x >> b; wc -l b")] * 4,
    ],
)
def test_progress_is_no_loop(dus, steps):
    assert dus.run("Go", *steps).of("question.asked") == []


def test_rounds_that_the_gate_asks_for_are_no_loop(dus):
    class Gate:
        @hook
        def before_finish(self, task):
            return Continue("Again") if task.steps < 8 else None

    dus.add(Gate())
    assert dus.run("Go", *[READ, "Done."] * 4).of("question.asked") == []


def test_the_user_may_give_a_hint_or_a_stronger_model(dus):
    dus.model.tiers = {"standard": "model", "strong": "large"}
    dus.answers += ["Look at b", "stronger", "stop"]
    ran = dus.run("Go", *[READ] * 12)
    assert "Look at b" in dus.model.told
    assert [request.model.name for request in dus.model.requests] == ["model"] * 6 + ["large"] * 3
    assert [option["id"] for option in ran.of("question.asked")[-1]["options"]] == ["stop", "differently"]
    assert dus.command("receipt")["data"]["activities"]["routing"]["tokens"]


def test_the_limit_can_be_switched_off(dus):
    assert dus.run("Go", *[READ] * 5, loopLimit=0).of("question.asked") == []
