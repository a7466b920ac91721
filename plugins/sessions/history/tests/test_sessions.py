import json
import os
from pathlib import Path

import pytest

from duscode.api import User
from duscode.protocol import RequestFailed
from duscode.testing import call


def talk(dus, text, *script):
    dus.session = dus.open()
    dus.run(text, *script)
    os.utime(dus.session.log.path, (1000, 1000 + len(dus.engine.sessions)))
    return dus.session.id


def titles(dus, line="sessions"):
    return [row["title"] for row in dus.command(line)["data"]]


def test_the_list_puts_pinned_sessions_first_then_the_newest(dus):
    ids = [talk(dus, text) for text in ("First\n  of all", "Second", "Third " * 40)]
    assert [title[:12] for title in titles(dus)] == ["Third Third ", "Second", "First of all"]
    dus.command(f"sessions pin {ids[0]}")
    dus.command(f"sessions rename {ids[1][:6]} Crème brûlée")
    rows = json.loads(dus.cli("sessions", "--json").stdout)
    assert [(row["id"], row["pinned"]) for row in rows] == [(ids[0], True), (ids[2], False), (ids[1], False)]
    assert (rows[2]["title"], rows[2]["folder"], rows[2]["state"]) == ("Crème brûlée", str(dus.repo), "idle")


def test_a_title_outlasts_a_rewind_and_cannot_be_forged_by_a_call(dus):
    talk(dus, "Go", call("echo", kind="fact", name="title", data="Forged"))
    assert titles(dus) == ["Go"]
    dus.model.side = '"Fix the parser."\nAnything else?'
    dus.command("rename")
    dus.command("rewind last")
    assert titles(dus) == ["Fix the parser"]


def test_workers_are_hidden_and_deleted_with_their_owner(dus):
    owner = talk(dus, "Owner with zebras")
    dus.do(dus.do(dus.engine.open, dus.repo, owner=dus.session).run, User(text="Worker"))
    talk(dus, "Other")
    assert sorted(titles(dus)) == ["Other", "Owner with zebras"] and len(titles(dus, "sessions --workers")) == 3
    assert titles(dus, "sessions search zebra")
    assert dus.cli("sessions", "delete", owner).returncode == 2
    dus.command(f"sessions delete {owner} --yes")
    assert titles(dus, "sessions --workers") == ["Other"] and not titles(dus, "sessions search zebra")


def test_search_covers_every_session_and_follows_changes(dus):
    talk(dus, "About the café", "Use the tokenizer")
    talk(dus, "修复登录错误", call("read_file", path="src/login_form.py"))
    for words, found in [("CAFE token", "About the café"), ("登录", "修复登录错误"), ("login_form.py", "修复登录错误")]:
        assert titles(dus, f"sessions search {words}") == [found]
    for words in ('a" OR (', "*", "NEAR(", "zebra"):
        assert titles(dus, f"sessions search {words}") == []
    dus.run("Now a zebra")
    assert "zebra" in dus.command("sessions search zebra")["data"][0]["excerpt"]


def test_a_broken_file_is_skipped_a_torn_line_costs_itself_and_a_broken_index_nothing(dus):
    talk(dus, "Good", "Answer")
    dus.request("session/detach")
    path = dus.session.log.path
    (path.parent / "bad.jsonl").write_bytes(b"\xff\x00 nonsense")
    path.write_bytes(path.read_bytes()[:-25])
    for _ in range(2):
        listed = dus.cli("sessions", "--json")
        assert [(row["title"], row["state"]) for row in json.loads(listed.stdout)] == [("Good", "interrupted")]
        assert "bad.jsonl" in listed.stderr
        (dus.home / ".cache/duscode/sessions-1.sqlite").write_bytes(b"junk" * 999)
    dus.session = dus.open(resume=path.stem)
    dus.run("More")
    dus.reopen()
    assert [m.text for m in dus.session.log.context.messages] == ["Good", "Answer", "More", "Done."]


def test_new_makes_a_session_that_can_be_continued(dus):
    id = dus.cli("new").stdout.strip()
    assert dus.engine.latest(dus.repo) == id and titles(dus) == ["New session"]
    dus.session = dus.open(resume=id)
    dus.run("Hello")
    assert titles(dus) == ["Hello"]


def test_an_export_comes_back_as_the_same_conversation(dus):
    id = talk(dus, "Go", call("write_file", path="a.md", content="```\ncode\n```\n"), "Wrote it")
    dus.do(dus.session.remember, "folder", "/somewhere/else")
    before = dus.session.log.context.messages
    file = Path(dus.cli("export", id).stdout.strip())
    assert file == dus.home / f".local/share/duscode/exports/{id}.json"
    file.write_text("\ufeff" + json.dumps(json.loads(file.read_text()), indent=2), newline="\r\n")
    for source in (file, dus.session.log.path):
        imported = dus.open(resume=dus.command(f"import {source}")["switch"])
        assert imported.id != id and imported.log.context.messages == before and not imported.log.facts("folder")
    markdown = dus.command("export --format markdown --output -")["view"]["text"]
    assert markdown.startswith("# Go\n") and "## You\n\nGo" in markdown and "````diff" in markdown


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("# Notes", "not JSON"),
        ("[]", "not a Duscode session"),
        ('{"format": "duscode.session", "version": 99, "folder": "/"}', "Update Duscode"),
        ('{"format": "duscode.session", "folder": "/", "entries": [{"kind": "user"}]}', "damaged"),
        (
            '{"format": "duscode.session", "folder": "/", "entries": [{"kind":"note","text":"","id":1,"parent":1}]}',
            "parent",
        ),
    ],
)
def test_import_names_what_is_wrong(dus, content, cause):
    dus.write("x.json", content)
    with pytest.raises(RequestFailed, match=cause):
        dus.command("import x.json")
    assert titles(dus) == []
