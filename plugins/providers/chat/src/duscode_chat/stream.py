"""Assembles a reply from Chat Completions chunks: lenient about their shape, strict about how they end."""

import json
from dataclasses import dataclass, field
from typing import Any

from duscode.api import ProviderError, Reply, Sink, ToolCall, Usage
from duscode.http import ServerEvent
from duscode.http_errors import failure

Json = dict[str, Any]
_FAILED = ("error", "insufficient_system_resource", "abort", "network_error")


@dataclass
class _Draft:
    index: int | None
    id: str = ""
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    extra: Json = field(default_factory=dict)

    def arguments(self) -> Json | None:
        """None unless they are one whole JSON object."""
        try:
            value = json.loads("".join(self.pieces), strict=False)
            value = json.loads(value, strict=False) if isinstance(value, str) else value  # encoded twice
        except (ValueError, RecursionError):
            return None
        return {} if value is None else value if isinstance(value, dict) else None

    @property
    def whole(self) -> bool:
        return bool(self.pieces) and self.pieces[-1].rstrip().endswith("}") and self.arguments() is not None


class Assembler:
    def __init__(self, sink: Sink) -> None:
        self._sink = sink
        self._text: list[str] = []
        self._thinking: list[str] = []
        self._drafts: list[_Draft] = []
        self._opaque: Json = {}
        self._usage: Usage | None = None
        self._finish, self._done = "", False

    def add(self, event: ServerEvent) -> bool:
        """True once the stream has said that it is over."""
        if event.data.strip() == "[DONE]":
            self._done = True
            return True
        try:
            chunk = json.loads(event.data, strict=False)
        except ValueError:
            chunk = event.data
        if event.name == "error" or (
            isinstance(chunk, dict) and (chunk.get("error") or chunk.get("object") == "error")
        ):
            raise failure(200, chunk)
        if event.name not in ("ping", "keepalive", "heartbeat"):
            try:
                self._add_chunk(chunk)
            except (AttributeError, TypeError, ValueError) as error:
                raise ProviderError(f"The server sent a broken chunk: {event.data[:200]}", "transient") from error
        return False

    def _add_chunk(self, chunk: Json) -> None:
        if usage := chunk.get("usage"):
            self._usage = _usage(usage)
        for choice in chunk.get("choices") or ():
            if choice.get("error"):
                raise failure(200, choice)
            self._finish = choice.get("finish_reason") or self._finish
            # A server that does not stream gives a whole `message`; some that do repeat it at the end.
            whole = None if self._text or self._drafts else choice.get("message")
            self._add_delta(choice.get("delta") or whole or {})

    def _add_delta(self, delta: Json) -> None:
        if name := next((name for name in ("reasoning_content", "reasoning") if delta.get(name)), None):
            self._opaque["thinking_field"] = name
            self._think(delta[name])
        for detail in delta.get("reasoning_details") or ():
            self._add_detail(detail)
        content = delta.get("content") or delta.get("refusal") or []
        for part in [{"text": content}] if isinstance(content, str) else content:
            if text := part.get("text"):
                self._text.append(text)
                self._sink("text", text)
            thought = part.get("thinking") or ""
            self._think(thought if isinstance(thought, str) else "".join(p.get("text", "") for p in thought))
        for fragment in delta.get("tool_calls") or ():
            self._add_fragment(fragment)
        if older_form := delta.get("function_call"):
            self._add_fragment({"function": older_form})

    def _think(self, text: str) -> None:
        if text:
            self._thinking.append(text)
            self._sink("thinking", text)

    def _add_detail(self, detail: Json) -> None:
        details = self._opaque.setdefault("reasoning_details", [])
        same = details and all(details[-1].get(key) == detail.get(key) for key in ("index", "type"))
        if not same or "data" in detail:
            details.append(dict(detail))
            return
        for key, value in detail.items():
            if value:
                details[-1][key] = (details[-1].get(key) or "") + value if key in ("text", "summary") else value

    def _add_fragment(self, fragment: Json) -> None:
        function = fragment.get("function") or {}
        index, id, name = fragment.get("index"), str(fragment.get("id") or ""), function.get("name") or ""
        arguments = function.get("arguments")
        piece = arguments if isinstance(arguments, str) else "" if arguments is None else json.dumps(arguments)
        draft = self._continued(index, id, name, piece)
        if not draft:
            self._drafts.append(draft := _Draft(index))
        draft.id = draft.id or id
        draft.name = name if name.startswith(draft.name) else draft.name + name
        if piece.lstrip().startswith("{") and draft.whole:  # sent again whole, or after a placeholder `{}`
            draft.pieces.clear()
        draft.pieces += [piece] if piece else []
        if "extra_content" in fragment:
            draft.extra["extra_content"] = fragment["extra_content"]

    def _continued(self, index: int | None, id: str, name: str, piece: str) -> _Draft | None:
        """The call that a fragment belongs to; None when it starts one. Servers omit or reuse both index and id."""
        placed = [draft for draft in reversed(self._drafts) if index is None or draft.index in (index, None)]
        draft = next((draft for draft in placed if id and draft.id == id), None) or next(iter(placed), None)
        if not draft:  # some servers number each fragment anew
            last = self._drafts[-1] if self._drafts else None
            return last if last and not name and id in ("", last.id) and not last.whole else None
        if not (name and draft.name):
            return None if id and draft.id not in ("", id) and (draft.whole or not piece) else draft
        if id and draft.id:
            differs = piece and draft.whole and draft.arguments() not in ({}, _Draft(0, pieces=[piece]).arguments())
            return None if id != draft.id or differs else draft
        return None if draft.whole else draft

    def reply(self) -> Reply:
        if not self._finish and not self._done:
            raise ProviderError("The reply was cut off: the stream ended early.", "transient", usage=self._usage)
        if self._finish in _FAILED:
            raise ProviderError(f"The provider gave up on the reply ({self._finish}).", "transient", usage=self._usage)
        if self._finish == "content_filter":
            raise ProviderError("The provider's content filter cut the reply. Reword the request.", usage=self._usage)
        if any(draft.extra for draft in self._drafts):
            self._opaque["call_extras"] = [draft.extra for draft in self._drafts]
        return Reply(
            text="".join(self._text),
            thinking="".join(self._thinking),
            calls=[self._call(draft) for draft in self._drafts],
            usage=self._usage or Usage(),
            stop=self._finish,
            cut=self._finish == "length",
            opaque=self._opaque,
        )

    def _call(self, draft: _Draft) -> ToolCall:
        cut = self._finish == "length"
        arguments = draft.arguments() if cut or "".join(draft.pieces).strip() else {}
        if arguments is not None and draft.name:
            return ToolCall(id=draft.id, name=draft.name, args=arguments)
        if cut:
            problem = f"The output limit cut the call of {draft.name} short; it needs smaller pieces."
        elif draft.name:
            problem = f"The arguments of {draft.name} are not one JSON object: {''.join(draft.pieces)[:200]}"
        else:
            problem = "A call names no tool."
        raise ProviderError(problem, "malformed", usage=self._usage)


def _usage(usage: Json) -> Usage:
    read, written = usage.get("prompt_tokens_details") or {}, usage.get("completion_tokens_details") or {}
    return Usage(
        input=usage.get("prompt_tokens") or 0,
        output=usage.get("completion_tokens") or 0,
        cache_read=read.get("cached_tokens") or usage.get("prompt_cache_hit_tokens") or 0,
        cache_write=read.get("cache_write_tokens") or 0,
        reasoning=written.get("reasoning_tokens") or 0,
    )
