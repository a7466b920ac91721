"""Servers that misbehave, as real processes."""

import os
import sys

import psutil
import pytest

from duscode.api import Finding, hook
from duscode.contracts import LanguageServer
from tests.support import need

SERVER = r"""
import json, os, sys

def send(**message):
    body = json.dumps({"jsonrpc": "2.0", **message}).encode()
    sys.stdout.buffer.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
    sys.stdout.flush()

fault = sys.argv[1]
os.mkdir(os.environ["TMPDIR"] + "/cache")  # as real servers do
if fault == "broken":
    sys.exit("error: not a real server")
while header := sys.stdin.buffer.readline():
    while sys.stdin.buffer.readline().strip():
        pass
    message = json.loads(sys.stdin.buffer.read(int(header.split()[1])))
    method, document = message.get("method"), message.get("params", {}).get("textDocument", {})
    if fault == "mute":
        continue
    if method == "initialize":
        send(id=message["id"], result={"capabilities": {}})
    elif "id" in message and fault == "nonsense":
        send(id=message["id"], result={"items": [{}]})
    elif "id" in message:
        send(id=message["id"], error={"code": -32601, "message": "unknown"})
    elif method == "textDocument/didOpen" and fault == "dying":
        sys.exit("out of memory")
    elif method == "textDocument/didOpen" and fault in ("none", "outdated"):
        said = f"pid {os.getpid()} network {os.readlink('/proc/self/ns/net')}"
        errors = [{"range": {"start": {"line": 0}}, "message": said}] * ("bad" in document["text"])
        version = document["version"] + 100 * (fault == "outdated")
        report = {"uri": document["uri"], "version": version, "diagnostics": errors}
        send(method="textDocument/publishDiagnostics", params=report)
"""


@pytest.fixture
def check(project, dus):
    def check(fault, *plugins, program=sys.executable, needs_sandbox=False, **settings):
        class Toy:
            @hook
            def language_servers(self):
                command = [program, "-c", SERVER, fault]
                return LanguageServer("toy", [command], {".toy": "toy"}, needs_sandbox=needs_sandbox)

            @hook
            def before_finish(self):
                return Finding(title="Tests", status="passed", proves=True)

        dus.add(Toy())
        project.of({"a.toy": "good\n"}, *plugins)
        found = project.findings(project.edit("a.toy", "good", "bad"), **settings)
        return [finding for finding in found if finding[0] != "Tests"], project.ran.report.verdict

    return check


@pytest.mark.parametrize(
    ("fault", "why"),
    [
        ("mute", "gave no answer in 1 s"),
        ("silent", "gave no answer in 1 s"),
        ("outdated", "gave no answer in 1 s"),
        ("dying", "ended (out of memory)"),
        ("nonsense", "cannot be read"),
    ],
)
def test_a_slow_silent_or_dead_server_gives_not_checked(check, fault, why):
    ((title, status, detail),), verdict = check(fault, lsp={"timeout": 1 if " 1 s" in why else 60})
    assert (title, status, verdict) == ("Type errors not checked", "unknown", "unverified")
    assert why in detail


@pytest.mark.parametrize(
    ("fault", "options", "why"),
    [
        ("none", {"program": "no-such-server"}, "is not installed (looked for no-such-server)"),
        ("broken", {}, "error: not a real server"),
        ("none", {"needs_sandbox": True}, "there is no sandbox"),
    ],
)
def test_an_absent_server_is_noted_and_the_task_can_be_verified(check, fault, options, why):
    ((title, status, detail),), verdict = check(fault, **options)
    assert (title, status, verdict) == ("Type errors not checked", "noted", "verified")
    assert why in detail


def test_no_server_is_started_for_too_many_files(check, dus, monkeypatch):
    monkeypatch.setattr("duscode_lsp.pool.MOST_FILES", 1)
    for name in ("one.toy", "two.toy"):
        dus.write(name)
    dus.commit()
    ((_, status, detail),), _ = check("none")
    assert status == "noted" and "over 1 files" in detail


def test_the_projects_own_program_never_runs_unconfined(check, dus):
    dus.write("node_modules/.bin/toy-server", "#!/bin/sh\ntouch ran\n").chmod(0o755)
    assert "there is no sandbox" in check("none", program="toy-server")[0][0][2]
    assert not (dus.repo / "ran").exists()


def test_a_server_has_no_network_in_the_sandbox(check):
    need("bwrap")
    ((_, status, detail),), _ = check("none", "sandbox", needs_sandbox=True)
    assert status == "failed"
    assert " network net:" in detail
    assert os.readlink("/proc/self/ns/net") not in detail


def test_new_errors_fail_the_task_after_one_more_round_and_the_server_ends_with_the_session(check, dus):
    ((title, _, detail),), verdict = check("none")
    assert (title, verdict, len(dus.model.requests)) == ("Type errors introduced: 1", "failed", 3)
    pid = int(detail.split()[2])
    assert psutil.pid_exists(pid)
    dus.do(dus.session.close)
    assert not psutil.pid_exists(pid)


@pytest.mark.parametrize("setting", ["false", '{"servers": {"toy": false}}'])
def test_a_project_can_switch_it_off(check, dus, setting):
    dus.write(".duscode/config.json", f'{{"lsp": {setting}}}')
    assert check("none") == ([], "verified")
