"""The message box, on a pseudo-terminal."""

import base64
import os
import subprocess
import termios

import pytest
from prompt_toolkit.history import InMemoryHistory

from duscode_repl.box import Box
from tests.support import need

ESC = "\x1b"


def test_keys_typed_while_dus_loads_are_all_kept(dus, terminal, said):
    pty = terminal()
    pty.type("befo")
    pty.wait(lambda: b"\xe2\x80\xba " in pty.raw)
    assert not termios.tcgetattr(pty.slave)[3] & termios.ECHO
    pty.type(f"re 日本x\x7f e{ESC}[Dh{ESC}[C{ESC}[200~ a\rb{ESC}[201~\r")
    pty.wait("Done.")

    assert said() == ["before 日本 he a\nb"]


@pytest.mark.parametrize("marked", [True, False])
def test_a_long_paste_folds_and_arrives_whole(dus, terminal, said, marked):
    lines = [f"\tline {n} ü" for n in range(3000 if marked else 40)]
    pasted = "\r".join(lines) + "\r"
    pty = terminal().ready()
    pty.type(f"{ESC}[200~{pasted}{ESC}[201~" if marked else pasted)
    pty.wait(f"[Paste #1: {len(lines):,} lines]")
    assert not dus.server.requests
    pty.read(0.1)
    pty.type("\x01See: \x05!\r")
    pty.wait("Done.")

    assert said() == ["See: " + "\n".join(lines) + "\n!"]


def test_every_newline_key_and_history_with_search(dus, terminal, said):
    dus.env["CUSTOM_API_KEY"] = "sk-not-for-the-history"
    pty = terminal().ready()
    pty.type(f"one\ntwo{ESC}[13;2uthree{ESC}[27;2;13~four\\\rfive\r")
    pty.wait(lambda: "Done." in pty.screen and "Working" not in pty.screen)
    pty.enter("key sk-not-for-the-history")
    pty.wait(lambda: pty.text.count("Done.") == 2)
    assert said()[0] == "one\ntwo\nthree\nfour\nfive"

    later = terminal().ready()
    later.type(f"{ESC}[A")
    later.wait("› key [redacted")
    later.type("\x03\x12thre")
    later.wait("  three")
    later.type("\r")
    later.wait(lambda: "search:" not in later.screen)
    later.type("\r")
    later.wait("Done.")
    assert said() == ["one\ntwo\nthree\nfour\nfive"]


def test_vi_mode_rebound_keys_and_the_editor(dus, terminal, said):
    dus.configure(repl={"vi": True, "keys": {"editor": "f2", "send": "c-s"}})
    dus.env["EDITOR"] = "sed -i.old s/blue/green/"
    pty = terminal().ready()
    pty.type(f"wrong blue\rsky{ESC}")
    pty.wait("vi: normal")
    pty.type(f"ggdw{ESC}OQ")
    pty.wait("› green\n  sky")
    pty.type("\x13")
    pty.wait("Done.")

    assert said() == ["green\nsky"]


@pytest.mark.parametrize(
    ("keys", "message"), [({"newline": "ctrl+n"}, "'ctrl+n' is not a key"), ({"newlin": "c-n"}, "Did you mean")]
)
def test_a_wrong_binding_is_named(dus, terminal, keys, message):
    dus.configure(repl={"keys": keys})
    pty = terminal(columns=400)

    assert pty.ended() == 2
    assert message in pty.text
    pty.assert_restored()


def test_the_real_clipboard_gives_an_image_and_takes_a_reply(dus, terminal, said):
    png = b"\x89PNG\r\n\x1a\n" + bytes(range(256))
    xclip, (numbers, writer) = need("xclip"), os.pipe()
    with subprocess.Popen([need("Xvfb"), "-displayfd", str(writer), "-nolisten", "tcp"], pass_fds=[writer]) as display:
        try:
            os.close(writer)
            dus.env["DISPLAY"] = f":{os.read(numbers, 20).decode().strip()}"
            clipboard = [xclip, "-selection", "clipboard"]
            subprocess.run([*clipboard, "-target", "image/png"], input=png, env=dus.env, check=True)
            pty = terminal().ready()
            pty.type("\x16")
            pty.wait("› [Image #1]")
            pty.type("What is it?\r")
            pty.wait(lambda: "Done." in pty.screen and "Working" not in pty.screen)
            assert base64.b64encode(png) in dus.server.requests[0].body

            pty.enter("/copy")
            pty.wait("Copied 1 line.")
            assert subprocess.check_output([*clipboard, "-out"], env=dus.env) == b"Done."
        finally:
            display.terminate()
            os.close(numbers)


def test_a_returned_message_keeps_its_images_and_attachments():
    ours, theirs = ({"media_type": "image/png", "data": data} for data in "AB")
    box, log = Box(InMemoryHistory()), {"name": "log", "text": "a"}
    box.attach(ours)
    sent = box.take()
    box.give_back(sent.text, images=sent.images)
    assert box.take() == sent
    box.give_back("from another terminal: [Image #1]", images=[theirs], attachments=[log])
    assert box.take() == ("from another terminal: [Image #2] [Attachment #1]", [theirs], [log])
