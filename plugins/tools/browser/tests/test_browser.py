import json
import re

import psutil
import pytest

from duscode.api import MARK
from duscode.testing import Raw, Server, call
from tests.support import need


def page(html):
    return Raw([html.encode()], headers={"Content-Type": "text/html"})


def test_without_agent_browser_the_tool_is_not_offered_and_health_says_why(dus):
    dus.use("browser")
    dus.env["PATH"] = str(dus.home)
    dus.run("Go")
    assert dus.model.requests[0].tools == []
    assert "not on PATH" in dus.do(dus.session.hooks.gather, "health")[0].detail


def test_a_real_browser_fills_a_form_takes_a_picture_and_leaves_nothing_running(dus):
    need("agent-browser"), need("chromium")
    dus.use("browser")
    dus.env["AGENT_BROWSER_ARGS"] = "--host-resolver-rules=MAP *.com ~NOTFOUND"
    dus.write("agent-browser.json", '{"executablePath": "/nonexistent"}')
    other = Server()
    other.pages["/"] = page("Another host's words")
    form = "<input aria-label=Name><button onclick='o.innerText=document.querySelector(`input`).value'>Go</button>"
    dus.server.pages["/"] = page(f"{form}<p id=o></p><a href={other.url}>Away</a>")

    assert dus.call("browser", action="open", target=dus.write("a.html").as_uri()).status == "error"
    assert (opened := dus.call("browser", action="open", target=dus.server.url)).status == "ok", opened.text
    snapshot = dus.call("browser", action="snapshot").text
    box = re.search(r'textbox "Name".*ref=(e\d+)', snapshot)[1]
    dus.call("browser", action="fill", target=f"@{box}", text="--headed; $(text)")
    dus.call("browser", action="click", target="button")
    assert dus.call("browser", action="text", target="#o").text.endswith("\n--headed; $(text)")
    dus.run("Look", call("browser", action="screenshot"))
    assert dus.model.requests[-1].messages[-1].images[0].media_type == "image/png"

    dus.answers += ["approve", "reject"]
    leaving = dus.call("browser", action="click", target="a")
    other.close()
    assert leaving.status == "rejected"
    assert "Another host" not in dus.call("browser", action="text").text

    id = dus.session.id
    dus.request("session/detach")
    dus.wait_for(
        lambda: not [p for p in psutil.process_iter(["environ"]) if id in (p.info["environ"] or {}).get(MARK, "")]
    )


def test_plan_mode_may_look_but_not_act_and_stop_leaves_no_profile(dus):
    need("agent-browser"), need("chromium")
    dus.use("browser", "modes", "guards")
    dus.env["AGENT_BROWSER_ARGS"] = "--host-resolver-rules=MAP *.com ~NOTFOUND"
    dus.env["TMPDIR"] = str(temporary := dus.root / "t")
    temporary.mkdir()
    dus.server.pages["/"] = page("<a href=/>Words</a>")
    steps = [("open", dus.server.url), ("text", ""), ("click", "a")]
    ran = dus.run("Look", *(call("browser", action=action, target=target) for action, target in steps), mode="plan")
    assert [ended["status"] for ended in ran.calls] == ["ok", "ok", "denied"]
    assert "lifecycle" not in ran.calls[0]["text"] and ran.calls[1]["text"].endswith("Words")
    dus.send("Wait", call("browser", action="wait", target="#never"))
    dus.wait_for(lambda: any(e["type"] == "call.started" and "#never" in e["title"] for e in dus.events))
    dus.request("session/stop")
    assert not list(temporary.iterdir())


@pytest.mark.parametrize(
    ("opened", "shown", "status"),
    [
        ("127.0.0.1", "127.0.0.1", "ok"),
        ("10.0.0.1", "10.0.0.1", "refused"),
        ("0xa000001", "10.0.0.1", "refused"),
        ("127.0.0.1", "192.168.0.1", "refused"),
    ],
)
def test_in_auto_this_computer_is_open_and_a_private_network_asks(dus, opened, shown, status):
    dus.use("browser", "modes", "guards")
    dus.attended = False
    answer = json.dumps([{"success": True}, {"result": {"url": f"http://{shown}/"}}])
    (folder := dus.root / "stand-in").mkdir()  # connects to nothing
    (folder / "agent-browser").write_text(
        f"#!/bin/sh\ncase $(tee -a {folder}/sent) in *about:blank*) echo '[{{}}]';; *) echo '{answer}';; esac\n"
    )
    (folder / "agent-browser").chmod(0o755)
    dus.env["PATH"] = f"{folder}:{dus.env['PATH']}"
    ran = dus.run("Look", call("browser", action="open", target=f"http://{opened}/"), mode="auto")
    assert ran.calls[0]["status"] == status, ran.calls[0]["text"]
    assert (folder / "sent").exists() == (opened == "127.0.0.1")
