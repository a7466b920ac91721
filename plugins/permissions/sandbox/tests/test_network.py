"""The sandbox's network, against loopback servers that the tests start. 127.0.0.2 plays a host elsewhere."""

import json
import subprocess
import sys
import threading
import time

import pytest

from duscode.api import Launch
from duscode.testing import call
from tests.support import free_port, need


def fetch(dus, url, options=""):
    need("curl")
    dus.write("step.sh", f"curl -sS --max-time 60 {options} {url}")
    return call("bash", command="sh step.sh")


def asked(dus):
    return [event for event in dus.events if event["type"] == "approval.asked"]


def verdict(dus, command, mode):
    line = json.dumps({"tool": "bash", "args": {"command": command}, "mode": mode})
    return dus.command("permissions check", calls=line)["data"][0]["verdict"]


@pytest.fixture
def elsewhere(site):
    with type(site)(("127.0.0.2", 0), site.RequestHandlerClass) as other:
        threading.Thread(target=other.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.2:{other.server_address[1]}/page"
        other.shutdown()


@pytest.mark.parametrize("options", ["", "--proxytunnel"])
def test_a_new_host_asks_and_stays_unreachable_if_refused(box, site, elsewhere, options):
    ran = box.run("Go", fetch(box, elsewhere, options), fetch(box, elsewhere, options))
    (question,) = asked(box)
    assert "127.0.0.2" in question["why"] and "allowlist" in question["why"]
    assert not site.seen and "hello" not in str(ran.calls)
    assert "did not let it connect to 127.0.0.2" in box.model.told


@pytest.mark.parametrize("options", ["", "--proxytunnel"])
def test_an_allowed_host_is_remembered(box, site, elsewhere, options):
    box.answers.append("Always allow this host")
    for _ in range(2):
        assert box.run("Go", fetch(box, elsewhere, options)).calls[-1]["text"] == "hello from outside"
    assert len(asked(box)) == 1 and site.seen == ["/page"] * 2


def test_a_timeout_stands_still_while_the_user_is_asked(box, elsewhere):
    need("curl")
    box.answers.append(None)
    box.write("step.sh", f"curl -sS {elsewhere}; sleep 600")
    box.send("Go", call("bash", command="sh step.sh", timeout=5))
    question = box.wait_for("approval.asked")
    time.sleep(5.1)
    box.request("session/answer", id=question["id"], option="approve")
    box.wait_for("task.ended")
    text = [event for event in box.events if event["type"] == "call.ended"][-1]["text"]
    assert "hello from outside" in text and "Ended after 5 s" in text


def test_the_proxy_cannot_be_gone_around(box, site, elsewhere):
    box.configure(allow=["host(127.0.0.2)"])
    assert box.run("Go", fetch(box, elsewhere, "--noproxy '*'")).calls[-1]["data"]["exit_code"] == 7
    assert not site.seen


def test_even_auto_asks_for_a_new_host_and_a_script_exits_with_4(box, site, elsewhere):
    box.configure(mode="auto", sandbox="always")
    box.attended = False
    ran = box.run("Go", fetch(box, elsewhere))
    assert ran.report.status == 4 and not site.seen
    assert ran.calls[0]["data"]["hints"] == ["--allow 'host(127.0.0.2)'"]


def test_the_users_own_proxy_is_used(box, site, elsewhere):
    box.env["http_proxy"] = f"http://127.0.0.1:{site.port}"
    box.configure(allow=["host(127.0.0.*)"])
    assert box.run("Go", fetch(box, elsewhere)).calls[-1]["text"] == "hello from outside"
    assert site.seen == [elsewhere]  # only a proxy is given the whole address


def test_local_connections_for_tests(box, site):
    url = f"http://127.0.0.1:{site.port}/"
    assert box.run("Go", fetch(box, url)).calls[-1]["status"] == "error" and not site.seen
    box.answers.append("Allow local connections for tests in this project")
    for _ in range(2):
        assert box.run("Go", fetch(box, url)).calls[-1]["text"] == "hello from outside"
    assert box.call("bash", command=f"curl -s {url}").text == "hello from outside"
    assert len(asked(box)) == 2
    assert "Local connections for tests" in json.dumps(box.command("permissions list")["view"])
    assert verdict(box, "curl https://example.invalid", "workspace") == verdict(box, f"curl {url}", "ask") == "ask"


def test_a_server_that_starts_later_is_found(box, request):
    box.configure(allow=["host(localhost)"])
    assert box.call("bash", command="true").status == "ok"
    site = request.getfixturevalue("site")
    assert box.run("Go", fetch(box, f"http://localhost:{site.port}/")).calls[-1]["text"] == "hello from outside"


def test_our_own_server_is_never_reachable(box):
    port = free_port()
    (program := box.root / "dus").write_text(
        f"import socket\ns = socket.create_server(('127.0.0.1', {port}))\nprint(flush=True)\nprint(s.accept())"
    )
    box.configure(allow=["host(localhost)", "host(*)"])
    with subprocess.Popen([sys.executable, program], stdout=subprocess.PIPE) as server:
        try:
            server.stdout.readline()
            for options in ("", "--noproxy ''"):
                assert box.run("Go", fetch(box, f"http://127.0.0.1:{port}/", options)).calls[0]["status"] == "denied"
            assert verdict(box, f"curl localhost:{port}", "auto") == "deny"
            assert server.poll() is None and not asked(box)
        finally:
            server.kill()


def test_a_job_in_the_sandbox_serves_later_commands(box):
    port = free_port()
    box.write("index.html", "from the job")
    box.call("bash", command=f"{sys.executable} -m http.server {port} --bind 127.0.0.1", background=True)
    box.wait_for(lambda: box.call("bash", command=f"curl -s localhost:{port}").text == "from the job")


def test_a_launch_can_have_no_network_at_all(box, site):
    box.configure(allow=["host(localhost)"])
    session = box.session

    async def run():
        launch = Launch(["curl", "-s", f"127.0.0.1:{site.port}"], sandbox="required", network=False)
        return await (await session.start(launch)).communicate()

    assert box.do(run).status == 7 and not site.seen
