"""The terminal is left as it was found, and follows the window's size."""

import os
import shlex
import signal
import subprocess
import sys

import pytest

from tests.support import need

BROKEN_DRAWING = """
from duscode.api import hook

@hook
def before_task():
    from duscode_repl import layout
    layout.duration = None
"""


@pytest.mark.parametrize("keys", ["\x04", "\x03\x03", "/exit\r"])
def test_leaving_restores_the_terminal(terminal, keys):
    pty = terminal().ready()
    pty.type(keys)

    assert pty.ended() == 0
    pty.assert_restored()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT])
def test_a_signal_during_a_task_restores_it_and_loses_nothing(dus, terminal, held, number):
    dus.server.script(held("Half a rep").step)
    pty = terminal("Go")
    pty.wait("Half a rep")
    pty.type("my draft")
    pty.wait("my draft")
    pty.process.send_signal(number)

    assert pty.ended() == 130
    pty.assert_restored()
    assert all(part in pty.text for part in ("Half a rep", "Not sent: my draft", "To resume: dus -s "))


def test_sigterm_while_loading_restores_it(terminal):
    pty = terminal()
    pty.wait(lambda: pty.raw)
    pty.process.terminate()

    assert pty.ended() == 130
    pty.assert_restored()


def test_a_crash_restores_it_and_says_how_to_resume(dus, terminal, held):
    dus.write("site/broken.py", BROKEN_DRAWING)
    dus.write("site/broken-1.dist-info/METADATA", "Name: broken\nVersion: 1\n")
    dus.write("site/broken-1.dist-info/entry_points.txt", "[duscode.plugins]\nbroken = broken\n")
    dus.use("broken")
    dus.env["PYTHONPATH"], dus.expect_crashes = str(dus.repo / "site"), True
    dus.server.script(held("Starting").step)
    pty = terminal("Go", columns=200)

    assert pty.ended() == 1
    pty.assert_restored()
    assert "front end failed: TypeError" in pty.text
    assert "To resume: dus -s " in pty.text
    assert "Traceback" not in pty.text


def test_wrong_flags_restore_it(terminal):
    pty = terminal("--no-such-flag")

    assert pty.ended() == 2
    assert pty.screen.startswith("dus: unrecognized")
    pty.assert_restored()


def test_it_ends_when_the_terminal_closes(dus, terminal, held):
    dus.server.script(held("Starting.\n").step)
    pty = terminal("Go")
    pty.wait("Starting.")
    os.close(pty.master)
    pty.master = None

    assert pty.process.wait(30) == 130


def test_without_a_terminal_it_points_to_dus_run(dus):
    dus.use("repl")
    done = dus.cli()

    assert done.returncode == 2
    assert "dus run" in done.stderr


def test_resizing_leaves_no_copies_and_eats_no_lines(dus, terminal, held):
    """In tmux, because real terminals rewrap their lines and the emulator does not."""

    def tmux(*words):
        command = [need("tmux"), "-u", "-f", "/dev/null", "-S", str(dus.root / "tmux"), *words]
        return subprocess.run(command, cwd=dus.repo, env=dus.env, check=True, capture_output=True, text=True).stdout

    def text():
        return tmux("capture-pane", "-p", "-S", "-")

    reply = held("".join(f"Line {n}.\n" for n in range(40)) + "Begin " + "日本語 wide " * 12, "end.")
    dus.server.script(reply.step)
    tmux("new-session", "-d", "-x", "100", "-y", "30", shlex.join([sys.executable, "-m", "duscode", "Go"]))
    try:
        dus.wait_for(lambda: "Begin" in text())
        tmux("send-keys", "Draft " + "word " * 16 + "last")
        for columns, last_row in (
            (100, "word last"),
            (45, "\n  word word word word word word word word\n  word last"),
            (90, "› Draft" + " word" * 16 + "\n  last"),
        ):
            tmux("resize-window", "-x", str(columns))
            dus.wait_for(lambda last_row=last_row: last_row in text())
        reply.release()
        dus.wait_for(lambda: "Working" not in text())

        assert [text().count(word) for word in ("Begin", "日本語", "Draft", "main")] == [1, 12, 1, 1]
        assert all(text().count(f"Line {n}.") == 1 for n in range(40))
    finally:
        tmux("kill-session")
