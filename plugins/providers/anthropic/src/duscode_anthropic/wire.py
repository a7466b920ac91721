"""Messages requests, with their cache marks and thinking, and the list of models."""

import re
from urllib.parse import quote

from duscode.api import Image, Model, Request, Sink
from duscode.providers import ASSUMED_WINDOW, DEPTHS
from duscode.turns import History, Turn
from duscode.wires import Json, Post, Wire
from duscode_anthropic.stream import MessagesAssembler

API_VERSION = "2026-10-21"
_USUAL_OUTPUT, _MOST_OUTPUT = 32_000, 64_000  # the API demands a cap, and counts it against the window
_CACHED = {"cache_control": {"type": "ephemeral"}}
_THINKING = ("thinking", "redacted_thinking")
_BUDGETS = {"minimal": 1024, "low": 2048, "medium": 8192, "high": 16_000, "xhigh": 24_000, "max": 48_000}
_LEAST_BUDGET = 1024
_TAKES_BUDGET = r"claude-3|claude-[a-z]+-4(-[0-5])?(-\d{8}|$)"
_BEFORE_5 = r"claude-3|claude-[a-z]+-4"
_UNBOUND = r"claude-3|claude-[a-z]+-(4|5(-\d{8})?$)"  # their thinking stays valid when the prefix changes
_OFF_BETWEEN_TOOLS = r"claude-sonnet-(5-\d\b|[6-9])"


class MessagesWire(Wire):
    live_turns = 2  # the cache looks back 20 blocks from a mark, and one turn of parallel calls may have more

    def root(self) -> str:
        return super().root().removesuffix("/v1") + "/v1"

    def key_headers(self, key: str) -> dict[str, str]:
        return {"anthropic-version": API_VERSION} | ({"x-api-key": key} if key else {})

    def assembler(self, sink: Sink) -> MessagesAssembler:
        return MessagesAssembler(sink)

    def post(self, request: Request, history: History, assembler: MessagesAssembler) -> Post:
        model = request.model
        cap = request.max_output or min(model.ceiling or _USUAL_OUTPUT, _MOST_OUTPUT, model.window // 2)
        tools: list[Json] = [
            {"name": tool.name, "description": tool.description, "input_schema": _object(tool.parameters)}
            for tool in self.tools(request, "web_search")
        ]
        tools += [{"type": "web_search_20250305", "name": "web_search"}] * self.searches(request)
        fixed: Json = {"tools": tools} if tools else {}
        if request.system:
            fixed["system"] = [
                {"type": "text", "text": request.system} | (_CACHED if request.purpose == "step" else {})
            ]
        head = {"model": model.name, "stream": True, "max_tokens": cap, **_thinking(request, cap), **fixed}
        paused = [{"role": "assistant", "content": assembler.content()}] if assembler.earlier else []
        body = history.body(request, head, "messages", fixed, paused)
        assembler.prefix = history.prefix
        return Post("/messages", body)

    def encode(self, turn: Turn, model: Model) -> list[Json]:
        content: list[Json] = [
            {"type": "tool_result", "tool_use_id": call.id}
            | {"content": _blocks(result.text, result.images) if result.images else result.text or "(no output)"}
            | ({} if result.status == "ok" else {"is_error": True})
            for call, result in zip(turn.calls, turn.results, strict=True)
        ]
        content += _blocks(turn.text, turn.images)
        if content and turn.recent:
            content[-1] = content[-1] | _CACHED
        roles = {"assistant": _assistant(turn, model), "user": content}
        return [{"role": role, "content": blocks} for role, blocks in roles.items() if blocks]

    async def page(self, cursor: str) -> tuple[list[Model], str]:
        listed = await self.fetch(self.url("/models?limit=1000" + (cursor and f"&after_id={quote(cursor)}")))
        models = [self._model(row) for row in listed["data"] if row.get("lifecycle") != "retired"]
        return models, listed["last_id"] if listed.get("has_more") else ""

    def _model(self, row: Json) -> Model:
        model = Model(self.endpoint.name, row["id"], row.get("max_input_tokens") or ASSUMED_WINDOW)
        model.ceiling = row.get("max_tokens") or None
        can = row.get("capabilities") or {}
        kinds, efforts = _supported((can.get("thinking") or {}).get("types")), _supported(can.get("effort"))
        if "adaptive" in kinds and efforts:
            optional = bool(kinds & {"disabled", "between_tools"} or re.search(_BEFORE_5, model.name))
            model.depths = [depth for depth in DEPTHS if (optional if depth == "none" else depth in efforts)]
        return model


def _supported(capabilities: Json | None) -> set[str]:
    return {name for name, value in (capabilities or {}).items() if isinstance(value, dict) and value.get("supported")}


def _thinking(request: Request, cap: int) -> Json:
    name, depth = request.model.name, request.reasoning
    if depth is None and (not request.model.depths or re.search(_BEFORE_5, name)):
        return {}
    if depth == "none":
        kind = "between_tools" if re.search(_OFF_BETWEEN_TOOLS, name) else "disabled"
        return {} if re.search(_BEFORE_5, name) else {"thinking": {"type": kind}}
    if depth and (re.search(_TAKES_BUDGET, name) or "claude" not in name):
        budget = min(_BUDGETS[depth], cap * 3 // 4)
        return {"thinking": {"type": "enabled", "budget_tokens": budget}} if budget >= _LEAST_BUDGET else {}
    effort = {"output_config": {"effort": "low" if depth == "minimal" else depth}} if depth else {}
    return {"thinking": {"type": "adaptive", "display": "summarized"}, **effort}  # without `display` it comes empty


def _assistant(turn: Turn, model: Model) -> list[Json]:
    calls = [{"type": "tool_use", "id": call.id, "name": call.name, "input": call.args} for call in turn.calls]
    if "blocks" not in turn.opaque:
        return _blocks(turn.reply.text if turn.reply else "", []) + calls
    # Newer models bind thinking to all that stood before it, and refuse it after a summary or a new prompt.
    valid = turn.opaque["prefix"] == turn.prefix or re.search(_UNBOUND, model.name)
    blocks = [block for block in turn.opaque["blocks"] if valid or block["type"] not in _THINKING]
    return [block | calls.pop(0) if block["type"] == "tool_use" else block for block in blocks]


def _blocks(text: str, images: list[Image]) -> list[Json]:
    """The API refuses a blank text block."""
    blocks: list[Json] = [{"type": "text", "text": text}] if text.strip() else []
    return blocks + [{"type": "image", "source": {"type": "base64", **vars(image)}} for image in images]


def _object(schema: Json) -> Json:
    """The root must be a plain object. The tool itself still checks what is left out here."""
    return {key: value for key, value in schema.items() if key not in ("oneOf", "anyOf", "allOf")} | {"type": "object"}
