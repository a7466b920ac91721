"""The client's side of the protocol: JSON-RPC 2.0 requests in, events out. Every UI is one of these."""

import math
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from itertools import count
from typing import TYPE_CHECKING, Any

import anyio

from duscode.errors import DusError
from duscode.events import TaskEnded

if TYPE_CHECKING:
    from duscode._kernel.engine import Engine

Json = dict[str, Any]
VERSION = 1
MAX_LINE_BYTES = 128 * 2**20
_BACKLOG = 1000  # events that a client may be behind before it misses live command output


class RequestFailed(Exception):
    def __init__(self, error: Json) -> None:
        super().__init__(error["message"])
        self.status: int = error.get("data", {}).get("status", 1)


def failure(id: object, code: int, message: str, status: int = 2) -> Json:
    """The reply to a request that failed. `status` is the exit status that stands for it."""
    return {"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message, "data": {"status": status}}}


class NoDaemon(DusError):
    """No daemon listens, or it will not serve this client, and then `declined` says why."""

    def __init__(self, declined: str = "") -> None:
        super().__init__(declined or "No daemon is running. Start one with `dus daemon start`.")
        self.declined = declined


class Client:
    """A transport implements `exchange` and hands events to `deliver`."""

    remote = False  # whether its sessions live in the daemon, and so outlive this process
    warning = ""  # what the user should know about that daemon

    def __init__(self) -> None:
        self._ids = count(1)
        self._incoming, self.events = anyio.create_memory_object_stream[Json](math.inf)

    async def request(self, method: str, /, **params: Any) -> Any:
        reply = await self.exchange({"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params})
        if "error" in reply:
            raise RequestFailed(reply["error"])
        return reply["result"]

    async def exchange(self, request: Json) -> Json:
        raise NotImplementedError

    def deliver(self, event: Json) -> None:
        if event["type"] != "call.streamed" or self.events.statistics().current_buffer_used < _BACKLOG:
            self._incoming.send_nowait(event)

    async def batch(self) -> list[Json]:
        """The next event, and all that are waiting behind it."""
        first = await self.events.receive()
        return [first, *self.drain()]

    def drain(self) -> list[Json]:
        return [self.events.receive_nowait() for _ in range(self.events.statistics().current_buffer_used)]

    def close(self) -> None:
        self._incoming.close()
        self.events.close()


class OwnTask:
    """Picks out the task that takes a sent message. While that still waits, the running task is somebody else's."""

    def __init__(self, sent: Json) -> None:
        self.waiting: str = sent["id"]
        self.report: Json = {}
        self._sent_at: int = sent["seq"]

    def take(self, event: Json) -> list[Json]:
        """The events to show for this one. `task.ended` comes last, also when the message is never delivered."""
        if self.report or (self.waiting and (event["type"], event.get("id")) != ("message.left", self.waiting)):
            return []
        if event["type"] == "task.ended" and event["seq"] <= self._sent_at:
            return []
        own = [event]
        if self.waiting and event["fate"] in ("returned", "withdrawn"):
            cause = "it was taken back" if event["fate"] == "withdrawn" else "the task before it did not finish"
            reason = f"The message was not delivered: {cause}."
            own.append(TaskEnded(session=event["session"], outcome="stopped", reason=reason, status=130).model_dump())
        self.waiting, self.report = "", own[-1] if own[-1]["type"] == "task.ended" else {}
        return own

    async def stop(self, client: Client, session: str) -> None:
        withdrawn = self.waiting and await client.request("session/withdraw", session=session, id=self.waiting)
        if not withdrawn and not self.report:
            await client.request("session/stop", session=session)


@asynccontextmanager
async def connect_in_process(engine: "Engine") -> AsyncIterator[Client]:
    from duscode._kernel.methods import Connection

    client = Client()
    connection = Connection(engine, client.deliver)
    client.exchange = connection.handle  # type: ignore[method-assign,assignment]
    try:
        yield client
    finally:
        with anyio.CancelScope(shield=True):
            await connection.close()
        client.close()


def connect_to_daemon(
    env: Mapping[str, str], *, start: bool = False, any_daemon: bool = False
) -> AbstractAsyncContextManager[Client]:
    """A client of the daemon; entering it raises `NoDaemon`. With `start`, one is started if none listens.

    A daemon of another installation or home folder counts only with `any_daemon`. When the daemon goes away,
    `events` ends and requests fail.
    """
    from duscode._kernel.remote import connect

    return connect(env, start, any_daemon)
