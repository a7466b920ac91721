"""Assembles a reply from Responses events."""

from duscode.api import ProviderError, Reply, Sink, Usage
from duscode.wires import Assembler, Json

_ENDINGS = ("response.completed", "response.incomplete", "response.failed")


class ResponsesAssembler(Assembler):
    def __init__(self, sink: Sink) -> None:
        super().__init__(sink)
        self._items: list[Json] = []
        self._open_calls = 0

    def take(self, chunk: Json) -> bool:
        match chunk.get("type"):
            case "response.output_text.delta" | "response.refusal.delta":
                self.say(chunk["delta"])
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                self.think(chunk["delta"])
            case "response.reasoning_summary_part.added" if self.thinking:
                self.think("\n\n")
            case "response.function_call_arguments.delta":
                self.count_arguments(chunk.get("delta") or "")
            case "response.output_item.added":
                self._open_calls += chunk["item"]["type"] == "function_call"
            case "response.output_item.done":  # the copy in `.added` may be partial
                self._open_calls -= chunk["item"]["type"] == "function_call"
                self._items.append(chunk["item"])
            case ending if ending in _ENDINGS:
                self._end(chunk["response"], ending.removeprefix("response."))
            case None if chunk.get("object") == "response":  # a server that does not stream
                self._end(chunk, chunk["status"])
        return bool(self.stop)

    def _end(self, response: Json, status: str) -> None:
        if usage := response.get("usage"):
            self.usage = _usage(usage)
        if status == "failed" or response.get("error"):
            raise self.failure({"error": response.get("error") or "the response failed"})
        self.stop = (response.get("incomplete_details") or {}).get("reason") or status
        if len(output := response.get("output") or []) > len(self._items):
            self._items, self._open_calls = output, 0
        streamed_text, streamed_thinking = bool(self.text), bool(self.thinking)
        for item in self._items:
            self.searches += item["type"] == "web_search_call"
            parts = [*(item.get("summary") or ()), *(item.get("content") or ())]
            for part in parts if item["type"] in ("message", "reasoning") else ():
                if item["type"] == "message" and not streamed_text:
                    self.say(part.get("text") or part.get("refusal"))
                elif item["type"] == "reasoning" and not streamed_thinking:
                    self.think(part.get("text"))
                for annotation in part.get("annotations") or ():
                    self.cite(annotation)

    def reply(self) -> Reply:
        if not self.stop:
            raise self.ended_early()
        if self.stop == "content_filter":
            raise self.filtered(self.stop)
        cut = self.stop != "completed"
        drafts = [item for item in self._items if item["type"] == "function_call"]
        if self._open_calls > 0 or any(draft.get("status") == "incomplete" for draft in drafts):
            raise ProviderError("The output limit cut a call short; it needs smaller pieces.", "malformed")
        calls = [self.call(d.get("call_id") or "", d.get("name") or "", d.get("arguments") or "", cut) for d in drafts]
        items = list(self._items)
        while items and items[-1]["type"] == "reasoning":  # refused without the item that it led to
            items.pop()
        # With nothing stored, an id whose encrypted reasoning is missing could not be looked up.
        lost = any(
            item["type"] == "reasoning" and not (item.get("encrypted_content") or item.get("content")) for item in items
        )
        silent = bool(self.text) and not any(item["type"] == "message" for item in items)
        return self.whole(calls, cut, {} if lost or silent else {"items": items})


def _usage(usage: Json) -> Usage:
    read, written = usage.get("input_tokens_details") or {}, usage.get("output_tokens_details") or {}
    return Usage(
        input=usage.get("input_tokens") or 0,
        output=usage.get("output_tokens") or 0,
        cache_read=read.get("cached_tokens") or 0,
        cache_write=read.get("cache_write_tokens") or 0,
        reasoning=written.get("reasoning_tokens") or 0,
    )
