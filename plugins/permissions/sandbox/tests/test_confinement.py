"""Real bubblewrap. Commands keep their paths in a script, so that Linux stops them and not the analysis."""

import os
import shutil
import socket
import sys
from pathlib import Path

import psutil
import pytest

from duscode.api import DusError, Launch
from duscode.contracts import Sandbox
from duscode.testing import call
from tests.support import need


def script(dus, text):
    (dus.session.folder / "step.sh").write_text(text)
    return dus.call("bash", command="sh step.sh")


def asked(dus):
    return [event for event in dus.events if event["type"] == "approval.asked"]


def finish(dus, launch):
    session = dus.session

    async def run():
        return await (await session.start(launch)).communicate()

    return dus.do(run)


def test_only_the_checkout_temp_and_caches_can_be_written(box):
    assert script(box, "echo a > inside && echo b > /tmp/scratch && echo c > ~/.cache/kept").status == "ok"
    assert (box.repo / "inside").exists() and (box.home / ".cache/kept").exists()
    assert script(box, "cat /tmp/scratch").text == "b"
    for outside in (box.root, box.home, box.home / ".duscode"):
        assert "Read-only file system" in script(box, f"echo x > {outside}/made").text
        assert not (outside / "made").exists()
    assert not asked(box)


def test_the_private_temp_folder_goes_with_the_session(box):
    (temp := box.root / "temp").mkdir()
    box.env["TMPDIR"] = str(temp)
    assert script(box, "touch $TMPDIR/x").status == "ok" and list(temp.iterdir())
    box.request("session/detach")
    assert not list(temp.iterdir())


@pytest.mark.parametrize(
    "attempt",
    [
        "echo x > .git/hooks/pre-commit",
        "echo x >> .git/config",
        "git config color.ui never",
        "mv .git .git-old",
        "echo {} > .duscode/config.json",
        "mv .duscode old",
    ],
)
def test_git_and_our_settings_are_read_only(box, attempt):
    config = (box.repo / ".git/config").read_bytes()
    assert script(box, attempt).status == "error"
    assert (box.repo / ".git/config").read_bytes() == config
    assert not (box.repo / ".git/hooks/pre-commit").exists() and not (box.repo / ".duscode/config.json").exists()


def test_git_cannot_be_pointed_at_another_configuration(box):
    assert script(box, "echo ../other > .git/commondir").status == "ok"
    assert not (box.repo / ".git/commondir").exists()


def test_secrets_are_hidden_but_tracked_test_keys_are_not(box):
    box.write("tests/certs/server.key", "tracked-key")
    box.commit()
    box.configure(secretFiles=["*.private"])
    secrets = [box.write(name, "hush-hush") for name in (".env", "api/deep/.env.local", "notes.private")]
    for name in (".ssh/id_ed25519", ".aws/credentials", ".netrc", ".local/share/duscode/sessions/x"):
        (box.home / name).parent.mkdir(parents=True, exist_ok=True)
        (box.home / name).write_text("hush-hush")
        secrets.append(box.home / name)
    box.write(".env.example", "template")
    result = script(box, f"cat {' '.join(map(str, secrets))} ~/.duscode/config.json tests/certs/* .env.example")
    assert "hush" not in result.text and "workspace" not in result.text
    assert "tracked-key" in result.text and "template" in result.text


def test_a_secret_that_appears_later_is_hidden_too(box):
    assert script(box, "true").status == "ok"
    box.write(".env", "hush-hush")
    assert "Permission denied" in script(box, "cat .env").text
    (box.repo / ".env").unlink()
    assert script(box, "true").status == "ok" and not (box.repo / ".env").exists()


@pytest.mark.parametrize(
    "trick", ["mv api moved", "git update-index --add --cacheinfo 100644,$(git hash-object -w step.sh),api/.env"]
)
def test_a_secret_stays_hidden_when_it_is_moved_or_called_tracked(box, trick):
    box.write("api/.env", "hush-hush")
    assert script(box, trick).status == "ok"
    if "git" in trick:
        box.write(".envrc")  # so that the list of secret files is drawn up again
    assert "Permission denied" in script(box, "cat */.env").text


def test_our_socket_and_other_services_are_out_of_reach(box):
    box.env["DUSCODE_SOCKET"] = str(box.home / "d.sock")
    connect = f"{sys.executable} -Sc 'import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1])'"
    with socket.socket(socket.AF_UNIX) as ours, socket.socket(socket.AF_UNIX) as other:
        for listener, name in ((ours, "d.sock"), (other, "o.sock")):
            listener.bind(str(box.home / name))
            listener.listen()
        for name in ("d.sock", "o.sock"):
            assert "ConnectionRefusedError" in script(box, f"{connect} ~/{name}").text


def test_our_own_process_cannot_be_seen(box):
    listing = script(box, "ls /proc").text.split()
    assert "self" in listing and str(os.getpid()) not in listing


def test_a_toolchain_in_the_temp_folder_stays_visible(box, tmp_path):
    tool = tmp_path / "bin/mytool"
    tool.parent.mkdir()
    tool.write_text("#!/bin/sh\necho found")
    tool.chmod(0o755)
    box.env["PATH"] += f":{tool.parent}"
    assert box.call("bash", command="mytool").text == "found"


def test_added_folders_can_be_written(box):
    (extra := box.root / "extra").mkdir()
    box.configure(addDir=["../extra"])
    assert box.call("bash", command="echo x > ../extra/file").status == "ok" and (extra / "file").exists()


@pytest.fixture(params=["main", "worktree"])
def project(box, request):
    """The folder that the session works in."""
    box.write("README", "x")
    box.commit()
    if request.param == "main":
        return box.repo
    tree = box.home / ".local/share/duscode/worktrees/project/one"
    box.git("worktree", "add", "--quiet", "-b", "one", str(tree))
    box.session = box.open(tree)
    return tree


def test_git_commit_works_and_leaves_hidden_files_out(box, project):
    (project / ".env").write_text("TOKEN=1")
    (project / "new.txt").write_text("x")
    result = box.call("bash", command="git add -A && git commit -qm Work && git show --name-only --format=")
    assert (result.status, result.text) == ("ok", "new.txt")
    assert "Read-only" in script(box, "echo x > $(git rev-parse --git-common-dir)/hooks/x").text


def test_pytest_works(box, project):
    (project / "test_it.py").write_text("def test_it(tmp_path):\n    (tmp_path / 'a').write_text('x')\n")
    result = box.call("bash", command=f"PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 {sys.executable} -m pytest -q")
    assert "1 passed" in result.text


def test_npm_test_works(box, project):
    need("npm")
    (project / "package.json").write_text('{"scripts": {"test": "node -e \\"console.log(6 * 7)\\""}}')
    result = script(box, "npm_config_update_notifier=false npm test")
    assert result.status == "ok" and "42" in result.text.split()


def test_cargo_build_works(box, project):
    need("cargo")
    (project / "Cargo.toml").write_text('[package]\nname = "tiny"\nversion = "0.1.0"\n[lib]\npath = "lib.rs"\n')
    (project / "lib.rs").write_text("pub fn one() -> u8 { 1 }\n")
    rustup = os.environ.get("RUSTUP_HOME") or Path.home() / ".rustup"
    result = script(box, f"RUSTUP_HOME={rustup} cargo build")
    assert result.status == "ok", result.text
    assert (project / "target/debug/libtiny.rlib").exists()


def test_stop_leaves_no_process_behind(box):
    marker = f"300.{os.getpid()}"

    def sleepers():
        return [p for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"] == ["sleep", marker]]

    box.write("step.sh", f"(env -i setsid sh -c 'trap \"\" TERM HUP; sleep {marker} &' &)\nsleep {marker}")
    box.send("Go", call("bash", command="sh step.sh"))
    box.wait_for(lambda: len(sleepers()) == 2)
    box.request("session/stop")
    box.wait_for(lambda: not sleepers(), 10)


def test_what_was_stopped_is_explained_and_can_run_outside(box):
    box.write("step.sh", "echo x > ~/made")
    box.answers.append("approve")
    ran = box.run("Go", call("bash", command="sh step.sh"), call("bash", command="sh step.sh", unsandboxed=True))
    assert [c["status"] for c in ran.calls] == ["error", "ok"] and (box.home / "made").exists()
    assert "unsandboxed: true" in box.model.told
    assert "outside the sandbox" in asked(box)[0]["why"]


@pytest.mark.parametrize(
    ("settings", "origin", "confined"),
    [
        ({"mode": "auto"}, "model", False),
        ({"mode": "auto", "sandbox": "always"}, "model", True),
        ({"mode": "workspace", "allow": ["bash(sh *)"]}, "model", True),
        ({"mode": "workspace"}, "user", False),
        ({"mode": "ask"}, "check", True),
        ({"mode": "ask", "allow": ["bash(sh *)"]}, "model", False),
    ],
)
def test_who_is_confined(box, settings, origin, confined):
    box.configure(**settings)
    box.write("step.sh", "touch ran ~/made")
    box.do(box.session.call, "bash", {"command": "sh step.sh"}, origin)
    assert (box.repo / "ran").exists() and (box.home / "made").exists() != confined and not asked(box)


def test_plan_mode_sees_the_checkout_read_only(box):
    box.configure(mode="plan")
    assert box.call("bash", command="git status --short").text == "[No output.]"
    assert box.call("bash", command="test -w . || echo fixed").text == "fixed"


@pytest.mark.parametrize(("mode", "confined"), [("workspace", True), ("auto", False)])
def test_mounts_show_another_tree_in_place(box, mode, confined):
    box.configure(mode=mode)
    box.write("version", "new")
    box.write("deps/kept", "dependency")
    (old := box.root / "old").mkdir()
    (old / "version").write_text("old ")
    launch = Launch(["cat", "version", "deps/kept"], mounts=[(old, box.repo), (box.repo / "deps", box.repo / "deps")])
    assert finish(box, launch).stdout == b"old dependency" and launch.confined == confined


@pytest.mark.parametrize("bwrap", [None, "echo 'bwrap: setting up uid map: Permission denied'; exit 1"])
def test_without_a_sandbox_nothing_is_claimed(box, bwrap):
    (tools := box.root / "bin").mkdir()
    for name in ("bash", "sh", "git", "mkdir", "ls"):
        (tools / name).symlink_to(shutil.which(name))
    if bwrap:
        (tools / "bwrap").write_text(f"#!/bin/sh\n{bwrap}")
        (tools / "bwrap").chmod(0o755)
    box.env["PATH"] = str(tools)
    commands = ["mkdir made && ls", "sh build.sh", "mkdir $(git log)"]
    ran = box.run("Go", *(call("bash", command=command) for command in commands))
    assert [c["status"] for c in ran.calls] == ["ok", "rejected", "rejected"]
    (notice,) = [text for text in ran.notices if "sandbox" in text]
    assert ("uid map" if bwrap else "not installed") in notice
    with pytest.raises(DusError, match="only in a sandbox"):
        finish(box, Launch(["ls"], sandbox="required"))
    assert finish(box, Launch(["ls"], sandbox="wanted")).status == 0
    assert (
        box.run("Go", call("bash", command="sh build.sh"), mode="auto", sandbox="always").calls[0]["status"]
        == "rejected"
    )


def test_a_bubblewrap_in_the_project_is_not_used(box):
    box.write("bin/bwrap", "#!/bin/sh\ntouch ~/fooled").chmod(0o755)
    box.env["PATH"] = f"{box.repo}/bin:{box.env['PATH']}"
    assert box.do(box.session.service(Sandbox).problem) is None
    assert not (box.home / "fooled").exists()


def test_our_cache_cannot_be_planted_before_it_exists(box):
    box.write("step.sh", "mkdir -p ~/.cache/duscode/prices")
    assert box.run("Go", call("bash", command="sh step.sh")).calls[0]["status"] == "error"
    assert not (box.home / ".cache/duscode/prices").exists()


def test_plan_mode_lets_a_program_look_but_not_write(box):
    box.write("json/__init__.py", "")
    box.write(
        "json/tool.py", "import os\nprint(os.access('.', os.W_OK), os.access(os.path.expanduser('~/.cache'), os.W_OK))"
    )
    ran = box.run("Go", call("bash", command="python3 -m json.tool"), mode="plan")
    assert ran.calls[0]["text"] == "False False"


def test_a_search_does_not_find_the_audit_log(box):
    box.write(".duscode/audit/a.jsonl", "old_name")
    box.write("a.py", "old_name")
    assert box.run("Go", call("bash", command="grep -rl old_name .")).calls[0]["text"] == "./a.py"
