import json

import pytest

from duscode.events import Answer
from duscode.protocol import RequestFailed
from duscode.testing import call


@pytest.fixture
def dus(dus):
    dus.use("files", "shell", "modes", "guards")
    return dus


def asked(dus):
    return [event for event in dus.events if event["type"] == "approval.asked"]


def offers(dus, tool, **args):
    dus.answers.append("reject")
    assert dus.call(tool, **args).status == "rejected"
    return {option["label"]: option["detail"] for option in asked(dus)[-1]["options"][1:-1]}


def verdict(dus, tool, mode="ask", **args):
    line = json.dumps({"tool": tool, "args": args, "mode": mode})
    return dus.command("permissions check", calls=line)["data"][0]["verdict"]


@pytest.mark.parametrize(
    ("command", "exact", "wide"),
    [
        ("true --fix src 2>/dev/null", "bash(true --fix src)", "bash(true *)"),
        ("mkdir -p a && cd a && ls | wc -l", "bash(mkdir -p a), bash(cd a), bash(ls), bash(wc -l)", "bash(mkdir *)"),
        ("git status --short > state.txt", "bash(git status --short), edit(state.txt)", "bash(git status *)"),
        ("A=1 timeout 9 echo 'a b' *.md", "bash(A=1 echo 'a b' '*.md')", "bash(A=1 echo *)"),
        ("echo $(git --version)", "bash(echo $(git --version))", "bash(echo *)"),
    ],
)
def test_always_allow_saves_rules_that_match_next_time(dus, command, exact, wide):
    offered = offers(dus, "bash", command=command)
    assert offered["Always allow this command"] == exact
    assert wide in offered["Always allow it with any arguments"]
    dus.answers.append("Always allow this command")
    dus.call("bash", command=command)
    dus.session = dus.open()
    assert dus.call("bash", command=command).status == "ok" and len(asked(dus)) == 2
    assert (dus.home / ".duscode/permissions.json").exists() and not (dus.repo / ".duscode/permissions.json").exists()


def test_no_rule_is_offered_that_could_not_work_or_would_leak(dus):
    dus.env["MY_VALUE"] = "not-for-a-file"
    assert offers(dus, "read_file", path=".env") == {}
    assert "not-for-a-file" not in str(offers(dus, "bash", command="echo $MY_VALUE"))
    assert "Always allow it with any arguments" not in offers(dus, "bash", command="sh a.sh")


def test_always_allow_edits_to_one_file(dus):
    dus.answers.append("Always allow edits to this file")
    dus.call("write_file", path="app/[id].tsx", content="a")
    assert verdict(dus, "edit_file", path="app/[id].tsx") == "allow"
    assert verdict(dus, "edit_file", path="app/i.tsx") == "ask"


def test_rules_belong_to_their_project_unless_saved_for_all(dus):
    dus.command("permissions add bash(ls)")
    dus.command("permissions add --everywhere 'Bash(git status:*)'")
    (other := dus.root / "other").mkdir()
    dus.session = dus.open(other)
    assert [verdict(dus, "bash", command=c) for c in ("ls", "git status -s")] == ["ask", "allow"]
    dus.command("permissions remove bash(git status:*)")
    assert dus.command("permissions list")["data"] == []
    with pytest.raises(RequestFailed, match="No saved rule"):
        dus.command("permissions remove bash(ls)")


def test_deny_and_ask_rules_beat_the_mode_and_allow_rules(dus):
    for line in ("'bash(*)'", "--deny 'bash(git commit *)'", "--ask 'bash(make *)'", "--deny 'edit(gen/out/**)'"):
        dus.command(f"permissions add {line}")
    dus.command("permissions add --deny 'read(*.csv)'")
    for command in ("git commit", "A=1 /usr/bin/git -C . commit -m a", "echo > gen/out/a", "rm -r gen", "cat a/b.csv"):
        assert verdict(dus, "bash", "auto", command=command) == "deny", command
    assert verdict(dus, "bash", "auto", command="nice make") == "ask"
    assert verdict(dus, "bash", "auto", command="git log --grep commit; cat gen/out/a") == "allow"
    assert verdict(dus, "read_file", path="b.csv") == "deny"


def test_a_project_gains_no_rights_before_it_is_trusted(dus):
    dus.write(".duscode/config.json", '{"mode": "auto", "addDir": ["/"], "permissions": {"allow": ["bash(ls)"]}}')
    assert verdict(dus, "bash", command="ls") == "ask" and dus.session.status["mode"] == "ask"
    dus.command("trust --yes")
    assert verdict(dus, "bash", command="ls") == "allow"


def test_added_folders_and_saved_output_are_part_of_the_project(dus):
    (dus.root / "extra").mkdir()
    dus.session = dus.open(addDir=["../extra"])
    assert verdict(dus, "write_file", "workspace", path="../extra/a") == "allow"
    assert verdict(dus, "write_file", "workspace", path="../extra2/a") == "ask"
    assert verdict(dus, "read_file", path=str(dus.session.output_folder / "a.txt")) == "allow"


def test_a_link_out_of_the_project_is_outside(dus):
    (dus.repo / "out").symlink_to(dus.home)
    assert verdict(dus, "write_file", "workspace", path="out/a") == "ask"
    assert verdict(dus, "bash", "workspace", command="touch out/a") == "ask"


@pytest.mark.parametrize(
    ("settings", "message"),
    [({"allow": ["bash(ls"]}, "not a rule"), ({"allow": ["bsh(ls)"]}, "'bash'"), ({"addDir": ["no"]}, "not a folder")],
)
def test_a_wrong_flag_stops_the_task_before_any_request(dus, settings, message):
    report = dus.run("Go", **settings).report
    assert report.status == 2 and message in report.reason and not dus.model.requests


@pytest.mark.parametrize(
    "text", ['{"everywhere": {"denny": []}}', '{"everywhere": {"deny": "bash"}}', "{", '{"allow": []}']
)
def test_a_broken_file_of_rules_is_named_and_kept(dus, text):
    dus.configure(mode="auto")
    (file := dus.home / ".duscode/permissions.json").write_text(text)
    assert "permissions.json" in dus.call("bash", command="touch made").text and not (dus.repo / "made").exists()
    with pytest.raises(RequestFailed, match=r"permissions\.json"):
        dus.command("permissions add bash(ls)")
    assert file.read_text() == text


def test_a_change_of_mode_is_a_note_and_keeps_the_prompt(dus):
    dus.run("One")
    assert "mode" not in dus.model.told
    dus.command("mode plan")
    ran = dus.run("Two", call("write_file", path="a", content="a"))
    assert ran.calls[0]["status"] == "denied" and dus.model.told.count("Plan mode:") == 1
    assert dus.session.status["mode"] == "plan"
    first, last = dus.model.requests[0], dus.model.requests[-1]
    assert (first.system, first.tools) == (last.system, last.tools)


def test_leaving_plan_mode_needs_the_users_approval_of_the_plan(dus):
    dus.answers += [Answer(text="Add tests"), "workspace"]
    leave, write = call("leave_plan", plan="# Do it\n1. Write a"), call("write_file", path="a", content="a")
    ran = dus.run("Go", leave, write, leave, write, mode="plan")
    assert [c["status"] for c in ran.calls] == ["rejected", "denied", "ok", "ok"]
    assert "Write a" in str(ran.of("question.asked")[0]["body"])
    assert "Add tests" in dus.model.told and "Workspace mode:" in dus.model.told


def test_plan_mode_cannot_be_left_without_a_user(dus):
    dus.attended = False
    ran = dus.run("Go", call("leave_plan", plan="x"), call("write_file", path="a", content="a"), mode="plan")
    assert ran.calls[1]["status"] == "denied"


def test_a_refusal_names_the_flags_that_would_allow_it(dus):
    dus.attended = False
    ran = dus.run("Go", call("bash", command="touch a"))
    assert ran.calls[0]["data"]["hints"] == ["--allow 'bash(touch a)'", "--mode workspace"] and ran.report.status == 4


def test_the_users_own_commands_ask_only_for_the_guards(dus):
    dus.configure(mode="plan")
    dus.write(".env", "A=1")
    assert dus.request("session/call", tool="bash", args={"command": "touch a"})["status"] == "ok" and not asked(dus)
    dus.request("session/call", tool="bash", args={"command": "cat .env"})
    assert len(asked(dus)) == 1


def test_checks_are_left_to_other_rules_when_there_is_no_sandbox(dus):
    decision = dus.do(dus.session.call, "bash", {"command": "sh -c true; make"}, "check").decision
    assert decision.verdict == "ask" and not any(ruling.verdict for ruling in decision.rulings)


def test_without_the_guards_nothing_runs_unasked(dus):
    dus.env["DUSCODE_PLUGINS"] = "files,shell,modes"
    dus.configure(allow=["bash(*)"])
    assert verdict(dus, "bash", "auto", command="ls") == verdict(dus, "write_file", "auto", path="a") == "ask"
    assert verdict(dus, "read_file", "auto", path="a") == "allow"


def test_check_and_explain_run_nothing_and_name_bad_lines(dus):
    assert verdict(dus, "bash", "auto", command="touch made") == "allow"
    assert "write made" in str(dus.command("permissions explain touch made")["data"])
    assert not (dus.repo / "made").exists()
    with pytest.raises(RequestFailed, match="Line 3"):
        dus.command("permissions check", calls='\ufeff{"tool": "glob"}\r\n\r\n{"tool": "bash", "mode": "yolo"}')


def test_permissions_alone_lists_the_rules(dus):
    dus.command("permissions add 'edit(docs/**)'")
    assert dus.command("permissions")["data"] == dus.command("permissions list")["data"] != []


def test_local_connections_are_offered_in_ask_mode_though_the_command_still_asks(dus):
    local, command = "Allow local connections for tests in this project", "curl http://localhost:9/"
    assert offers(dus, "bash", command=command)[local] == "host(localhost)"
    assert local not in offers(dus, "bash", command=f"{command} https://example.invalid/")
    dus.command("permissions add host(localhost)")
    assert local not in offers(dus, "bash", command=command)
