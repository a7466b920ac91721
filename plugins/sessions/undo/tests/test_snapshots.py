"""The contract that other plugins rely on."""

import pytest

from duscode.api import hook
from duscode.contracts import Snapshots
from duscode.testing import call


class Observer:
    """Asks the service a question when the model says it is done."""

    question = None

    @hook
    def after_call(self, call):
        self.changed = [path.name for path in call.changed]

    @hook
    async def before_finish(self, task):
        self.files = set(task.files)
        self.answer = self.question and await self.question(task.session.service(Snapshots), task)


@pytest.fixture
def seen(dus):
    dus.add(observer := Observer())
    dus.write("a.txt", "one\ntwo\n")
    dus.write("sub/b.txt", "b\n")
    dus.write(".gitignore", "*.log\n")
    dus.write("old.log", "ignored\n")
    dus.commit()
    return observer


def test_changes_hold_what_tools_and_commands_did_but_not_the_users_edits(dus, seen):
    def user_edits(request):
        dus.write("mine.txt", "mine\n")
        dus.write("a.txt", "one\n2\nmine\n")
        return call("bash", command="rm sub/b.txt; echo c > c.txt; echo x > new.log; sed -i s/one/1/ a.txt")

    seen.question = lambda snapshots, task: snapshots.changes(task)
    ran = dus.run("Go", call("edit_file", path="a.txt", old_text="two", new_text="2"), user_edits)
    assert [change[:4] for change in seen.answer] == [
        ("a.txt", "modified", 2, 2),
        ("c.txt", "added", 1, 0),
        ("sub/b.txt", "deleted", 0, 1),
    ]
    assert seen.changed == ["a.txt", "c.txt", "b.txt"]
    assert "+mine" not in seen.answer[0].diff
    assert sorted(seen.files) == ran.report.files == ["a.txt", "c.txt", "sub/b.txt"]


def test_a_file_that_ends_as_it_began_is_no_change(dus, seen):
    ran = dus.run("Go", call("bash", command="echo x > t; echo >> a.txt"), call("bash", command="rm t; git checkout ."))
    assert (ran.report.files, ran.report.verdict) == ([], "unchanged")
    assert not dus.git("for-each-ref", "refs/duscode")


def test_the_baseline_is_the_checkout_before_the_task(dus, seen):
    async def question(snapshots, task):
        async with snapshots.baseline(task) as folder:
            files = {str(p.relative_to(folder)): p.read_text() for p in folder.rglob("*") if p.is_file()}
        return files, folder.exists(), [await snapshots.original(task, path) for path in ("a.txt", "new", ".gitignore")]

    seen.question = question
    dus.write("a.txt", "uncommitted\n")
    dus.run("Go", call("bash", command="echo x > a.txt; rm -r sub"), call("write_file", path="new", content="n"))
    files = {".gitignore": "*.log\n", "a.txt": "uncommitted\n", "sub/b.txt": "b\n"}
    assert seen.answer == (files, False, [b"uncommitted\n", None, b"*.log\n"])


def test_the_fingerprint_follows_the_files_alone(dus, seen):
    def fingerprint():
        return dus.do(dus.session.service(Snapshots).fingerprint)

    first = fingerprint()
    seen.question = lambda snapshots, task: snapshots.fingerprint()
    dus.run("Go", call("bash", command="touch a.txt; echo more >> old.log"))
    assert seen.answer == first
    dus.run("Go", call("bash", command="echo ONE > a.txt"))
    assert first != seen.answer == fingerprint()
    dus.write("a.txt", "one\ntwo\n")
    assert fingerprint() == first


def test_unprotected_names_what_undo_cannot_bring_back(dus, seen):
    async def question(snapshots, task):
        asked = [([dus.repo], True), ([dus.repo], False), ([dus.repo / "sub", dus.home], True)]
        return [await snapshots.unprotected(task, paths, ignored=ignored) for paths, ignored in asked]

    dus.configure(undo={"maxFileMb": 0.001})
    dus.write("big", "x" * 5000)
    seen.question = question
    dus.run("Go")
    assert seen.answer == [["big", "old.log"], ["big"], [str(dus.home)]]
