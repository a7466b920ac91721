"""One page's connection. It outlives a broken stream, so that the page can pick up where it was."""

import json
import math
import secrets
from collections import deque
from collections.abc import AsyncIterator, Callable
from itertools import islice
from pathlib import Path
from typing import Any

import anyio

from duscode.api import Connection, CoreSettings, Engine
from duscode.protocol import Json, RequestFailed, failure
from duscode_webui.dressing import Dresser
from duscode_webui.projects import Projects, untrusted

GRACE_SECONDS = 30  # how long it waits for a page that went away without a word
KEPT_BYTES = 16 * 2**20  # of messages; a page that is further behind starts afresh
PAGE_EVENTS, PAGE_CHARACTERS = 80, 20_000
_LIVE = ("text.streamed", "thinking.streamed", "call.started", "call.streamed")


class Link:
    def __init__(self, engine: Engine, env: Callable[[], dict[str, str]]) -> None:
        self.id, self.closed = secrets.token_hex(16), False
        self._engine, self._env, self._dresser = engine, env, Dresser()
        self._projects = Projects(engine)
        self._post, self._posted = anyio.create_memory_object_stream[Json](math.inf)
        self._connection = Connection(engine, lambda event: self._send({"method": "event", "params": event}))
        self._group = anyio.create_task_group()
        self._kept: deque[bytes] = deque()
        self._count = self._bytes = self._streams = 0
        self._news = anyio.Event()

    async def run(self) -> None:
        try:
            async with self._group:
                async for first in self._posted:
                    waiting = self._posted.statistics().current_buffer_used
                    batch = [first, *(self._posted.receive_nowait() for _ in range(waiting))]
                    self._keep(await anyio.to_thread.run_sync(self._encode, batch))
        finally:
            self.closed = True
            self._news.set()
            self._kept.clear()
            with anyio.CancelScope(shield=True), self._post, self._posted:
                await self._connection.close()

    def _send(self, message: Json) -> None:
        if not self.closed:
            self._post.send_nowait(message)

    def _encode(self, batch: list[Json]) -> list[bytes]:
        return [b"data: %s\n\n" % json.dumps(self._dresser.dress(message)).encode() for message in batch]

    def _keep(self, messages: list[bytes]) -> None:
        while self._bytes > KEPT_BYTES:
            self._bytes -= len(self._kept.popleft())
        self._kept += messages
        self._count += len(messages)
        self._bytes += sum(map(len, messages))
        self._news.set()
        self._news = anyio.Event()

    def resumes(self, seen: int) -> bool:
        return not self.closed and 0 <= self._count - seen <= len(self._kept)

    async def stream(self, seen: int) -> AsyncIterator[bytes]:
        """Every message after the first `seen`."""
        self._streams += 1
        self._group.cancel_scope.deadline = math.inf
        try:
            yield b": open\n\n"
            while self.resumes(seen):
                if behind := self._count - seen:
                    seen = self._count
                    yield b"".join([*islice(reversed(self._kept), behind)][::-1])
                else:
                    await self._news.wait()
        finally:
            self._streams -= 1
            if not self._streams:
                self._group.cancel_scope.deadline = anyio.current_time() + GRACE_SECONDS

    def take(self, request: Json) -> None:
        self._group.start_soon(self._answer, request)

    def end(self) -> None:
        self._group.cancel_scope.cancel()

    async def _answer(self, request: Json) -> None:
        own = {"window/join": self._join, "window/history": self._history, "window/catalogue": self._catalogue}
        own |= {"window/sessions": self._sessions}
        id = request.get("id")
        if not (method := own.get(str(request.get("method")))):
            return self._send(await self._connection.handle(request))
        try:
            self._send({"id": id, "result": await method(**request.get("params", {}))})  # type: ignore[operator]
        except RequestFailed as error:
            self._send(failure(id, -32000, str(error), error.status))
        except Exception as error:
            self._send(failure(id, -32603, f"{request['method']} failed{self._engine.record_crash('webui', error)}"))

    async def _ask(self, method: str, **params: Any) -> Any:
        reply = await self._connection.handle({"method": method, "params": params})
        if "error" in reply:
            raise RequestFailed(reply["error"])
        return reply["result"]

    async def _join(self, folder: str, resume: str = "", worktree: bool = False) -> Json:
        """Opens a session, and gives all that is needed to draw it as of this place in the stream."""
        if folder.partition("/")[0] == "~":
            folder = f"{self._engine.places.user}{folder[1:]}"
        if not Path(folder).is_absolute():
            raise RequestFailed({"message": f"Give the whole path of {folder}, from / or ~."})
        how = {"env": self._env(), "attended": True, "settings": {"worktree": True} if worktree else {}}
        info: Json = await self._ask("session/open", folder=folder, resume=resume, **how)
        info["project"] = str(self._engine.sessions[info["session"]].project.root)
        history, live = await self._history(info["session"]), list[Json]()
        for event in reversed(self._engine.sessions[info["session"]].recent if info["working"] else ()):
            if event["type"] in ("step.ended", "task.started", "request.retried"):
                break
            live += [event] * (event["type"] in _LIVE)
        words = "".join(event["text"] for event in reversed(live) if event["type"] == "text.streamed")
        live = [event for event in reversed(live) if event["type"] != "text.streamed"]
        live += [{"type": "text.streamed", "session": info["session"], "text": words}] * bool(words)
        return info | history | {"live": live}

    async def _history(self, session: str, before: int = 0) -> Json:
        """One screenful or so, since only that much is worth rendering. `start` is 0 if nothing is earlier."""
        earlier = await self._ask("session/history", session=session, limit=PAGE_EVENTS + 1, before=before)
        events, size = list[Json](), 0
        while earlier and len(events) < PAGE_EVENTS and size < PAGE_CHARACTERS:
            events.insert(0, event := earlier.pop())
            size += len(event["text"]) if event["type"] == "step.ended" else 0
        return {"history": events, "start": events[0]["place"] if earlier else 0}

    async def _sessions(self, session: str) -> list[Json]:
        """The latest sessions, each with its project."""
        rows = (await self._ask("command/run", session=session, words=["sessions"], args={"limit": 500}))["data"]
        return [row | {"project": self._projects.of(row["id"], row["folder"])} for row in rows]

    async def _catalogue(self, session: str) -> Json:
        """The tools and habits that have a switch, and the project's files that wait for trust."""
        await self._ask("session/info", session=session)
        opened = self._engine.sessions[session]
        switches = opened.settings(CoreSettings).tools
        tools = [tool for tool in opened.hooks.collect("tools") if tool.listing != "unlisted"]
        return {
            "untrusted": untrusted(opened),
            "tools": [{"name": t.name, "description": t.description, "on": switches.get(t.name, True)} for t in tools],
            "habits": [
                {"name": h.name, "description": h.description, "on": f"habit:{h.name}" not in opened.hooks.skipped}
                for h in self._engine.plugins.collect("habits")
            ],
        }
