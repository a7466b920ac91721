"""Drives one task over the protocol, and turns its end into an exit status."""

import json
from typing import Any

import anyio

from duscode.api import Start, UsageError
from duscode.events import TaskEnded
from duscode.protocol import RequestFailed
from duscode_headless.printer import Printer

INPUT_PATIENCE = 2.0  # seconds; a script may leave standard input open and never write to it


async def run(start: Start) -> int:
    client, terminal, args = start.client, start.terminal, start.args
    try:
        message = await _message(start)
        session = (await client.request("session/open", **start.opening))["session"]
        if not terminal.interrupted.is_set():
            await client.request("session/send", session=session, **message)
    except (UsageError, RequestFailed) as error:
        if args.json:
            await _print_json(start, [TaskEnded(outcome="error", reason=str(error), status=error.status).model_dump()])
        raise
    if terminal.interrupted.is_set() and not (await client.request("session/info", session=session))["working"]:
        return 130
    printer = Printer(terminal)
    report: dict[str, Any] = {}
    async with anyio.create_task_group() as group:
        group.start_soon(_stop_on_interrupt, start, session)
        while not report:
            events = await client.batch()
            if report := next((event for event in events if event["type"] == "task.ended"), {}):
                del events[events.index(report) + 1 :]
            await (_print_json(start, events) if args.json else printer.print(events))
        group.cancel_scope.cancel()
    unproved = args.require_verified and report["verdict"] == "unverified" and report["status"] in (0, 4, 5)
    return 3 if unproved else int(report["status"])


async def _message(start: Start) -> dict[str, Any]:
    terminal, words = start.terminal, start.args.prompt
    prompt, piped = " ".join(word for word in words if word != "-"), None
    if "-" in words or not terminal.has_keyboard:
        async with anyio.create_task_group() as group:
            group.start_soon(terminal.cancel_on_interrupt, group.cancel_scope)
            piped = await terminal.read_input(None if "-" in words else INPUT_PATIENCE)
            if piped is None:
                await terminal.say("Nothing came on standard input, so it is left out. Add `-` to wait for it.")
            group.cancel_scope.cancel()
    if not prompt.strip():
        prompt, piped = piped or "", None
    if not prompt.strip() and not terminal.interrupted.is_set():
        raise UsageError('Say what Dus should do, as in: dus run "fix the failing test"')
    return {"text": prompt, "attachments": [{"name": "standard input", "text": piped}] if piped else []}


async def _stop_on_interrupt(start: Start, session: str) -> None:
    await start.terminal.interrupted.wait()
    await start.client.request("session/stop", session=session)


async def _print_json(start: Start, events: list[dict[str, Any]]) -> None:
    await start.terminal.write(start.terminal.stdout, "".join(f"{json.dumps(event)}\n" for event in events))
