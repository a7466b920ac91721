import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from duscode.api import Secret, hook
from duscode.diffs import unified_diff
from duscode.protocol import RequestFailed
from duscode.testing import call
from duscode_journal.lines import added_marks, best_place, digest


@pytest.fixture(autouse=True)
def project(dus):
    dus.use("journal", "files", "shell", "undo", "modes", "guards", "dialogue")
    dus.configure(mode="auto")
    dus.write("a.py", "def a():\n    return None\n\ndef b():\n    pass\n")
    dus.commit("Start the module")


def edit(old, new, reason):
    return call("edit_file", path="a.py", old_text=old, new_text=new, reason=reason)


def why(dus, place):
    return [(task["request"], task["reason"]) for task in dus.command(f"why {place}")["data"]["tasks"]]


def test_an_entry_records_the_task_and_leaves_git_clean(dus):
    class Keys:
        @hook
        def secrets(self):
            return Secret("hunter2hunter2")

    dus.add(Keys())
    dus.answers.append("None")
    asking = call("ask_user", question="Return what?", options=["None", "0"])
    failing = call("bash", command="sh -c 'exit 7'", reason="Try it")
    dus.run("Finish b\n## with hunter2hunter2", asking, edit("pass", "return None", "Callers test for None"), failing)
    (file,) = dus.repo.glob(".duscode/journal/????-??-??.md")
    assert file.read_text().split("\n")[2:-3] == [
        "> Finish b",
        "> ## with [redacted by Duscode]",
        "",
        "- **Model:** scripted/model (no model is named, and this one is set up)",
        "- **Files:**",
        "  - `a.py` edited, +1 -1: Callers test for None",
        "- **Commands:**",
        "  - `sh -c 'exit 7'` exit code 7: Try it",
        "- **Decisions:**",
        "  - Return what? → None",
        "- **Verification:** unverified",
        "- **Outcome:** done",
    ]
    assert "hunter2" not in file.with_name("changes.jsonl").read_text()
    assert dus.git("status", "--short") == " M a.py\n"


def test_why_follows_a_line_that_moved_and_tells_it_from_its_twin(dus):
    dus.run("Finish b", edit("pass", "return None", "Callers test for None"), edit("def a", "# Top\ndef a", "Explain"))
    dus.run("Add c", call("bash", command="echo 'c = 1' >> a.py", reason="Needed by d"))
    dus.write("a.py", "import os\n\n" + (dus.repo / "a.py").read_text())
    assert why(dus, "a.py:8") == [("Finish b", "Callers test for None")]
    assert why(dus, "a.py:3") == [("Finish b", "Explain")]
    assert why(dus, "a.py:9") == [("Add c", "Needed by d")]
    assert "Start the module" in dus.command("why a.py:5")["view"]["text"]
    assert [request for request, _ in why(dus, "./a.py")] == ["Add c", "Finish b"]
    with pytest.raises(RequestFailed, match="lines 1 to 9"):
        why(dus, "a.py:10")


def test_a_day_is_given_as_data(dus):
    dus.run("Hello")
    data = dus.command("journal")["data"]
    assert data["days"] == [data["day"]] and "> Hello" in data["text"]


def test_a_project_can_switch_it_off_without_being_trusted(dus):
    dus.write(".duscode/config.json", '{"journal": false}')
    dus.run("Hello")
    assert not (dus.repo / ".duscode/journal").exists()


def test_it_never_writes_through_a_link(dus):
    dus.expect_crashes = True
    (target := dus.root / "profile").write_text("")
    dus.write(".duscode/journal/.gitignore", "*")
    (dus.repo / ".duscode/journal/changes.jsonl").symlink_to(target)
    ran = dus.run("Finish b", edit("pass", "return 1", ""))
    assert target.read_text() == ""
    assert "Cannot write the journal" in ran.notices[-1]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.sampled_from("abc"), max_size=12), st.lists(st.sampled_from("abc"), max_size=12))
def test_each_added_line_is_found_again_among_its_twins(old, new):
    diff = unified_diff("f", *("".join(f"{line}\n" for line in lines) for lines in (old, new)))
    assert all(best_place(mark, list(map(digest, new))) == mark.number for mark in added_marks(diff))
