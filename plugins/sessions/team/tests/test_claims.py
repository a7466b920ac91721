import anyio
import pytest

from duscode.testing import call
from duscode_team.member import board_of

pytestmark = pytest.mark.usefixtures("index")


def forever(request):
    return anyio.sleep_forever()


def claims(mate):
    return {
        c["target"] for one in mate.command("team")["data"]["sessions"] for c in one["claims"] if one["id"] == mate.id
    }


def test_a_lone_session_is_told_nothing(dus):
    alone = dus.mate("Alone")
    assert alone.edit("item.cost", "item.price")["status"] == "ok"
    alone.run()
    assert alone.notes == ""
    assert dus.git("status", "--porcelain") == " M shop.py\n"


def test_only_a_lone_sessions_edit_that_worked_counts_as_unmerged(dus):
    alone = dus.mate("Alone")
    changes = lambda: [row[0] for row in board_of(alone.session).rows("SELECT path FROM changes")]  # noqa: E731
    assert (alone.edit("no such text", "x")["status"], changes()) == ("error", [])
    assert (alone.edit("item.cost", "item.price")["status"], changes()) == ("ok", ["shop.py"])
    assert (alone.edit("no such text", "x")["status"], changes()) == ("error", ["shop.py"])


def test_a_task_starts_knowing_the_others(pair):
    billing, login = pair
    billing.edit("item.cost", "item.price")
    login.run()
    for fact in ("Billing page", billing.session.checkout.branch, "Claimed: shop.py::price", "not merged: shop.py"):
        assert fact in login.notes


def test_one_function_is_held_until_the_other_merges(dus, pair):
    billing, login = pair
    billing.edit("item.cost", "item.cost * 2")
    mine = call("edit_file", path="shop.py", old_text="def price(item)", new_text="def price(item, tax)")
    read = call("read_file", path="shop.py")
    login.start(mine, call("wait_for", paths=["shop.py::price"]), call("update_branch"), read, mine)
    login.until("notice.given", "Waiting for")
    assert "tax" not in (login.root / "shop.py").read_text()
    assert "to free shop.py::price" in billing.command("team")["data"]["waits"][0]["text"]
    asked = len(dus.model.requests)
    billing.command("merge")
    ran = login.finish()
    assert [one["status"] for one in ran.calls] == ["held", "ok", "ok", "ok", "ok"]
    assert len(dus.model.requests) - asked == 4
    assert "Bring the base branch in first" in login.notes
    assert "def price(item, tax):\n    return item.cost * 2" in (login.root / "shop.py").read_text()


def test_different_functions_and_imports_of_one_file_are_not_held(pair):
    billing, login = pair
    edits = [
        billing.edit("sum(self.items)", "sum(self.items) + 1"),
        login.edit("self.items = []", "self.items = []\n        self.count = 0"),
        billing.edit("import os", "import os\nimport re"),
        login.edit("import os", "import abc\nimport os"),
    ]
    assert [edit["status"] for edit in edits] == ["ok"] * 4
    assert "both changed shop.py" in login.notes
    assert billing.edit("self.items = []", "del self.items")["status"] == "held"


def test_what_a_lone_session_edited_is_narrowed_for_a_newcomer(dus):
    billing = dus.mate("Billing page", worktree=True)
    billing.edit("sum(self.items)", "sum(self.items) + 1")
    billing.edit("def price(item):\n    return item.cost\n", "")
    login = dus.mate("Login form", worktree=True)
    assert login.edit("self.items = []", "del self.items")["status"] == "ok"
    assert login.edit("sum(self.items)", "0")["status"] == "held"
    assert login.edit("item.cost", "0")["status"] == "held"


@pytest.mark.parametrize("claim", ["shop.py", ".", "shop.py::Cart", "shop.py::total", "shop.py:Cart.total()"])
def test_a_claim_holds_what_it_covers(pair, claim):
    billing, login = pair
    billing.do("claim", paths=[claim])
    assert "Billing page" in login.edit("sum(self.items)", "0")["text"]
    billing.do("release")
    assert login.edit("sum(self.items)", "0")["status"] == "ok"
    assert "No longer claimed" in login.notes


def test_a_folder_claim_covers_new_files_but_no_namesake(pair):
    billing, login = pair
    billing.do("claim", paths=["api/"])
    assert [login.write(path)["status"] for path in ("api/new.py", "api2/new.py")] == ["held", "ok"]


def test_a_failed_edit_and_an_ignored_file_hold_nobody(dus, pair):
    billing = pair[0]
    dus.write(".git/info/exclude", "*.log\n")
    billing.edit("no such text", "")
    assert claims(billing) == set()
    assert [mate.write("out.log", mate.title)["status"] for mate in pair] == ["ok", "ok"]


def test_sharing_always_asks(dus, pair):
    billing, login = pair
    billing.do("claim", paths=["shop.py"])
    dus.answers.append("reject")
    assert login.do("claim", paths=["shop.py::price"], share=True)["status"] == "rejected"
    assert login.edit("item.cost", "1")["status"] == "held"
    login.do("claim", paths=["shop.py::price"], share=True)
    assert [mate.edit("item.cost", "1")["status"] for mate in pair] == ["ok", "ok"]
    assert login.edit("sum(self.items)", "0")["status"] == "held"
    assert "share your claim" in billing.notes


@pytest.mark.parametrize(
    "command", ["sed -i s/cost/x/ shop.py", "echo x >> shop.py", "mv shop.py x", "sed -i s/a/b/ *.py"]
)
def test_a_command_that_plainly_writes_is_held(pair, command):
    billing, login = pair
    billing.do("claim", paths=["shop.py::price"])
    assert login.do("bash", command=command)["status"] == "held"


def test_a_command_that_turns_out_to_write_is_reported_to_both(pair):
    billing, login = pair
    billing.do("claim", paths=["shop.py::price"])
    (login.root / "tool").write_text('#!/bin/sh\nsed -i "$1" shop.py')
    (login.root / "tool").chmod(0o755)
    login.do("bash", command="./tool s/sum/max/")
    assert "has claimed" not in login.notes
    login.do("bash", command="./tool s/cost/worth/")
    billing.run()
    assert "changed shop.py::price" in login.notes
    assert "changed shop.py::price" in billing.notes


def test_so_is_a_background_job_that_writes_later(pair):
    billing, login = pair
    billing.do("claim", paths=["shop.py::price"])
    (login.root / "tool").write_text("#!/bin/sh\nuntil [ -e go ]; do sleep 0.01; done; sed -i s/cost/worth/ shop.py")
    (login.root / "tool").chmod(0o755)

    async def let_it_write(request):
        (login.root / "go").touch()
        while "worth" not in (login.root / "shop.py").read_text():
            await anyio.sleep(0.01)
        return call("glob", pattern="*")

    login.run(call("bash", command="./tool", background=True), let_it_write, call("glob", pattern="*.py"))
    assert login.notes.count("changed shop.py::price") == 1


def test_claims_expire_unless_editing_renews_them(dus, pair):
    billing, login = pair
    billing.do("claim", paths=["shop.py", "docs"])

    def pass_minutes(minutes):
        dus.do(lambda: board_of(billing.session).change("UPDATE claims SET touched=touched-?", minutes * 60))

    pass_minutes(119)
    billing.edit("item.cost", "1")
    pass_minutes(2)
    assert [login.write("docs/a")["status"], login.edit("sum(self.items)", "0")["status"]] == ["ok", "held"]


def test_the_user_releases_a_claim_and_its_session_is_told(pair):
    billing, login = pair
    billing.do("claim", paths=["shop.py"])
    cards = login.command("team")["view"]["body"][0]["body"]
    login.command(next(action["command"] for card in cards for action in card["actions"]))
    assert login.edit("item.cost", "1")["status"] == "ok"
    billing.run()
    assert "The user released your claim on shop.py" in billing.notes


def test_a_merge_by_hand_frees_the_claims(dus, pair):
    billing, login = pair
    billing.edit("item.cost", "1")
    dus.git("-C", str(billing.root), "commit", "-qam", "Price")
    assert login.edit("item.cost", "2")["status"] == "held"
    dus.git("merge", "-q", billing.session.checkout.branch)
    assert login.edit("item.cost", "2")["status"] == "ok"


def test_a_session_that_comes_back_keeps_its_place(dus, pair):
    billing, login = pair
    billing.do("claim", paths=["shop.py", "docs"])
    billing.close()
    login.do("claim", paths=["docs"])
    login.do("message", to="Billing page", text="Docs are mine now")
    billing.session = dus.open(resume=billing.id)
    billing.run()
    assert claims(billing) == {"shop.py"}
    assert "claimed docs, which was yours" in billing.notes
    assert "Docs are mine now" in billing.notes


def test_one_writer_in_the_main_checkout(dus):
    first, second, isolated = dus.mate("First"), dus.mate("Second"), dus.mate("Apart", worktree=True)
    first.start(call("write_file", path="a", content=""), forever)
    first.until("call.ended")
    assert "only one session at a time" in second.write("b")["text"]
    assert second.do("bash", command="git stash")["status"] == "held"
    assert second.do("read_file", path="shop.py")["status"] == "ok"
    assert isolated.write("b")["status"] == "ok"
    assert isolated.do("merge")["status"] == "held"
    second.start(call("wait_for", lock="checkout"), call("write_file", path="c", content=""))
    second.until("notice.given", "Waiting for")
    dus.request("session/stop", session=first.id)
    assert [one["status"] for one in second.finish().calls] == ["ok", "ok"]


def test_workers_never_block_their_own_and_their_claims_become_the_sessions(dus, pair):
    billing, login = pair
    billing.do("claim", paths=["shop.py::total"])
    for name in ("one", "two"):
        edits = [("sum(self.items)", name), ("item.cost", name)]
        dus.scripts[name] = [call("edit_file", path="shop.py", old_text=old, new_text=new) for old, new in edits]
    workers = billing.do("attempts", task="x", count=2) and billing.do(
        "workers", tasks=[{"task": name, "kind": "build"} for name in ("one", "two")]
    )
    one, two = workers["data"]["workers"]
    assert (one["added"], two["added"]) == (2, 2)
    assert login.edit("item.cost", "3")["status"] == "held"
    billing.do("merge_worker", worker=one["name"])
    billing.command(f"workers discard {two['name']}")
    listed = next(one for one in billing.command("team")["data"]["sessions"] if one["id"] == billing.id)
    assert {(c["target"], c["member"]) for c in listed["claims"]} == {
        ("shop.py::price", billing.id),
        ("shop.py::Cart.total", billing.id),
    }
    assert {w["name"]: w["state"] for w in listed["workers"]}[one["name"]] == "merged"
    assert len(listed["workers"]) == 4


def test_a_decorator_belongs_to_its_function(pair):
    billing, login = pair
    billing.edit("item.cost", "1")
    assert login.edit("def price", "@cache\ndef price")["status"] == "held"
    assert login.edit("def price", "def tax():\n    return 0\n\n\ndef price")["status"] == "ok"


def test_a_file_changed_again_after_a_merge_in_the_same_task_is_unmerged(pair):
    edits = [call("edit_file", path="shop.py", old_text=old, new_text="1") for old in ("item.cost", "sum(self.items)")]
    pair[0].run(edits[0], call("merge"), edits[1])
    assert pair[0].dus.do(lambda: board_of(pair[0].session).value("SELECT path FROM changes")) == "shop.py"


def test_a_name_that_is_not_utf8_can_be_stored(dus, pair):
    assert dus.do(lambda: board_of(pair[0].session).value("SELECT ?", "caf\udce9")) == "caf?"


def test_the_board_survives_being_deleted_or_damaged(dus, pair):
    billing, login = pair
    for path in (dus.repo / ".duscode/coord").iterdir():
        path.unlink()
    billing.do("claim", paths=["shop.py"])
    assert login.edit("item.cost", "1")["status"] == "held"
    other = dus.root / "other"
    (other / ".duscode/coord").mkdir(parents=True)
    (other / ".duscode/coord/team.db").write_text("not a database" * 100)
    assert dus.cli("team", cwd=other).returncode == 0


def test_nobody_is_asked_to_approve_what_a_claim_holds(dus, index):
    holder, asker = dus.mate("Billing page", worktree=True), dus.mate("Login form", worktree=True, mode="ask")
    holder.edit("item.cost", "item.cost * 2")
    edit = call("edit_file", path="shop.py", old_text="item.cost", new_text="0")
    ran = asker.run(edit, call("bash", command="sed -i s/cost/price/ shop.py"))
    assert [one["status"] for one in ran.calls] == ["held", "held"]
    assert not ran.of("approval.asked")
    dus.answers.append("reject")
    assert asker.edit("limit = 10", "limit = 5")["status"] == "rejected"
    assert holder.edit("limit = 10", "limit = 7")["status"] == "ok"
