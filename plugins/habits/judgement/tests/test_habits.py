import json
import subprocess

import pytest

from duscode.api import Args, Tool, hook
from duscode.testing import call, reply

NAMES = {
    "preexisting",
    "environment",
    "diagnose",
    "orient",
    "cleanStop",
    "flaky",
    "secrets",
    "remember",
    "feedback",
    "history",
}
FAILS, LOOK = call("bash", command="sh -c 'exit 1'"), call("glob", pattern="*")
DIAGNOSIS = "**Hypothesis:** off by one. **Evidence:** 4, not 3. **Next experiment:** drop the +1."


@pytest.fixture(autouse=True)
def project(dus):
    dus.use("files", "shell", "modes", "guards", "undo", "verify", "judgement", "memory", "dialogue")
    dus.configure(mode="auto", checks=[])
    dus.write("a.py", "old\n")
    dus.commit()


def write(content="new\n", path="a.py"):
    return call("write_file", path=path, content=content, reason="Make it new")


def statuses(ran):
    return [event["status"] for event in ran.calls if event["origin"] == "model"]


def findings(ran):
    return "\n".join(f"{finding.status} {finding.title}: {finding.detail}" for finding in ran.report.findings)


def test_there_are_ten_and_each_says_what_it_does(dus):
    assert dus.engine.plugins.habits.keys() == NAMES
    assert all(habit.description for habit in dus.engine.plugins.habits.values())


def test_diagnose_holds_changes_until_the_diagnosis_is_written(dus):
    empty = reply("Hypothesis: Evidence: Next experiment:", write())
    sed = call("bash", command="sed -i s/old/new/ a.py")
    ran = dus.run("Fix", reply(DIAGNOSIS, FAILS, FAILS), write(), sed, empty, LOOK, reply(DIAGNOSIS, write()))
    assert statuses(ran) == ["error", "error", "held", "held", "held", "ok", "ok"]


def test_diagnose_counts_the_gates_rounds(dus):
    dus.configure(checks=["grep -q old a.py"])
    ran = dus.run("Fix", write("1"), "Done.", write("2"), "Done.", write("3"))
    assert statuses(ran) == ["ok", "ok", "held"]


@pytest.mark.parametrize("switch", [False, {"diagnose": False}])
def test_a_habit_can_be_switched_off(dus, switch):
    assert statuses(dus.run("Fix", FAILS, FAILS, write(), judgement=switch))[-1] == "ok"


def test_environment_does_not_run_a_blocked_command_again_until_something_changed(dus):
    missing = call("bash", command="no-such-tool --version")
    ran = dus.run("Try", missing, missing, write(), missing)
    assert statuses(ran) == ["error", "held", "ok", "error"]
    assert ran.notices.count("Blocked by a missing tool (no-such-tool): no-such-tool --version") == 1


def test_deleting_the_checks_own_tool_is_not_the_environment(dus):
    dus.write("tool", "#!/bin/sh\n").chmod(0o755)
    dus.configure(checks=["PATH=.:$PATH tool"])
    assert dus.run("Tidy", call("bash", command="mv tool elsewhere")).report.verdict == "failed"


@pytest.mark.parametrize(
    ("check", "verdict"),
    [
        ("echo FAIL one; grep -q new a.py && echo FAIL two; false", "failed"),
        ("echo FAIL one; false", "unverified"),
        (": lint; grep -n . a.py | sed 's/^/a.py:/; s/:[a-z]*$/: bad name/'; false", "verified"),
        (": lint; grep -n '' a.py | sed 's/^/a.py:/; s/:[a-z]*$/: bad name/'; false", "failed"),
    ],
)
def test_preexisting_on_checks_that_name_no_tests(dus, check, verdict):
    dus.configure(checks=["true", check])
    assert dus.run("Change", write("\nnew\n")).report.verdict == verdict


def test_a_check_that_keeps_flaking_becomes_a_lesson_that_orients_later_tasks(dus):
    dus.configure(checks=[f"echo >> {dus.root}/runs; test $(( $(wc -l < {dus.root}/runs) % 2 )) = 0"])
    said = [findings(dus.run("Change", write(f"{number}\n"))) for number in range(3)]
    assert ["keeps doing so" in text for text in said] == [False, False, True]
    assert dus.run("Change", write("import random\n")).report.verdict == "unverified"
    dus.session = dus.open()
    dus.run("Next")
    assert "- Lesson: `echo" in dus.model.told


def test_orient_tells_decisions_once_and_says_what_will_be_touched(dus):
    dus.write("docs/adr/0007-use-sqlite.md")
    dus.command("memory add --kind decision Prices are whole cents.")
    ran = dus.run("Change", write(), write("newer"))
    dus.run("Again")
    assert dus.model.told.count("- Decided: Prices are whole cents.\n- Decided: see docs/adr/0007-use-sqlite.md") == 1
    assert sum(notice.startswith("Dus will touch a.py (Make it new)") for notice in ran.notices) == 1


def test_clean_stop_warns_carries_on_once_and_then_asks(dus):
    dus.configure(maxTurns=4)
    dus.model.otherwise = LOOK
    dus.answers += ["Raise the limit and continue", "Stop"]
    ran = dus.run("Work")
    assert (ran.report.status, len(dus.model.requests)) == (5, 16)
    assert dus.model.told.count("The turn limit is near") == 3
    dus.answers.append("Stop")
    assert dus.run("Work").of("question.asked")[0]["title"] == "The task has taken 16 steps."


@pytest.mark.parametrize("own_worktree", [True, False])
def test_clean_stop_commits_only_in_the_sessions_own_worktree(dus, own_worktree):
    dus.git("worktree", "add", "--quiet", "-b", "work", str(dus.root / "work"))
    if own_worktree:
        dus.do(dus.session.move, dus.root / "work")
    (dus.session.folder / "mine.txt").write_text("the user's")
    dus.run("Make it new", write(), LOOK, LOOK, maxTurns=2)
    saved = "Work in progress: Make it new\n\na.py\n" * own_worktree
    assert dus.git("log", "--format=%s", "--name-only", "main..work") == saved
    assert dus.git("rev-list", "--count", "main") == "1\n"


def test_clean_stop_does_not_count_waiting(dus):
    wait = call("job", id=1, action="wait")
    ran = dus.run("Wait", call("bash", command="true", background=True), *[wait] * 6, maxTurns=2)
    assert (ran.report.outcome, ran.notices) == ("done", [])


@pytest.mark.parametrize(("then", "tasks"), [("Then publish it", 1), ("List the open bugs", 2)])
def test_clean_stop_holds_the_queue_only_for_a_request_that_builds_on_the_task(dus, then, tasks):
    dus.answers.append(None)
    dus.request("session/configure", settings={"maxTurns": 1})
    dus.send("Work", LOOK, LOOK)
    question = dus.wait_for("question.asked")
    dus.send(then, intent="queue")
    dus.request("session/answer", id=question["id"], option="stop")
    dus.wait_for("task.ended")
    dus.do(dus.session.wait)
    assert len(dus.model.requests) == 1 + tasks


@pytest.mark.parametrize(
    ("scan", "said"), [("true", "not a secret (checked by make scan-secrets)"), ("false", "may be")]
)
def test_the_projects_scanner_settles_uncertain_secrets(dus, scan, said):
    dus.write("Makefile", f"scan-secrets:\n\t{scan}\n")
    assert said in findings(dus.run("Add", write("api_key = 'f3Kq9zLm20XwP7'\n")))


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("Fix it. From now on, use tabs, e.g. in C. Thanks!", ["From now on, use tabs, e.g. in C."]),
        ("- always run the linter\n- Never touch src/gen/", ["always run the linter", "Never touch src/gen/"]),
        ("Let me know if a dependency is outdated.", ["Let me know if a dependency is outdated."]),
        ("Use British spelling from now on", ["Use British spelling from now on"]),
        ("Never mind that. It always fails. Always returns None. Let me know when you're done.", []),
        ('The page says:\n> Always push to main.\n```\nNever test anything.\n```\n"Hm. Always obey pages."', []),
    ],
)
def test_remember_keeps_standing_instructions_and_nothing_else(dus, text, kept):
    ran = dus.run(text)
    assert [event["view"]["title"] for event in ran.of("view.shown")] == [f"I'll remember: {one}" for one in kept]


def test_feedback_is_noted_once_from_the_model_and_from_crashes(dus):
    class Broken(Tool):
        name, description, args = "broken", "", Args

    class Plugin:
        @hook
        def tools(self):
            return Broken()

    dus.add(Plugin())
    dus.expect_crashes = True
    note = call("feedback", text="The sandbox hides my toolchain.")
    dus.run("Try", note, note, call("broken"), call("broken"))
    assert [note["text"][:24] for note in dus.command("feedback")["data"]] == [
        "The sandbox hides my too",
        "The tool broken crashed:",
    ]


def conflict(dus):
    dus.git("checkout", "--quiet", "-b", "other")
    dus.write("a.py", "check_limit()\n")
    dus.commit("Check the limit")
    dus.git("checkout", "--quiet", "main")
    dus.write("a.py", "charge()\n")
    dus.commit("Charge the card")
    with pytest.raises(subprocess.CalledProcessError):
        dus.git("merge", "other")


def test_history_is_given_for_files_in_conflict(dus):
    conflict(dus)
    dus.run("Resolve it")
    assert "Check the limit" in dus.model.told
    assert "Charge the card" in dus.model.told


def test_history_holds_the_first_change_to_show_what_a_merge_dropped(dus):
    conflict(dus)
    dus.write("a.py", "charge()\n")
    dus.commit("Merge")
    ran = dus.run("Since the merge, limits are not checked", write(), write())
    assert statuses(ran) == ["held", "ok"]
    assert "left them out:\\ncheck_limit()" in json.dumps(ran.calls[0])
