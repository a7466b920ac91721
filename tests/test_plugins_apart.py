from importlib.metadata import entry_points

import pytest

from duscode.testing import call

NAMES = sorted(entry.name for entry in entry_points(group="duscode.plugins"))


@pytest.mark.parametrize("removed", NAMES)
def test_a_task_runs_without_any_one_plugin(dus, removed):
    dus.use(*(name for name in NAMES if name != removed))
    dus.write("a.txt", "one\n")
    edit = call("edit_file", path="a.txt", old_text="one", new_text="two", reason="Asked")
    ran = dus.run("Change a.txt", edit, call("bash", command="echo three > b.txt", reason="Asked"), model="scripted/m")
    assert ran.report.outcome == "done", ran.report.reason
    assert (dus.repo / "a.txt").read_text() == ("one\n" if removed == "files" else "two\n")
    assert (dus.repo / "b.txt").exists() == (removed != "shell")
