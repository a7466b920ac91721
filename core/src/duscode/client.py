"""Runs tasks from a program: `run` for one, `open_session` for a conversation. See docs/python.md."""

import os
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from inspect import isawaitable
from typing import Any

import anyio
from pydantic.alias_generators import to_camel

from duscode._kernel.engine import open_engine
from duscode.events import Answer, Asked, TaskEnded
from duscode.protocol import Client, Json, NoDaemon, OwnTask, RequestFailed, connect_in_process, connect_to_daemon

__all__ = ["Answer", "Asked", "Conversation", "NoDaemon", "RequestFailed", "TaskEnded", "open_session", "run"]

#: Gives an option's id, such as "approve", or an `Answer`.
Answerer = Callable[[Asked], str | Answer | Awaitable[str | Answer]]


class Conversation:
    def __init__(self, client: Client, id: str, answer: Answerer | None) -> None:
        self.id, self._client, self._answer = id, client, answer

    async def request(self, method: str, /, **params: Any) -> Any:
        """Any method of the protocol, in this session."""
        return await self._client.request(method, session=self.id, **params)

    async def run(self, prompt: str, on_event: Callable[[Json], object] | None = None) -> TaskEnded:
        """One task to its end. Cancelling it, or an exception in a callback, stops the task."""
        task = OwnTask(await self.request("session/send", text=prompt))
        try:
            while not task.report:
                try:
                    event = await self._client.events.receive()
                except anyio.EndOfStream:
                    raise NoDaemon("The daemon went away. What was done so far is saved.") from None
                for own in task.take(event):
                    if on_event and isawaitable(handling := on_event(own)):
                        await handling
                if self._answer and event["type"].endswith(".asked"):
                    given = self._answer(Asked.model_validate(event))
                    given = await given if isawaitable(given) else given
                    answer = Answer(option=given) if isinstance(given, str) else given
                    await self.request("session/answer", id=event["id"], **answer.model_dump())
        except BaseException:
            with anyio.CancelScope(shield=True), suppress(RequestFailed):
                await task.stop(self._client, self.id)
                self._client.drain()
            raise
        return TaskEnded.model_validate(task.report)

    async def command(self, line: str) -> Any:
        """Runs a command, as typed after a slash, and returns what `--json` would print."""
        output = await self.request("command/run", line=line)
        return output["view"] if output["data"] is None else output["data"]


@asynccontextmanager
async def open_session(
    folder: str | os.PathLike[str] = ".",
    *,
    resume: str = "",
    daemon: bool = False,
    env: Mapping[str, str] | None = None,
    answer: Answerer | None = None,
    **settings: Any,
) -> AsyncIterator[Conversation]:
    """Further keywords are settings, as flags give them. Without `answer`, a call that would ask is refused."""
    env = dict(os.environ if env is None else env)
    async with AsyncExitStack() as stack:
        engine = None if daemon else await stack.enter_async_context(open_engine(env))
        client = await stack.enter_async_context(connect_in_process(engine) if engine else connect_to_daemon(env))
        named = {to_camel(key) if "_" in key else key: value for key, value in settings.items()}
        opening = {"folder": os.path.abspath(folder), "env": env, "resume": resume, "attended": bool(answer)}
        opened = await client.request("session/open", **opening, settings=named, passing=True)
        yield Conversation(client, opened["session"], answer)


def run(
    prompt: str,
    folder: str | os.PathLike[str] = ".",
    *,
    on_event: Callable[[Json], object] | None = None,
    **options: Any,
) -> TaskEnded:
    """One task, for a program without an event loop. `options` are those of `open_session`."""

    async def once() -> TaskEnded:
        async with open_session(folder, **options) as session:
            return await session.run(prompt, on_event)

    return anyio.run(once)
