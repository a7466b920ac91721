"""Streaming, steering, the queue, Stop and commands, on a pseudo-terminal."""

import base64
import json
import re

import psutil

from duscode.api import Reply
from duscode.testing import call

ESC = "\x1b"


def test_a_reply_shows_as_it_streams_and_is_printed_once(dus, terminal, held):
    reply = held("".join(f"Line **{n}**.\n" for n in range(60)) + "Half a li", "ne.")
    dus.server.script(reply.step)
    pty = terminal("Explain it")
    pty.wait("Half a li")
    assert "Line 0." in pty.scrollback
    assert "Working" in pty.screen
    seen = len(pty.raw)

    reply.release()
    pty.wait(lambda: "Half a line." in pty.screen and "Working" not in pty.screen)

    assert re.findall(r"Line (\d+)\.", pty.text) == [str(n) for n in range(60)]
    assert b"Line" not in pty.raw[seen:]
    for takes_over in (b"\x1b[2J", b"\x1b[3J", b"\x1b[H", b"\x1b[?1049h", b"\x1b[?1000h"):
        assert takes_over not in pty.raw
    assert re.search(r"custom/scripted · main", pty.screen)


def test_enter_steers_and_alt_enter_queues(dus, terminal, held, said):
    reply = held("Starting.\n")
    dus.server.script(reply.step, "Steered.", "Dequeued.")
    pty = terminal("Do one")
    pty.wait("Starting.")
    pty.type(f"then two{ESC}\r")
    pty.wait("queued: then two")
    pty.enter("but in blue")
    pty.wait(": but in blue")

    reply.release()
    pty.wait("Dequeued.")

    assert said() == ["Do one", "but in blue", "then two"]
    assert re.search(r"› but in blue\n  steering\n\n● Steered.\n\n› then two\n\n● Dequeued.", pty.text)


def test_up_takes_a_queued_message_back_and_stop_returns_the_rest(dus, terminal, held, said):
    dus.server.script(held("Starting.\n").step)
    pty = terminal("Do one")
    pty.wait("Starting.")
    pty.type(f"second{ESC}\rthird{ESC}\r")
    pty.wait("queued: third")
    pty.type(f"{ESC}[A")
    pty.wait(lambda: "› third" in pty.screen and "queued: third" not in pty.screen)

    pty.type(ESC)
    pty.wait("■ Stopped")
    pty.wait("› second\n  third")
    pty.type("\r")
    pty.wait("Done.")

    assert said() == ["Do one", "second\nthird"]


def test_a_command_shows_its_output_live_and_stop_ends_it(dus, terminal):
    dus.server.script(call("bash", command="echo $$ > pid; seq 1001 1040; sleep 600"))
    pty = terminal("--mode", "auto", "Run it")
    pty.wait("│ 1040")
    assert "1001\n" not in pty.text

    pty.type(ESC)
    pty.wait("■ Stopped")

    assert not psutil.pid_exists(int((dus.repo / "pid").read_text()))
    assert "1002" not in pty.text
    pty.type("\x0f")
    pty.wait("│ 1002")


def test_the_plan_is_live_and_thinking_folds(dus, terminal, held):
    steps = [{"text": "Look", "status": "done"}, {"text": "Mend", "status": "active"}]
    planning = Reply(thinking="Privately pondering.", calls=[call("plan", steps=steps)])
    dus.server.script(planning, (reply := held("Mending.\n")).step, Reply(thinking="Openly pondering.", text="Yes."))
    pty = terminal("Mend it")
    pty.wait("Mending.")
    assert re.search(r"Working.*\n  ✓ Look\n  ▸ Mend", pty.screen)
    assert "pondering" not in pty.text
    pty.type("\x0f")
    pty.wait("Privately pondering.")
    reply.release()
    pty.wait(lambda: "Working" not in pty.screen)
    assert pty.text.count("▸ Mend") == 1

    pty.type("\x14Again\r")

    pty.wait("Openly pondering.\n\n● Yes.")


def test_no_text_can_send_control_sequences(dus, terminal):
    attack = "\x1b]0;TITLE\x07\x1b[2J\x9b31m\x1bPq\u202e"
    dus.write("trap.txt", f"old{attack}\n")
    dus.server.script(
        call("bash", command=f"cat trap.txt # {attack}", reason=attack),
        call("edit_file", path="trap.txt", old_text="old", new_text=f"new{attack}"),
        call("plan", steps=[{"text": attack}]),
        call("ask_user", question=attack, options=[attack, "b"]),
        f"{attack} &#27;[2J [a]({attack})\n```{attack}\n{attack}\n```\n|{attack}|\n|-|\n|{attack}|\n\nThe end.",
    )
    pty = terminal("--mode", "auto", "Look")
    pty.card()
    pty.type("\r")
    pty.wait("The end.")
    pty.type(f"\x0f\x0f{ESC}[200~{attack}{ESC}[201~\r")
    pty.wait("Done.")

    for part in ("\x1b]", "\x1b[2J", "\x9b", "\x1bP", "\u202e"):
        assert part.encode() not in pty.raw
    assert r"\x1b]0;TITLE" in pty.text


def test_no_color_means_none(dus, terminal):
    dus.env["NO_COLOR"] = "1"
    dus.server.script(call("write_file", path="a.py", content="x = 1\n"), "# Title\n```python\nimport os\n```\nEnd.")
    pty = terminal("--mode", "auto", "Write")
    pty.wait("End.")

    assert "1 + x = 1" in pty.text
    assert not re.search(rb"\x1b\[[\d;]*\b[349]\d[\d;]*m", pty.raw)


def test_a_shell_command_is_shared_and_a_mistyped_command_is_not_sent(dus, terminal):
    pty = terminal("--mode", "auto").ready()
    pty.enter("!echo $((6 * 7))")
    pty.wait("│ 42")
    pty.enter("/reveiw now")
    pty.wait("Did you mean '/review'?")
    pty.wait("› /reveiw now")
    assert not dus.server.requests

    pty.type("\x03")
    pty.enter("/usr/bin/env fails")
    pty.wait("Done.")

    assert b"\\n42" in dus.server.requests[0].body
    assert b"/usr/bin/env fails" in dus.server.requests[0].body


def test_commands_and_mentions_complete(dus, terminal, said):
    dus.write("src/deep/price_list.py", "PRICE = 7\n")
    dus.write(".claude/commands/explain.md", "---\ndescription: Explain a file\n---\nExplain $ARGUMENTS simply.")
    pty = terminal().ready()
    pty.type("/expl")
    pty.wait("Explain a file")
    pty.type("\t@prili")
    pty.wait("❯ src/deep/price_list.py")
    pty.type("\r")
    pty.wait("› /explain @src/deep/price_list.py")
    pty.type("\r")
    pty.wait("Done.")

    assert said()[0].startswith("Explain @src/deep/price_list.py simply.")
    assert "PRICE = 7" in said()[0]


def test_copy_clear_resume_and_leaving(dus, terminal, said):
    dus.use("history")
    dus.server.script("Use:\n```sh\nmake all\n```", "Other.")
    pty = terminal("First topic")
    pty.wait(lambda: "make all" in pty.screen and "Working" not in pty.screen)
    pty.enter("/copy code")
    pty.wait("copy 1 line")
    assert b"\x1b]52;c;" + base64.b64encode(b"make all\n") in pty.raw

    pty.enter("/clear")
    pty.enter("Second topic")
    pty.wait(lambda: "Other." in pty.screen and "Working" not in pty.screen)
    assert said() == ["Second topic"]
    assert "First topic" not in pty.screen

    pty.enter("/resume")
    pty.card()
    pty.enter("first")
    pty.wait(lambda: "make all" in pty.screen)
    pty.type("\x04")
    assert pty.ended() == 0

    again = terminal("-s", re.search(r"To resume: dus -s (\w+)", pty.text)[1])
    again.wait("› First topic")
    again.enter("Go on")
    again.wait("Done.")
    assert said() == ["First topic", "Go on"]


def test_a_rewind_shows_the_conversation_again_and_returns_the_message(dus, terminal, said):
    dus.use("history")
    pty = terminal("Wrong idea")
    pty.wait(lambda: "Done." in pty.screen and "Working" not in pty.screen)
    pty.enter("/regenerate")
    pty.wait(lambda: re.search(r"now ends so.*› Wrong idea\n\n● Done.", pty.text, re.DOTALL))

    assert len(dus.server.requests) == 2
    assert said() == ["Wrong idea"]


def test_detaching_hands_a_running_task_to_the_daemon(dus, terminal, held):
    dus.use("daemon")
    dus.server.script(held("Starting.\n").step, call("write_file", path="a.txt", content="a\n"), "Finished there.")
    pty = terminal("Do it")
    pty.wait("Starting.")
    try:
        pty.enter("/detach")
        assert pty.ended() == 0
        again = terminal("-s", re.search(r"goes on in the daemon. To watch: dus -s (\w+)", pty.text)[1])
        again.card()
        again.type("1")
        again.wait("Finished there.")
        assert (dus.repo / "a.txt").read_text() == "a\n"
        assert again.text.count("› Do it") == 1
    finally:
        dus.cli("daemon", "stop")

    again.wait("The daemon has gone")
    again.enter("Still there?")
    again.wait("Done.")
    assert "Finished there." in json.dumps(dus.server.requests[-1].json)
