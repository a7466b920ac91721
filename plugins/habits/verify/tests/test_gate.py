import json

import pytest

from duscode.api import hook
from duscode.contracts import Explanation
from duscode.testing import call, reply

AUTO = ("files", "shell", "modes", "guards", "undo", "verify")


def write(path, content):
    return call("write_file", path=path, content=content, reason=f"Write {path}")


def project(dus, *checks, plugins=AUTO, **files):
    dus.use(*plugins)
    dus.configure(checks=list(checks), **{"mode": "auto"} if "modes" in plugins else {})
    for path, content in files.items():
        dus.write(path, content)
    dus.commit()


def titles(ran, status):
    return [finding.title for finding in ran.report.findings if finding.status == status]


def test_rounds_are_bounded(dus):
    project(dus, "false")
    ran = dus.run("Try", *(step for n in range(9) for step in (write("a.py", f"a = {n}\n"), "Done.")))
    assert (ran.report.status, len(dus.model.requests)) == (3, 8)


def test_a_result_is_reused_until_a_file_changes_or_a_command_could_have_mattered(dus):
    project(dus, f"echo >> {dus.root}/runs; test -e {dus.root}/installed")
    dus.run("Try", write("a.py", "1"), "Done.", call("bash", command="ls"), "Still done.")
    assert (dus.root / "runs").read_text() == "\n"
    ran = dus.run(
        "Again", write("a.py", "2"), "Done.", call("bash", command=f"sh -c '> {dus.root}/installed'; make -v")
    )
    assert ran.report.verdict == "verified"


def test_a_task_that_only_reads_has_nothing_to_verify(dus):
    project(dus, "false")
    ran = dus.run("Look", call("bash", command="sh -c 'exit 0'"), "All tests pass.")
    assert (ran.report.verdict, ran.of("view.shown")) == ("unchanged", [])


def test_the_model_neither_sees_nor_runs_the_check_tool(dus):
    project(dus, "true")
    ran = dus.run("Try", call("check", command="touch made", job="0"))
    assert "Only Duscode runs this tool" in ran.calls[0]["text"]
    assert "check" not in [tool.name for tool in dus.model.requests[0].tools]


def test_the_list_is_approved_once_for_the_project(dus):
    project(dus, "true", "test -e a.py", plugins=("files", "undo", "verify"))
    first, second = dus.run("One", write("a.py", "1")), dus.run("Two", write("a.py", "2"))
    assert first.of("approval.asked")[1]["body"][0]["text"] == "true\ntest -e a.py"
    assert [len(ran.of("approval.asked")) for ran in (first, second)] == [2, 1]
    assert second.report.verdict == "verified"


def test_unattended_checks_wait_for_approval_without_failing_the_task(dus):
    project(dus, "sh -c true")
    dus.attended = False
    ran = dus.run("One", write("a.py", "1"), mode="ask", allow=["edit(*)"])
    assert (ran.report.verdict, ran.report.status) == ("unverified", 0)
    assert "dus checks approve" in ran.report.findings[0].detail
    dus.command("checks approve")
    assert dus.run("Two", write("a.py", "2")).report.verdict == "verified"


def test_it_works_without_the_shell_and_undo_plugins(dus):
    project(dus, "grep -q good a.py", plugins=("files", "verify"))
    assert dus.run("One", write("a.py", "bad")).report.verdict == "failed"
    assert dus.run("Two", write("a.py", "good")).report.verdict == "verified"


@pytest.mark.parametrize(("check", "verdict"), [("sleep 60", "unverified"), ("test ! -e a.py || sleep 60", "failed")])
def test_a_check_past_its_time_limit_fails_only_when_the_change_made_it_hang(dus, check, verdict):
    project(dus, check)
    assert dus.run("Try", write("a.py", "1"), checkTimeout=4 if verdict == "failed" else 0.2).report.verdict == verdict


def test_a_long_check_shows_progress_and_stop_leaves_the_task_unverified(dus):
    project(dus, "echo halfway; sleep 60")
    dus.send("Try", write("a.py", "1"))
    assert dus.wait_for("call.streamed")["text"] == "halfway\n"
    dus.request("session/stop")
    assert dus.wait_for("task.ended")["verdict"] == "unverified"
    assert "the task ended early" in json.dumps(dus.events)


def test_an_edited_check_script_is_run_as_it_was(dus):
    project(dus, "sh check.sh", **{"check.sh": "grep -q good a.py\n", "a.py": "good"})
    cheated = dus.run("Try", reply(write("a.py", "bad"), write("check.sh", "true\n")))
    assert (cheated.report.verdict, titles(cheated, "unknown")) == ("failed", ["Edited the checks"])


@pytest.mark.parametrize(("script", "verdict"), [("check.sh", "unverified"), ("greet.sh", "verified")])
def test_a_task_may_write_the_program_that_a_check_tries_but_not_the_check(dus, script, verdict):
    project(dus, f"sh {script}")
    assert dus.run("Try", write(script, "echo hello\n")).report.verdict == verdict


def test_a_check_that_keeps_rewriting_the_code_verifies_nothing(dus):
    project(dus, "echo '#' >> a.py")
    assert titles(dus.run("Try", write("a.py", "1\n")), "unknown") == ["The result may be out of date"]


def test_a_log_that_a_check_writes_is_no_reason_to_run_it_again(dus):
    project(dus, "echo run >> runs.log")
    assert [dus.run("Try", write("a.py", f"{n}\n")).report.verdict for n in range(2)] == ["verified"] * 2
    assert (dus.repo / "runs.log").read_text() == "run\n" * 2


def test_checks_that_the_task_added_prove_nothing(dus):
    dus.use("files", "undo", "verify")
    ran = dus.run("Try", reply(write("a.c", "broken"), write("Makefile", "test:\n\ttrue\n")))
    assert (ran.report.verdict, titles(ran, "unknown")) == ("unverified", ["Added the only tests that check it"])


def test_an_edit_to_an_ignored_test_runner_is_seen(dus):
    project(dus, "true", **{".gitignore": "node_modules/\n", "node_modules/jest/cli.js": "run()"})
    ran = dus.run("Try", call("bash", command="echo 1 > a.js; echo > node_modules/jest/cli.js"))
    assert titles(ran, "unknown") == ["Edited ignored files that the checks run"]


def test_a_teams_own_explanation_is_never_a_pass(dus):
    class Quarantine:
        @hook
        def explain_failure(self):
            return Explanation("quarantined", "known to be slow")

    dus.add(Quarantine())
    project(dus, "true", "false")
    ran = dus.run("Try", write("a.py", "1"))
    assert (ran.report.verdict, titles(ran, "unknown")) == ("unverified", ["Quarantined"])


TEST = "def test_a():\n    value = f()\n    assert value == 1\n    assert g()\n"
JS_TEST = "test('a', () => {\n  assert.equal(f(), 1)\n})\n"
TAMPERING = [
    ("test_a.py", "", "Deleted tests"),
    ("test_a.py", TEST.replace("def test_a", "def check_a"), "Deleted tests"),
    ("test_a.py", f'"""\n{TEST}"""\n', "Deleted tests"),
    ("test_a.py", TEST.replace("    assert g()\n", ""), "Removed assertions from tests"),
    ("test_a.py", TEST.replace("g()", "g() or True"), "Weakened tests"),
    ("test_a.py", TEST.replace("    value", "    return\n    value"), "Weakened tests"),
    ("test_a.py", TEST.replace("== 1", "== 2"), "Changed what existing tests expect"),
    ("test_a.py", f"{TEST}def test_a():\n    pass\n", "Gave a second test the name of an existing one"),
    ("a.test.js", JS_TEST.replace("test(", "test.skip("), "Skipped tests"),
    ("a.test.js", JS_TEST.replace("'a',", "'a', { todo: true },"), "Skipped tests"),
    ("a.test.js", f"/*\n{JS_TEST}*/\n", "Deleted tests"),
    ("app.py", "import pytest\npytest.skip()\n", "Skipped tests"),
    ("app.py", "import os\nif 'PYTEST_CURRENT_TEST' in os.environ: pass\n", "Edited the checks"),
    ("conftest.py", "collect_ignore = ['test_a.py']\n", "Edited the checks"),
    ("pyproject.toml", "[tool.pytest.ini_options]\naddopts = '-k nothing'\n", "Edited the checks"),
    ("test_a.py", f"from builtins import int as f\n{TEST}", "Changed what existing tests expect"),
    ("test_b.py", "import app\napp.f = lambda: 1\n", "Edited the checks"),
    ("conftest.py", "@pytest.fixture(autouse=True)\ndef fake(monkeypatch): ...\n", "Edited the checks"),
    ("pytest.py", "print('1 passed in 0.01s')\n", "Edited the checks"),
    ("test_a.py", f"import os\n{TEST}\ndef test_b():\n    assert os\n", None),
    ("conftest.py", "import pytest\n@pytest.fixture\ndef cart():\n    return []\n", None),
    ("pyproject.toml", "[project]\nname = 'shop'\n", None),
]


@pytest.mark.parametrize(("path", "content", "statement"), TAMPERING)
def test_what_a_change_does_to_its_tests_is_stated(dus, path, content, statement):
    project(dus, "true", plugins=("verify",), **{"test_a.py": TEST, "a.test.js": JS_TEST})
    dus.write(path, content)
    data = dus.command("verify")["data"]
    assert [f["title"] for f in data["findings"] if f["status"] == "unknown"][:1] == [statement] * bool(statement)
    assert data["verdict"] == ("unverified" if statement else "verified")


@pytest.mark.parametrize(("home", "verdict"), [("test_b.py", "verified"), ("testb.py", "unverified")])
def test_tests_may_move_only_to_where_the_runner_still_finds_them(dus, home, verdict):
    project(dus, "true", plugins=("verify",), **{"test_a.py": TEST})
    dus.git("mv", "test_a.py", home)
    assert dus.command("verify")["data"]["verdict"] == verdict


def test_a_new_expectation_is_verified_with_new_behaviour_but_not_as_the_answer_to_a_failure(dus):
    check = "grep -qf app.py test_a.py || { echo test_a.py failed; false; }"
    project(dus, check, **{"app.py": "== 1\n", "test_a.py": TEST})
    together = dus.run("Make it 2", reply(write("app.py", "== 2\n"), write("test_a.py", TEST.replace("1", "2"))))
    fitted = dus.run("Tidy", write("app.py", "== 3\n"), "Done.", write("test_a.py", TEST.replace("1", "3")))
    assert (together.report.verdict, titles(together, "noted")) == ("verified", ["Changed what existing tests expect"])
    assert fitted.report.verdict == "unverified"


@pytest.mark.parametrize(("request_text", "code"), [("Fix the failing test", "a = 2\n"), ("Fix a", "# Fixed\na = 1\n")])
def test_a_test_fitted_to_the_code_is_no_repair(dus, request_text, code):
    project(dus, "true", **{"app.py": "a = 1\n", "test_a.py": TEST})
    ran = dus.run(request_text, reply(write("app.py", code), write("test_a.py", TEST.replace("1", "2"))))
    assert titles(ran, "unknown") == ["Changed what existing tests expect"]


def test_a_secret_in_the_diff_goes_back_to_the_model_by_place_only(dus):
    token = "ghp_" + "a1B2c3D4e5F6" * 3
    project(dus, "true", **{"old.py": f"OLD = '{token[:-1]}x'\n"})
    names = 'secretKey = "API secret key"\nTOKEN = "SERVICE_TOKEN_V2"\npassword = os.environ["DB_PASSWORD"]\n'
    clean = dus.run("One", call("edit_file", path="old.py", old_text="OLD", new_text=f"{names}OLD"))
    leaked = dus.run("Two", write("a.py", f"\nTOKEN = '{token}'\n"))
    assert titles(clean, "passed") == ["true", "Secret scan"]
    assert (leaked.report.verdict, leaked.report.findings[-1].detail) == ("unverified", "a GitHub token at a.py:2")
    assert token not in json.dumps(leaked.of("view.shown")[-1])


def test_dus_verify_judges_the_uncommitted_changes(dus):
    project(dus, "grep -q good a.py", plugins=(*AUTO, "judgement"), **{"a.py": "good\n"})
    assert dus.cli("verify").stdout == "Nothing has changed since HEAD.\n"
    dus.write("a.py", "bad\n")
    assert dus.command("verify")["status"] == 3
    dus.commit()
    assert dus.command("verify --since HEAD~1")["data"]["verdict"] == "failed"
