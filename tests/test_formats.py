"""Files of every format version open, also as Windows saves them. Add a folder for a new version; never edit one."""

import json

import pytest

from duscode.api import Header
from tests.support import ROOT

VERSIONS = sorted((ROOT / "tests/formats").iterdir())


@pytest.fixture(params=VERSIONS, ids=lambda folder: f"v{folder.name}")
def version(request):
    return request.param


@pytest.fixture(params=["clean", "windows"])
def install(request, dus, version):
    dus.use("*")

    def copy(name, target):
        text = (version / name).read_text("utf-8").replace("/home/me/app", str(dus.repo))
        dus.write(f"../home/{target}", text if request.param == "clean" else "\ufeff" + text.replace("\n", "\r\n"))

    return copy


def test_the_present_version_has_its_fixtures():
    assert str(Header(folder="").version) in [folder.name for folder in VERSIONS]


def test_a_session_is_listed_and_goes_on(dus, install):
    install("session.jsonl", ".local/share/duscode/sessions/0123456789.jsonl")
    [row] = dus.command("sessions")["data"]
    assert (row["title"], row["pinned"], row["outcome"]) == ("The café page", True, "done")
    dus.session = dus.open(resume="0123", model="scripted/model")
    assert not dus.session.log.damaged
    assert dus.run("And now?").report.outcome == "done"
    assert [message.text for message in dus.model.requests[-1].messages][:6] == [
        "The page was read. Never edit gen/.",
        "Fixed.",
        "Like this?\n[image removed: the model refused it]",
        "The mode is now plan.",
        "Yes.",
        "And now?",
    ]


def test_settings_hold(dus, install):
    install("config.json", ".duscode/config.json")
    dus.env["CUSTOM_BASE_URL"] = dus.server.url
    context = dus.command("context")["data"]
    assert (context["model"], context["window"], context["compacts_at"]) == ("custom/café", 50_000, 25_000)
    assert not dus.session.settings.warnings
    assert dus.call("write_file", path="a", content="").status == "denied"


def test_rules_hold(dus, install):
    install("permissions.json", ".duscode/permissions.json")
    cases = [
        ({"tool": "bash", "args": {"command": "npm run lint src"}, "mode": "ask"}, "allow"),
        ({"tool": "bash", "args": {"command": "make docs"}, "mode": "ask"}, "allow"),
        ({"tool": "write_file", "args": {"path": "café/menu"}, "mode": "auto"}, "ask"),
        ({"tool": "read_file", "args": {"path": "private/diary"}, "mode": "auto"}, "deny"),
    ]
    checked = dus.cli("permissions", "check", "--json", input="".join(f"{json.dumps(case)}\n" for case, _ in cases))
    assert [json.loads(line)["verdict"] for line in checked.stdout.splitlines()] == [verdict for _, verdict in cases]
