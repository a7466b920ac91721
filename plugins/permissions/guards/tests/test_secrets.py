import json

import pytest

from duscode.api import MASK
from duscode.contracts import Guards
from duscode.protocol import RequestFailed
from duscode.testing import call

VALUE = "s3cr3t-Va1ue-77"


@pytest.fixture
def dus(dus):
    dus.use("files", "shell", "modes", "guards")
    dus.configure(mode="auto")
    return dus


def reason(dus, command):
    """Why a command would ask; None if it would not. It is not run."""
    line = json.dumps({"tool": "bash", "args": {"command": command}})
    (answer,) = dus.command("permissions check", calls=line)["data"]
    return answer["reason"] if answer["verdict"] == "ask" else None


def test_a_broad_search_shows_no_secret(dus):
    dus.write(".env", f'\ufeffexport API_TOKEN="{VALUE}"\r\nDB_PASSWORD=postgres\r\nAPP_NAME=my-shop-2\r\n')
    dus.write("api/.env.local", "DATABASE_URL=postgres://app:0ther-passw0rd@db/app # ours\n")
    dus.write("tls/a.key", f"-----BEGIN PRIVATE KEY-----\n{'Ab1' * 20}\n-----END PRIVATE KEY-----\n")
    ran = dus.run("Go", call("grep", pattern="."), call("bash", command="grep -r . --exclude-dir=.git ."))
    assert ran.calls[0]["text"] == "No matches."
    everything = json.dumps(ran.events) + dus.model.told + dus.session.log.path.read_text()
    assert not [secret for secret in (VALUE, "0ther-passw0rd", "Ab1Ab1") if secret in everything]
    assert "DB_PASSWORD=postgres" in everything and "my-shop-2" in everything


def test_the_mask_is_never_written_back(dus):
    result = dus.call("bash", command=f"cat > settings.py <<'E'\nKEY = '{MASK}'\nE")
    assert result.status == "error" and not (dus.repo / "settings.py").exists()
    assert dus.call("bash", command=f"echo '{MASK}' | wc -l").status == "ok"


def test_the_rule_about_secret_files(dus):
    dus.configure(secretFiles=["*.private", "./conf/live/", "~/notes/keys.txt"])
    dus.write("real/values", "A=1")
    (dus.repo / ".env.local").symlink_to("real/values")
    dus.write(".env/bin/activate")
    dus.write("ca.pem", "-----BEGIN CERTIFICATE-----")
    dus.write("both.pem", "-----BEGIN CERTIFICATE----- PRIVATE KEY")
    dus.write(".npmrc", "//host/:_authToken=${NPM_TOKEN}")
    dus.write("web/.npmrc", "//host/:_authToken=abc")
    is_secret = dus.session.service(Guards).is_secret
    for name in ("a/b.private", "conf/live/a", "real/values", "both.pem", "web/.npmrc", dus.home / "notes/keys.txt"):
        assert is_secret(dus.repo / name), name
    for name in (".env", ".env/bin/activate", "ca.pem", ".npmrc", "x/conf/live/a"):
        assert not is_secret(dus.repo / name), name
    assert "secrets" in reason(dus, "cat .env.local")


def test_deleting_a_folder_with_a_secret_in_it_asks(dus):
    dus.write("config/.env")
    dus.write("node_modules/a/test.key")
    assert "config/.env" in reason(dus, "rm -rf config") and not reason(dus, "rm -rf node_modules")


def test_the_vault_masks_values_and_variables(dus):
    dus.env["FROM_ENV"] = "from-the-environment"
    dus.answers.append(VALUE)
    dus.command("config vault add stripe")
    dus.command("config vault add FROM_ENV")
    dus.write("notes", VALUE)
    split = "head -c 5 notes; sleep 0.05; tail -c +6 notes; echo; echo $FROM_ENV"
    assert dus.call("bash", command=split).text == f"{MASK}\n{MASK}"
    vault = dus.home / ".duscode/vault.json"
    assert vault.stat().st_mode & 0o777 == 0o600 and "from-the" not in vault.read_text()
    assert VALUE not in json.dumps([dus.events, dus.command("config vault list")])
    dus.command("config vault remove stripe")
    dus.session = dus.open()
    assert dus.call("read_file", path="notes").text.endswith(VALUE)
    with pytest.raises(RequestFailed, match="under 8"):
        dus.command("config vault add pin 1234")


def test_the_vault_reads_standard_input(dus):
    assert dus.cli("config", "vault", "add", "db", "-", input=f"{VALUE}\n").returncode == 0
    assert dus.call("bash", command=f"echo {VALUE[:4]}''{VALUE[4:]}").text == MASK


@pytest.mark.parametrize("undo", [False, True])
def test_git_asks_before_it_destroys_what_undo_cannot_restore(dus, undo):
    if undo:
        dus.use("undo")
    dus.write(".gitignore", "data/\n")
    dus.write("a.txt", "1")
    dus.write("src/b.txt", "1")
    dus.commit()
    discarding = (
        "git reset --hard",
        "git checkout -- .",
        "git restore a.txt",
        "git -C src reset --hard",
        "git clean -fd",
    )
    assert not any(reason(dus, command) for command in (*discarding, "git clean -fdx"))
    dus.write("a.txt", "2")
    dus.write("new.txt")
    dus.write("data/db")
    assert [bool(reason(dus, command)) for command in discarding] == [not undo] * 5
    assert "data" in reason(dus, "git clean -fdx")
    assert not any(reason(dus, c) for c in ("git checkout main", "git restore src", "git clean -fdx src"))
    dus.git("add", "a.txt")
    dus.write("a.txt", "3")
    assert "a.txt" in reason(dus, "git reset --hard")


def test_during_a_task_undo_says_what_it_holds(dus):
    dus.use("undo")
    dus.write("small/a.txt", "1")
    with dus.write("large/data.bin").open("wb") as file:
        file.truncate(2**31)
    dus.send("Go", call("bash", command="sleep 60"))
    dus.wait_for("call.started")
    assert "large" in reason(dus, "git clean -fd") and not reason(dus, "git clean -fd small")
