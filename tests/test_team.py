"""Sessions as a team, in separate `dus` processes with every plugin."""

import json
import signal
import sqlite3
import subprocess
import sys
import threading

import pytest

from duscode.testing import call
from tests.support import ROOT

CODE = "def price():\n    return 1\n\n\ndef tax():\n    return 2\n"
RUN = ("run", "--json", "--mode", "auto", "-m", "custom/model")


@pytest.fixture
def dus(dus):
    dus.use("*")
    dus.write("shop.py", CODE)
    dus.write("migrations/0011_old.sql")
    dus.commit()
    dus.scripts, dus.resume = {}, threading.Event()

    def by_request(received):
        steps = next((steps for text, steps in dus.scripts.items() if asked(received).startswith(text)), [])
        step = steps.pop(0) if steps and received.json.get("tools") else "Done."
        return step() if callable(step) else step

    dus.server.otherwise = by_request
    yield dus
    dus.resume.set()


def asked(received):
    return next(str(message["content"]) for message in received.json["messages"] if message["role"] == "user")


def edit(old, new):
    return call("edit_file", path="shop.py", old_text=old, new_text=new)


def of(type, output):
    return [event for event in map(json.loads, output.splitlines()) if event["type"] == type]


def start_and_pause(dus, text, *steps):
    """A process that has taken its steps and now waits for the model."""
    paused = threading.Event()
    dus.scripts[text] = [*steps, lambda: paused.set() or (dus.resume.wait(60) and "Done.")]
    process = dus.spawn(*RUN, "-w", text)
    assert paused.wait(60)
    return process


def test_two_processes_share_a_file_wait_for_a_function_and_get_different_numbers(dus):
    start_and_pause(
        dus, "Billing", edit("return 1", "return 10"), call("write_file", path="migrations/0012_a.sql", content="")
    )
    dus.scripts["Login"] = [
        edit("return 2", "return 20"),
        call("write_file", path="migrations/0012_b.sql", content=""),
        edit("price()", "price(vat)"),
        call("wait_for", paths=["shop.py::price"]),
        call("update_branch"),
        call("read_file", path="shop.py"),
        edit("price()", "price(vat)"),
    ]
    login = dus.spawn(*RUN, "-w", "Login")
    team = dus.wait_for(lambda: (data := dus.command("team")["data"])["waits"] and data, 60)
    sessions = {one["title"]: one for one in team["sessions"]}
    dus.command(f"merge {sessions['Billing']['branch']}")
    ended = of("call.ended", login.communicate(timeout=60)[0])
    assert [one["status"] for one in ended] == ["ok", "held", "held", "ok", "ok", "ok", "ok"]
    assert "0013 is reserved for you" in ended[1]["text"]
    dus.command(f"merge {sessions['Login']['branch']}")
    assert (dus.repo / "shop.py").read_text() == "def price(vat):\n    return 10\n\n\ndef tax():\n    return 20\n"


def test_a_killed_session_is_released_at_once_and_a_silent_one_after_45_seconds(dus):

    def states():
        return {
            s["title"]: (s["state"], len(s["claims"])) for s in json.loads(dus.cli("team", "--json").stdout)["sessions"]
        }

    def silent_for(seconds):
        with sqlite3.connect(dus.repo / ".duscode/coord/team.db") as db:
            db.execute("UPDATE members SET seen=strftime('%s')-?", [seconds])
        db.close()

    killed, silent = (start_and_pause(dus, name, call("claim", paths=[name])) for name in ("Killed", "Silent"))
    killed.kill()
    killed.wait()
    silent.send_signal(signal.SIGSTOP)
    silent_for(30)
    assert states() == {"Killed": ("crashed", 0), "Silent": ("working", 1)}
    silent_for(46)
    assert states()["Silent"] == ("crashed", 0)


def test_contention_never_gives_two_holders_or_a_number_twice():
    script = [sys.executable, ROOT / "benchmarks/team_contention.py", "--no-silence"]
    figures = json.loads(subprocess.run(script, check=True, stdout=subprocess.PIPE).stdout)
    assert (figures["two_holders"], figures["numbers_twice"], figures["failed"]) == (0, 0, 0)
    assert figures["operations"] >= 10_000
    assert len(figures["outcomes"]) == 6  # each kind was both given and refused
    assert figures["dead_holder"]["tries"] == 1


def test_attempts_are_verified_ranked_and_on_the_receipt(dus):
    dus.write("test_shop.py", "from shop import price\n\n\ndef test_price():\n    assert price() < 5\n")
    dus.write(".gitignore", "__pycache__\n")
    dus.commit()
    dus.configure(checks=[f"{sys.executable} -m pytest -q -p no:cacheprovider"])
    dus.configure(prices={"custom/*": {"input": 1, "output": 1}})
    ways = {"wrong": "return 9", "right": "return 3  # three\n    # and no more"}
    dus.scripts |= {f"Raise it\n\nTake this approach: {way}": [edit("return 1", code)] for way, code in ways.items()}
    dus.scripts["Try"] = [call("attempts", task="Raise it", approaches=list(ways))]
    output = dus.cli(*RUN, "Try").stdout
    workers = of("call.ended", output)[0]["data"]["workers"]
    assert [(one["task"].split()[-1], one["verdict"]) for one in workers] == [
        ("right", "verified"),
        ("wrong", "failed"),
    ]
    assert of("task.ended", output)[0]["cost_usd"] > sum(one["cost_usd"] for one in workers) > 0


def test_a_merge_that_breaks_the_checks_leaves_the_base_alone(dus):
    dus.configure(mode="auto", checks=[f"{sys.executable} -B -m pytest -q -p no:cacheprovider"])
    dus.scripts["Raise"] = [edit("return 1", "return 9")]
    dus.cli(*RUN, "-w", "Raise")
    dus.write("test_shop.py", "from shop import price\n\n\ndef test_price():\n    assert price() < 5\n")
    dus.commit()
    dus.answers += ["approve", "stop"]
    with pytest.raises(Exception, match="fails its checks"):
        dus.command("merge")
    assert (dus.repo / "shop.py").read_text() == CODE
