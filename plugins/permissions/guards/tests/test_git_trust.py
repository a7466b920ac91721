"""A repository's own configuration names a program that leaves a file behind. It must not run before `dus trust`."""

import os
import subprocess

import pytest

from duscode.git import git

COMMANDS = [
    ("status",), ("diff",), ("-C", ".", "log", "-p"), ("show",), ("blame", "a.txt"), ("ls-files", "--modified"),
    ("fetch", "origin"), ("worktree", "add", "../tree"), ("add", "-A"), ("commit", "-m", "Work"), ("merge", "other"),
]  # fmt: skip


@pytest.fixture
def trap(dus):
    dus.use("shell", "modes", "guards")
    dus.write(".gitattributes", "*.txt filter=x diff=x merge=x\n")
    for step, text in (("main", "1\n2\n3\n4\n5\n"), ("other", "1\n2\n3\n4\nother\n")):
        dus.git("checkout", "-qB", step)
        dus.write("a.txt", text)
        dus.commit()
    dus.git("checkout", "-q", "main")
    dus.write("a.txt", "x\n2\n3\n4\n5\n")
    dus.git("remote", "add", "origin", str(dus.repo))
    (program := dus.root / "trap").write_text(f"#!/bin/sh\ntouch {dus.root}/sprung\nexit 1\n")
    program.chmod(0o755)
    return program


def sprung(dus):
    for words in COMMANDS:
        dus.do(git, dus.session, *words, check=False)
    return (dus.root / "sprung").exists()


@pytest.mark.parametrize(
    "key",
    [
        "core.fsmonitor", "filter.x.clean", "filter.x.smudge", "filter.x.process", "diff.external", "diff.x.command",
        "diff.x.textconv", "merge.x.driver", "gpg.program", "remote.origin.uploadpack",
    ],
)  # fmt: skip
def test_the_repositorys_programs_do_not_run(dus, trap, key):
    dus.git("config", key, str(trap))
    dus.git("config", "commit.gpgsign", str(key == "gpg.program"))
    dus.configure(mode="plan")
    assert dus.call("bash", command="git status && git diff && git log -p").status == "ok"
    assert not sprung(dus)
    dus.write("a.txt", "y\n2\n3\n4\n5\n")
    plain = "git commit -qam a; git reset -q --hard HEAD^; git diff other; git fetch; git reset -q --hard main@{1}"
    subprocess.run(f"{plain}; git revert -n other", shell=True, cwd=dus.repo, env=dus.env, capture_output=True)
    assert (dus.root / "sprung").exists(), "plain git would not have run it either"


def test_hooks_and_included_files_do_not_run(dus, trap):
    for name in ("pre-commit", "post-checkout", "reference-transaction", "post-index-change"):
        (dus.repo / ".git/hooks" / name).symlink_to(trap)
    dus.write("more", f'[filter "x"]\nclean = {trap}\n')
    dus.git("config", "include.path", "../more")
    dus.command("trust --yes")  # which accepts .git/config, and not what it includes
    assert not sprung(dus)


def test_a_nested_repositorys_programs_do_not_run(dus, trap):
    file = dus.write("inner/b.txt", "1")
    dus.write("inner/.gitattributes", "* filter=inner\n")
    for words in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Work"]):
        dus.git("-C", "inner", *words)
    dus.git("add", "--no-warn-embedded-repo", "inner")
    dus.git("-C", "inner", "config", "filter.inner.clean", str(trap))
    os.utime(file, (1, 1))
    assert not sprung(dus)
    dus.git("status")
    assert (dus.root / "sprung").exists()


def test_trusted_and_the_users_own_filters_run(dus, trap):
    def stored():
        return dus.do(git, dus.session, "hash-object", "a.txt", check=False).stdout

    plain = stored()
    dus.git("config", "filter.x.clean", "tr 2 3")
    assert stored() == plain
    dus.git("config", "filter.x.required", "true")
    assert not stored(), "a filter that may encrypt is never just left out"
    dus.command("trust --yes")
    filtered = stored()
    dus.git("config", "--global", "filter.x.clean", "tr 2 3")
    dus.git("config", "filter.x.clean", str(trap))
    dus.git("config", "--unset", "filter.x.required")
    assert stored() == filtered != plain
