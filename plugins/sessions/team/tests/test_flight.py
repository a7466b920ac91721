import json

import anyio
import pytest

from duscode.testing import call

REQUEST = "Add instant replies to the chat panel"


def branch(dus, name="worktree-agent-adde", subject="Instant replies in the chat panel", path="chat.py", text=""):
    dus.git("switch", "-qc", name)
    dus.write(path, text or subject)
    dus.commit(subject)
    dus.git("switch", "-q", "main")


def question(dus, request=REQUEST, answer="rest"):
    dus.default_answer = answer
    mate = dus.mate(request)
    asked = mate.run().of("question.asked")
    mate.close()
    return asked[0]["title"] if asked else None


def test_a_request_that_is_being_built_is_caught_and_an_unrelated_one_is_not(dus):
    branch(dus)
    dus.git("worktree", "add", "-q", ".claude/worktrees/agent-adde", "worktree-agent-adde")
    assert question(dus) == (
        "This is already being built on branch worktree-agent-adde by a Claude Code agent "
        "(Instant replies in the chat panel), last commit just now, not merged yet."
    )
    assert "Do only the part" in dus.model.told
    assert question(dus, "Round prices to whole cents") is None
    assert question(dus, "Review the instant replies in the chat panel on worktree-agent-adde") is None


def test_it_is_asked_once_and_said_when_nobody_can_be_asked(dus):
    branch(dus)
    dus.default_answer = "unrelated"
    mate = dus.mate(REQUEST)
    assert [len(mate.run().of("question.asked")) for _ in range(2)] == [1, 0]
    mate.close()
    dus.attended = False
    assert "already being built on branch" in dus.mate(REQUEST).run().notices[0]


@pytest.mark.parametrize(("answer", "told"), [("wait", "build nothing yet"), ("after", "build on top of it")])
def test_waiting_spends_no_turn_and_ends_with_the_merge(dus, answer, told):
    branch(dus)
    dus.default_answer = answer
    mate = dus.mate(REQUEST)
    mate.start()
    mate.until("notice.given", "Waiting for")
    assert dus.model.requests == []
    dus.git("merge", "-q", "worktree-agent-adde")
    mate.finish()
    assert told in mate.notes


def test_a_squashed_branch_is_not_in_flight(dus):
    branch(dus)
    dus.git("merge", "-q", "--squash", "worktree-agent-adde")
    dus.commit("Replies (#4)")
    assert question(dus) is None
    assert dus.command("team")["data"]["elsewhere"] == []


def test_a_colleagues_branch_and_a_drafted_decision(dus):
    branch(dus, "notes", "Thoughts", "docs/adr/0004.md", "# Keep the job queue in Postgres\n")
    dus.git("update-ref", "refs/remotes/origin/sam/notes", "notes")
    dus.git("branch", "-qD", "notes")
    dus.git("pack-refs", "--all")
    assert "sam/notes, with the decision docs/adr/0004.md" in question(dus, "Move the job queue to Postgres")


def test_uncommitted_work_in_a_worktree(dus):
    dus.git("worktree", "add", "-q", "--detach", str(dus.root / "elsewhere"))
    (dus.root / "elsewhere/instant_replies.py").touch()
    assert "elsewhere by another tool" in question(dus, "Add instant replies")


@pytest.mark.parametrize(
    ("text", "caught"),
    [
        ("- [ ] Instant replies in chat (in progress)", True),
        ("\ufeff## In Progress\r\n\r\n* **Instant replies** in chat\r\n", True),
        ("| Instant replies in chat | 🚧 |", True),
        ("Now:\n1. Instant replies in chat", True),
        ("## In progress\n- Export\n## Later\n- Instant replies in chat", False),
        ("## In progress\n- [x] Instant replies in chat", False),
    ],
)
def test_roadmap_lines(dus, text, caught):
    dus.write("docs/Roadmap.md", text)
    assert bool(question(dus)) == caught


@pytest.mark.parametrize("signed_in", [True, False])
def test_pull_requests_through_gh(dus, signed_in):
    pull = {"number": 7, "title": "Instant replies for chat", "headRefName": "x", "author": {"login": "sam"}}
    answer = f"echo '{json.dumps([pull])}'" if signed_in else "echo 'run gh auth login' >&2; exit 4"
    (dus.root / "gh").write_text(f"#!/bin/sh\necho >> {dus.root}/calls\n{answer}")
    (dus.root / "gh").chmod(0o755)
    dus.env["PATH"] = f"{dus.root}:{dus.env['PATH']}"
    dus.git("remote", "add", "origin", str(dus.root / "nowhere"))
    assert ["pull request #7" in (question(dus) or "") for _ in range(2)] == [signed_in] * 2
    assert (dus.root / "calls").read_text() == "\n"


def test_another_sessions_task_and_a_queued_request(dus):
    branch(dus, "export", "Export invoices as CSV")
    busy = dus.mate(REQUEST, worktree=True)
    busy.start(lambda request: anyio.sleep_forever())
    dus.wait_for(lambda: dus.model.requests)
    assert "by the session" in question(dus, "Chat panel needs instant replies")
    dus.request("session/send", session=busy.id, text="Also export the invoices to CSV", intent="queue")
    busy.until("notice.given", "on branch export")


def test_the_home(dus):
    branch(dus)
    dus.git("worktree", "add", "-q", str(dus.root / "theirs"), "worktree-agent-adde")
    done, busy, asking, over = (dus.mate(title, worktree=True) for title in ("Done", "Busy", "Asking", "Over"))
    done.write("a")
    done.close()
    over.run()
    dus.default_answer = None
    asking.start(call("claim", paths=["x"], share=True))
    asking.until("approval.asked")
    busy.start(call("team"), lambda request: anyio.sleep_forever())
    assert "Elsewhere: on branch worktree-agent-adde" in busy.until("call.ended")["text"]
    home = dus.command("home")
    assert [(one["group"], one["title"]) for one in home["data"]["sessions"]] == [
        ("Needs you", "Asking"),
        ("In progress", "Busy"),
        ("Done but not finished", "Done"),
    ]
    assert home["view"]["title"] == "repo · main · last active just now"
    assert home["view"]["body"][-1]["actions"][0]["command"] == "continue worktree-agent-adde"
