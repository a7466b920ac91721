"""One step's request: streams the reply, logs it, and mends what can be mended when it fails."""

import os
from contextlib import suppress
from typing import TYPE_CHECKING

import anyio

from duscode._kernel.prompt import freeze_prompt
from duscode._kernel.redaction import RedactedStream
from duscode._kernel.settings import CoreSettings
from duscode.errors import DusError
from duscode.events import StepEnded, Streamed
from duscode.messages import Omission, Reply, Usage
from duscode.providers import ProviderError, Request

if TYPE_CHECKING:
    from duscode._kernel.session import Session
    from duscode._kernel.task import Task

MOST_REPAIRS = 2
LONGEST_REPLY = 2_000_000  # characters; more than any model's output limit allows


class _Relay:
    """Turns the pieces of a reply into events."""

    def __init__(self, session: "Session") -> None:
        self._session = session
        self("restart", "")

    def __call__(self, kind: str, piece: str) -> None:
        if kind == "restart":
            self._streams = {kind: RedactedStream(self._session.redactor) for kind in ("thinking", "text")}
            self.text: list[str] = []
            self._length = 0
        else:
            self._length += len(piece)
            if self._length > LONGEST_REPLY:
                raise ProviderError(f"The reply went past {LONGEST_REPLY:,} characters. Set `maxOutput`.")
            self._emit(kind, self._streams[kind].feed(piece))

    def finish(self) -> None:
        for kind, stream in self._streams.items():
            self._emit(kind, stream.finish())

    def _emit(self, kind: str, text: str) -> None:
        if text:
            self.text += [text] if kind == "text" else []
            self._session.emit(Streamed(type=f"{kind}.streamed", text=text))


async def take_step(task: "Task") -> Reply:
    session, repairs = task.session, 0
    while True:
        try:
            reply = await _ask_model(task)
            break
        except ProviderError as error:
            session.emit(StepEnded(model=task.model.id, error=str(error), usage=error.usage or Usage()))
            if (repairs := repairs + 1) > MOST_REPAIRS or not await _repair(task, error):
                raise
    ids = [call.id for call in reply.calls]
    for call in reply.calls:
        if not call.id or ids.count(call.id) > 1:
            call.id = f"call_{os.urandom(8).hex()}"
    reply = session.log.append(reply)
    task.text = reply.text
    session.emit(ended(reply, session.log.context.tokens))
    if reply.cut:
        session.notify("The reply was cut off at the model's output limit.", "warning")
    return reply


async def _ask_model(task: "Task") -> Reply:
    session = task.session
    prompt, settings, relay = await freeze_prompt(task), session.settings(CoreSettings), _Relay(session)
    request = Request(task.model, prompt.system, session.log.context.messages, prompt.tools)
    request.reasoning, request.max_output = settings.reasoning, settings.max_output or None
    try:
        reply = await session.models.send(request, relay)
    except anyio.get_cancelled_exc_class():
        if text := "".join(relay.text).strip():
            with suppress(DusError):
                session.emit(ended(session.log.append(Reply(text=text, model=task.model.id, cut=True))))
        raise
    relay.finish()
    if not reply.text.strip() and not reply.calls:
        cause = "its output limit came first" if reply.cut else "its window may be too small for the prompt"
        raise ProviderError(f"The model's reply was empty; {cause}.", "malformed")
    return reply


async def _repair(task: "Task", error: ProviderError) -> bool:
    session = task.session
    if error.kind == "malformed":
        session.note(f"Your last reply was not used, and none of its calls ran. {error} Reply again.")
        return True
    if error.kind == "images" or error.kind == "opaque":
        if not any(getattr(message, error.kind, None) for message in session.log.context.messages):
            return False
        session.log.append(Omission(part=error.kind))
        dropped = "images" if error.kind == "images" else "earlier reasoning"
        session.notify(f"The provider refused the conversation's {dropped}, so it is resent without.", "warning")
        return True
    if error.taught_window:
        await freeze_prompt(task)  # it shrinks for a small window, which may be enough
        if session.log.context.tokens < task.model.window:
            return True
    return bool(await session.hooks.first("recover", task=task, error=error))


def ended(reply: Reply, context: int = 0) -> StepEnded:
    shared = ("text", "thinking", "calls", "usage", "model")
    return StepEnded(**{name: getattr(reply, name) for name in shared}, entry=reply.id, context=context)
