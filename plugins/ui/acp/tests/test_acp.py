"""The official ACP client drives a real `dus acp`."""

import asyncio
import base64
import os
import sys
import threading
from argparse import Namespace
from contextlib import asynccontextmanager
from pathlib import Path

import acp
import pytest
from acp import schema
from hypothesis import given, settings
from hypothesis import strategies as st

from duscode.api import Start
from duscode.diffs import unified_diff
from duscode.protocol import connect_in_process
from duscode.terminal import Terminal
from duscode.testing import Raw, call, reply
from duscode_acp.agent import serve
from duscode_acp.content import edits

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def dus(dus):
    dus.use("acp", "chat", "daemon", "dialogue", "files", "history", "mcp", "guards", "modes", "shell")
    dus.configure(model="custom/scripted", retries=0)
    dus.server  # noqa: B018
    return dus


class Editor:
    def __init__(self):
        self.updates, self.asked, self.choices = [], [], []

    async def session_update(self, session_id, update, **_):
        self.updates.append(update)

    async def request_permission(self, session_id, tool_call, options, **_):
        self.asked.append((tool_call, options))
        if not self.choices:
            await asyncio.Event().wait()
        choice = self.choices.pop(0)
        chosen = next(option.option_id for option in options if choice in (option.kind, option.name))
        return schema.RequestPermissionResponse(outcome=schema.AllowedOutcome(outcome="selected", option_id=chosen))

    def of(self, kind):
        return [update for update in self.updates if update.session_update == kind]

    def text(self, kind="agent_message_chunk"):
        return "".join(update.content.text for update in self.of(kind))

    async def until(self, condition):
        async with asyncio.timeout(60):
            while not condition():
                await asyncio.sleep(0.005)

    async def say(self, *blocks):
        prompt = [schema.TextContentBlock(text=block) if isinstance(block, str) else block for block in blocks]
        return (await self.agent.prompt(session_id=self.session, prompt=prompt)).stop_reason


@asynccontextmanager
async def editor_of(dus, load="", servers=()):
    editor = Editor()
    command = (sys.executable, "-P", "-m", "duscode", "acp")
    async with acp.spawn_agent_process(editor, *command, env=dus.env, cwd=dus.home) as (editor.agent, editor.process):
        hello = await editor.agent.initialize(protocol_version=acp.PROTOCOL_VERSION)
        assert hello.protocol_version == 1 and hello.agent_capabilities.load_session
        if load:
            editor.session = load
            editor.opened = await editor.agent.load_session(cwd=str(dus.repo), session_id=load, mcp_servers=[])
        else:
            editor.opened = await editor.agent.new_session(cwd=str(dus.repo), mcp_servers=list(servers))
            editor.session = editor.opened.session_id
        yield editor


async def test_a_whole_task_and_loading_it_again(dus):
    file = dus.write("a.py", "one\ntwo\n")
    plan = call("plan", steps=[{"text": "Edit", "status": "active"}, {"text": "Check"}])
    dus.server.script(
        reply("Looking.", plan, call("read_file", path="a.py")),
        call("edit_file", path="a.py", old_text="two", new_text="2", reason="Digits"),
        call("bash", command="touch unwanted"),
        "All done.",
    )
    async with editor_of(dus) as editor:
        editor.choices = ["allow_once", "reject_once"]
        assert await editor.say("Change", schema.ResourceContentBlock(name="a.py", uri=file.as_uri())) == "end_turn"
        assert (await editor.agent.list_sessions(cwd=str(dus.repo))).sessions[0].session_id == editor.session
    assert editor.process.returncode == 0
    assert file.read_text() == "one\n2\n" and not (dus.repo / "unwanted").exists()
    assert editor.text().startswith("Looking.") and "All done." in editor.text()
    steps = [(entry.content, entry.status) for entry in editor.of("plan")[0].entries]
    assert steps == [("Edit", "in_progress"), ("Check", "pending")]
    diff = editor.asked[0][0].content[0]
    assert (diff.path, diff.old_text, diff.new_text) == (str(file), "one\ntwo\n", "one\n2\n")
    assert "Digits" in editor.asked[0][0].content[-1].content.text
    ends = {update.tool_call_id: update for update in editor.of("tool_call_update")}
    calls = [(start.kind, ends[start.tool_call_id].status) for start in editor.of("tool_call")]
    assert calls == [("think", "completed"), ("read", "completed"), ("edit", "completed"), ("execute", "failed")]
    assert ends[editor.asked[0][0].tool_call_id].content == [diff]

    async with editor_of(dus, load=editor.session) as again:
        assert again.text("user_message_chunk") == f"Change `{file}`" and "All done." in again.text()
        assert [(one.kind, one.status) for one in again.of("tool_call")] == calls
        assert again.of("tool_call")[2].content == [diff] and again.of("plan") == editor.of("plan")
        assert await again.say("More") == "end_turn"
    assert "All done." in dus.server.requests[-1].body.decode()


async def test_cancel_while_streaming_and_while_asking(dus):
    forever = threading.Event()

    def stream():
        yield b'data: {"choices": [{"delta": {"content": "So far"}}]}\n\n'
        forever.wait(60)

    dus.server.script(Raw(stream()), call("write_file", path="a.txt", content="a"))
    async with editor_of(dus) as editor:
        for reached in (lambda: "So far" in editor.text(), lambda: editor.asked):
            turn = asyncio.create_task(editor.say("Go"))
            await editor.until(reached)
            await editor.agent.cancel(session_id=editor.session)
            assert await turn == "cancelled"
        assert editor.of("tool_call_update")[-1].status == "failed" and not (dus.repo / "a.txt").exists()
        assert await editor.say("Again") == "end_turn"
    forever.set()


async def test_modes_commands_questions_and_errors(dus):
    async with editor_of(dus) as editor:
        assert editor.opened.modes.current_mode_id == "ask"
        await editor.agent.set_session_mode(session_id=editor.session, mode_id="plan")
        dus.server.script(call("write_file", path="a.txt", content="a"))
        await editor.say("Write")
        assert editor.of("current_mode_update")[-1].current_mode_id == "plan"
        assert not editor.asked and not (dus.repo / "a.txt").exists()

        assert "version" in [one.name for one in editor.of("available_commands_update")[0].available_commands]
        assert await editor.say("/version") == "end_turn" and "dus 0." in editor.text()
        assert await editor.say("/help") == "end_turn" and "Print the version" in editor.text()

        editor.choices = ["Blue", "Something else…"]
        dus.server.script(*[call("ask_user", question="Which colour?", options=["Red", "Blue"])] * 2)
        assert await editor.say("/usr/bin is no command") == "end_turn" and "Which colour?" in editor.text()
        assert await editor.say("Green") == "end_turn"
        answers = [m["content"] for m in dus.server.requests[-1].json["messages"] if m["role"] == "tool"][-2:]
        assert answers == ["The user answered: Blue", "The user answered: Green"]

        dus.server.script(Raw.json({"error": {"message": "No such thing"}}, 400))
        for attempt, words in (
            (editor.say("Go"), "No such thing"),
            (editor.agent.set_session_mode(session_id=editor.session, mode_id="yolo"), "mode"),
            (editor.agent.load_session(cwd=str(dus.repo), session_id="nothing", mcp_servers=[]), "no session"),
            (editor.agent.new_session(cwd="relative", mcp_servers=[]), "absolute"),
            (editor.say(schema.ImageContentBlock(data="bm8=", mime_type="image/png")), "not text, or a PNG"),
        ):
            with pytest.raises(acp.RequestError, match=words):
                await attempt


SERVER = """
import os
from mcp.server import MCPServer
server = MCPServer("editor")
server.tool(name="greet")(lambda: os.environ["GREETING"])
server.run()
"""


async def test_the_editors_servers_buffers_and_images_reach_the_model(dus):
    greeting = [schema.EnvVariable(name="GREETING", value="Ahoy")]
    server = schema.McpServerStdio(name="own", command=sys.executable, args=["-c", SERVER], env=greeting)
    dus.server.script(call("mcp__own__greet"))
    async with editor_of(dus, servers=[server]) as editor:
        editor.choices = ["allow_once"]
        buffer = schema.EmbeddedResourceContentBlock(
            resource=schema.TextResourceContents(uri="file:///a%20b.py", text="unsaved words")
        )
        picture = base64.b64encode(b"\x89PNG\r\n....").decode()
        await editor.say("See", buffer, schema.ImageContentBlock(data=picture, mime_type="image/png"))
    sent = dus.server.requests[-1].body.decode()
    assert [part for part in ("Ahoy", "/a b.py", "unsaved words", picture) if part not in sent] == []


async def test_with_a_daemon_the_session_lives_there_and_ends_with_the_editor(dus):
    assert "listening" in dus.spawn("daemon").stderr.readline()
    dus.server.script(call("write_file", path="a.txt", content="a"))
    async with editor_of(dus) as editor:
        turn = asyncio.create_task(editor.say("Go"))
        await editor.until(lambda: editor.asked)
        assert "1 open, 1 working" in dus.cli("ping").stdout
    await asyncio.gather(turn, return_exceptions=True)
    assert "0 open" in dus.cli("ping").stdout and not (dus.repo / "a.txt").exists()


def test_an_editor_may_close_its_pipe_and_signal_at_any_moment(dus, monkeypatch):
    async def leave(turns_of_the_loop):
        terminal = Terminal(dus.repo, dus.env)
        async with connect_in_process(engine) as client:
            serving = asyncio.create_task(serve(Start(engine, client, terminal, Namespace(), {})))
            for _ in range(turns_of_the_loop):
                await asyncio.sleep(0)
            terminal.interrupted.set()
            return await serving

    engine, (incoming, editors_end), (unread, outgoing) = dus.engine, os.pipe(), os.pipe()
    os.close(editors_end)
    with open(incoming) as stdin, open(outgoing, "w") as stdout, open(unread), monkeypatch.context() as patch:
        patch.setattr(sys, "stdin", stdin)
        patch.setattr(sys, "stdout", stdout)
        assert {dus.do(leave, turns) for turns in range(40)} == {0}


PIECES = st.sampled_from(["a\n", "-- b\n", "++ c\n", "\n", "@@ -1 +1 @@\n", "\\ d\n", "é"])
TEXTS = st.lists(PIECES, max_size=3).map("".join)


@settings(derandomize=True, deadline=None)
@given(st.none() | TEXTS, TEXTS.filter(bool))
def test_a_diff_gives_back_both_texts(before, after):
    found = edits(unified_diff("a b.py", before, after) * 2, Path("/repo"))
    expected = [] if before == after else [("/repo/a b.py", before, after)] * 2
    assert [(edit.path, edit.old_text, edit.new_text) for edit in found] == expected
