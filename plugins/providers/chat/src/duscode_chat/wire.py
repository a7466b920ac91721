"""Chat Completions requests, in each vendor's dialect, and the list of models."""

import json
from urllib.parse import urlsplit

from duscode.api import Image, Model, Request, Sink
from duscode.providers import ASSUMED_WINDOW, DEPTHS
from duscode.turns import History, Turn, data_url
from duscode.wires import Json, Post, Wire
from duscode_chat import local
from duscode_chat.stream import ChatAssembler

_CACHED = {"cache_control": {"type": "ephemeral"}}


class ChatWire(Wire):
    def assembler(self, sink: Sink) -> ChatAssembler:
        return ChatAssembler(sink)

    def post(self, request: Request, history: History, assembler: ChatAssembler) -> Post:
        vendor, model = self.endpoint.vendor.name, request.model
        head: Json = {"model": model.name, "stream": True, "stream_options": {"include_usage": True}}
        if request.max_output:
            # OpenAI's reasoning models, as on Azure, refuse the older name; Ollama reads no other.
            newer = not self.endpoint.local and model.name.startswith(("gpt-5", "gpt-6", "o1", "o3", "o4"))
            head["max_completion_tokens" if newer else "max_tokens"] = request.max_output
        if request.reasoning and vendor == "openrouter":
            head["reasoning"] = {"effort": request.reasoning}
        elif request.reasoning == "none" and vendor == "deepseek":
            head["thinking"] = {"type": "disabled"}
        elif request.reasoning:
            head["reasoning_effort"] = request.reasoning
        tools: list[Json] = [{"type": "function", "function": vars(tool)} for tool in self.tools(request)]
        if self.searches(request) and vendor == "openrouter":
            tools.append({"type": "openrouter:web_search"})
        if tools:
            head["tools"] = tools
        system = {"role": "system", "content": request.system}
        head["messages"] = [_marked(system) if self._marks_cache(model) else system] if request.system else []
        return Post("/chat/completions", history.body(request, head, "messages"))

    def _marks_cache(self, model: Model) -> bool:
        return self.endpoint.vendor.name == "openrouter" and "anthropic/" in model.name

    def encode(self, turn: Turn, model: Model) -> list[Json]:
        messages = [self._assistant(turn)] if turn.reply else []
        for call, result in zip(turn.calls, turn.results, strict=True):
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result.text})
        images = [image for result in turn.results for image in result.images]  # a tool message cannot hold them
        if turn.texts or images:
            messages.append(_user(turn.text or "The images from those calls:", images + turn.images))
        if turn.recent and self._marks_cache(model):
            messages[-1] = _marked(messages[-1])
        return messages

    def _assistant(self, turn: Turn) -> Json:
        assert turn.reply
        opaque = turn.opaque
        message: Json = {"role": "assistant", "content": turn.reply.text}
        if "reasoning_details" in opaque:
            message["reasoning_details"] = opaque["reasoning_details"]
        if field := opaque.get("thinking_field"):
            message[field] = turn.reply.thinking
        if tags := opaque.get("thinking_tags"):
            message["content"] = turn.reply.thinking.join(tags) + turn.reply.text
        if self.endpoint.vendor.name == "deepseek":  # it wants the field on every reply, whoever wrote that
            message.setdefault("reasoning_content", "")
        extras: list[Json] = opaque.get("call_extras") or [{}] * len(turn.calls)
        calls = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": json.dumps(call.args, ensure_ascii=False)},
            }
            | extra
            for call, extra in zip(turn.calls, extras, strict=True)
        ]
        return message | {"tool_calls": calls} if calls else message

    async def page(self, cursor: str) -> tuple[list[Model], str]:
        listed = await self.fetch(self.url(f"/models{cursor}"))
        rows, links = (listed, {}) if isinstance(listed, list) else (listed["data"], listed.get("links") or {})
        models = [self._model(row) for row in rows if _can_chat(row)]
        if self.endpoint.local:
            await local.order_and_measure(self, models)
        query = urlsplit(links.get("next") or "").query  # only this, so that the key cannot be led to another host
        return models, query and f"?{query}"

    def _model(self, row: Json) -> Model:
        ceiling = row.get("max_output_tokens") or (row.get("top_provider") or {}).get("max_completion_tokens")
        model = Model(self.endpoint.name, row["id"], local.listed_window(row) or ASSUMED_WINDOW, ceiling)
        reasoning = row.get("reasoning") if isinstance(row.get("reasoning"), dict) else {}
        if levels := (reasoning or {}).get("supported_efforts") or (row.get("effort") or {}).get("supported_levels"):
            optional = not (reasoning or {}).get("mandatory")
            model.depths = [depth for depth in DEPTHS if (optional if depth == "none" else depth in levels)]
        return model

    async def find_server(self, model: str) -> None:
        if self.endpoint.vendor.name != "custom":
            await super().find_server(model)
        self.endpoint.base = await local.find(self.session, model)

    async def inspect(self, model: Model) -> None:
        await local.inspect(self, model)


def _can_chat(row: Json) -> bool:
    takes_tools = "tools" in (row.get("supported_parameters") or ["tools"])
    return takes_tools and not any(word in row["id"].lower() for word in ("embed", "rerank", "whisper"))


def _user(text: str, images: list[Image]) -> Json:
    parts = [{"type": "image_url", "image_url": {"url": data_url(image)}} for image in images]
    return {"role": "user", "content": [{"type": "text", "text": text}, *parts] if parts else text}


def _marked(message: Json) -> Json:
    """With a cache breakpoint, which only a part of the content can carry."""
    content = message["content"]
    first, *rest = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return message | {"content": [first | _CACHED, *rest]} if content else message
