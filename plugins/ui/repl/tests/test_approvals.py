"""Approval cards and questions, on a pseudo-terminal."""

import re
import time

from duscode.testing import call

ESC = "\x1b"
WRITE = call("write_file", path="a.txt", content="hello\n", reason="It is wanted")


def test_a_card_shows_the_diff_and_both_reasons_and_rings(dus, terminal):
    dus.server.script(WRITE)
    pty = terminal("Write it")
    pty.card()

    for part in ("Write a.txt", "1 + hello", "Reason: It is wanted", "Asks because", "1. Approve", "Reject"):
        assert part in pty.screen
    assert b"\a" in pty.raw
    pty.type("1")
    pty.wait("Done.")
    assert (dus.repo / "a.txt").read_text() == "hello\n"
    assert "Needs you" not in pty.text


def test_words_reject_with_a_comment_and_a_watched_terminal_does_not_ring(dus, terminal):
    dus.server.script(WRITE)
    pty = terminal().ready()
    pty.type(f"{ESC}[I")
    pty.enter("Write it")
    pty.card()
    pty.enter("yes but call it b.txt")
    pty.wait("Done.")

    assert not (dus.repo / "a.txt").exists()
    assert b"They said: yes but call it b.txt" in dus.server.requests[-1].body
    assert b"\a" not in pty.raw


def test_keys_typed_before_a_card_never_answer_it(dus, terminal, held):
    pty = terminal().ready()

    def while_the_user_types(request):
        pty.type("\r1")
        time.sleep(0.1)
        return WRITE

    dus.server.script(while_the_user_types)
    pty.enter("Write it")
    pty.wait("Needs you")
    pty.type("1")
    time.sleep(0.6)  # longer than a card waits for quiet
    pty.type("1y")
    pty.wait("› 111y")
    assert not (dus.repo / "a.txt").exists()

    pty.type("\t")
    pty.card()
    pty.type("\r")
    pty.wait("Done.")
    assert (dus.repo / "a.txt").exists()
    assert "› 111y" in pty.screen


def test_a_key_pressed_twice_answers_one_card_and_stop_turns_down_the_next(dus, terminal):
    dus.server.script(WRITE, call("write_file", path="b.txt", content="b\n"))
    pty = terminal("Write both")
    pty.card()
    pty.type("\r\r")
    pty.wait("Write b.txt")
    pty.card()
    pty.type(ESC)
    pty.wait("■ Stopped")

    assert sorted(path.name for path in dus.repo.glob("*.txt")) == ["a.txt"]
    assert "Needs you" not in pty.text


def test_a_diff_taller_than_the_window_is_shown_whole(dus, terminal):
    dus.server.script(call("write_file", path="a.txt", content="".join(f"row {n}.\n" for n in range(100))))
    pty = terminal("Write it", rows=15, columns=40)
    pty.card()

    assert all(pty.text.count(f"+ row {n}.") == 1 for n in range(100))
    assert "1. Approve" in pty.screen


def test_a_question_takes_an_option_or_words(dus, terminal):
    question = call("ask_user", question="How many?", options=["One", "Two"])
    dus.server.script(question, question)
    pty = terminal("Ask me")
    pty.card()
    assert "1. One (Recommended)" in pty.screen
    pty.type(f"{ESC}[B\r")
    pty.wait("? How many?\n  Two")
    pty.card()
    pty.enter("2 dozen")
    pty.wait("Done.")

    assert b"answered: Two" in dus.server.requests[-1].body
    assert b"answered: 2 dozen" in dus.server.requests[-1].body


def test_always_allow_shows_its_rule_and_then_nothing_asks(dus, terminal):
    dus.server.script(*[call("bash", command="python3 -c pass")] * 2)
    pty = terminal("Run it twice")
    pty.card()
    assert re.search(r"2\. Always allow.*bash\(python3", pty.screen)
    pty.type("2")

    pty.wait("Done.")
    assert pty.text.count("✓ Run python3 -c pass") == 2


def test_shift_tab_goes_through_the_modes(terminal):
    pty = terminal().ready()
    for mode in ("workspace", "auto", "plan", "ask"):
        pty.type(f"{ESC}[Z")
        pty.wait(f"  {mode} · custom/scripted")


def test_a_first_run_sets_up_a_model_and_then_sends_the_message(dus, terminal):
    dus.use("models")
    address, dus.server.pages["/v1/models"] = dus.env.pop("CUSTOM_BASE_URL"), {"data": [{"id": "tiny"}, {"id": "vast"}]}
    del dus.env["DUSCODE_MODEL"]
    pty = terminal("Hello there")
    for asked, answer in (("Where", "custom"), ("base URL", address), ("need an API key", "yes")):
        pty.wait(lambda asked=asked: re.search(f"▌ .*{asked}", pty.screen))
        pty.enter(answer)
    pty.wait("▌ Paste")
    pty.type("sk-typed-in-secret\r")
    pty.wait("vast")
    pty.enter("vast")
    pty.wait("Done.")

    assert dus.server.requests[-1].json["model"] == "vast"
    assert dus.server.requests[-1].headers["authorization"] == "Bearer sk-typed-in-secret"
    assert b"in-secret" not in pty.raw


def test_a_plan_is_shown_for_approval_and_stays_on_screen(dus, terminal):
    dus.server.script(call("leave_plan", plan="# The way\n\n1. Write `a.txt`"), WRITE)
    pty = terminal("--mode", "plan", "Plan it")
    pty.card()
    assert "1. Write a.txt" in pty.screen
    pty.type("\r")

    pty.wait("Done.")
    pty.wait("  workspace · ")
    assert pty.text.count("1. Write a.txt") == 1
    assert (dus.repo / "a.txt").exists()


def test_tab_sets_a_card_aside_for_a_side_question(dus, terminal):
    dus.server.script(WRITE, "It is harmless.")
    pty = terminal("Write it")
    pty.card()
    pty.type("\t")
    pty.enter("/ask is it safe?")
    pty.wait("It is harmless.")
    assert not (dus.repo / "a.txt").exists()

    pty.type("\t1")
    pty.wait("Done.")
    assert (dus.repo / "a.txt").exists()
