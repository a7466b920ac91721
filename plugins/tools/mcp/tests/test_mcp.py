import json
import re
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx
import psutil
import pytest

from duscode.api import MASK, Secret, hook
from duscode.testing import call
from tests.support import free_port, need

HERE = Path(__file__).parent
ODD = {"command": sys.executable, "args": [str(HERE / "odd_server.py")]}
SDK = {"command": sys.executable, "args": [str(HERE / "sdk_server.py")]}


@pytest.fixture(autouse=True)
def mcp(dus):
    dus.use("mcp")


@contextmanager
def listening(dus, command, port):
    def is_up():
        with socket.socket() as probe:
            return not probe.connect_ex(("127.0.0.1", port))

    with subprocess.Popen(command, env=dus.env | {"PORT": str(port)}) as server:
        try:
            dus.wait_for(is_up, 60)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()


def test_the_reference_server_gives_tools_images_resources_and_prompts(dus):
    dus.command(f"mcp add every -- {need('mcp-server-everything')} stdio")
    ran = dus.run(
        "Go", call("mcp__every__get-sum", a=2, b=3), call("mcp__every__get-tiny-image"), call("mcp__every__get-sum")
    )
    assert "5" in ran.calls[0]["text"] and ran.calls[2]["status"] == "error"
    assert [m.images[0].media_type for m in dus.model.requests[-1].messages if getattr(m, "images", 0)] == ["image/png"]
    mention = dus.request("session/complete", word="@every:")[0]["id"]
    dus.run(f"Explain {mention}.")
    assert len([m for m in dus.model.requests[-1].messages if m.kind == "user"][-1].attachments[0].text) > 100
    assert "Paris" in dus.command("every:args-prompt Paris")["send"]


@pytest.mark.parametrize(("transport", "path", "type"), [("streamableHttp", "/mcp", "http"), ("sse", "/sse", "sse")])
def test_the_reference_server_over_http(dus, transport, path, type):
    port = free_port()
    with listening(dus, [need("mcp-server-everything"), transport], port) as url:
        dus.configure(mcpServers={"every": {"url": url + path, "type": type}})
        assert dus.call("mcp__every__echo", message="héllo").text == "Echo: héllo"


def test_a_projects_servers_start_only_once_trusted(dus):
    dus.write("a.txt", "marmalade")
    dus.env["WHERE"] = str(dus.repo)
    dus.write(
        ".mcp.json",
        json.dumps({"mcpServers": {"fs": {"command": need("mcp-server-filesystem"), "args": ["${WHERE}"]}}}),
    )
    read = call("mcp__fs__read_text_file", path=str(dus.repo / "a.txt"))
    assert "no tool" in dus.run("Go", read).calls[0]["text"]
    dus.command("trust --yes")
    assert dus.run("Go", read).calls[0]["text"] == "marmalade"
    dus.command("mcp disable fs")
    assert "no tool" in dus.run("Go", read).calls[0]["text"]
    dus.command("mcp enable fs")
    assert dus.run("Go", read).calls[0]["text"] == "marmalade"


def test_the_current_revision_with_a_changing_list_and_no_provider_keys(dus):
    class Keys:
        @hook
        def secrets(self):
            return Secret("sk-provider-key")

    dus.add(Keys())
    dus.env["SOME_API_KEY"] = "sk-provider-key"
    dus.configure(mcpServers={"sdk": SDK | {"env": {"COPY": "${SOME_API_KEY:-withheld}", "TOKEN": "a-server-token"}}})
    assert dus.call("mcp__sdk__variable", name="SOME_API_KEY").text == "unset"
    assert dus.call("mcp__sdk__variable", name="COPY").text == "withheld"
    assert dus.call("mcp__sdk__variable", name="TOKEN").text == MASK
    dus.run("Go", call("mcp__sdk__grow"))
    dus.wait_for(lambda: dus.call("mcp__sdk__sprout").text == "fresh")
    dus.run("More")
    assert "mcp__sdk__sprout" in dus.model.told


def test_500_paged_tools_add_little_and_hints_approve_nothing(dus):
    dus.configure(mcpServers={"odd": ODD})
    assert dus.command("mcp restart odd")["view"]["text"] == "odd: 500 tools"
    ran = dus.run("Go", call("describe_tools", query="very_long"), call("use_tool", name="mcp__odd__tool_497", args={}))
    first = dus.model.requests[0]
    assert len(json.dumps([vars(tool) for tool in first.tools]) + repr(first.messages)) < 4096
    long_name = ran.calls[0]["text"].partition(":")[0]
    assert len(long_name) == 64 and dus.call(long_name).text.startswith("ran very.long.")
    assert ran.calls[1]["text"] == "ran tool_497"
    assert len(ran.of("approval.asked")) == 1


def test_a_server_that_dies_is_restarted(dus):
    dus.configure(mcpServers={"odd": ODD})
    assert dus.call("mcp__odd__die").status == "error"
    dus.wait_for(lambda: dus.call("mcp__odd__tool_1").text == "ran tool_1")


def test_hung_crashing_and_babbling_servers_fail_alone(dus):
    bad = {"hung": "sleep 300", "crashing": "echo No licence >&2; exit 3", "babbling": "yes"}
    servers = {name: {"command": "sh", "args": ["-c", script]} for name, script in bad.items()}
    dus.configure(mcpServers=servers | {"absent": {"command": "no-such-program"}, "odd": ODD})
    assert dus.run("Go", call("mcp__odd__tool_1")).calls[0]["text"] == "ran tool_1"
    listed = {server["name"]: server for server in dus.command("mcp list")["data"]}
    assert listed["hung"]["state"] == "starting"  # so the task did not wait for it to give up
    assert "No licence" in listed["crashing"]["detail"]
    assert "no-such-program" in listed["absent"]["detail"]


def test_an_oauth_login_lasts(dus):
    port = free_port()
    with listening(dus, [sys.executable, *SDK["args"], str(port)], port) as url, ThreadPoolExecutor() as pool:
        dus.command(f"mcp add remote {url}/mcp")
        assert "dus mcp login remote" in dus.command("mcp restart remote")["view"]["text"]
        login = pool.submit(dus.command, "mcp login remote")
        httpx.get(dus.wait_for("notice.given")["text"].split()[-1], follow_redirects=True, trust_env=False)
        assert login.result()["status"] == 0
        assert dus.cli("mcp", "restart", "remote").stdout == "remote: 5 tools\n"
        assert dus.call("mcp__remote__my_token").text == MASK
        logins = dus.home / ".duscode/mcp-logins.json"
        assert logins.stat().st_mode & 0o777 == 0o600 and "access_token" in logins.read_text()
        dus.session = dus.open(mcpServers={"remote": {"disabled": True}})
        token = re.search(r"access_token\W+(\w+)", logins.read_text())[1]
        assert dus.session.redactor(token) == MASK
    assert "Removed" in dus.command("mcp remove remote")["view"]["text"]
    assert token not in logins.read_text()


def test_a_shared_server_lasts_until_no_session_wants_it(dus):
    dus.configure(mcpServers={"sdk": SDK})
    first, second, third = dus.session, dus.open(), dus.open()
    pid = dus.call("mcp__sdk__pid").text
    dus.do(second.configure, mcpServers={"sdk": {"disabled": True}})
    dus.request("session/detach")
    dus.wait_for(lambda: first.id not in dus.engine.sessions)
    dus.session = third
    assert dus.call("mcp__sdk__pid").text == pid
    dus.command("mcp remove sdk")
    dus.wait_for(lambda: not psutil.pid_exists(int(pid)))


def test_stop_cancels_a_call_and_keeps_the_server_and_a_restart_ends_a_waiting_call(dus):
    dus.configure(mcpServers={"sdk": SDK})
    pid, mark = dus.call("mcp__sdk__pid").text, dus.root / "stalled"
    dus.send("Go", call("mcp__sdk__stall", mark=str(mark)))
    dus.wait_for(mark.exists)
    dus.request("session/stop")
    dus.wait_for(lambda: not mark.exists())
    assert dus.call("mcp__sdk__pid").text == pid
    dus.send("Again", call("mcp__sdk__stall", mark=str(mark)))
    dus.wait_for(mark.exists)
    dus.command("mcp restart sdk")
    dus.wait_for(lambda: "'sdk' was stopped" in dus.model.told)


def test_a_wrong_entry_of_mcp_json_fails_alone_and_says_why(dus):
    servers = {"odd": ODD | {"env": {"PORT": 80}}, "wrong": {"command": ["a"]}, "empty": {"serverUrl": "x"}}
    servers["keyless"] = {"command": "false", "env": {"KEY": "${TRACKER_KEY}"}}
    dus.write(".mcp.json", json.dumps({"version": "1.0", "mcpServers": servers}))
    dus.command("trust --yes")
    ran = dus.run("Go", call("mcp__odd__tool_1"))
    assert ran.calls[0]["text"] == "ran tool_1"
    told = " ".join(event["text"] for event in dus.events if event["type"] == "notice.given")
    assert "'wrong' is left out" in told and "'empty' is left out" in told
    assert "TRACKER_KEY" in dus.command("mcp restart keyless")["view"]["text"]


def test_a_switch_for_one_projects_server_is_no_server_elsewhere(dus):
    dus.configure(mcpServers={"fs": {"disabled": True}})
    assert dus.command("mcp list")["data"] == []
    dus.command("mcp add fs 'false --loud'")
    assert dus.command("mcp list")["data"][0]["target"] == "false --loud"


def test_secrets_in_a_servers_arguments_and_addresses_are_masked(dus):
    dus.env["DB_TOKEN"] = "secret-one"
    words = ["${DB_TOKEN}", "--api-key", "secret-two", "postgres://me:secret-three@db/x", "--key-file", "deploy/file"]
    dus.configure(mcpServers={"db": {"command": "sh", "args": ["-c", 'echo "$@" >&2; exit 1', "sh", *words]}})
    listed = json.dumps(dus.command("mcp list")) + dus.command("mcp restart db")["view"]["text"]
    assert "It said" in listed and "secret-" not in listed and "deploy/file" in listed


def test_a_first_task_hears_of_a_server_that_is_still_starting(dus):
    dus.configure(mcpServers={"slow": {"command": "sleep", "args": ["300"]}})
    dus.run("Go", call("describe_tools", query="mcp_resources"))
    assert dus.model.told.count("slow is starting") == 1


def test_many_small_servers_add_as_little_as_one_large(dus):
    dus.configure(mcpServers={name: ODD | {"args": [*ODD["args"], "25"]} for name in "abc"})
    dus.run("Go")
    dus.wait_for(lambda: all(server["state"] == "ready" for server in dus.command("mcp list")["data"]))
    dus.run("More")
    assert dus.model.told.count("__tool_") <= 25


def test_mcp_alone_lists_the_servers(dus):
    assert dus.command("mcp")["data"] == []
