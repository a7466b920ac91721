import pytest

from duscode.api import Image, User
from duscode.protocol import RequestFailed
from duscode.testing import call


def write(content, path="a.txt"):
    return call("write_file", path=path, content=content)


def said(dus):
    return [m.text for m in dus.session.log.context.messages if m.kind in ("user", "reply") and m.text]


def numbers(dus):
    return [row["entry"] for row in dus.command("messages")["data"]]


@pytest.fixture
def three(dus):
    for word in ("one", "two", "three"):
        dus.run(f"Say {word}", write(word), word.upper())
    return numbers(dus)


def test_rewind_restores_the_files_and_returns_the_text(dus, three):
    output = dus.command(f"rewind {three[1]}")
    assert output["draft"] == "Say two"
    assert (dus.repo / "a.txt").read_text() == "one"
    assert "+one" in str(dus.wait_for("question.asked")["body"])
    dus.wait_for("history.changed")
    dus.reopen()
    assert said(dus) == ["Say one", "ONE"]
    assert "Say three" in dus.session.log.path.read_text()
    dus.run("Again", call("edit_file", path="a.txt", old_text="one", new_text="1"))
    assert (dus.repo / "a.txt").read_text() == "1" and "THREE" not in dus.model.told


def test_rewinding_to_the_first_message_leaves_nothing(dus, three):
    dus.answers.append("Say one")
    dus.command("rewind")
    assert said(dus) == [] and not (dus.repo / "a.txt").exists()


def test_declining_the_preview_changes_nothing(dus, three):
    dus.answers.append("cancel")
    assert not dus.command(f"rewind {three[0]}")["draft"]
    assert len(said(dus)) == 6 and (dus.repo / "a.txt").read_text() == "three"


def test_a_rewind_can_be_taken_back(dus, three):
    before = said(dus)
    dus.command(f"rewind {three[0]}")
    dus.command("unrewind")
    dus.command("redo")
    assert said(dus) == before and (dus.repo / "a.txt").read_text() == "three"


def test_rewinding_to_a_message_that_steered_keeps_the_tasks_earlier_changes(dus):
    def steer(request):
        dus.session.send(User(text="Also b"))
        return write("second")

    dus.run("Go", write("first"), steer, write("third"), write("b", "b.txt"))
    dus.command("rewind last")
    assert (dus.repo / "a.txt").read_text() == "second" and not (dus.repo / "b.txt").exists()
    dus.command("undo")
    assert not (dus.repo / "a.txt").exists()


def test_truncate_keeps_the_files_and_tells_the_model(dus, three):
    dus.command(f"truncate {three[1]}")
    dus.run("Next")
    assert (dus.repo / "a.txt").read_text() == "three"
    assert "changes remain in: a.txt" in dus.model.told and "Say two" not in dus.model.told
    dus.command(f"rewind {three[0]}")
    assert not (dus.repo / "a.txt").exists()


def test_regenerate_and_resend_keep_the_attachments(dus):
    image = Image(media_type="image/png", data="AAAA").model_dump()
    dus.send("Look", write("x"), "Seen", attachments=[{"name": "n", "text": "ATTACHED"}], images=[image])
    dus.wait_for("task.ended")
    for line, text in (("regenerate", "Look"), ("resend last Look harder", "Look harder")):
        assert dus.command(line)["send"] == text and not (dus.repo / "a.txt").exists()
        dus.run(text, "Anew")
        assert said(dus) == [text, "Anew"]
        assert "ATTACHED" in dus.model.told and dus.model.requests[-1].messages[0].images


def test_a_branch_is_a_session_of_its_own(dus, three):
    original = dus.session
    dus.session = dus.open(resume=dus.command(f"branch {three[1]}")["switch"])
    assert said(dus) == ["Say one", "ONE", "Say two", "TWO"]
    dus.run("Elsewhere")
    assert "Elsewhere" not in original.log.path.read_text()
    assert {row["title"] for row in dus.command("sessions")["data"]} == {"Say one", "Say one (branch)"}


def test_an_unknown_message_is_refused(dus, three):
    with pytest.raises(RequestFailed, match="`messages` lists"):
        dus.command("rewind 9999")
