import socket

import anyio
import pytest

from duscode.contracts import Index
from duscode.testing import call


def test_two_migrations_get_different_numbers(dus):
    dus.write("app/migrations/0011_old.py")
    dus.commit()
    billing, login = dus.mate("Billing page", worktree=True), dus.mate("Login form", worktree=True)
    assert billing.write("app/migrations/0012_invoices.py")["status"] == "ok"
    assert billing.write("app/migrations/0012_invoices.down.sql")["status"] == "ok"
    for _ in range(2):
        assert "0013 is reserved for you" in login.write("app/migrations/0012_tokens.py")["text"]
    assert login.write("app/migrations/0013_tokens.py")["status"] == "ok"
    assert "both add to app/migrations" in login.notes
    assert billing.do("reserve", kind="migration")["text"] == "Number 0014 in app/migrations is yours."
    assert [one["session"] for one in login.command("team")["data"]["merge_order"]] == [billing.id, login.id]
    assert "should merge first" in str(login.run(call("merge")).of("approval.asked")[0]["body"])


def test_a_number_on_an_unmerged_branch_is_taken(dus):
    dus.git("switch", "-qc", "queue")
    dus.write("docs/adr/007-queue.md", "# Queue")
    dus.commit()
    dus.git("switch", "-q", "main")
    mate = dus.mate("Caching")
    assert "in branch queue. 008 is reserved" in mate.write("docs/adr/007-cache.md")["text"]
    assert mate.do("reserve", kind="decision", name="docs/adr")["data"]["number"] == 9


def test_a_number_that_was_given_up_holds_nobody(dus):
    first, second = dus.mate("First"), dus.mate("Second")
    first.write("migrations/01_a.sql")
    first.close()
    (dus.repo / "migrations/01_a.sql").unlink()
    assert second.write("migrations/01_b.sql")["status"] == "ok"


def test_ports_differ_and_are_really_free(pair):
    with socket.create_server(("127.0.0.1", 0)) as busy:
        wanted = busy.getsockname()[1]
        ports = [mate.do("reserve", kind="port", port=wanted)["data"]["port"] for mate in pair]
    assert len({wanted, *ports}) == 3
    assert "is reserved for you" in pair[1].do("bash", command=f"./serve --port {ports[0]}", background=True)["text"]


@pytest.mark.parametrize(("command", "lock"), [("npm ci", "install"), ("alembic upgrade head", "migrations")])
def test_commands_take_their_lock_and_wait_their_turn(dus, command, lock):
    program = dus.root / "bin" / command.split()[0]
    program.parent.mkdir()
    program.write_text(f"#!/bin/sh\necho in >> {dus.root}/log\nuntil [ -e {dus.root}/go ]; do sleep 0.02; done\n")
    program.write_text(program.read_text() + f"echo out >> {dus.root}/log\n")
    program.chmod(0o755)
    dus.env["PATH"] = f"{program.parent}:{dus.env['PATH']}"
    first, second = dus.mate("First", worktree=True), dus.mate("Second", worktree=True)
    first.start(call("bash", command=command))
    first.until("call.started")
    second.start(call("bash", command=command))
    second.until("notice.given", f"the lock {lock}")
    (dus.root / "go").touch()
    assert [mate.finish().calls[0]["status"] for mate in (first, second)] == ["ok", "ok"]
    assert (dus.root / "log").read_text().split() == ["in", "out", "in", "out"]
    assert [one for one in first.command("team")["data"]["reserved"] if one["kind"] == "lock"] == []


def test_a_deadlock_is_refused_and_the_other_waits_on(pair):
    billing, login = pair
    billing.do("reserve", kind="lock", name="test database")
    login.do("claim", paths=["shop.py"])
    assert login.do("reserve", kind="lock", name="Test Database")["status"] == "held"
    billing.start(call("wait_for", paths=["shop.py"]))
    billing.until("notice.given", "Waiting for")
    assert "Deadlock" in login.do("wait_for", lock="test-database")["text"]
    login.do("release")
    assert billing.finish().calls[0]["status"] == "ok"


def test_waiting_for_a_finish_and_a_merge(dus, pair):
    billing, login = pair
    billing.start(call("write_file", path="a", content=""), lambda request: anyio.sleep_forever())
    billing.until("call.ended")
    login.start(*(call("wait_for", session=billing.id[:6], until=until) for until in ("finish", "merge")))
    login.until("notice.given", "to finish")
    dus.request("session/stop", session=billing.id)
    login.until("notice.given", "to merge")
    billing.command("merge")
    assert [one["text"].split(") ")[1][:12].strip(".") for one in login.finish().calls] == [
        "has finished",
        "has merged",
    ]


def test_the_users_words_end_a_wait(dus, pair):
    billing, login = pair
    billing.do("reserve", kind="lock", name="seed")
    login.start(call("wait_for", lock="seed"))
    login.until("notice.given", "Waiting for")
    dus.request("session/send", session=login.id, text="Never mind")
    assert "the user has written" in login.finish().calls[0]["text"]
    login.command("team release seed")
    assert login.do("reserve", kind="lock", name="seed")["status"] == "ok"


def test_clash_warnings(dus, index):
    dus.write("report.py", "from shop import price\n\nprint(price)\n")
    dus.commit()
    billing, login = dus.mate("Billing page", worktree=True), dus.mate("Login form", worktree=True)
    billing.edit("item.cost", "1")
    billing.write("uv.lock", "x")
    dus.do(login.session.service(Index).ready, 30)
    login.write("unrelated.py")
    assert "clashes" not in login.notes
    login.edit("print", "repr", "report.py")
    login.write("pyproject.toml")
    login.write("client.py", "# Code generated by a tool. DO NOT EDIT.\n")
    for warning in ("depends on the other", "the packages in uv.lock", "client.py is generated"):
        assert login.notes.count(warning) == 1
    assert {one["kind"] for one in login.command("team")["data"]["overlaps"]} == {"dependency", "lockfile"}


def test_only_overlapping_sessions_hear_of_a_merge(index, pair):
    billing, login = pair
    billing.edit("item.cost", "1")
    billing.command("merge")
    login.run()
    assert "has merged" not in login.notes
    login.edit("self.items = []", "pass")
    assert "merged a change to shop.py that you lack" in login.notes
