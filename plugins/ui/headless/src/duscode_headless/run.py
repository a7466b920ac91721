"""Drives one task over the protocol, and turns its end into an exit status."""

import json
from typing import Any

import anyio
from anyio.abc import TaskGroup

from duscode.api import DusError, Start, Terminal, UsageError
from duscode.events import TaskEnded
from duscode.groups import task_group
from duscode.protocol import Json, NoDaemon, OwnTask, RequestFailed
from duscode_headless.printer import Printer

INPUT_PATIENCE = 2.0  # seconds; a script may leave standard input open and never write to it


async def run(start: Start, in_daemon: bool = False) -> int:
    client, terminal, args = start.client, start.terminal, start.args
    try:
        if in_daemon and not terminal.remote:
            raise NoDaemon(terminal.declined)
        if terminal.declined:
            await terminal.say(terminal.declined)
        message = await _message(start)
        attended = in_daemon and terminal.interactive
        opened = await client.request("session/open", **start.opening, attended=attended, passing=True)
        if terminal.interrupted.is_set():
            if args.json:
                await _print_json(terminal, [TaskEnded(outcome="stopped", reason="Stopped.", status=130).model_dump()])
            return 130
        sent = await client.request("session/send", session=opened["session"], **message)
    except (DusError, RequestFailed) as error:
        if args.json:
            await print_failure(terminal, error)
        raise
    report = await _Follower(start, opened["session"], OwnTask(sent)).follow(
        opened["questions"] if in_daemon and terminal.interactive else None
    )
    unproved = args.require_verified and report["verdict"] == "unverified" and report["status"] in (0, 4, 5)
    return 3 if unproved else int(report["status"])


class _Follower:
    """Prints our task as it goes, and puts its questions to the person at the terminal."""

    def __init__(self, start: Start, session: str, task: OwnTask) -> None:
        self._start, self._session, self._task = start, session, task
        self._printer = Printer(start.terminal)
        self._asking: dict[str, anyio.CancelScope] = {}
        self._keyboard = anyio.Lock()

    async def follow(self, questions: list[Json] | None) -> Json:
        """`questions` are those that already wait; None when this run never asks."""
        start, task = self._start, self._task
        if task.waiting:
            await start.terminal.say("This session is working. Your message steers that task, or runs after it.")
        async with anyio.create_task_group() as group:
            group.start_soon(self._stop_on_interrupt)
            for question in questions or ():
                self._note_question(question, group)
            while not task.report:
                ours = []
                for event in await start.client.batch():
                    if questions is not None:
                        self._note_question(event, group)
                    ours += task.take(event)
                await (_print_json(start.terminal, ours) if start.args.json else self._printer.print(ours))
            group.cancel_scope.cancel()
        return task.report

    def _note_question(self, event: Json, group: TaskGroup) -> None:
        if event["type"].endswith(".asked") and event["id"] not in self._asking:
            self._asking[event["id"]] = anyio.CancelScope()
            group.start_soon(self._ask, event)
        elif event["type"] == "question.answered" and event["id"] in self._asking:
            self._asking[event["id"]].cancel()  # another UI may have been first

    async def _ask(self, question: Json) -> None:
        with self._asking[question["id"]]:
            async with self._keyboard:
                answer = await self._start.terminal.ask(question)
            await self._start.client.request("session/answer", session=self._session, **answer)

    async def _stop_on_interrupt(self) -> None:
        await self._start.terminal.interrupted.wait()
        await self._task.stop(self._start.client, self._session)


async def _message(start: Start) -> dict[str, Any]:
    terminal, words = start.terminal, start.args.prompt
    prompt, piped = " ".join(word for word in words if word != "-"), None
    if "-" in words or not terminal.has_keyboard:
        async with task_group() as group:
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


async def print_failure(terminal: Terminal, error: DusError | RequestFailed) -> None:
    """`task.ended` is always last, even when no task could start."""
    await _print_json(terminal, [TaskEnded(outcome="error", reason=str(error), status=error.status).model_dump()])


async def _print_json(terminal: Terminal, events: list[dict[str, Any]]) -> None:
    await terminal.write(terminal.stdout, "".join(f"{json.dumps(event)}\n" for event in events))
