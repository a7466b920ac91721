import json
import shlex
import sys

import httpx
import pytest

from duscode.testing import call
from tests.window import address, start_daemon


@pytest.fixture
def site(scene):
    scene.use("headless")
    start_daemon(scene)
    origin, ticket = address(scene).split("#")
    with httpx.Client(base_url=origin, trust_env=False, timeout=30) as client:
        client.ticket = ticket
        client.token = client.post("enter", headers={"X-Ticket": ticket}).json()["token"]
        yield client


def test_only_the_token_from_the_pages_own_origin_gets_in(dus, site):
    good = {"Authorization": f"Bearer {site.token}"}
    assert site.base_url.host == "127.0.0.1"
    assert "default-src 'none'" in site.get("/").headers["content-security-policy"]
    assert site.post("enter", headers={"X-Ticket": site.ticket}).status_code == 401  # used up
    assert site.post("enter").status_code == 401
    with site.stream("GET", "events", headers=good) as events:
        good["X-Link"] = events.headers["x-link"]
        for change, status in [
            ({"Authorization": ""}, 401),
            ({"Authorization": f"Bearer {site.ticket}"}, 401),
            ({"Origin": dus.server.url}, 403),
            ({"Origin": "null"}, 403),
            ({"Host": f"rebound.invalid:{site.base_url.port}"}, 403),
        ]:
            assert site.post("request", headers=good | change, json={}).status_code == status
            assert site.get("events", headers=good | change).status_code == status
        assert site.post("request", headers=good, content="[").status_code == 400
        assert site.get("%2e%2e/server.py", headers=good).status_code == 404
        assert site.post("request", headers=good, json={"id": 7, "method": "engine/watch"}).status_code == 202
        reply = next(line for line in events.iter_lines() if line.startswith("data: "))
        assert json.loads(reply[6:]) == {"jsonrpc": "2.0", "id": 7, "result": []}
    assert not [file for file in dus.home.rglob("*") if file.is_file() and site.token.encode() in file.read_bytes()]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells who is calling")
@pytest.mark.parametrize("verb", ["send", "run"])
def test_a_command_of_dus_gets_no_address_and_is_refused_even_with_the_token(dus, site, verb):
    script = f"""
import httpx, subprocess, sys
with httpx.stream("GET", "{site.base_url}events", headers={{"Authorization": "Bearer {site.token}"}}) as response:
    print(response.status_code)
print(subprocess.run([sys.executable, "-m", "duscode", "window", "address"]).returncode)
"""
    dus.write("probe.py", script)
    dus.server.script(call("bash", command=f"{shlex.quote(sys.executable)} probe.py > seen", reason="Try"))
    dus.cli(verb, "--mode", "auto", "Try it")
    assert (dus.repo / "seen").read_text().split() == ["403", "1"]


def test_a_command_that_prints_the_address_always_asks(scene):
    calls = [{"tool": "bash", "args": {"command": c}, "mode": "auto"} for c in ("dus ui", "dus window address")]
    judged = scene.cli("permissions", "check", "--json", input="\n".join(map(json.dumps, calls)))
    assert [json.loads(line)["verdict"] for line in judged.stdout.splitlines()] == ["ask", "ask"]
