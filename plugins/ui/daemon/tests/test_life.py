"""One daemon per user: starting, stopping, growing old, and who may come in."""

import json
import os
import shutil
import signal
import socket
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from duscode.testing import call
from duscode.wire import socket_path
from tests.support import need


@pytest.fixture
def background(dus, idle):
    yield idle
    dus.cli("daemon", "stop", "--force")


def test_of_several_that_start_at_once_one_stays(dus, background):
    starts = [dus.spawn("daemon", "start") for _ in range(3)]
    said = {start.communicate() for start in starts}
    assert said == {(f"The daemon is running, as process {background.status()['pid']}.\n", "")}
    assert "already running" in dus.cli("daemon").stderr
    assert dus.cli("daemon", "stop").stdout == "The daemon has stopped.\n"
    assert not os.path.exists(socket_path(dus.env))


def test_the_socket_is_private_even_at_a_long_path(dus, idle):
    path = dus.root / ("long" * 30) / "daemon.sock"
    dus.env["DUSCODE_SOCKET"] = str(path)
    idle.start()
    assert (stat.S_IMODE(path.stat().st_mode), stat.S_IMODE(path.parent.stat().st_mode)) == (0o600, 0o700)
    assert dus.cli("send", "hello").stdout == "Done.\n"


def test_a_file_in_the_sockets_place_is_left_alone(dus, idle):
    dus.env["DUSCODE_SOCKET"] = str(notes := dus.write("notes.txt", "mine"))
    assert "is not a socket" in dus.cli("daemon").stderr and notes.read_text() == "mine"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
def test_neither_end_talks_to_another_user(dus, daemon):
    def as_nobody(act):
        link = socket.socket(socket.AF_UNIX)
        os.seteuid(65534)
        try:
            act(link)
        finally:
            os.seteuid(0)
        return link

    os.chmod(path := socket_path(dus.env), 0o666)  # as if its mode were no protection
    reachable = os.open(path, 0o10000000)  # O_PATH, which some builds of Python do not name
    with as_nobody(lambda link: link.connect(f"/proc/self/fd/{reachable}")) as link:
        link.sendall(b'{"id": 1, "method": "daemon/status"}\n')
        assert b"another user" in link.recv(4096)
    os.close(reachable)
    with socket.socket(socket.AF_UNIX) as foreign:
        foreign.bind(str(dus.root / "s"))
        as_nobody(lambda _: foreign.listen()).close()
        assert "No daemon" in dus.cli("send", "hello", env=dus.env | {"DUSCODE_SOCKET": str(dus.root / "s")}).stderr
        with foreign.accept()[0] as link:
            assert link.recv(4096) == b""


CALLER = """
import json, os, socket, sys, time
if sys.argv[2] == "orphan":
    parent = os.getpid()
    if os.fork():
        while not os.path.exists("answer"):
            time.sleep(0.01)
        sys.exit()
    if os.fork():
        os._exit(0)
    os.setsid()
    time.sleep(0.1)
    os.execve(sys.executable, [sys.executable, *sys.argv[:2], "plain"], {})
link = socket.socket(socket.AF_UNIX)
link.connect(sys.argv[1])
link.sendall(b'{"id": 1, "method": "engine/watch"}\\n')
open("draft", "wb").write(link.recv(4096))
os.rename("draft", "answer")
"""


@pytest.mark.parametrize(("how", "kind"), [("send", "plain"), ("send", "orphan"), ("run", "plain"), ("run", "orphan")])
def test_a_process_that_dus_started_is_turned_away(dus, idle, how, kind):
    dus.env["DUSCODE_SOCKET"] = str(dus.root / "s")
    idle.start()
    dus.write("caller.py", CALLER)
    dus.write("check.sh", f"env -i {sys.executable} caller.py {dus.root}/s {kind}; true")
    dus.server.script(call("bash", command="sh check.sh"))
    assert dus.cli(how, "--mode", "auto", "go").returncode == 0
    assert "Dus started" in json.loads((dus.repo / "answer").read_text())["error"]["message"]


def test_stop_spares_running_tasks_unless_forced(dus, daemon):
    dus.server.script(gate := daemon.gate("Never."))
    client = dus.spawn("send", "work")
    assert gate.reached.wait(60)
    assert "Still working" in dus.cli("daemon", "stop").stderr
    assert dus.cli("daemon", "stop", "--force").returncode == 0 and daemon.process.wait(60) == 0
    assert client.wait(60) == 1 and dus.cli("run", "-c", "go on").returncode == 0


def test_a_client_with_another_home_is_served_by_itself(dus, daemon):
    env = dus.env | {"DUSCODE_HOME": str(dus.root / "other")}
    assert "The daemon uses" in dus.cli("send", "hello", env=env).stderr
    assert dus.cli("version", env=env).returncode == 0 and not daemon.status()["projects"]


def test_it_restarts_when_plugins_change_but_not_under_a_session(dus, idle):
    wanted = dus.env.pop("DUSCODE_PLUGINS").split(",")
    dus.configure(plugins=(switches := {name: name in wanted for name in installed()}))
    (packages := dus.root / "site-packages").mkdir()
    dus.env["PYTHONPATH"] = str(packages)
    idle.start()
    client = idle.client()
    session = client.open()["session"]
    dus.configure(plugins=switches | {"steering": False})
    assert "out of date: plugins were switched" in dus.cli("send", "hello").stderr
    assert "dus queue" not in dus.cli("help").stdout  # it ran in the client instead
    client.request("session/detach", session=session)
    assert "out of date" not in dus.cli("send", "hello").stderr and not idle.status()["outdated"]

    (packages / "new-1.dist-info").mkdir()
    (packages / "new-1.dist-info/METADATA").write_text("Name: new\nVersion: 1\n")
    (packages / "new-1.dist-info/entry_points.txt").write_text("[duscode.plugins]\nnew = new\n")
    (packages / "new.py").write_text(PLUGIN)
    assert dus.cli("where").stdout == f"{idle.process.pid} served\n"


PLUGIN = """
import os
from duscode.api import Command, hook

@hook
async def serve(engine):
    engine.state(list).append("served")

@hook
def commands():
    async def where(session, args):
        return f"{os.getpid()} {' '.join(session.engine.state(list))}"
    return Command("where", "", where)
"""


def installed():
    from importlib.metadata import entry_points

    return entry_points(group="duscode.plugins").names


def test_idle_projects_are_unloaded_and_a_lost_socket_ends_it(dus, idle):
    dus.configure(daemon={"idleMinutes": 0})
    idle.start()
    client = idle.client()
    client.open(folder=str(dus.home))
    dus.cli("send", "hello")
    dus.wait_for(lambda: client.request("daemon/status")["projects"] == [str(dus.home)])
    os.unlink(socket_path(dus.env))
    assert idle.process.wait(60) == 0


def test_the_log_is_bounded_and_holds_no_conversation(dus, background):
    log = dus.home / ".local/state/duscode/daemon.log"
    log.parent.mkdir(parents=True)
    log.write_text("old line\n" * 400_000)
    dus.cli("daemon", "start")
    dus.cli("send", "my private words")
    assert "done (done)" in log.read_text() and "private" not in log.read_text()
    assert log.stat().st_size < 4096 and log.with_suffix(".log.1").stat().st_size <= 2**20


def test_sigterm_ends_it_cleanly(dus, daemon):
    daemon.process.send_signal(signal.SIGTERM)
    assert daemon.process.wait(60) == 0 and not os.path.exists(socket_path(dus.env))


def test_under_nohup_it_outlives_its_terminal(dus, idle):
    process = dus.spawn("daemon", preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN))
    assert "listening" in process.stderr.readline()
    process.send_signal(signal.SIGHUP)
    assert dus.cli("send", "hello").stdout == "Done.\n"


def test_the_unit_passes_systemd(dus, idle):
    analyze = need("systemd-analyze")
    (programs := dus.root / 'odd "100%" folder').mkdir()
    (programs / "systemctl").write_text(f'#!/bin/sh\necho "$@" >> {dus.root}/asked\n')
    (programs / "systemctl").chmod(0o755)
    env = dus.env | {"PATH": f"{programs}:{Path(shutil.which('git')).parent}", "CUSTOM_API_KEY": "key-that-is-secret"}
    assert dus.cli("daemon", "install", env=env).returncode == 0
    unit = dus.home / ".config/systemd/user/duscode.service"
    checked = subprocess.run([analyze, "verify", unit], capture_output=True, text=True)
    assert (checked.returncode, checked.stderr) == (0, "") and "is-secret" not in unit.read_text()
    assert dus.cli("daemon", "uninstall", env=env).returncode == 0 and not unit.exists()
    assert (dus.root / "asked").read_text().splitlines() == [
        "--user daemon-reload",
        "--user enable --now duscode.service",
        "--user disable --now duscode.service",
    ]
