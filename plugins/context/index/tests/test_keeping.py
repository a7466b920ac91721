"""The index stays true to the files, whatever happens to either."""

import json
import random
import shutil
import sqlite3
from array import array
from contextlib import closing, suppress

import psutil
import pytest

from duscode.api import Secret, Service, hook
from duscode.contracts import Guards, Index
from duscode.testing import call


def rows(dus, query):
    with closing(sqlite3.connect(f"file:{dus.repo}/.duscode/index/main.db?mode=ro", uri=True)) as database:
        return database.execute(query).fetchall()


def defined(dus):
    try:
        return {name for (name,) in rows(dus, "SELECT name FROM definitions")}
    except sqlite3.DatabaseError:
        return set()


def many(count):
    return {f"pkg/module_{n}.py": f"def function_{n}():\n    return {n}\n" for n in range(count)}


def test_own_edits_and_commands_are_found_at_once(shop, dus):
    ran = dus.run(
        "Go",
        call("edit_file", path="src/shop/shipping.py", old_text="delivery_date", new_text="arrival"),
        call("find_symbol", name="arrival"),
        call("bash", command="echo 'def arrival(): ...' > src/shop/post.py"),
        call("find_symbol", name="arrival"),
        "Done.",
    )
    assert ran.calls[1]["text"] == "src/shop/shipping.py:1-2 def arrival(parcel)"
    assert "src/shop/post.py:1" in ran.calls[3]["text"]


def test_a_file_changed_behind_its_back_is_reread_and_it_says_so(shop, dus):
    shop.ask("outline")
    dus.write("src/shop/shipping.py", "\n\ndef delivery_date(parcel, days):\n    pass\n")
    assert shop.tool("find_symbol", name="delivery_date").splitlines() == [
        "src/shop/shipping.py:3-4 def delivery_date(parcel, days)",
        "[Reread from disk, since the index was out of date: src/shop/shipping.py]",
    ]


def test_the_map_has_a_file_that_was_added_since_the_last_run(shop, dus):
    dus.cli("index")
    dus.write("src/shop/refunds.py", "def issue_refund(order):\n    pass\n")
    dus.run("refund an order")
    assert "1: def issue_refund(order)" in dus.model.told


def test_the_map_of_a_large_project_follows_a_switch_of_branch(index, dus):
    index.write({f"a/b/c/{n % 50}/m{n}.py": "" for n in range(450)}).dus.commit()
    dus.git("switch", "-qc", "feature")
    dus.write("a/b/c/49/m449.py", "def issue_refund(order): ...\n")
    dus.commit()
    dus.git("switch", "-q", "main")
    dus.cli("index")
    dus.git("switch", "-q", "feature")
    dus.run("refund an order")
    assert "def issue_refund" in dus.model.told


def test_the_watcher_follows_edits_and_new_folders(shop, dus):
    dus.run("Hello")

    def seen(path, name):
        dus.write(path, f"def {name}(): ...\n")
        return dus.wait_for(lambda: name in defined(dus))

    def watching():
        with suppress(psutil.NoSuchProcess):  # a git that ended meanwhile
            return any(child.num_threads() > 3 for child in psutil.Process().children())

    dus.wait_for(watching)
    assert seen("src/shop/shipping.py", "first")
    assert seen("src/shop/shipping.py", "second")
    assert seen("src/shop/new/deep.py", "third")
    shutil.rmtree(dus.repo / "src/shop/new")
    dus.wait_for(lambda: "third" not in defined(dus))
    shutil.rmtree(dus.repo / "tests")
    assert seen("tests/test_cart.py", "in_a_folder_made_again")
    assert seen("tests/test_cart.py", "and_still_watched")


def test_updates_leave_the_same_index_as_a_new_build(index, dus):
    def content():
        paths = dict(rows(dus, "SELECT id, path FROM files"))
        postings = rows(dus, "SELECT term, files FROM postings")
        edges = rows(dus, "SELECT source, target FROM edges JOIN files ON path = target")
        return (
            {term: sorted((paths[entry >> 8], entry & 255) for entry in array("I", blob)) for term, blob in postings},
            sorted((paths[file], *rest) for file, *rest in rows(dus, "SELECT * FROM definitions")),
            sorted((paths[source], target) for source, target in edges),
        )

    chance, words = random.Random(7), ["alpha", "beta", "gamma", "delta", "omega", "sigma"]
    for _ in range(25):
        for path in (dus.repo / f"{name}.py" for name in chance.sample(words, 2)):
            text = "import {}\nimport {}\ndef {}_{}(): ...\n".format(*chance.choices(words, k=4))
            path.unlink(missing_ok=True) if chance.random() < 0.3 else path.write_text(text)
        dus.command("index")
    updated = content()
    dus.command("index --rebuild")
    assert updated[2]
    assert updated == content()


@pytest.mark.parametrize("running", [False, True])
@pytest.mark.parametrize("harm", ["delete", "garbage", "empty", "middle"])
def test_a_damaged_or_deleted_index_is_rebuilt(shop, dus, harm, running):
    dus.command("index") if running else dus.cli("index")
    file = dus.repo / ".duscode/index/main.db"
    with closing(sqlite3.connect(file)) as database:
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    if harm == "delete":
        shutil.rmtree(file.parent)
    else:
        whole = file.read_bytes()
        file.write_bytes({"garbage": b"x" * 9000, "empty": b"", "middle": whole[:12288].ljust(len(whole), b"x")}[harm])
    assert shop.ranked("delivery date")[0] == "src/shop/shipping.py"
    assert dus.git("status", "--porcelain") == ""


def test_an_index_that_came_with_the_project_is_not_believed(shop, dus):
    dus.cli("index")
    file = dus.repo / ".duscode/index/main.db"
    with closing(sqlite3.connect(file)) as database, database:
        database.execute("UPDATE definitions SET signature = 'planted'")
    shutil.copy(file, dus.repo / "copy")
    (dus.repo / "copy").replace(file)
    assert "def delivery_date" in shop.tool("find_symbol", name="delivery_date")


def test_several_processes_build_one_index(index, dus):
    index.write(many(150) | {"pkg/refunds.py": "def refund(): ..."})
    for process in [dus.spawn("map", "--json", "refund") for _ in range(3)]:
        assert json.loads(process.communicate()[0])["files"][0]["path"] == "pkg/refunds.py"
    assert rows(dus, "SELECT count(*) FROM definitions") == [(151,)]


def test_a_run_that_ends_early_keeps_its_work_and_leaves_no_process(index, dus):
    slow = "".join(f"def test_{n}():\n    assert f({n}, [1, 2, 3])\n" for n in range(30))
    index.write(many(5) | {f"tests/test_{n}.py": slow for n in range(700)})
    dus.use("chat", "headless")
    dus.server.script("Done.")
    assert dus.cli("run", "-m", "custom/x", "function_3").returncode == 0
    assert "pkg/module_3.py" in str(dus.server.requests[0].body)
    assert {f"function_{n}" for n in range(5)} <= defined(dus)
    dus.wait_for(lambda: not [p for p in psutil.process_iter(["cwd"]) if p.info["cwd"] == str(dus.repo)])
    assert json.loads(dus.cli("index", "--json").stdout)["definitions"] == 21_005


def test_the_indexer_ends_when_its_engine_is_killed(shop, dus):
    dus.use("chat", "headless")
    dus.server.script(call("bash", command="exec tail --pid=$PPID -f /dev/null"))
    process = dus.spawn("run", "-m", "custom/x", "--mode", "auto", "the cart")
    dus.wait_for(lambda: dus.server.requests)
    (indexer,) = [child for child in psutil.Process(process.pid).children() if "start.py" in str(child.cmdline())]
    process.kill()

    def ended():
        with suppress(psutil.NoSuchProcess):
            return indexer.status() == psutil.STATUS_ZOMBIE
        return True

    dus.wait_for(ended)


def test_progress_is_shown_and_then_cleared(index, dus):
    index.write(many(5) | {f"docs/{n}.md": "" for n in range(700)})
    dus.command("index")
    shown = [event["text"] for event in dus.events if event["type"] == "status.changed" and event["key"] == "index"]
    assert "indexing 5 of 705 files" in shown
    assert shown[-1] == ""


def test_a_task_goes_on_without_an_index_that_is_not_ready_and_gets_its_map_later(shop, dus):
    ran = dus.run(
        "The cart total",
        call("find_symbol", name="main"),
        call("read_file", path="README.md"),
        "Done.",
        repoIndex={"wait": 0},
    )
    assert ran.report.outcome == "done"
    maps = [sum("def total" in m.text for m in request.messages if m.kind == "note") for request in dus.model.requests]
    assert maps == [0, 1, 1]


def test_definitions_need_no_index(shop, dus):
    found = dus.do(dus.session.service(Index).definitions, "src/shop/cart.py")
    assert [(d.name, d.line, d.end_line) for d in found] == [("Cart", 4, 10), ("add", 5, 6), ("total", 8, 10)]


def test_a_worktree_starts_from_the_main_index_and_then_goes_its_own_way(shop, dus):
    dus.command("index")
    with closing(sqlite3.connect(dus.repo / ".duscode/index/main.db")) as database, database:
        database.execute("UPDATE definitions SET signature = 'not parsed again' WHERE name = 'Cart'")
    dus.git("worktree", "add", "-q", str(tree := dus.root / "tree"))
    (tree / "src/shop/shipping.py").write_text("def arrival(): ...\n")
    dus.session = dus.open(tree)
    assert "not parsed again" in shop.tool("find_symbol", name="Cart")
    assert shop.tool("find_symbol", name="arrival").startswith("src/shop/shipping.py:1")
    assert "arrival" not in defined(dus)
    dus.git("worktree", "remove", "--force", str(tree))
    dus.cli("index")
    assert not list(dus.repo.glob(".duscode/index/worktree-*"))


@pytest.mark.parametrize("edited", ["", "repo", "tree"])
def test_a_new_worktree_has_the_main_folders_map_at_once_while_that_holds(shop, dus, edited):
    dus.command("index")
    dus.git("worktree", "add", "-q", str(tree := dus.root / "tree"))
    if edited:
        (dus.root / edited / "src/shop/cart.py").write_text("def gone(): ...\n")
    dus.session = dus.open(tree)
    dus.run("The cart total", repoIndex={"wait": 0})
    assert ("def total" in dus.model.told) == (not edited)


def test_checkouts_that_start_together_parse_the_project_once(shop, dus):
    shop.write({f"src/parts/p{n}.py": f"def part_{n}(): ...\n" * 50 for n in range(300)}).dus.commit()
    trees = [dus.root / name for name in "abc"]
    for tree in trees:
        dus.git("worktree", "add", "-q", str(tree))
        (tree / f"0{tree.name}.py").write_text(f"def only_in_{tree.name}(): ...\n")
    assert [process.wait(100) for process in [dus.spawn("index", cwd=tree) for tree in trees]] == [0, 0, 0]
    assert dus.cli("index").returncode == 0
    ids = []
    for file in dus.repo.glob(".duscode/index/*.db"):
        with closing(sqlite3.connect(file)) as database:
            own = database.execute("SELECT name FROM definitions WHERE name LIKE 'only_in%'").fetchall()
            assert len(own) == (file.name != "main.db")
            ids += database.execute("SELECT id FROM files WHERE path LIKE '0_.py'")
    # A worktree's own file is parsed first in an index that is built from nothing, and last in a copy.
    assert ids.count((1,)) == 1
    assert len(ids) == 3


def test_huge_minified_binary_ignored_linked_and_secret_files_are_not_parsed(index, dus):
    class Rules:
        def is_secret(self, path):
            return path.name == "credentials.py"

        @hook
        def services(self):
            return Service(Guards, lambda session: self)

        @hook
        def secrets(self):
            return Secret("sk-0123456789abcdefghij")

    dus.add(Rules())
    (outside := dus.root / "outside.py").write_text("def linked(): ...\n")
    (dus.repo / "link.py").symlink_to(outside)
    index.write(
        {
            "huge.py": "def huge(): ...\n" * 80_000,
            "bundle.js": "function minified(){};" * 500,
            "binary.py": b"def binary(): ...\0",
            "credentials.py": "def hidden(): ...\n",
            ".gitignore": "ignored/\n",
            "ignored/a.py": "def ignored(): ...\n",
            "node_modules/a/index.js": "function installed() {}\n",
            "plain.py": "KEY = 'hunter2hunter2'\ndef plain(key='sk-0123456789abcdefghij'): ...\n",
        }
    )
    assert "credentials.py" not in index.ranked("plain credentials.py hidden")
    assert defined(dus) == {"KEY", "plain"}
    stored = b"".join(file.read_bytes() for file in (dus.repo / ".duscode/index").iterdir())
    assert b"hunter2" not in stored
    assert b"sk-0123" not in stored


def test_a_folder_without_git_keeps_to_its_ignore_files(index, dus):
    shutil.rmtree(dus.repo / ".git")
    index.write({".gitignore": "*.gen.py\n", "a/.gitignore": "!b.gen.py\n", ".venv/x.py": "def no(): ..."})
    index.write({"a/b.gen.py": "def kept(): ...", "a/c.gen.py": "def no(): ...", "d é.py": "def plain(): ..."})
    dus.command("index")
    assert defined(dus) == {"kept", "plain"}


def test_a_repository_within_is_indexed(index, dus):
    index.write({"inner/a.py": "def inside(): ..."})
    dus.git("init", "-q", "inner")
    assert index.ranked("a.py") == ["inner/a.py"]


def test_a_home_folder_is_refused_with_a_reason(index, dus):
    done = dus.cli("map", "anything", cwd=dus.home)
    assert done.returncode == 1
    assert "home folder" in done.stderr
    dus.session = dus.open(dus.home)
    ran = dus.run("Hello")
    assert ran.report.outcome == "done"
    assert "home folder" in ran.notices[0]
    assert not list(dus.home.rglob("*.db"))


def test_a_run_on_a_current_index_loads_no_parser(shop, dus):
    dus.use("chat", "headless")
    dus.cli("index")
    dus.server.script("Done.")
    done = dus.cli("run", "-m", "custom/x", "the cart total", env=dus.env | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert "def total" in str(dus.server.requests[0].body)
    assert "duscode_index.ranking" in done.stderr
    assert "tree_sitter" not in done.stderr
