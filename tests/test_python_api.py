"""The Python API and the CI example, as their pages show them."""

import json
import re
import subprocess
import sys

import anyio
import pytest

from duscode import client
from duscode.testing import call
from tests.support import ROOT, need


@pytest.fixture
def dus(dus):
    dus.use("chat", "daemon", "files", "headless", "guards", "modes")
    dus.configure(model="custom/scripted")
    dus.server  # noqa: B018
    return dus


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def test_the_documented_programs_work(dus):
    dus.use("history")
    once, conversation = examples("python.md", "python")
    for number, program in enumerate((once, conversation)):
        dus.server.script(call("write_file", path=f"{number}.md", content="a"))
        done = subprocess.run(
            [sys.executable, "-c", program], cwd=dus.repo, env=dus.env, capture_output=True, text=True
        )
        assert (done.stderr, (dus.repo / f"{number}.md").exists()) == ("", True) and "Done." in done.stdout


def test_refusals_and_wrong_settings(dus):
    dus.server.script(call("write_file", path="a.txt", content="a"))
    report = client.run("write it", dus.repo, env=dus.env, max_turns=5)
    assert (report.outcome, report.status, report.files) == ("refused", 4, [])
    with pytest.raises(client.RequestFailed, match="maxTurns"):
        client.run("go", dus.repo, env=dus.env, max_turns=-1)
    with pytest.raises(client.NoDaemon):
        client.run("go", dus.repo, env=dus.env, daemon=True)


def test_in_the_daemon_a_failing_callback_stops_only_its_task(dus):
    assert "listening" in dus.spawn("daemon").stderr.readline()
    dus.server.script(call("write_file", path="a.txt", content="a"), "Second.")

    async def main():
        async with client.open_session(dus.repo, env=dus.env, daemon=True, answer=lambda asked: 1 / 0) as session:
            with pytest.raises(ZeroDivisionError):
                await session.run("write it")
            return await session.run("again")

    assert anyio.run(main).text == "Second." and not (dus.repo / "a.txt").exists()


def test_the_workflow_passes_actionlint(tmp_path):
    (workflow := tmp_path / "dus.yml").write_text(examples("ci.md", "yaml")[0])
    done = subprocess.run([need("actionlint"), workflow], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


def test_the_script_for_many_tasks_works(dus):
    need("jq")
    dus.write("tasks/one.md", "first task"), dus.write("tasks/two.md", "second task")
    dus.commit()
    dus.server.otherwise = lambda request: (
        "Done." if b'"tool"' in request.body else call("write_file", path="made.txt", content="made\n")
    )
    env = dus.env | {"PATH": f"{sys.prefix}/bin:{dus.env['PATH']}"}
    done = subprocess.run(["bash", "-c", examples("ci.md", "sh")[0]], cwd=dus.repo, env=env, stdout=subprocess.PIPE)
    rows = [json.loads(line) for line in done.stdout.splitlines()]
    assert [(row["outcome"], row["files"]) for row in rows] == [("done", ["made.txt"])] * 2
    assert "+made" in (dus.root / "results/two.patch").read_text() and not (dus.repo / "made.txt").exists()
