"""Assembles a reply from Messages events."""

import json
from collections import defaultdict

from duscode.api import ProviderError, Reply, Sink, Usage
from duscode.wires import Assembler, Json, parse_arguments

_CUT = ("max_tokens", "model_context_window_exceeded", "pause_turn")
_FIELDS = {"text_delta": "text", "thinking_delta": "thinking", "signature_delta": "signature"}


class _Block:
    def __init__(self, start: Json) -> None:
        self.start, self.type = start, start["type"]
        self.pieces: dict[str, list[str]] = defaultdict(list)

    @property
    def arguments(self) -> str:
        given = self.start.get("input")
        return "".join(self.pieces["partial_json"]) or (json.dumps(given) if given else "")

    def whole(self) -> Json:
        streamed = {key: self.pieces[key] for key in _FIELDS.values() if self.pieces[key]}
        block = self.start | {key: (self.start.get(key) or "") + "".join(rest) for key, rest in streamed.items()}
        return block | {"input": parse_arguments(self.arguments) or {}} if self.type.endswith("tool_use") else block


class MessagesAssembler(Assembler):
    def __init__(self, sink: Sink) -> None:
        super().__init__(sink)
        self.prefix = 0  # the checksum of the request that this answers
        self._blocks: list[_Block] = []
        self._by_index: dict[int, _Block] = {}
        self._counts: Json = {}
        self._ended = False

    def take(self, chunk: Json) -> bool:
        match chunk.get("type"):
            case "message_start":
                self._counts, self._ended, self.stop = {}, False, ""
                self._count(chunk["message"].get("usage"))
            case "content_block_start":
                self._by_index[chunk["index"]] = self._open(chunk["content_block"])
            case "content_block_delta":
                self._add_delta(self._by_index[chunk["index"]], chunk["delta"])
            case "message_delta":
                self.stop = chunk["delta"].get("stop_reason") or self.stop
                self._count(chunk.get("usage"))
            case "message_stop":
                self._ended = True
            case "message":  # a server that does not stream
                for block in chunk["content"]:
                    self._open(block)
                self.stop, self._ended = chunk["stop_reason"], True
                self._count(chunk.get("usage"))
        return self._ended

    def _open(self, start: Json) -> _Block:
        self._blocks.append(block := _Block(start))
        self.say(start.get("text"))
        self.think(start.get("thinking"))
        self.searches += block.type == "web_search_tool_result" and isinstance(start.get("content"), list)
        return block

    def _add_delta(self, block: _Block, delta: Json) -> None:
        kind = delta["type"]
        if field := _FIELDS.get(kind) or (kind == "input_json_delta" and "partial_json"):
            block.pieces[field].append("" + delta[field])
            self.count_arguments(delta.get("partial_json") or "")
            self.say(delta.get("text"))
            self.think(delta.get("thinking"))
        elif kind == "citations_delta":
            block.start["citations"] = [*(block.start.get("citations") or ()), delta["citation"]]
            self.cite(delta["citation"])

    def _count(self, usage: Json | None) -> None:
        """Later counts replace earlier ones. The input count leaves out what was cached."""
        counts = self._counts = self._counts | {key: value for key, value in (usage or {}).items() if value is not None}
        read, written = counts.get("cache_read_input_tokens", 0), counts.get("cache_creation_input_tokens", 0)
        self.usage = Usage(
            input=counts.get("input_tokens", 0) + read + written,
            output=counts.get("output_tokens", 0),
            cache_read=read,
            cache_write=written,
            reasoning=counts.get("output_tokens_details", {}).get("thinking_tokens") or 0,
        )

    def continues(self) -> bool:
        paused = self._ended and self.stop == "pause_turn"
        self._ended &= not paused
        return paused

    def content(self) -> list[Json]:
        """The blocks as the API takes them back: no empty text, and no thinking that was cut before its signature."""
        blocks = [block.whole() for block in self._blocks]
        needs = {"text": "text", "thinking": "signature"}
        return [block for block in blocks if block["type"] not in needs or block.get(needs[block["type"]])]

    def reply(self) -> Reply:
        if not self.stop or not (self._ended or self.stop == "pause_turn"):
            raise self.ended_early()
        if self.stop == "refusal":
            raise self.filtered(self.stop)
        if self.stop == "schema_enforcement_failed":
            raise ProviderError("The arguments of a call did not fit its tool's schema.", "malformed")
        cut, drafts = self.stop in _CUT, [block for block in self._blocks if block.type == "tool_use"]
        calls = [
            self.call(d.start.get("id") or "", d.start.get("name") or "", d.arguments, cut and d is self._blocks[-1])
            for d in drafts
        ]
        blocks = self.content()
        if all(block["type"] in ("text", "tool_use") and not block.get("citations") for block in blocks):
            return self.whole(calls, cut, {})
        # The calls hold their own arguments, which may be whole files.
        kept = [{k: v for k, v in b.items() if k != "input"} if b["type"] == "tool_use" else b for b in blocks]
        return self.whole(calls, cut, {"blocks": kept, "prefix": self.prefix})
