"""The one road of every call: validate, list effects, the gate, before_call, run, cap, after_call, log."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby
from typing import TYPE_CHECKING

import anyio
from pydantic import ValidationError

from duscode._kernel.catalogue import USE_TOOL
from duscode._kernel.gate import admit
from duscode._kernel.output import capped
from duscode.errors import DusError, describe
from duscode.events import CallEnded, CallStarted
from duscode.groups import task_group
from duscode.hooks import Hold, Stop
from duscode.messages import Note, Result, ToolCall
from duscode.tools import Call, ToolError

if TYPE_CHECKING:
    from duscode._kernel.session import Session


async def run_calls(session: "Session", requested: Sequence[ToolCall]) -> None:
    """Neighbours that only read run side by side, and the others in order."""
    calls = [_unwrapped(session, request) for request in requested]
    try:
        for together, neighbours in groupby(calls, lambda call: session.tools.is_concurrent(call.name)):
            if len(batch := list(neighbours)) > 1 and together:
                await _side_by_side(batch)
            else:
                for call in batch:
                    await run_call(call)
    finally:
        for call in calls:
            if not call.result:
                with suppress(DusError):
                    _record(call, Result(status="stopped", text="Not run: the task was stopped."))


def _unwrapped(session: "Session", request: ToolCall) -> Call:
    name, args = request.name, request.args
    if name == USE_TOOL and isinstance(args.get("name"), str) and isinstance(args.get("args", {}), dict):
        name, args = args["name"], args.get("args", {})
    return Call(session, request.id, name, args)


async def _side_by_side(calls: list[Call]) -> None:
    async with task_group() as group:
        for call in calls:
            group.start_soon(run_call, call)


async def run_call(call: Call) -> Result:
    result = None
    try:
        result = await _attempt(call)
    except DusError as error:
        result = Result(status="error", text=str(error))
    except OSError as error:
        result = Result(status="error", text=f"{error.strerror or error}: {error.filename or call.title}")
    except Stop:
        raise
    except Exception as error:
        where = call.session.engine.record_crash(call.name, error, call.session.redactor)
        result = Result(status="error", text=f"The tool {call.name} crashed: {error!r}{where}")
    finally:
        # A tool that is stopped may leave what it has so far in `call.result`.
        result = result or call.result or Result(status="stopped", text="Stopped before it finished.")
        result.text = capped(call.session, result.text)
        call.result = result
        if call.task:
            call.task.files.update(map(call.session.checkout.relative, call.changed))
        notes: list[Note] = []
        try:
            with anyio.CancelScope(shield=result.status == "stopped"):
                notes = await call.session.hooks.gather("after_call", call=call)
        finally:
            result = _record(call, result)
        for note in notes:
            call.session.note(note.text)
    return result


async def _attempt(call: Call) -> Result:
    session = call.session
    if call.name == USE_TOOL:
        raise ToolError(f"{USE_TOOL} takes `name`, a tool's name, and `args`, an object.")
    tool = await session.tools.find(call.name)
    try:
        args = tool.args.model_validate(call.args)
    except ValidationError as error:
        takes = ", ".join(tool.schema().get("properties", ())) or "no arguments"
        raise ToolError(f"Wrong arguments: {describe(error)}. {call.name} takes: {takes}.") from error
    call.title, call.effects = tool.title(args), tuple(tool.effects(args, call))
    if refusal := await admit(call, tool, args):
        return refusal
    if call.approved and tuple(tool.effects(args, call)) != call.effects:
        raise ToolError("What this call would touch changed while it waited for approval. Make it again.")
    for answer in await session.hooks.gather("before_call", until=Hold, call=call):
        if isinstance(answer, Hold):
            return Result(status="held", text=answer.reason)
        session.note(answer.text)
    if reason := await session.hooks.blocker():
        raise Stop(reason, "error")
    session.emit(CallStarted(call=call.id, name=call.name, title=call.title, reason=call.reason, origin=call.origin))
    result = await tool.run(args, call)
    return Result(text=result) if isinstance(result, str) else result


def _record(call: Call, result: Result) -> Result:
    result.call, result.name, result.title = call.id, call.name, call.title
    call.result = result = call.session.redactor.seal(result)[0]
    try:
        if call.origin == "model":
            call.session.log.append(result)
    finally:
        call.session.emit(ended(result, call.origin))
    return result


def ended(result: Result, origin: str = "model") -> CallEnded:
    shared = ("call", "name", "title", "status", "text", "diff", "data")
    return CallEnded(**{name: getattr(result, name) for name in shared}, origin=origin)
