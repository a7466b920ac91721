"""Assembles a reply from generateContent chunks. The stream has no last event: it ends after a finish reason."""

import json
from itertools import groupby

from duscode.api import ProviderError, Reply, Sink, ToolCall, Usage
from duscode.wires import Assembler, Json

_CUT = ("MAX_TOKENS", "CONTINUATION")
_BAD_CALL = ("MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL", "TOO_MANY_TOOL_CALLS", "MALFORMED_RESPONSE")


class GeminiAssembler(Assembler):
    def __init__(self, sink: Sink) -> None:
        super().__init__(sink)
        self.continuation = ""
        self._parts: list[Json] = []
        self._calls: list[ToolCall] = []
        self._why = ""

    def take(self, chunk: Json) -> None:
        if usage := chunk.get("usageMetadata"):
            self.usage = _usage(usage)
        if blocked := (chunk.get("promptFeedback") or {}).get("blockReason"):
            raise self.filtered(blocked)
        for candidate in (chunk.get("candidates") or [])[:1]:
            for part in (candidate.get("content") or {}).get("parts") or ():
                self._add_part(part)
            if candidate.get("finishReason"):
                self.stop, self._why = candidate["finishReason"], candidate.get("finishMessage") or ""
                self.continuation = candidate.get("continuationToken") or ""
            grounding = candidate.get("groundingMetadata") or {}
            self.searches = len(grounding.get("webSearchQueries") or ()) or self.searches
            for source in grounding.get("groundingChunks") or ():
                self.cite(source.get("web") or {})

    def _add_part(self, part: Json) -> None:
        (self.think if part.get("thought") else self.say)(part.get("text"))
        if call := part.get("functionCall"):
            self.count_arguments(json.dumps(call, ensure_ascii=False))
            self._calls.append(ToolCall(id=call.get("id") or "", name=call["name"], args=call.get("args") or {}))
        # Summaries of thoughts are for the user. Only a signature carries the reasoning itself.
        if part.get("thoughtSignature") or not (part.get("thought") or part == {"text": ""}):
            self._parts.append(part)

    def continues(self) -> bool:
        paused = self.stop == "CONTINUATION" and bool(self.continuation)
        self.stop = "" if paused else self.stop
        return paused

    def reply(self) -> Reply:
        if not self.stop:
            raise self.ended_early()
        if self.stop in _BAD_CALL:
            raise ProviderError(f"The call could not be read ({self.stop}). {self._why[:200]}".strip(), "malformed")
        if self.stop == "MISSING_THOUGHT_SIGNATURE":
            raise ProviderError("The provider misses the signature of earlier reasoning.", "opaque")
        if self.stop in ("OTHER", "FINISH_REASON_UNSPECIFIED"):
            raise ProviderError(f"The provider gave up on the reply ({self.stop}).", "transient")
        if self.stop not in ("STOP", *_CUT):
            raise self.filtered(self.stop)
        parts: list[Json] = []
        for plain, run in groupby(self._parts, lambda part: part.keys() == {"text"}):  # a signed part stays apart
            alike = list(run)
            parts += [{"text": "".join(part["text"] for part in alike)}] if plain else alike
        return self.whole(self._calls, self.stop in _CUT, {"parts": parts})


def _usage(usage: Json) -> Usage:
    thoughts = usage.get("thoughtsTokenCount") or 0
    return Usage(
        input=(usage.get("promptTokenCount") or 0) + (usage.get("toolUsePromptTokenCount") or 0),
        output=(usage.get("candidatesTokenCount") or 0) + thoughts,
        cache_read=usage.get("cachedContentTokenCount") or 0,
        reasoning=thoughts,
    )
