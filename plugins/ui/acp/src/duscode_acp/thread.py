"""One session as an editor holds it: its turns, questions, commands and mode."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import acp
from acp import schema

from duscode.protocol import Client, Json, RequestFailed
from duscode_acp import content
from duscode_acp.updates import Updates, said

_STOP_REASONS = {"stopped": "cancelled", "limit": "max_turn_requests"}
_OTHER = "something-else"


class Thread:
    def __init__(self, editor: acp.Client, client: Client, info: Json) -> None:
        self.id, self.mode = info["session"], _mode(info)
        self.request = partial(client.request, session=self.id)
        self._editor, self._client = editor, client
        self._updates = Updates(Path(info["folder"]), Path(info["root"]))
        self._commands: dict[str, str] = {}
        self._turns: list[asyncio.Future[Json]] = []
        self._asking: dict[str, asyncio.Task[None]] = {}
        self._in_words = ""  # the question that the next prompt answers
        self._cancelled = False

    @property
    def busy(self) -> bool:
        """Whether the running task, if any, is the editor's."""
        return bool(self._turns or self._in_words)

    async def tell(self, updates: Iterable[Any]) -> None:
        for update in updates:
            await self._editor.session_update(session_id=self.id, update=update)

    async def replay(self) -> None:
        """A call that has ended goes as one update."""
        updates, calls = [], dict[str, schema.ToolCallStart]()
        for update in chain.from_iterable(map(self._updates.replayed, await self.request("session/history"))):
            if isinstance(update, schema.ToolCallProgress) and update.tool_call_id in calls:
                call = calls[update.tool_call_id]
                call.title, call.status, call.content = update.title or call.title, update.status, update.content
                continue
            if isinstance(update, schema.ToolCallStart):
                calls[update.tool_call_id] = update
            updates.append(update)
        await self.tell(updates)

    async def _introduce(self, questions: list[Json]) -> None:
        for command in await self.request("command/list"):
            self._commands.setdefault(command["name"].split()[0], command["help"])
        hint = schema.AvailableCommandInput.model_validate({"hint": "arguments, or --help"})
        listed = [schema.AvailableCommand(name=n, description=help, input=hint) for n, help in self._commands.items()]
        await self.tell([schema.AvailableCommandsUpdate(available_commands=listed)])
        for question in questions:
            await self.take(question)

    async def take(self, event: Json) -> None:
        await self.tell(self._updates.live(event))
        match event["type"]:
            case "approval.asked" | "question.asked" if event["id"] not in self._asking:
                self._asking[event["id"]] = asyncio.create_task(self._ask(event))
            case "question.answered":
                self._in_words = "" if self._in_words == event["id"] else self._in_words
                if asking := self._asking.pop(event["id"], None):
                    asking.cancel()
            case "settings.changed" if (mode := _mode(await self.request("session/info"))) != self.mode:
                self.mode = mode
                await self.tell([schema.CurrentModeUpdate(current_mode_id=mode)])
            case "task.ended" if not (await self.request("session/info"))["working"]:
                self._end_turns(event)
            case "acp.opened":
                await self._introduce(event["questions"])
            case "acp.flushed":
                event["done"].set()

    async def prompt(self, message: Json) -> Any:
        """Returns the stop reason, after the last update."""
        self._cancelled = False
        try:
            report = await self._turn(message)
        except RequestFailed:
            if not self._cancelled:
                raise
        except asyncio.CancelledError:
            if self._turns:
                with suppress(RequestFailed):
                    await self.request("session/stop")
            raise
        if self._cancelled:
            return "cancelled"
        if report["outcome"] == "error":
            raise acp.RequestError(-32603, report["reason"])
        return _STOP_REASONS.get(report["outcome"], "end_turn")

    async def cancel(self) -> None:
        self._cancelled = True
        await self.request("session/stop")

    def close(self) -> None:
        self._end_turns({"outcome": "stopped"})
        for asking in self._asking.values():
            asking.cancel()

    async def _turn(self, message: Json) -> Json:
        text = message["text"].strip()
        if text == "/help" and "help" not in self._commands:
            rows = [[f"/{name}", help] for name, help in self._commands.items()]
            await self.tell([said(content.markdown({"view": "table", "columns": ["Command", "Does"], "rows": rows}))])
            return {"outcome": "done"}
        if text.startswith("/") and "".join(text[1:].split()[:1]) in self._commands:
            if not (request := await self._command(text[1:])) or self._cancelled:
                return {"outcome": "done"}
            message = message | {"text": request}
        self._turns.append(turn := asyncio.Future[Json]())
        try:
            question, self._in_words = self._in_words, ""
            if not (question and await self.request("session/answer", id=question, text=text)):
                await self.request("session/send", **message)
        except RequestFailed:
            self._turns.remove(turn)
            raise
        return await turn

    async def _command(self, line: str) -> str:
        """Returns the request that the command wants sent."""
        try:
            output = await self.request("command/run", line=line, data=False)
        except RequestFailed as error:
            output = {"view": {"view": "text", "format": "code", "text": str(error)}}
        self._client.deliver({"type": "acp.flushed", "session": self.id, "done": (flushed := asyncio.Event())})
        await flushed.wait()
        parts = [content.markdown(output["view"])] if output["view"] else []
        parts += [content.fenced(output["draft"])] if output.get("draft") else []
        parts += [f"Open session {output['switch']} from the editor's history."] if output.get("switch") else []
        await self.tell(map(said, parts))
        return str(output.get("send", ""))

    def _end_turns(self, report: Json) -> None:
        while self._turns:
            if not (turn := self._turns.pop()).done():
                turn.set_result(report)

    async def _ask(self, question: Json) -> None:
        option = _OTHER
        if question["options"]:
            try:
                option = await self._choose(question)
            except (acp.RequestError, ConnectionError, ValueError):  # no answer is never an approval
                option = ""
        if option == _OTHER and self._turns and not question["secret"]:
            # ACP's stable part has no field for words, so the turn ends and the next prompt is the answer.
            await self.tell(map(said, [content.literal(question["title"]), *map(content.markdown, question["body"])]))
            self._in_words = question["id"]
            self._end_turns({"outcome": "done"})
            return
        known = option in [one["id"] for one in question["options"]]
        with suppress(RequestFailed):
            await self.request("session/answer", id=question["id"], option=option * known)

    async def _choose(self, question: Json) -> str:
        approval, call = question["type"] == "approval.asked", question["call"] or question["id"]
        await self.tell(self._updates.begin(call, question["title"]))
        shown = content.of_views(question["body"], self._updates.root)
        if question["why"]:
            why = f"Reason: {question['reason'] or '(none given)'}\nAsks because {question['why']}."
            shown.append(content.of_text(content.literal(why)))
        options = [_option(option, approval) for option in question["options"]]
        if question["free_text"] and not approval:
            options.append(schema.PermissionOption(option_id=_OTHER, name="Something else…", kind="reject_once"))
        asked = schema.ToolCallUpdate(tool_call_id=call, title=question["title"], content=shown)
        outcome = (await self._editor.request_permission(session_id=self.id, tool_call=asked, options=options)).outcome
        if not question["call"]:  # no call of ours will end it
            await self.tell([schema.ToolCallProgress(tool_call_id=call, status="completed")])
        return outcome.option_id if isinstance(outcome, schema.AllowedOutcome) else ""


def _option(option: Json, approval: bool) -> schema.PermissionOption:
    kinds: Json = {"approve": "allow_once", "reject": "reject_once"}
    name = option["label"] + f": {option['detail']}" * bool(option["detail"])
    kind = kinds.get(option["id"], "allow_always" if approval else "allow_once")
    return schema.PermissionOption(option_id=option["id"], name=name, kind=kind)


def _mode(info: Json) -> str:
    return str(info["flags"].get("mode", "ask"))
