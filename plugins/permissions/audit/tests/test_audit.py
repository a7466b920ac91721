import json
import shutil

import pytest

from duscode.testing import call


@pytest.fixture
def dus(dus):
    dus.use("files", "shell", "modes", "guards", "audit")
    return dus


def entries(dus):
    lines = (dus.repo / f".duscode/audit/{dus.session.id}.jsonl").read_text().splitlines()
    return [entry for entry in map(json.loads, lines) if entry["outcome"] != "started"]


def test_each_operation_has_its_mode_its_decider_and_its_end(dus):
    dus.write("a", "a")
    dus.configure(allow=["bash(false)"], permissions={"deny": ["bash(date)"]})
    dus.answers += ["approve", "reject"]
    write = call("write_file", path="b", content="b", reason="To have it")
    dus.run(
        "Go", call("read_file", path="a"), *(call("bash", command=c) for c in ("false", "date", "ls", "ls")), call("x")
    )
    dus.run("Go", write, mode="workspace")
    dus.request("session/call", tool="bash", args={"command": "true"})
    assert [(e["mode"], e["tool"], e["by"], e["outcome"]) for e in entries(dus)] == [
        ("ask", "read_file", "mode", "ok"),
        ("ask", "bash", "rule", "error"),
        ("ask", "bash", "rule", "denied"),
        ("ask", "bash", "approval", "ok"),
        ("ask", "bash", "user", "rejected"),
        ("ask", "x", "nobody", "error"),
        ("workspace", "write_file", "mode", "ok"),
        ("workspace", "bash", "user", "ok"),
    ]
    ruled, written = entries(dus)[1], entries(dus)[6]
    assert (ruled["why"], ruled["exit_code"], ruled["sandboxed"]) == ("your rule bash(false)", 1, False)
    assert (written["reason"], written["files"]) == ("To have it", ["b"])
    assert ".duscode" not in dus.git("status", "--porcelain")


def test_the_command_shows_the_last_session_without_secrets(dus):
    dus.command("config vault add token t0p-secret-value")
    dus.attended = False
    dus.session = dus.open()
    dus.run("Go", call("glob", pattern="*"), call("bash", command="echo t0p-secret-value"))
    shown = dus.cli("audit", "--refused").stdout
    assert "bash echo" in shown and "refused" in shown and "glob" not in shown
    assert "t0p-secret" not in shown + json.dumps(entries(dus))


def test_a_stopped_command_is_recorded(dus):
    dus.send("Go", call("bash", command="sleep 60"))
    dus.wait_for("call.started")
    dus.request("session/stop")
    assert entries(dus)[0]["outcome"] == "stopped"


def test_a_call_is_on_disk_before_it_runs(dus):
    dus.send("Go", call("bash", command="touch a"), call("bash", command="touch b; sleep 60"))
    dus.wait_for(lambda: sum(event["type"] == "call.started" for event in dus.events) == 2)
    shown = json.loads(dus.cli("audit", "--json").stdout)  # another process sees what a kill would leave
    assert [(e["title"], e["by"], e["outcome"]) for e in shown] == [
        ("touch a", "approval", "ok"),
        ("touch b; sleep 60", "approval", "started"),
    ]
    dus.request("session/stop")
    assert [entry["outcome"] for entry in dus.command("audit --last 1")["data"]] == ["stopped"]


def test_the_record_survives_its_deletion_and_damage(dus):
    dus.run("Go", call("glob", pattern="a"))
    shutil.rmtree(dus.repo / ".duscode")
    dus.run("Go", call("glob", pattern="b"))
    assert [entry["title"] for entry in entries(dus)] == ["a", "b"]
    with (dus.repo / f".duscode/audit/{dus.session.id}.jsonl").open("a") as file:
        file.write('{"half')
    dus.reopen()
    dus.run("Go", call("glob", pattern="c"))
    assert [entry["title"] for entry in dus.command("audit")["data"]] == ["a", "b", "c"]


def test_what_cannot_be_recorded_does_not_run(dus):
    dus.expect_crashes, dus.attended = True, False
    dus.write(".duscode/audit", "a file in the way")
    report = dus.run("Go", call("bash", command="touch made"), mode="auto").report
    assert report.outcome == "error" and "audit" in report.reason and not (dus.repo / "made").exists()
