import subprocess
import sys

import psutil
import pytest

from duscode import wire
from duscode.api import Secret, hook
from duscode.testing import call

# The first leaves its process group and its parent; the second drops its environment.
DETACHING = "(setsid sleep 300 & echo $! >> pids); env -i sleep 300 & echo $! >> pids; echo started; wait"


@pytest.fixture(autouse=True)
def shell(dus):
    dus.use("shell")


def survivors(dus):
    pids = [int(pid) for pid in (dus.repo / "pids").read_text().split()]
    return [p for p in psutil.process_iter(["status"]) if p.pid in pids and p.info["status"] != "zombie"]


def test_output_and_status_come_back(dus):
    result = dus.call("bash", command="pwd; echo oops >&2; exit 3")
    assert result.text == f"{dus.repo}\noops\n[Exit status 3.]"
    assert (result.status, result.data["exit_code"]) == ("error", 3)


def test_nothing_can_wait_for_a_person(dus):
    dus.commit()
    dus.git("config", "core.pager", "sleep 300")
    result = dus.call("bash", command="cat; read x </dev/tty; git -p log --oneline; git commit --allow-empty; echo end")
    assert result.text.endswith("end")


def test_a_timeout_ends_the_whole_tree_and_keeps_the_output(dus):
    result = dus.call("bash", command=DETACHING, timeout=4)
    assert result.text.startswith("started\n[Ended after 4 s.")
    dus.wait_for(lambda: not survivors(dus))


def test_stop_ends_every_process_and_keeps_the_output(dus):
    dus.send("Go", call("bash", command="exec sleep 300", background=True), call("bash", command=DETACHING))
    dus.wait_for("call.streamed")
    dus.request("session/stop")
    dus.wait_for(lambda: not survivors(dus))
    assert "Still running" not in dus.call("job", id=1, action="wait").text
    assert any(event.get("text") == "started\n\n[Stopped.]" for event in dus.events)


def test_a_child_left_running_does_not_hang_the_call(dus):
    assert "use `background`" in dus.call("bash", command="sleep 300 & echo $! > pids").text
    dus.wait_for(lambda: not survivors(dus))


def test_long_output_keeps_head_and_tail_and_stays_whole_in_a_file(dus):
    result = dus.call("bash", command="seq 200000")
    assert result.text.startswith("1\n2\n") and result.text.endswith("199999\n200000")
    assert result.text.count("\n") <= 2000
    with open(result.data["output_file"]) as whole:
        assert whole.read().split() == [str(n) for n in range(1, 200001)]


def test_a_job_is_read_awaited_and_ended(dus):
    dus.call("bash", command="echo ready; until [ -e go ]; do sleep 0.01; done; echo bye; exit 2", background=True)
    dus.wait_for(lambda: dus.call("job", id=1).text == "ready\n[Still running.]")
    dus.write("go")
    assert dus.call("job", id=1, action="wait").text == "bye\n[Exit status 2.]"
    dus.call("bash", command=DETACHING, background=True)
    dus.wait_for(lambda: "started" in dus.call("job", id=2).text)
    assert "Ended by a signal" in dus.call("job", id=2, action="end").text
    dus.wait_for(lambda: not survivors(dus))


def test_keys_reach_no_command_and_are_masked_even_when_split(dus):
    class Keys:
        @hook
        def secrets(self):
            return Secret("sk-very-secret")

    dus.add(Keys())
    dus.env["ANY_NAME"] = "sk-very-secret"
    script = (
        "import os, time; print(os.getenv('ANY_NAME'), 'sk-very', end='', flush=True); time.sleep(.1); print('-secret')"
    )
    assert dus.call("bash", command=f'{sys.executable} -c "{script}"').text == "None [redacted by Duscode]"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux brands processes")
def test_a_command_is_branded_even_if_it_runs_before_dus_gets_its_next_turn(dus, monkeypatch):
    monkeypatch.setattr("duscode._kernel.process.brand", lambda pid: None)
    assert dus.call("bash", command="(ulimit -Hx)").text.strip() == str(wire.brand_of(0) - 1)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux brands processes")
def test_processes_are_branded_by_a_python_without_prlimit(dus, monkeypatch):
    usual = dus.call("bash", command="ulimit -Hx").text
    monkeypatch.delattr("resource.prlimit", raising=False)
    assert dus.call("bash", command="ulimit -Hx").text == usual
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as child:
        wire.brand(child.pid)
        assert wire.brand_of(child.pid) == int(usual)
