"""The fixture `dus` comes with Duscode: a real engine, git repository and home folder, and a scripted model."""

import pytest

from duscode.testing import Raw, call

EDIT = call("edit_file", path="app.py", old_text="1", new_text="2")


@pytest.fixture(autouse=True)
def project(dus):
    dus.use("acme", "files")
    dus.write("app.py", "VERSION = 1\n")
    dus.write("CHANGELOG.md", "# Changes\n")
    dus.commit()


def test_a_change_without_a_changelog_entry_fails(dus):
    ran = dus.run("Raise the version", EDIT, "Done.", "It needs no entry.")
    assert "Add a line about this change" in dus.model.told
    assert ran.report.verdict == "failed"


def test_the_entry_can_be_added_after_the_reminder(dus):
    entry = call("write_file", path="CHANGELOG.md", content="# Changes\n- Version 2\n")
    ran = dus.run("Raise the version", EDIT, "Done.", entry, "Added.")
    assert [(finding.title, finding.status) for finding in ran.report.findings] == [("Changelog", "passed")]


def test_the_habit_has_a_switch(dus):
    dus.configure(judgement={"changelog": False})
    assert dus.run("Raise the version", EDIT).report.findings == []


def test_the_last_matching_rule_names_the_owners(dus):
    dus.write("CODEOWNERS", "* @all\n# Money\n/billing/ @finance @audit\n*.md @docs\n")
    assert dus.call("code_owners", path="billing/tax.py").text == "@finance @audit"
    assert dus.call("code_owners", path="billing/README.md").text == "@docs"
    assert dus.call("code_owners", path="old/billing/tax.py").text == "@all"


def test_the_gateway_drives_a_task(dus):
    dus.env |= {"ACME_GATEWAY_URL": dus.server.url, "ACME_GATEWAY_KEY": "key-for-this-test"}
    reading = {"id": "1", "name": "read_file", "args": {"path": "app.py"}}
    dus.server.script(Raw.json({"text": "", "calls": [reading]}), Raw.json({"text": "It is 1.", "usage": {"input": 7}}))
    report = dus.run("Which version?", model="acme/default").report
    assert (report.text, report.usage.input) == ("It is 1.", 7)
    assert "VERSION = 1" in dus.server.requests[1].json["turns"][-1]["text"]
    assert dus.server.requests[1].headers["authorization"] == "Bearer key-for-this-test"
