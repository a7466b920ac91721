"""`dus send`, and other commands that the launcher relays to the daemon."""

import json
import os
import pty
import select
import signal
import subprocess
import sys

import pytest

from duscode.testing import Raw, call


def events(output):
    return [json.loads(line) for line in output.splitlines()]


def test_without_a_daemon_send_fails_and_starts_none(dus, idle):
    for words in (["send", "hello"], ["ping"]):
        done = dus.cli(*words)
        assert (done.returncode, done.stdout) == (1, "") and "No daemon is running" in done.stderr
    assert events(dus.cli("send", "--json", "hello").stdout)[-1]["outcome"] == "error"
    assert not dus.server.requests and not list(dus.home.rglob("daemon.sock"))


def test_send_prints_what_run_prints(dus, daemon):
    results = []
    for how in ("run", "send"):
        dus.server.script(call("write_file", path="a.txt", content="a"), "I could not.")
        done = dus.cli(how, "write it", input="some input")
        assert "some input" in dus.server.requests[-1].body.decode()
        results.append((done.returncode, done.stdout, done.stderr.split("tokens in")[0].splitlines()[:-1]))
    assert results[0] == results[1] and results[0][:2] == (4, "I could not.\n")
    assert len(daemon.client().request("engine/watch")) == 1  # `run` stayed in its own process


def test_the_launcher_loads_nothing_heavy(dus, daemon):
    done = dus.cli("send", "hello", env=dus.env | {"PYTHONPROFILEIMPORTTIME": "1"})
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.stdout == "Done.\n" and "duscode._kernel.relay" in loaded
    assert not loaded & {"asyncio", "pydantic", "json", "socket", "duscode.api"}


def test_each_client_has_its_own_folder_and_environment(dus, daemon):
    folder = dus.write("sub/x").parent
    for colour, more in (("red", []), ("blue", ["-c"])):
        dus.server.script(call("bash", command="echo $COLOUR in $PWD"))
        done = dus.cli("send", "--mode", "auto", "--json", *more, "go", cwd=folder, env=dus.env | {"COLOUR": colour})
        assert f"{colour} in {folder}" in next(e["text"] for e in events(done.stdout) if e["type"] == "call.ended")
        daemon.client().open(resume=events(done.stdout)[-1]["session"])  # the second finds it open


def test_ctrl_c_stops_the_task_and_a_closed_terminal_does_not(dus, daemon):
    watcher = daemon.client()
    watcher.request("engine/watch")
    for number, status, outcome in ((signal.SIGINT, 130, "stopped"), (signal.SIGHUP, -signal.SIGHUP, "done")):
        dus.server.script(gate := daemon.gate("Finished."))
        client = dus.spawn("send", "work")
        assert gate.reached.wait(60)
        client.send_signal(number)
        assert client.wait(60) == status
        gate.opened.set()
        watcher.until("session.changed", outcome=outcome, open=False)


def test_run_and_commands_reach_a_session_that_the_daemon_has_open(dus, daemon):
    client = daemon.client()
    session = client.open(attended=True)["session"]
    client.request("session/send", session=session, text="first")
    client.until("task.ended")
    dus.server.script(call("write_file", path="a.txt", content="a"))
    assert dus.cli("run", "-c", "second").returncode == 4  # refused at once, though a person is attached
    client.until("task.started", text="second")
    assert dus.cli("queue", "add", "later on").returncode == 0
    assert client.until("inbox.changed")["waiting"][0]["text"] == "later on"


def test_a_send_into_a_working_session_reports_its_own_task(dus, daemon):
    dus.server.script(gate := daemon.gate("First answer."), "Second answer.")
    first = dus.spawn("send", "one")
    assert gate.reached.wait(60)
    second, third = dus.spawn("send", "-c", "Afterwards, two"), dus.spawn("send", "-c", "Afterwards, three")
    assert "is working" in second.stderr.readline() and "is working" in third.stderr.readline()
    third.send_signal(signal.SIGINT)  # takes its own message back, and stops nothing
    assert third.wait(60) == 130
    gate.opened.set()
    assert [client.communicate()[0] for client in (first, second)] == ["First answer.\n", "Second answer.\n"]
    assert len(dus.server.requests) == 2


def test_send_on_a_terminal_asks(dus, daemon):
    ours, theirs = pty.openpty()
    os.write(ours, b"9\n")
    dus.server.script(call("write_file", path="a.txt", content="new line"))
    client = dus.spawn("send", "write it", stdin=theirs, stdout=theirs, stderr=theirs)
    screen = b""
    while not screen.endswith(b"\n> "):
        assert select.select([ours], [], [], 60)[0]
        screen += os.read(ours, 4096)
    assert b"+new line" in screen and not (dus.repo / "a.txt").exists()
    os.write(ours, b"1\n")
    assert client.wait(60) == 0 and (dus.repo / "a.txt").read_text() == "new line"
    os.close(ours), os.close(theirs)


def test_a_client_that_does_not_read_holds_up_nobody(dus, daemon):
    watcher = daemon.client()
    watcher.request("engine/watch")
    dus.server.script("long " * 400_000)
    stalled = dus.spawn("send", "talk")
    watcher.until("session.changed", outcome="done")
    assert dus.cli("send", "and me").stdout == "Done.\n"
    assert stalled.communicate()[0].count("long") == 400_000


def test_pieces_are_merged(dus, daemon):
    def chunk(delta, end=None):
        return f"data: {json.dumps({'choices': [{'delta': delta, 'finish_reason': end}]})}\n\n".encode()

    words = [f"w{n} " for n in range(2000)]
    dus.server.script(Raw([b"".join([*(chunk({"content": w}) for w in words), chunk({}, "stop")])]))
    shown = events(dus.cli("send", "--json", "talk").stdout)
    pieces = [event["text"] for event in shown if event["type"] == "text.streamed"]
    assert "".join(pieces) == "".join(words) and len(pieces) < 200
    assert [event["seq"] for event in shown] == sorted(event["seq"] for event in shown)


def test_closed_streams_and_odd_bytes(dus, daemon):
    command = ["sh", "-c", 'exec "$@" <&- 2>&-', "-", sys.executable, "-m", "duscode", "send", b"caf\xe9", ""]
    done = subprocess.run(command, cwd=dus.repo, env=dus.env | {"ODD": "a=b\udcff"}, stdout=subprocess.PIPE, timeout=60)
    assert (done.returncode, done.stdout) == (0, b"Done.\n")


def test_ping_names_the_daemon_and_the_models_but_no_key(dus, daemon):
    dus.server.pages["/v1/models"] = {"data": [{"id": "tiny"}]}
    done = dus.cli("ping", "--json", env=dus.env | {"CUSTOM_API_KEY": "key-that-is-secret"})
    data = json.loads(done.stdout)
    assert (data["pid"], data["folder"]) == (daemon.process.pid, str(dus.repo))
    assert data["providers"]["custom"] == {"ready": True, "models": ["tiny"]} and "is-secret" not in done.stdout


@pytest.mark.parametrize("how", ["run", "send"])
def test_flags_end_with_the_task_that_they_were_given_for(dus, daemon, how):
    client = daemon.client()
    session = client.open(settings={"maxTurns": 9})["session"]
    client.request("session/send", session=session, text="hello")
    client.until("task.ended")
    dus.server.script(call("write_file", path="a.txt", content="a"))
    assert dus.cli(how, "-c", "--mode", "auto", "--max-turns", "5", "write").returncode == 0
    info = client.request("session/info", session=session)
    assert (dus.repo / "a.txt").exists() and (info["flags"]["maxTurns"], info["status"]["mode"]) == (9, "ask")
    dus.server.script(call("write_file", path="b.txt", content="b"))
    assert dus.cli(how, "-c", "write").returncode == 4 and not (dus.repo / "b.txt").exists()


def test_a_message_with_other_flags_waits_for_a_task_of_its_own(dus, daemon):
    dus.server.script(gate := daemon.gate(call("write_file", path="a.txt", content="a")), "Done.")
    dus.server.script(call("write_file", path="b.txt", content="b"))
    first = dus.spawn("send", "--mode", "auto", "write a")
    assert gate.reached.wait(60)
    watcher = daemon.client()
    session = watcher.open(latest=True)["session"]
    second = dus.spawn("send", "-c", "--mode", "plan", "write b instead")
    assert watcher.until("inbox.changed")["waiting"][0]["intent"] == "queue"
    gate.opened.set()
    assert first.wait(60) == 0 and second.wait(60) is not None
    assert (dus.repo / "a.txt").exists() and not (dus.repo / "b.txt").exists()
    assert watcher.request("session/info", session=session)["status"]["mode"] == "ask"


def test_stop_hands_back_what_came_with_a_message(dus, daemon):
    dus.server.script(gate := daemon.gate("Never."))
    client = daemon.client()
    session = client.open(attended=True)["session"]
    client.request("session/send", session=session, text="work")
    assert gate.reached.wait(60)
    extras = {"attachments": [{"name": "log", "text": "a"}], "images": [{"media_type": "image/png", "data": "AA=="}]}
    client.request("session/send", session=session, text="see this", intent="queue", **extras)
    client.request("session/stop", session=session)
    assert client.until("messages.returned", texts=["see this"], **extras)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_output_that_could_not_be_written_is_an_error(dus, daemon):
    for words in (("run", "hello"), ("send", "hello"), ("version",)):
        with open("/dev/full", "w") as full:
            ran = dus.cli(*words, stdout=full)
        assert ran.returncode == 1 and "No space left" in ran.stderr
