import json
import time

import pytest

from duscode.api import Reply, Usage
from duscode.protocol import RequestFailed
from duscode.testing import call
from duscode_schedules.runner import start_due


@pytest.fixture
def resident(dus):
    dus.use("schedules", "guards", "modes", "files")
    dus.engine.resident = True
    return dus


def listed(dus, name="job"):
    return next(one for one in dus.command("schedule list")["data"] if one["name"] == name)


def look(dus, minutes):
    dus.do(start_due, dus.engine, time.time() + 60 * minutes)


def test_a_due_schedule_runs_in_a_new_session_with_its_own_settings(resident):
    dus = resident
    (dus.repo / "sub dir").mkdir()
    dus.command("schedule add --every 10 --name job --mode auto --model scripted/big --folder 'sub dir' tidy up")
    dus.model.script(call("write_file", path="a.txt", content="a"))
    look(dus, 9)
    assert listed(dus)["state"] == ""
    look(dus, 10), look(dus, 10)
    dus.wait_for(lambda: listed(dus)["state"] == "done")
    assert (dus.repo / "sub dir/a.txt").exists() and listed(dus)["session"] != dus.session.id
    assert [request.model.id for request in dus.model.requests] == ["scripted/big"] * 2


def test_a_run_that_needs_approval_waits_and_is_not_overlapped(resident):
    dus = resident
    dus.command("schedule add --every 10 --name job write it")
    dus.model.script(call("write_file", path="a.txt", content="a"))
    look(dus, 10)
    dus.wait_for(lambda: listed(dus)["state"] == "needs you")
    look(dus, 20), look(dus, 30)
    with pytest.raises(RequestFailed, match="still running"):
        dus.command("schedule run job")
    waiting = dus.open(resume=listed(dus)["session"])
    dus.request("session/answer", session=waiting.id, id=next(iter(waiting.questions.waiting)), option="approve")
    dus.wait_for(lambda: listed(dus)["state"] == "done")
    look(dus, 31)  # the times that it skipped are not made up for
    assert (dus.repo / "a.txt").exists() and len(dus.model.requests) == 2 and listed(dus)["session"] == waiting.id


def test_a_run_stops_at_its_own_budget(dus):
    dus.use("schedules", "costs", "dialogue")
    dus.configure(prices={"scripted/model": {"input": 1, "output": 1}})
    dus.model.otherwise = Reply(calls=[call("now")], usage=Usage(input=100, output=1_000_000))
    dus.command("schedule add --daily 9 --name job --budget 1.5 work")
    assert dus.command("schedule run job")["status"] == 1
    assert "budget" in listed(dus)["detail"] and len(dus.model.requests) == 1


def test_pause_resume_remove(resident):
    dus = resident
    names = [dus.command("schedule add --every 1 Tidy up, please!")["data"]["name"] for _ in range(2)]
    assert names == ["tidy-up-please", "tidy-up-please-2"]
    dus.command("schedule remove tidy-up-please-2"), dus.command("schedule pause tidy-up-please")
    look(dus, 500)
    assert [(one["upcoming"], one["state"]) for one in dus.command("schedule")["data"]] == [("paused", "")]
    assert dus.command("schedule resume tidy-up-please")["data"]["next"] > time.time()
    with pytest.raises(RequestFailed, match="Did you mean 'tidy-up-please'"):
        dus.command("schedule run tidy-up-pleas")


@pytest.mark.parametrize("flags", ["--mode yolo", "--folder none", "--model nobody/x", "--budget -1", "--name 'a b'"])
def test_a_wrong_schedule_is_refused_when_it_is_added(resident, flags):
    with pytest.raises(RequestFailed):
        resident.command(f"schedule add --daily 9 {flags} work")
    assert resident.command("schedule list")["data"] == []


def test_a_broken_entry_or_a_lost_folder_costs_only_itself(resident):
    dus = resident
    (dus.repo / "gone").mkdir()
    for flags in ("--name broken", "--name lost --folder gone", "--name job"):
        dus.command(f"schedule add --every 10 {flags} work")
    (dus.repo / "gone").rmdir()
    file = dus.engine.places.data / "schedules.json"
    data = json.loads(file.read_text())
    data["schedules"]["broken"]["when"] = {"cron": "nonsense"}
    file.write_text(json.dumps(data))
    look(dus, 10)
    dus.wait_for(lambda: [listed(dus, name)["state"] for name in data["schedules"]] == ["broken", "error", "done"])
    assert "is not a folder" in listed(dus, "lost")["detail"] and "nonsense" in file.read_text()


def test_a_real_daemon_makes_up_one_missed_run_and_a_kill_does_not_repeat_it(dus):
    dus.use("schedules", "daemon", "chat", "dialogue")
    dus.server.script("By hand.", call("ask_user", question="Which?"))
    added = dus.cli("schedule", "add", "--every", "1h", "--name", "job", "--model", "custom/m", "-", input="work")
    assert "No daemon is running" in added.stdout
    assert "'job': done" in dus.cli("schedule", "run", "job").stdout
    file = dus.home / ".local/share/duscode/schedules.json"
    data = json.loads(file.read_text())
    data["schedules"]["job"]["handled"] -= 30 * 86400
    file.write_text(json.dumps(data))

    daemon = dus.spawn("daemon")
    dus.wait_for(lambda: "needs you" in file.read_text())
    daemon.kill(), daemon.wait()
    assert "listening" in dus.spawn("daemon").stderr.readline()
    assert json.loads(dus.cli("schedule", "list", "--json").stdout)[0]["state"] == "cut off"
    assert len(dus.server.requests) == 2
    assert json.loads(dus.cli("schedule", "run", "job", "--json").stdout)["session"]
    dus.wait_for(lambda: '"state": "done"' in file.read_text())
