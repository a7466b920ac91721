import json

import pytest

from duscode.testing import call


@pytest.fixture(autouse=True)
def plugins(dus):
    dus.use("scripts", "files", "shell", "undo", "modes", "guards")
    dus.configure(mode="auto")


def write(path, content="a  =  1\n"):
    return call("write_file", path=path, content=content)


def test_a_formatter_runs_after_matching_edits_and_is_undone_with_them(dus):
    dus.configure(scripts={"afterEdit": [{"run": 'sed -i "s/  / /g" "$DUS_FILE"', "files": ["**/*.py"]}]})
    name = "$(touch made) x.py"
    ran = dus.run("Write", write(name), write("b.txt"), call("edit_file", path=name, old_text="= 1", new_text="=  2"))
    assert [(dus.repo / path).read_text() for path in (name, "b.txt")] == ["a = 2\n", "a  =  1\n"]
    assert "+a = 1" in dus.model.told
    assert ran.report.files == [name, "b.txt"]
    dus.command("undo --yes")
    assert dus.git("status", "--short") == ""


@pytest.mark.parametrize(
    ("script", "said"),
    [({"run": "! grep -o pip"}, "exited with 1:\npip"), ({"run": "sleep 60", "timeout": 0.05}, "did not finish")],
)
def test_a_script_refuses_a_call_also_by_hanging(dus, script, said):
    dus.configure(scripts={"beforeCall": [script | {"tools": ["bash"]}]})
    ran = dus.run("Try", call("bash", command="touch pip"), write("pip.txt"))
    assert [event["status"] for event in ran.calls] == ["held", "ok"]
    assert said in ran.calls[0]["text"]


def test_scripts_brief_the_model_fail_a_task_and_hear_how_it_ended(dus):
    ended = f"cat > {dus.root}/ended"
    dus.configure(
        scripts={"beforeTask": ["echo Freeze"], "beforeFinish": ["echo No ticket; false"], "afterTask": [ended]}
    )
    ran = dus.run("Write", write("a.py"))
    assert "Freeze" in dus.model.told
    assert (ran.report.status, dus.model.told.count("exited with 1:\nNo ticket")) == (3, 2)
    facts = json.loads((dus.root / "ended").read_text())
    assert (facts["request"], facts["files"], facts["verdict"]) == ("Write", ["a.py"], "failed")


def test_a_projects_scripts_run_only_while_their_exact_content_is_trusted(dus):
    dus.write(".duscode/config.json", json.dumps({"scripts": {"afterTask": ["sh .duscode/scripts/end.sh"]}}))
    script, ran = dus.write(".duscode/scripts/end.sh", f"echo x >> {dus.root}/ran\n"), dus.root / "ran"
    dus.run("One")
    assert not ran.exists()
    dus.command("trust --yes")
    dus.run("Two")
    script.write_text(script.read_text() * 2)
    assert "needs `dus trust`" in dus.run("Three").notices[-1]
    assert ran.read_text() == "x\n"


def test_a_misspelt_event_is_an_error(dus):
    dus.configure(scripts={"afterEdits": ["true"]})
    done = dus.cli("version")
    assert (done.returncode, "afterEdit'" in done.stderr) == (2, True)
