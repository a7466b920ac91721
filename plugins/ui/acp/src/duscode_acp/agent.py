"""The ACP agent: a client of Duscode's protocol on one side, and the official SDK on the other."""

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

import acp
import anyio
from acp import schema
from acp.connection import StreamDirection, StreamEvent

from duscode.api import DusError, Start, UsageError
from duscode.protocol import Json, RequestFailed
from duscode_acp import content
from duscode_acp.thread import Thread

_MODES = {
    "plan": "Reads and plans; changes nothing",
    "ask": "Asks before each change or command",
    "workspace": "Edits and runs commands inside the project without asking",
    "auto": "Asks only about what is dangerous",
}


async def serve(start: Start) -> int:
    agent = Agent(start)
    async with anyio.create_task_group() as group:
        group.start_soon(start.terminal.cancel_on_interrupt, group.cancel_scope)
        group.start_soon(agent.pump, group.cancel_scope)
        try:
            await acp.run_agent(agent, observers=[agent.observe])  # type: ignore[arg-type]
        except ValueError:
            await start.terminal.say("dus acp speaks to an editor over pipes. Set it up as the editor's agent.")
        except AttributeError:  # the SDK aborts a pipe that is closed already, when an editor closes it and signals
            if not group.cancel_scope.cancel_called:
                raise
        group.cancel_scope.cancel()
    for id in list(agent.threads):
        with suppress(acp.RequestError):
            await agent.close_session(id)
    if agent.orphaned:
        raise DusError("The daemon went away. What was done so far is saved.")
    return 0


@contextmanager
def _explained() -> Iterator[None]:
    """The SDK would show any other exception as "Internal error"."""
    try:
        yield
    except (DusError, RequestFailed) as error:
        raise acp.RequestError(-32602 if error.status == 2 else -32603, str(error)) from error


class Agent:
    _editor: acp.Client

    def __init__(self, start: Start) -> None:
        self._start, self._client = start, start.client
        self._flags = {flag.names[-1]: flag.key for flag in start.engine.plugins.collect("flags")}
        self.threads: dict[str, Thread] = {}
        self.orphaned = False
        #: Events wait here until the editor has been told of their session.
        self._early: defaultdict[str, list[Json]] = defaultdict(list)
        self._known: set[str] = set()

    def on_connect(self, editor: acp.Client) -> None:
        self._editor = editor

    async def pump(self, everything: anyio.CancelScope) -> None:
        async for event in self._client.events:
            id, events = event["session"], [event]
            if event["type"] == "acp.opened" and id in self.threads:
                self._known.add(id)
                events = [event, *self._early.pop(id, [])]
            if id not in self._known:
                self._early[id].append(event)
                continue
            for one in events:
                with suppress(ConnectionError, RequestFailed, KeyError):  # the editor left, or closed the session
                    await self.threads[id].take(one)
        self.orphaned = True
        everything.cancel()

    def observe(self, seen: StreamEvent) -> None:
        result = seen.message.get("result") if seen.direction is StreamDirection.OUTGOING else None
        if isinstance(result, dict) and "sessionId" in result:
            self._announce(result["sessionId"], [])

    def _announce(self, id: str, questions: list[Json]) -> None:
        self._client.deliver({"type": "acp.opened", "session": id, "questions": questions})

    async def initialize(self, protocol_version: int, **_: Any) -> schema.InitializeResponse:
        sessions: Json = {"resume": {}, "close": {}}
        sessions |= {"list": {}} if "history" in self._start.engine.plugins.loaded else {}
        sessions |= {"additionalDirectories": {}} if "--add-dir" in self._flags else {}
        return schema.InitializeResponse.model_validate(
            {
                "protocolVersion": acp.PROTOCOL_VERSION,
                "agentInfo": {"name": "duscode", "title": "Duscode", "version": version("duscode-acp").split("+")[0]},
                "authMethods": [],
                "agentCapabilities": {
                    "loadSession": True,
                    "promptCapabilities": {"image": True, "embeddedContext": True},
                    "mcpCapabilities": {"http": True},
                    "sessionCapabilities": sessions,
                },
            }
        )

    async def new_session(self, cwd: str, **given: Any) -> schema.NewSessionResponse:
        with _explained():
            thread, _ = await self._open(cwd, "", given)
        return schema.NewSessionResponse(session_id=thread.id, modes=self._modes(thread))

    async def load_session(self, cwd: str, session_id: str, **given: Any) -> schema.LoadSessionResponse:
        with _explained():
            thread, questions = await self._open(cwd, session_id, given)
            await thread.replay()
        self._announce(thread.id, questions)
        return schema.LoadSessionResponse(modes=self._modes(thread))

    async def resume_session(self, cwd: str, session_id: str, **given: Any) -> schema.ResumeSessionResponse:
        with _explained():
            thread, questions = await self._open(cwd, session_id, given)
        self._announce(thread.id, questions)
        return schema.ResumeSessionResponse(modes=self._modes(thread))

    async def list_sessions(self, cwd: str | None = None, **_: Any) -> schema.ListSessionsResponse:
        with _explained():
            id = (await self._client.request("session/open", **self._start.terminal.opening))["session"]
            try:
                rows = (await self._client.request("command/run", session=id, line="sessions"))["data"]
            finally:
                await self._client.request("session/detach", session=id)
        found = [
            schema.SessionInfo(
                session_id=row["id"],
                cwd=row["folder"],
                title=row["title"],
                updated_at=datetime.fromtimestamp(row["updated"], UTC).isoformat(),
            )
            for row in rows
            if not cwd or row["folder"] == os.path.realpath(cwd)
        ]
        return schema.ListSessionsResponse(sessions=found)

    async def close_session(self, session_id: str, **_: Any) -> schema.CloseSessionResponse:
        thread = self._thread(session_id)
        del self.threads[session_id]
        self._known.discard(session_id)
        with _explained():
            try:
                if thread.busy:  # a task that another client began in the daemon goes on
                    await thread.cancel()
                await thread.request("session/detach")
            finally:
                thread.close()
        return schema.CloseSessionResponse()

    async def set_session_mode(self, session_id: str, mode_id: str, **_: Any) -> schema.SetSessionModeResponse:
        with _explained():
            await self._thread(session_id).request("session/configure", settings={"mode": mode_id})
        return schema.SetSessionModeResponse()

    async def prompt(self, session_id: str, prompt: list[Any], **_: Any) -> schema.PromptResponse:
        with _explained():
            return schema.PromptResponse(stop_reason=await self._thread(session_id).prompt(content.message(prompt)))

    async def cancel(self, session_id: str, **_: Any) -> None:
        if thread := self.threads.get(session_id):
            await thread.cancel()

    def _thread(self, id: str) -> Thread:
        if id not in self.threads:
            raise acp.RequestError(-32002, f"Session {id} is not open. Call session/new or session/load first.")
        return self.threads[id]

    async def _open(self, cwd: str, resume: str, given: Json) -> tuple[Thread, list[Json]]:
        if not os.path.isabs(cwd):
            raise UsageError(f"cwd must be an absolute path, not '{cwd}'.")
        settings = dict(self._start.opening["settings"])
        if servers := content.servers(given.get("mcp_servers") or ()):
            settings["mcpServers"] = servers
        if (folders := given.get("additional_directories")) and (key := self._flags.get("--add-dir")):
            settings[key] = [*settings.get(key, ()), *folders]
        opening = self._start.terminal.opening | {"folder": cwd, "settings": settings, "resume": resume}
        info = await self._client.request("session/open", **opening, attended=True)
        thread = self.threads.setdefault(info["session"], Thread(self._editor, self._client, info))
        return thread, info["questions"]

    def _modes(self, thread: Thread) -> schema.SessionModeState | None:
        modes = [schema.SessionMode(id=id, name=id.title(), description=text) for id, text in _MODES.items()]
        state = schema.SessionModeState(current_mode_id=thread.mode, available_modes=modes)
        return state if "--mode" in self._flags else None
