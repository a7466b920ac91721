"""Assembles a reply from Chat Completions chunks: lenient about their shape, strict about how they end."""

import json
import re
from dataclasses import dataclass, field

from duscode.api import ProviderError, Reply, Sink, Usage
from duscode.http import ServerEvent
from duscode.wires import Assembler, Json, parse_arguments
from duscode_chat.inline import InlineThinking

_FAILED = ("error", "insufficient_system_resource", "abort", "network_error")
_OPENING = re.compile(r'\s*\{\s*(["}]|$)')  # of an object; braces in a string are rarely followed so
_CALL_START, _CALL_ENDS = re.compile("^<(tool_call>|function=)", re.MULTILINE), ("</tool_call>", "</function>")


@dataclass
class _Draft:
    index: int | None
    id: str = ""
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    extra: Json = field(default_factory=dict)

    def arguments(self) -> Json | None:
        return parse_arguments("".join(self.pieces))

    @property
    def whole(self) -> bool:
        return bool(self.pieces) and self.pieces[-1].rstrip().endswith("}") and self.arguments() is not None

    def repeats_as(self, other: "_Draft") -> bool:
        return (self.index, self.name) == (other.index, other.name) and bool(self.arguments())


class ChatAssembler(Assembler):
    def __init__(self, sink: Sink) -> None:
        super().__init__(sink)
        self._drafts: list[_Draft] = []
        self._opaque: Json = {}
        self._done = False
        self._content = InlineThinking(self.say, self._think_inline)

    def add(self, event: ServerEvent) -> bool:
        data = event.data
        if "}\n{" in data or "}\n[DONE]" in data:  # no blank line between the events
            lines = data.split("\n")
            if all(parse_arguments(line) is not None for line in lines[:-1]):
                return any(self.add(ServerEvent(event.name, line)) for line in lines)
        if self.stop and event.name != "error" and _is_cut_trailer(data):
            return False
        return super().add(event)

    def done(self) -> bool:
        self._done = True
        return True

    def take(self, chunk: Json) -> None:
        if usage := chunk.get("usage"):
            self.usage = _usage(usage)
            tools = usage.get("server_tool_use_details") or usage.get("server_tool_use") or {}
            self.searches = tools.get("web_search_requests") or 0
        for choice in chunk.get("choices") or ():
            if choice.get("error"):
                raise self.failure(choice)
            self.stop = choice.get("finish_reason") or self.stop
            # A server that does not stream gives a whole `message`; some that do repeat it at the end.
            whole = None if self.text or self._drafts or self._content.around else choice.get("message")
            self._add_delta(choice.get("delta") or whole or {})

    def _add_delta(self, delta: Json) -> None:
        if name := next((name for name in ("reasoning_content", "reasoning") if delta.get(name)), None):
            self._opaque["thinking_field"] = name
            self.think(delta[name])
        for detail in delta.get("reasoning_details") or ():
            self._add_detail(detail)
        content = delta.get("content") or delta.get("refusal") or []
        for part in [{"text": content}] if isinstance(content, str) else content:
            self._content.add(part.get("text") or "")
            thought = part.get("thinking") or ""
            self.think(thought if isinstance(thought, str) else "".join(p.get("text", "") for p in thought))
        for annotation in delta.get("annotations") or ():
            self.cite(annotation.get("url_citation") or {})
        for fragment in delta.get("tool_calls") or ():
            self._add_fragment(fragment)
        if older_form := delta.get("function_call"):
            self._add_fragment({"function": older_form})

    def _think_inline(self, text: str) -> None:
        if "thinking_field" not in self._opaque:  # some servers give it both ways
            self.think(text)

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
        if not (id or name or piece or "extra_content" in fragment):
            return
        self.count_arguments(piece)
        draft = self._continued(index, id, name, piece)
        if not draft:
            self._drafts.append(draft := _Draft(index))
        draft.id = draft.id or id
        draft.name = name if name.startswith(draft.name) else draft.name + name
        if _OPENING.match(piece) and draft.whole:  # sent again whole, or after a placeholder `{}`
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
        # A second name with arguments of its own, after a call that takes none, is no piece of the first name.
        after_bare_call = piece.startswith("{") and not (draft.pieces or draft.id) and not name.startswith(draft.name)
        return None if draft.whole or after_bare_call else draft

    def reply(self) -> Reply:
        if not self.stop and not self._done:
            raise self.ended_early()
        if self.stop in _FAILED:
            raise ProviderError(f"The provider gave up on the reply ({self.stop}).", "transient")
        if self.stop == "content_filter":
            raise self.filtered(self.stop)
        self._content.end()
        if self._content.around and "thinking_field" not in self._opaque:
            self._opaque["thinking_tags"] = self._content.around
        # A name repeated after its call's end opens a draft that nothing ever fills.
        self._drafts = [
            draft
            for before, draft in zip([None, *self._drafts], self._drafts, strict=False)
            if draft.id or draft.pieces or not (before and before.repeats_as(draft))
        ]
        if all(isinstance(draft.index, int) for draft in self._drafts):
            self._drafts.sort(key=lambda draft: draft.index or 0)
        if any(draft.extra for draft in self._drafts):
            self._opaque["call_extras"] = [draft.extra for draft in self._drafts]
        cut = self.stop == "length"
        calls = [self.call(draft.id, draft.name, "".join(draft.pieces), cut) for draft in self._drafts]
        reply = self.whole(calls, cut, self._opaque)
        if not calls and reply.text.rstrip().endswith(_CALL_ENDS) and _CALL_START.search(reply.text):
            advice = "If that goes on, switch on the server's tool-call parser, or choose another model"
            raise ProviderError(f"A call came as text, not as a tool call, so it did not run. {advice}.", "malformed")
        return reply


def _is_cut_trailer(data: str) -> bool:
    """Half a chunk after the finish reason, with no sign of more of the reply or of an error, costs only the usage."""
    suspect = any(word in data for word in ("err", '"content"', '"tool_calls"'))
    return not suspect and ("[DONE".startswith(data) or (data[:1] == "{" and parse_arguments(data) is None))


def _usage(usage: Json) -> Usage:
    read, written = usage.get("prompt_tokens_details") or {}, usage.get("completion_tokens_details") or {}
    return Usage(
        input=usage.get("prompt_tokens") or 0,
        output=usage.get("completion_tokens") or 0,
        cache_read=read.get("cached_tokens") or usage.get("prompt_cache_hit_tokens") or 0,
        cache_write=read.get("cache_write_tokens") or 0,
        reasoning=written.get("reasoning_tokens") or 0,
    )
