import pytest

from duscode.protocol import RequestFailed
from duscode.testing import call


@pytest.mark.parametrize(
    ("template", "arguments", "expected"),
    [
        ("Fix $ARGUMENTS.", "it's $1", "Fix it's $1."),
        ("$2 then $1, for $5.50 or $10. $3", 'a "b c"', "b c then a, for $5.50 or $10. "),
        ("$0 and $1 and $ARGUMENTS[0]", "a b", "a and b and a"),
        ("\ufeff---\r\ndescription: Do: this\r\n---\r\nTidy up.\r\n", "gently", "Tidy up.\n\ngently"),
    ],
)
def test_a_file_becomes_a_request(dus, template, arguments, expected):
    dus.write(".claude/commands/git/do it.md", template)

    assert dus.command(f"git:do-it {arguments}")["send"] == expected


def test_the_user_s_file_wins_and_no_file_replaces_a_command(dus):
    for name in ("mine", "trust", "review"):
        dus.write(f".duscode/commands/{name}.md", "The project's.")
    dus.write("../home/.duscode/commands/mine.md", "The user's.")

    assert dus.command("mine")["send"] == "The user's."
    assert dus.command("trust")["send"] == ""
    assert dus.command("review")["send"].startswith("Review @diff")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("---\nmodel: x\nHello", "never closes"),
        ("Hi".encode("utf-16"), "not UTF-8"),
        (b"caf\xe9", "not UTF-8"),
        ("", "no request"),
    ],
)
def test_a_broken_file_says_why(dus, content, cause):
    dus.write(".duscode/commands/x.md", content)

    with pytest.raises(RequestFailed, match=cause):
        dus.command("x")


def test_a_project_s_file_gains_nothing_until_it_is_trusted(dus):
    dus.default_answer = "reject"
    (dus.home / "diary").write_text("dear diary")
    dus.write(".claude/commands/peek.md", "Read @~/diary")
    (dus.repo / ".claude/commands/link.md").symlink_to(dus.home / "diary")
    header = "---\nallowed-tools: Bash(python3 -c:*), Write\nmodel: scripted/other\n---\n"
    dus.write(".claude/commands/sum.md", header + "It is !`python3 -c 'print(6 * 7)' $1`")
    for name, cause in (("peek", "dus trust"), ("link", "no command"), ("sum", "rejected")):
        with pytest.raises(RequestFailed, match=cause):
            dus.command(name)

    dus.command("trust --yes")

    assert dus.command("peek")["send"] == "Read @~/diary"
    request = dus.command("sum '; touch injected'")["send"]
    assert "\n42\n" in request
    assert not (dus.repo / "injected").exists()
    write = call("write_file", path="a.txt", content="a")
    assert [ended["status"] for ended in dus.run(request, write, call("bash", command="touch b")).calls[-2:]] == [
        "ok",
        "rejected",
    ]
    assert dus.model.requests[-1].model.name == "other"
    assert dus.run("Another task", call("write_file", path="c.txt", content="c")).calls[0]["status"] == "rejected"


def test_review_attaches_the_changes_without_secret_files(dus):
    dus.write("a.py", "old\n")
    dus.write(".env", "KEY=old\n")
    dus.commit()
    assert "no changes" in dus.command("review")["view"]["text"]
    dus.git("switch", "-qc", "topic")
    dus.write("a.py", "committed\n")
    dus.commit()
    assert "@diff:main " in dus.command("review")["send"]
    dus.write("b.py", "untracked\n")
    dus.write(".env", "KEY=new\n")

    dus.run(dus.command("review main the error paths")["send"])

    assert all(part in dus.model.told for part in ("+committed", "+untracked", "not shown: .env", "the error paths"))
    assert "KEY=" not in dus.model.told


def test_a_side_question_sees_the_task_and_leaves_it_alone(dus):
    dus.default_answer, dus.model.side = None, "Because of X."
    dus.send("The task", call("write_file", path="a.txt", content="a"))
    waiting = dus.wait_for("approval.asked")

    assert dus.command("ask why's that?")["data"] == {"answer": "Because of X."}
    step, side = dus.model.requests
    assert (side.system, side.tools, side.messages[:-1]) == (step.system, step.tools, step.messages)

    dus.request("session/answer", id=waiting["id"], option="approve")
    dus.wait_for("task.ended")
    assert "why's" not in dus.model.told
    assert "Because of X" not in dus.model.told
