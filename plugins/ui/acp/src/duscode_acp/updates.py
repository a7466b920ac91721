"""One session's events, as ACP's session updates."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from acp import schema

from duscode.protocol import Json
from duscode_acp import content

_KINDS: dict[str, Any] = {
    **dict.fromkeys(("read_file", "load_skill", "recall_session"), "read"),
    **dict.fromkeys(("write_file", "edit_file", "apply_patch"), "edit"),
    **dict.fromkeys(("glob", "grep", "find_symbol", "references", "related_files", "impact"), "search"),
    **dict.fromkeys(("web_fetch", "web_search", "browser"), "fetch"),
    "bash": "execute",
    "plan": "think",
}
_PLAN_STATES: dict[str, Any] = {"active": "in_progress", "done": "completed"}
_LIVE_OUTPUT, _LIVE_SECONDS = 4000, 0.1  # an update replaces the output so far, so only its end is sent, and seldom


def said(text: str) -> schema.AgentMessageChunk:
    """A paragraph of Dus's own, apart from the model's words."""
    return schema.AgentMessageChunk(content=schema.TextContentBlock(text=f"\n\n{text}\n\n"))


class Updates:
    def __init__(self, folder: Path, root: Path) -> None:
        self._folder, self.root = folder, root
        self._window = 0
        self._output: dict[str, str] = {}  # of each call that has begun and not ended
        self._output_sent = 0.0

    def replayed(self, event: Json) -> Iterator[Any]:
        if event["type"] == "message.added":
            yield schema.UserMessageChunk(content=schema.TextContentBlock(text=event["text"]))
        elif event["type"] == "step.ended":
            for part in filter(event.get, ("thinking", "text")):
                yield from self.live({"type": f"{part}.streamed", "text": event[part]})
        yield from self.live(event)

    def live(self, event: Json) -> Iterator[Any]:
        match event:
            case {"type": "text.streamed"}:
                yield schema.AgentMessageChunk(content=schema.TextContentBlock(text=event["text"]))
            case {"type": "thinking.streamed"}:
                yield schema.AgentThoughtChunk(content=schema.TextContentBlock(text=event["text"]))
            case {"type": "model.chosen"}:
                self._window = event["window"]
            case {"type": "step.ended"}:
                for call in event["calls"]:
                    yield from self.begin(call["id"], call["name"], call["args"])
                if self._window and event["context"]:
                    yield schema.UsageUpdate(used=event["context"], size=self._window)
            case {"type": "call.started"}:
                yield from self.begin(event["call"], event["name"])
                yield schema.ToolCallProgress(tool_call_id=event["call"], title=_title(event), status="in_progress")
            case {"type": "call.streamed"} if event["call"] in self._output:
                text = self._output[event["call"]] = (self._output[event["call"]] + event["text"])[-_LIVE_OUTPUT:]
                if time.monotonic() - self._output_sent > _LIVE_SECONDS:
                    self._output_sent = time.monotonic()
                    yield schema.ToolCallProgress(tool_call_id=event["call"], content=_output(text))
            case {"type": "call.ended"}:
                yield from self.begin(event["call"], event["name"])
                del self._output[event["call"]]
                shown = content.edits(event["diff"], self.root) or _output(event["text"])
                status: Any = "completed" if event["status"] == "ok" else "failed"
                yield schema.ToolCallProgress(
                    tool_call_id=event["call"], title=_title(event), status=status, content=shown
                )
            case {"type": "view.shown", "key": "plan", "view": {"items": items}}:
                yield schema.AgentPlanUpdate(entries=[_step(state, text) for state, text in items])
            case {"type": "view.shown"}:
                yield said(content.markdown(event["view"]))
            case {"type": "notice.given"}:
                yield said(content.literal(event["text"]))
            case {"type": "request.retried"}:
                yield said(content.literal(f"{event['reason']} Trying again in {event['wait']:g} s."))
            case {"type": "messages.returned"}:
                yield from (said(f"Not delivered:\n{content.fenced(text)}") for text in event["texts"])
            case {"type": "task.ended"}:
                if event["outcome"] == "limit":
                    yield said(content.literal(event["reason"]))
                if event["files"]:
                    yield said(f"Changed {len(event['files'])} file(s): **{event['verdict']}**.")

    def begin(self, call: str, name: str, args: Json | None = None) -> Iterator[schema.ToolCallStart]:
        """Nothing, if the editor knows the call already."""
        if call not in self._output:
            self._output[call] = ""
            path = (args or {}).get("path")
            places = [schema.ToolCallLocation(path=str(self._folder / path))] if isinstance(path, str) else None
            kind = _KINDS.get(name, "other")
            yield schema.ToolCallStart(
                tool_call_id=call, title=name, kind=kind, status="pending", locations=places, raw_input=args
            )


def _step(state: str, text: str) -> schema.PlanEntry:
    return schema.PlanEntry(content=text, priority="medium", status=_PLAN_STATES.get(state, "pending"))


def _title(event: Json) -> str:
    return f"{event['name']} {event['title']}".strip()


def _output(text: str) -> list[Any]:
    return [content.of_text(content.fenced(text))] if text.strip() else []
