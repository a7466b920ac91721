import os
import subprocess
import time
from pathlib import Path

import pytest

from duscode.api import Finding, Service, hook
from duscode.contracts import Checks
from duscode.protocol import RequestFailed
from duscode.testing import call


@pytest.fixture
def dus(dus):
    dus.use("files", "shell", "modes", "guards", "worktrees")
    dus.configure(mode="auto")
    dus.write("a.txt", "one\n")
    dus.write("sub/b.txt", "b\n")
    dus.commit()
    return dus


def git(dus, folder, *args):
    return subprocess.run(["git", *args], cwd=folder, env=dus.env, check=True, capture_output=True, text=True).stdout


def working(dus, text="two\n", request="Change the number"):
    """A session in its own worktree that has rewritten a.txt."""
    dus.session = dus.open(worktree=True)
    dus.run(request, call("write_file", path="a.txt", content=text))
    return dus.session.checkout.root


def approvals(dus):
    return [event for event in dus.events if event["type"] == "approval.asked"]


class ChecksThat:
    """Pass when `wanted` is true of the checkout's files."""

    def __init__(self, wanted):
        self.wanted = wanted

    @hook
    def services(self):
        wanted = self.wanted

        class InSession:
            def __init__(self, session):
                self.root = session.checkout.root

            async def verify(self, since):
                return [Finding(title="the check", status="passed" if wanted(self.root) else "failed", proves=True)]

        return Service(Checks, InSession)


def test_a_session_works_on_its_own_branch_and_comes_back_to_it(dus):
    folder = working(dus)
    assert (folder / "a.txt").read_text() == "two\n"
    assert (dus.repo / "a.txt").read_text() == "one\n"
    assert dus.git("status", "--porcelain") == ""
    assert dus.session.checkout.branch.startswith("dus/change-the-number-")
    assert f"Working folder: {folder}" in dus.model.told
    dus.request("session/detach")
    assert dus.open(resume=dus.session.id, worktree=True).folder == folder


def test_a_subfolder_is_kept_and_an_unused_worktree_is_removed(dus):
    dus.session = dus.open(dus.repo / "sub", worktree=True)
    assert dus.session.folder == dus.session.checkout.root / "sub"
    dus.request("session/detach")
    assert dus.git("branch", "--format=%(refname:short)") == "main\n"


def test_the_setting_makes_a_worktree_only_for_a_task(dus):
    dus.configure(worktree=True)
    dus.command("worktrees")
    assert dus.session.folder == dus.repo
    dus.run("Look")
    assert dus.session.folder != dus.repo


def test_a_repository_without_commits_is_explained(dus):
    (empty := dus.root / "empty").mkdir()
    with pytest.raises(RequestFailed, match="git init"):
        dus.open(empty, worktree=True)
    git(dus, empty, "init", "-q")
    with pytest.raises(RequestFailed, match="Commit first"):
        dus.open(empty, worktree=True)


def test_set_up_runs_once_and_its_failure_is_told(dus):
    dus.configure(worktreeSetup='echo "$DUSCODE_MAIN_CHECKOUT" >> ran; echo no compiler; exit 3')
    folder = working(dus)
    assert "no compiler" in dus.model.told
    dus.run("More")
    assert (folder / "ran").read_text() == f"{dus.repo}\n"


def test_an_untrusted_project_starts_no_set_up(dus):
    dus.write(".duscode/config.json", '{"worktreeSetup": "touch ran"}')
    assert not (working(dus) / "ran").exists()


def test_merging_asks_even_in_auto_and_shows_the_diff(dus):
    working(dus)
    dus.answers.append("reject")
    dus.run("Merge it", call("merge"))
    assert "-one\n+two" in approvals(dus)[0]["body"][0]["text"]
    assert (dus.repo / "a.txt").read_text() == "one\n"
    dus.write("sub/b.txt", "the user's own\n")
    assert dus.command("merge --message Two")["data"]["verdict"] == "unverified"
    assert (dus.repo / "a.txt").read_text() == "two\n"
    assert dus.git("log", "-1", "--format=%s") == "Two\n"
    assert dus.git("status", "--porcelain") == " M sub/b.txt\n"


def test_merging_with_git_asks_too(dus):
    working(dus)
    branch, dus.session = dus.session.checkout.branch, dus.open()
    dus.answers.append("reject")
    assert dus.run("Go", call("bash", command=f"git merge {branch}")).calls[0]["status"] == "rejected"


def test_the_merged_result_is_checked_and_not_either_side(dus):
    dus.add(ChecksThat(lambda root: not ((root / "new.txt").exists() and "two" in (root / "a.txt").read_text())))
    folder = working(dus)
    dus.write("new.txt")
    dus.commit()
    before = dus.git("rev-parse", "main")
    dus.answers += ["approve", "stop"]
    with pytest.raises(RequestFailed, match="fails its checks"):
        dus.command("merge")
    assert dus.git("rev-parse", "main") == before
    (folder / "a.txt").write_text("three\n")
    assert dus.command("merge")["data"]["verdict"] == "verified"
    assert (dus.repo / "a.txt").read_text() == "three\n"


def test_a_conflict_is_resolved_in_the_worktree(dus):
    folder = working(dus)
    dus.write("a.txt", "uno\n")
    dus.commit()
    ran = dus.run("Merge", call("merge"), call("update_branch"), call("merge"))
    assert ["conflicts with main" in ran.calls[0]["text"], "markers remain" in ran.calls[2]["text"]] == [True, True]
    assert not approvals(dus)
    (folder / "a.txt").write_text("uno, two\n")
    dus.command("merge")
    assert (dus.repo / "a.txt").read_text() == "uno, two\n"


def test_merging_never_overwrites_uncommitted_work(dus):
    working(dus)
    dus.write("a.txt", "unsaved thoughts\n")
    with pytest.raises(RequestFailed, match=r"a\.txt"):
        dus.command("merge")
    assert (dus.repo / "a.txt").read_text() == "unsaved thoughts\n"


def test_commit_hooks_run(dus):
    dus.write(".git/hooks/pre-commit", "#!/bin/sh\necho lint says no; exit 1").chmod(0o755)
    working(dus)
    with pytest.raises(RequestFailed, match="lint says no"):
        dus.command("merge")


def test_a_base_that_is_not_checked_out_is_moved(dus):
    working(dus)
    dus.git("switch", "-qc", "other")
    dus.command("merge")
    assert (dus.git("show", "main:a.txt"), (dus.repo / "a.txt").read_text()) == ("two\n", "one\n")


def test_a_bare_repository_with_worktrees(dus):
    dus.git("clone", "-q", "--bare", ".", "../bare.git")
    git(dus, dus.root / "bare.git", "worktree", "add", "-q", "../trunk", "main")
    dus.session = dus.open(dus.root / "trunk", worktree=True)
    dus.run("Change it", call("write_file", path="a.txt", content="two\n"))
    dus.command("merge")
    dus.command("worktrees remove")
    assert (dus.session.folder / "a.txt").read_text() == "two\n"
    assert git(dus, dus.root / "trunk", "branch", "--format=%(refname:short)") == "main\n"


def test_nobody_to_ask_merges_nothing(dus):
    working(dus)
    assert dus.cli("merge").returncode == 4
    assert (dus.repo / "a.txt").read_text() == "one\n"


@pytest.mark.parametrize("committed", [False, True])
def test_unmerged_work_is_never_removed(dus, committed):
    folder = working(dus)
    if committed:
        git(dus, folder, "commit", "-qam", "Two")
    dus.request("session/detach")
    dus.session = dus.open()
    assert "has unmerged work" in dus.command("worktrees prune")["view"]["text"]
    assert dus.command("worktrees")["data"][0]["unmerged"] == ["a.txt"]
    dus.write("a.txt", "two\n")
    dus.commit("The same, squashed")
    dus.command("worktrees prune")
    assert not folder.exists()


def test_removed_files_are_deleted_with_what_a_killed_removal_left(dus):
    folder = working(dus)
    dus.write(f"{folder.parent}/.dus-removed-0/read-only/file").parent.chmod(0o500)
    dus.command("worktrees remove --discard")
    dus.wait_for(lambda: not os.listdir(folder.parent))
    assert dus.git("worktree", "list").count("\n") == 1


def test_a_locked_worktree_stays(dus):
    folder = working(dus)
    dus.git("worktree", "lock", str(folder))
    with pytest.raises(RequestFailed, match="locked"):
        dus.command("worktrees remove --discard")
    assert (folder / "a.txt").read_text() == "two\n"


def test_a_checkout_that_fails_leaves_nothing(dus):
    dus.git("config", "--global", "filter.broken.smudge", "false")
    dus.git("config", "--global", "filter.broken.required", "true")
    dus.write(".git/info/attributes", "a.txt filter=broken\n")
    with pytest.raises(RequestFailed, match="broken"):
        dus.open(worktree=True)
    assert dus.git("worktree", "list").count("\n") == dus.git("branch").count("\n") == 1


def test_odd_files_are_listed(dus):
    folder = working(dus)
    (folder / "sub/b.txt").unlink()
    (folder / "sub/b.txt").symlink_to("../a.txt")
    (folder / "naïve name\t.bin").write_bytes(b"\0\1")
    (folder / "a.txt").unlink()
    found = {one["path"]: one["status"] for one in dus.command("worktrees diff")["data"]}
    assert found == {"a.txt": "deleted", "naïve name\t.bin": "added", "sub/b.txt": "modified"}


@pytest.fixture
def foreign(dus):
    folder = dus.repo / ".claude/worktrees/agent-1"
    dus.git("worktree", "add", "-q", "-b", "worktree-agent-1", str(folder))
    (folder / "a.txt").write_text("half done\n")
    git(dus, folder, "commit", "-qam", "Start on instant replies")
    (folder / "notes.txt").write_text("next\n")
    return folder


def age(folder):
    for path in folder.rglob("*"):
        os.utime(path, (time.time() - 600,) * 2)


def test_continue_here_changes_nothing_and_reads_the_branch(dus, foreign):
    def state():
        return dus.git("for-each-ref"), {p: p.read_bytes() for p in foreign.rglob("*") if p.is_file()}

    age(foreign)
    before = state()
    dus.session = dus.open(resume=dus.command("continue worktree-agent-1")["switch"])
    dus.run("Carry on")
    assert dus.session.folder == foreign
    assert "Start on instant replies" in dus.model.told
    assert "notes.txt" in dus.model.told
    with pytest.raises(RequestFailed, match="not made by Duscode"):
        dus.command("worktrees remove --discard")
    assert state() == before


def test_continue_here_asks_after_recent_changes(dus, foreign):
    dus.answers.append("cancel")
    assert dus.command("continue agent-1")["switch"] == ""
    refused = dus.cli("continue", str(foreign))
    assert (refused.returncode, "last two minutes" in refused.stderr) == (1, True)
    dus.answers.append("go")
    assert dus.command("continue agent-1")["switch"]


def test_continue_here_is_refused_while_another_process_works_there(dus, foreign):
    dus.session = dus.open(Path(foreign))
    assert "Another Duscode session" in dus.cli("continue", "agent-1", "--yes").stderr
    dus.request("session/detach")
    assert dus.cli("continue", "agent-1", "--yes").returncode == 0
