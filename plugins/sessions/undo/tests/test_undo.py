import json
import os
import shutil
import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import anyio
import pytest

from duscode.api import User, hook
from duscode.testing import call
from duscode_undo import Recording, _look_ahead

LINES = "".join(f"line {n}\n" for n in range(20))
HAVOC = (
    "echo new > new.txt; printf x >> crlf.txt; chmod 644 run.sh private; rm link; ln -s crlf.txt link; rm -r dir; "
    "mkdir -p deep/er; echo d > deep/er/f; rm untracked; mkdir untracked; echo u > untracked/u; rmdir empty; "
    "printf '\\0\\1' > $'odd \\n[*]\\xff'; mv moved elsewhere; echo f > dir"
)


def bash(command, **more):
    return call("bash", command=command, **more)


def edit(old, new, path="a.txt"):
    return call("edit_file", path=path, old_text=old, new_text=new)


def undo(dus, words=""):
    return dus.command(f"undo {words} --yes")["data"]


def furnish(dus, commit=True):
    dus.write("a.txt", LINES)
    dus.write("crlf.txt", b"one\r\n$Id$\r\nmixed\n")
    dus.write("run.sh", "#!/bin/sh\n").chmod(0o755)
    dus.write("private", "p").chmod(0o600)
    dus.write("dir/sub/f.txt", "f")
    dus.write("moved/sub/m.txt", "m")
    (dus.repo / "empty").mkdir()
    (dus.repo / "link").symlink_to("nowhere")
    if commit:
        dus.commit()
    dus.write("untracked", "u")


@pytest.mark.parametrize("setting", ["plain", "filters", "no commits", "no git", "sha256", "worktree", "no inotify"])
def test_everything_comes_back_exactly(dus, picture, setting, monkeypatch):
    if setting == "filters":
        dus.write(".gitattributes", "* text=auto ident\n*.txt filter=up\n")
        for key, value in (("core.autocrlf", "true"), ("core.safecrlf", "false"), ("filter.up.clean", "tr a-z A-Z")):
            dus.git("config", key, value)
    if setting in ("no git", "sha256"):
        shutil.rmtree(dus.repo / ".git")
    if setting == "sha256":
        dus.git("init", "--quiet", "--object-format=sha256")
    if setting == "worktree":
        dus.commit()
        dus.git("worktree", "add", "--quiet", str(dus.root / "tree"))
        dus.repo = dus.root / "tree"
    if setting == "no inotify":
        monkeypatch.setattr("duscode_undo.tree.Tree.__init__.__defaults__", (False,))
    furnish(dus, commit=not setting.startswith("no "))
    before = picture(dus.repo)
    dus.run("Go", edit("line 3", "three"), call("write_file", path="x/y/z", content="z"), bash(HAVOC))
    after = picture(dus.repo)
    assert undo(dus)["conflicts"] == {}
    assert picture(dus.repo) == before
    dus.command("redo --yes")
    assert picture(dus.repo) == after


@pytest.mark.parametrize(
    "command",
    [
        "rm alias", "mv alias other", "ln -sf run.sh alias", "sed -i s/line/x/ alias", "sed -i.bak s/line/x/ a.txt",
        "cp a.txt dir/", "mv a.txt dir", "cp -r dir moved", "echo x | tee -a a.txt new", "echo x > alias",
        "chmod -R go-rx dir", "mkdir -p p/q/r", "gzip a.txt", "cd dir && rm sub/*", "find . -name '*.txt' -delete",
        "sort -r -o a.txt a.txt", "git mv a.txt b.txt", "git rm -q a.txt", "git stash -qu", "git clean -fdq",
        "tar cf t.tar dir && tar xf t.tar -C moved", "touch {x,y}.txt", "for f in *.txt; do echo >> $f; done",
        "ls | xargs -I@ touch @.2", "awk '{print > \"out\"}' a.txt", "split -l 5 a.txt", "rm empty/../a.txt",
    ],
)  # fmt: skip
def test_common_commands_are_taken_back_whole(dus, picture, command):
    (dus.repo / "alias").symlink_to("a.txt")
    furnish(dus)
    before = picture(dus.repo)
    dus.run("Go", bash(command))
    assert picture(dus.repo) != before
    assert undo(dus)["conflicts"] == {}
    assert picture(dus.repo) == before


def test_the_branch_index_stash_and_hooks_are_left_alone_and_gc_loses_nothing(dus, picture):
    furnish(dus)
    dus.write("a.txt", "stashed")
    dus.git("stash", "--quiet")
    dus.write("a.txt", "staged\n")
    dus.git("add", "a.txt")
    dus.write("a.txt", "staged\nunstaged\n")
    for name in ("reference-transaction", "post-index-change"):
        dus.write(f".git/hooks/{name}", f"#!/bin/sh\ntouch {dus.root}/hooked\n").chmod(0o755)
    before, index, log = picture(dus.repo), (dus.repo / ".git/index").read_bytes(), dus.git("log", "--all", "--oneline")
    dus.run("Go", edit("unstaged", "x"), bash("rm untracked"))
    assert (dus.repo / ".git/index").read_bytes() == index and not (dus.root / "hooked").exists()
    dus.git("gc", "--quiet", "--prune=now")
    dus.git("fsck", "--strict", "--no-dangling")
    undo(dus)
    assert picture(dus.repo) == before and dus.git("log", "--all", "--oneline") == log


def test_the_users_edits_during_and_after_a_task_are_kept(dus):
    file = dus.write("a.txt", LINES)

    def user(old, new, step):
        def act(request):
            file.write_text(file.read_text().replace(old, new))
            dus.write(new, "the user's")
            return step

        return act

    steps = [bash("sed -i 's/line 0/dus/' a.txt"), user("line 5", "mine", bash("sed -i 's/line 10/dus/' a.txt"))]
    assert dus.run("Go", *steps, user("line 15", "also", "Done.")).report.files == ["a.txt"]
    file.write_text(file.read_text() + "later\n")
    assert undo(dus)["merged"] == ["a.txt"]
    assert file.read_text() == LINES.replace("line 5", "mine").replace("line 15", "also") + "later\n"
    assert (dus.repo / "mine").exists() and (dus.repo / "also").exists()


@pytest.mark.parametrize("command", ["true", "echo x > b.txt", "mkdir d; cp a.txt d", "make test"])
def test_an_edit_during_a_plain_command_or_tests_is_not_taken_for_their_work(dus, command):
    dus.write("a.txt", LINES)
    dus.send("Go", bash(f"touch ../started; sleep 0.3; {command}"))
    dus.wait_for((dus.root / "started").exists)
    dus.write("a.txt", "mine")
    assert "a.txt" not in dus.wait_for("task.ended")["files"]
    undo(dus)
    assert (dus.repo / "a.txt").read_text() == "mine" and not (dus.repo / "b.txt").exists()


def test_another_sessions_edit_during_a_command_is_that_sessions(dus):
    dus.write("../wait.sh", "echo x > mine; touch ../started; until [ -e ../go ]; do sleep 0.01; done")
    dus.send("Go", bash("sh ../wait.sh"))
    dus.wait_for((dus.root / "started").exists)
    first, dus.session = dus.session, dus.open()
    assert dus.run("Too", call("write_file", path="theirs", content="t")).report.files == ["theirs"]
    dus.write("../go")
    dus.do(first.wait)
    assert first.last_report.files == ["mine"]


def test_an_overlapping_edit_is_a_conflict_to_decide(dus):
    file = dus.write("a.txt", LINES)
    dus.run("Go", edit("line 3", "dus"), call("write_file", path="d/new", content="n"), bash("echo b > b"))
    file.write_text(mine := file.read_text().replace("dus", "mine"))
    dus.write("d/new", "mine too")
    done = undo(dus)
    assert (sorted(done["conflicts"]), done["files"], file.read_text()) == (["a.txt", "d/new"], ["b"], mine)
    dus.answers.append("force")
    dus.command(f"undo {dus.command('undo list')['data'][-1]['id']}")
    assert file.read_text() == LINES and not (dus.repo / "d").exists()
    dus.command("redo --yes")
    assert (file.read_text(), (dus.repo / "d/new").read_text()) == (mine, "mine too")


def test_force_after_a_conflict_finishes_that_undo_and_starts_no_other(dus):
    file = dus.write("a.txt", LINES)
    dus.run("One", edit("line 3", "first"))
    dus.run("Two", edit("line 9", "second"))
    file.write_text(file.read_text().replace("second", "mine"))
    assert list(undo(dus)["conflicts"]) == undo(dus, "--force")["files"] == ["a.txt"]
    assert file.read_text() == LINES.replace("line 3", "first")


def test_a_task_that_left_only_caches_is_not_the_last_change(dus):
    dus.write("../lint.sh", "mkdir .cache __pycache__; echo '*' > .cache/.gitignore; touch .cache/x __pycache__/y")
    dus.run("One", bash("echo a > a"))
    assert dus.run("Two", bash("sh ../lint.sh")).report.files == []
    assert undo(dus)["files"] == ["a"]


def test_a_task_that_moves_is_recorded_in_both_places(dus):
    def move(request):
        (dus.root / "there").mkdir()
        dus.session.move(dus.root / "there")
        return bash("echo b > b")

    dus.run("Go", bash("echo a > a"), move)
    assert undo(dus)["files"] == ["b"]
    dus.session = dus.open()
    assert undo(dus)["files"] == ["a"]


def test_ignored_files_are_never_touched_even_when_the_rules_change(dus):
    dus.write(".gitignore", ".env\nbuild/\n*.keep\n")
    dus.write(".git/info/exclude", "notes\n")
    for name in (".env", "build/out", "notes", "forced.keep", "away.keep"):
        os.utime(dus.write(name, "old"), (1, 1))
    dus.git("add", "--force", "forced.keep")
    command = "mv away.keep seen; : > .gitignore; for f in .env build/out notes forced.keep; do echo new > $f; done"
    steps = [call("write_file", path="build/tool", content="t"), bash(command)]
    assert dus.run("Go", *steps).report.outcome == "done"
    assert undo(dus)["files"] == [".gitignore", "forced.keep"]
    assert all((dus.repo / name).exists() for name in (".env", "build/out", "build/tool", "notes", "seen"))


def test_a_task_in_a_subfolder_leaves_a_siblings_work_alone(dus):
    dus.write("mine/a", "a")
    dus.write("theirs/b", "b")
    dus.write("../sibling.sh", "echo changed > a; echo theirs > ../theirs/b")
    dus.session = dus.open(dus.repo / "mine")
    assert dus.run("Go", bash(f"sh {dus.root}/sibling.sh")).report.files == ["mine/a"]
    assert list(undo(dus)["conflicts"]) == ["theirs/b"]
    assert [(dus.repo / name).read_text() for name in ("mine/a", "theirs/b")] == ["a", "theirs\n"]


def test_what_is_left_out_is_said_before_the_command_runs(dus):
    dus.configure(undo={"maxFileMb": 0.01, "maxTotalMb": 0.02})
    dus.git("init", "--quiet", "nested")
    dus.write("nested/a.txt", LINES)
    dus.write("big", "b" * 20_000)
    for n in range(3):
        dus.write(f"data/{n}", str(n) * 9000)
    ran = dus.run("Go", bash("rm big; echo x > small"), edit("line 3", "x", "nested/a.txt"))
    assert all(part in ran.notices[0] for part in ("big (over 0.01 MB)", "nested (a nested repo", "(past 0.02 MB"))
    assert ran.of("notice.given")[0]["seq"] < ran.of("call.started")[0]["seq"]
    done = undo(dus)
    assert (done["files"], list(done["lost"])) == (["nested/a.txt", "small"], ["big"])


def test_a_snapshot_that_fails_holds_the_command(dus):
    dus.expect_crashes, dus.attended = True, False
    dus.write(".git/index", "broken" * 20)
    ran = dus.run("Go", bash("touch made"))
    assert ran.report.outcome == "error" and "undo" in ran.report.reason and not (dus.repo / "made").exists()


def test_a_restore_never_writes_through_a_link_that_replaced_a_folder(dus):
    dus.write("d/f", "old")
    dus.run("Go", bash("rm d/f"))
    (dus.repo / "d").rmdir()
    (dus.repo / "d").symlink_to(dus.home)
    assert list(undo(dus, "--force")["lost"]) == ["d/f"] and not (dus.home / "f").exists()


def test_the_command_line_previews_then_walks_back_across_sessions_and_dus_is_told(dus):
    file = dus.write("a.txt", LINES)
    dus.run("First", edit("line 3", "x"))
    first, dus.session = dus.session, dus.open()
    dus.run("Second", edit("line 4", "y"))
    assert "+y" in dus.cli("diff").stdout
    preview = dus.cli("undo")
    assert (preview.returncode, "+line 4" in preview.stdout, "\ny\n" in file.read_text()) == (4, True, True)
    assert [json.loads(dus.cli("undo", "--yes", "--json").stdout)["applied"] for _ in range(3)] == [True, True, False]
    assert file.read_text() == LINES
    dus.session = first
    dus.run("Next")
    dus.run("And next")
    assert dus.model.told.count("The user undid changes, so these differ from what you last saw: a.txt") == 1


def test_restoring_to_before_an_older_task_takes_the_later_ones_too(dus):
    file = dus.write("a.txt", LINES)
    cards = [dus.run("Go", edit(f"line {n}\n", "x\n")).of("view.shown")[-1]["view"] for n in (2, 9, 16)]
    dus.command(cards[1]["actions"][-1]["command"] + " --only --yes")
    assert file.read_text() == LINES.replace("line 2\n", "x\n").replace("line 16", "x")
    dus.command(cards[0]["actions"][-1]["command"] + " --yes")
    assert file.read_text() == LINES


def test_a_restore_waits_for_the_running_task(dus):
    dus.send("Go", bash("echo 1 > a"), bash("sleep 0.3; echo 2 > b"))
    dus.wait_for("call.ended")
    dus.session = dus.open()
    assert undo(dus)["files"] == ["a", "b"]


def test_a_workers_changes_are_its_owners(dus):
    async def delegate(request):
        dus.model.script(call("write_file", path="w", content="w"), "Done.")
        await (await dus.engine.open(dus.repo, owner=dus.session)).run(User(text="Work"))
        return "Done."

    assert dus.run("Go", delegate).report.files == ["w"] == undo(dus)["files"]


def test_old_records_are_pruned_with_their_refs(dus):
    dus.configure(undo={"keepTasks": 2})
    for n in range(4):
        dus.run(f"Task {n}", call("write_file", path=f"f{n}", content="x"))
    assert [row["title"] for row in dus.command("undo list")["data"]] == ["Task 3", "Task 2"]
    assert len(dus.git("for-each-ref", "refs/duscode").splitlines()) == 2
    os.utime(next((dus.home / ".local/state/duscode/undo").iterdir()), (0, 0))
    (dus.root / "other").mkdir()
    dus.session = dus.open(dus.root / "other")
    dus.run("Elsewhere", call("write_file", path="f", content="x"))
    assert not dus.git("for-each-ref", "refs/duscode")


KILLED = """
import sys
from pathlib import Path
from duscode.api import Allow, hook
from duscode.testing import Harness, call
class Permissive:
    @hook
    def permission_rules(self):
        return [lambda effect, call: Allow("a test")]
dus = Harness(Path(sys.argv[1]))
dus.use("undo", "shell")
dus.add(Permissive())
dus.write("a.txt", "old")
dus.write("b.txt", "old")
dus.run("Go", call("bash", command="sh -c 'echo new > a.txt; echo c > c.txt; sleep 0.3; touch ../ready; sleep 20'"))
"""


def test_a_command_can_be_undone_after_duscode_was_killed_during_it(dus):
    (root := dus.root / "killed").mkdir()
    with subprocess.Popen([sys.executable, "-c", KILLED, root]) as process:
        dus.wait_for((root / "ready").exists)
        os.kill(process.pid, signal.SIGKILL)
    time.sleep(0.1)
    (root / "repo/b.txt").write_text("mine")
    done = dus.cli("undo", "--yes", "--json", cwd=root / "repo", env=dus.env | {"HOME": str(root / "home")})
    assert (json.loads(done.stdout)["files"], list(json.loads(done.stdout)["conflicts"])) == (
        ["a.txt", "c.txt"],
        ["b.txt"],
    )
    assert [(root / "repo" / name).read_text() for name in ("a.txt", "b.txt")] == ["old", "mine"]


KILLED_AFTER_WRITING = """
import os, sys
from pathlib import Path
from duscode.api import Allow, hook
from duscode.testing import Harness, call
import duscode_undo.recorder

class Permissive:
    @hook
    def permission_rules(self):
        return [lambda effect, call: Allow("a test")]

duscode_undo.recorder.Recorder.end = lambda *_: os.kill(os.getpid(), 9)
dus = Harness(Path(sys.argv[1]))
dus.use("undo", "files")
dus.add(Permissive())
dus.write("a.txt", "never committed")
dus.run("go", call("edit_file", path="a.txt", old_text="never", new_text="not"))
"""


def test_an_edit_can_be_undone_after_duscode_was_killed_before_it_was_recorded(dus):
    (root := dus.root / "killed").mkdir()
    assert subprocess.run([sys.executable, "-c", KILLED_AFTER_WRITING, root], check=False).returncode == -9
    assert (root / "repo/a.txt").read_text() == "not committed"
    dus.cli("undo", "--yes", cwd=root / "repo", env=dus.env | {"HOME": str(root / "home")})
    assert (root / "repo/a.txt").read_text() == "never committed"


def test_a_snapshot_that_runs_out_of_time_leaves_whole_folders_out_and_says_so(dus, monkeypatch):
    for name in ("a/1.txt", "a/2.txt", "b/1.txt", "b/2.txt"):
        dus.write(name, "old")
    dus.write("../change.sh", "echo new | tee a/1.txt b/1.txt")
    dus.commit()
    listed, listdir = [], os.listdir

    def list_noting(path):
        listed.extend([os.path.basename(str(path).rstrip("/"))] * str(path).endswith(("/a/", "/b/")))
        return listdir(path)

    clock = SimpleNamespace(monotonic=lambda: 1000.0 * len(listed), time_ns=time.time_ns)
    monkeypatch.setattr("duscode_undo.tree.time", clock)
    monkeypatch.setattr(os, "listdir", list_noting)
    ran = dus.run("go", call("bash", command="sh ../change.sh"))
    assert len(set(listed)) == 1 and any("ran out of time" in notice for notice in ran.notices)
    assert dus.command("undo --yes")["data"]["files"] == []
    assert {(dus.repo / name).read_text() for name in ("a/2.txt", "b/2.txt")} == {"old"}


def test_a_record_that_a_full_disk_refused_keeps_no_undo_waiting(dus, monkeypatch):
    def refuse(*_):
        raise OSError(28, "No space left on device")

    dus.run("first", call("write_file", path="a.txt", content="a"))
    with monkeypatch.context() as full:
        full.setattr("duscode_undo.records.Record._write", refuse)
        dus.run("second", call("write_file", path="b.txt", content="b"))
    assert dus.command("undo --yes")["data"]["files"] == ["a.txt"]
    assert not (dus.repo / "b.txt").exists()


class Patient:
    @hook
    async def before_step(self, task):
        while (recorder := task.state(Recording).recorder) and not recorder._prepared:
            await anyio.sleep(0.005)


def test_later_edits_are_undone_whether_or_not_git_has_their_files_as_they_were(dus):
    names = ("a.txt", "clean.txt", "dirty.txt", "converted.txt", "forced.log")
    dus.write(".gitignore", "*.log\n")
    dus.write(".gitattributes", "converted.txt text\n")
    for name in names:
        dus.write(name, f"old {name}\r\n".encode())
    dus.git("add", "--force", ".")
    dus.commit()
    dus.git("gc", "--quiet")
    dus.write("dirty.txt", "old and mine\n")
    before = {name: (dus.repo / name).read_bytes() for name in names}
    dus.add(Patient())
    dus.run("Go", *(edit("old", "new", name) for name in names))
    assert undo(dus)["files"] == sorted(names)
    assert {name: (dus.repo / name).read_bytes() for name in names} == before
    dus.git("fsck", "--strict")


def test_a_snapshot_taken_ahead_takes_in_what_the_user_changes_before_the_command(dus):
    def user_edits(request):
        recorder = dus.session.task.state(Recording).recorder
        prepared.append(recorder._prepared)
        dus.write("mine.txt", "second")
        dus.write("staged.txt", "new")
        dus.git("add", "staged.txt")
        return bash("echo x > mine.txt; rm staged.txt")

    prepared = []
    dus.add(Patient())
    dus.write("mine.txt", "first")
    dus.commit()
    dus.run("Go", call("write_file", path="a.txt", content="a"), user_edits)
    ref = dus.git("for-each-ref", "--format=%(refname)", "refs/duscode").strip()
    assert prepared[0] and dus.git("show", f"{ref}:before/mine.txt", f"{ref}:before/staged.txt") == "secondnew"
    dus.command("undo --yes")
    assert [(dus.repo / name).read_text() for name in ("mine.txt", "staged.txt")] == ["second", "new"]


@pytest.mark.parametrize(("mode", "committed"), [("auto", True), ("auto", False), ("plan", True)])
def test_a_task_that_has_changed_nothing_looks_ahead_but_stores_nothing(dus, mode, committed):
    ahead = mode == "auto" and committed

    class Thinking:
        @hook
        async def before_step(self, task):
            if not task.steps:
                await _look_ahead(task)
                while (recorder := task.state(Recording).recorder) and ahead and not recorder._prepared:
                    await anyio.sleep(0.005)
                seen.append((bool(recorder and recorder._prepared), dus.git("count-objects")))

    dus.use("modes", "guards")
    dus.write("mine.bin", content := b"mine")
    if committed:
        dus.commit()
    dus.add(Thinking())
    before, seen = dus.git("count-objects"), []
    dus.run("Go", bash("rm mine.bin"), mode=mode)
    assert seen == [(ahead, before)]
    if mode == "auto":
        assert undo(dus)["files"] == ["mine.bin"]
    assert (dus.repo / "mine.bin").read_bytes() == content


def test_a_snapshot_does_not_send_the_unchanged_files_through_their_filters(dus):
    dus.write(".gitattributes", "*.txt filter=noting\n")
    dus.write("a.txt", "a")
    dus.commit()
    dus.git("config", "--global", "filter.noting.clean", f"touch {dus.root}/filtered; cat")
    dus.write("untracked", "so that the index must be written")
    assert dus.run("Go", bash("touch made")).report.files == ["made"]
    assert not (dus.root / "filtered").exists()


def test_too_many_files_are_named_at_once_and_edits_are_still_covered(dus, monkeypatch):
    monkeypatch.setattr("duscode_undo.recorder.MOST_FILES", 1)
    dus.write("a.txt", "a")
    dus.write("b.txt", "b")
    dus.commit()
    ran = dus.run("Go", bash("sh -c 'touch $((1))'"), call("write_file", path="new.txt", content="n"))
    assert "too many to snapshot" in ran.notices[0]
    assert dus.command("undo --yes")["data"]["files"] == ["new.txt"]
