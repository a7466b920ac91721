"""Responses requests, which store nothing with the provider, and the list of models."""

import json
import re
from urllib.parse import quote

from duscode.api import Image, Model, Request, Sink
from duscode.providers import ASSUMED_WINDOW
from duscode.turns import History, Turn, data_url
from duscode.wires import Json, Post, Wire
from duscode_responses.stream import ResponsesAssembler

_LEAST_OUTPUT = 16
_NOT_FOR_CHAT = (
    r"embed|whisper|tts|dall-e|image|imagine|audio|realtime|transcribe|moderation|sora|davinci|babbage|search|instruct$"
)


class ResponsesWire(Wire):
    def assembler(self, sink: Sink) -> ResponsesAssembler:
        return ResponsesAssembler(sink)

    def post(self, request: Request, history: History, assembler: ResponsesAssembler) -> Post:
        model = request.model
        head: Json = {"model": model.name, "stream": True, "store": False}
        if request.purpose == "step":
            head["prompt_cache_key"] = self.session.id
        if request.max_output:
            head["max_output_tokens"] = max(_LEAST_OUTPUT, request.max_output)
        reasoning: Json = {"effort": request.reasoning} if request.reasoning else {}
        summarises = model.depths and request.reasoning != "none" and not model.name.startswith("grok")
        if reasoning := reasoning | ({"summary": "auto"} if summarises else {}):
            head["reasoning"] = reasoning
        if not re.match(r"gpt-[34]|.*(-chat\b|non-reasoning)", model.name):
            head["include"] = ["reasoning.encrypted_content"]
        # Without `strict`, OpenAI makes every optional argument required.
        tools = [{"type": "function", **vars(tool), "strict": False} for tool in self.tools(request, "web_search")]
        if tools := tools + [{"type": "web_search"}] * self.searches(request):
            head["tools"] = tools
        if request.system:
            head["instructions"] = request.system
        return Post("/responses", history.body(request, head, "input"))

    def encode(self, turn: Turn, model: Model) -> list[Json]:
        items = _replayed(turn) if "items" in turn.opaque else _rewritten(turn)
        for call, result in zip(turn.calls, turn.results, strict=True):
            output = _content(result.text, result.images) if result.images else result.text
            items.append({"type": "function_call_output", "call_id": call.id, "output": output})
        if turn.texts:
            items.append({"type": "message", "role": "user", "content": _content(turn.text, turn.images)})
        return items

    async def page(self, cursor: str) -> tuple[list[Model], str]:
        listed = await self.fetch(self.url(f"/models?after={quote(cursor)}" if cursor else "/models"))
        rows = listed["data"]
        models = [
            Model(self.endpoint.name, row["id"], row.get("context_length") or ASSUMED_WINDOW)
            for row in rows
            if not re.search(_NOT_FOR_CHAT, row["id"])
        ]
        return models, rows[-1]["id"] if listed.get("has_more") else ""


def _replayed(turn: Turn) -> list[Json]:
    """Every item as it came. A call takes the id that its result has, which differs if the server gave none."""
    ids = (call.id for call in turn.calls)
    return [item | {"call_id": next(ids)} if item["type"] == "function_call" else item for item in turn.opaque["items"]]


def _rewritten(turn: Turn) -> list[Json]:
    """Without items' ids, which the provider would look up or tie to reasoning that is not there."""
    text = turn.reply.text if turn.reply else ""
    items: list[Json] = [{"type": "message", "role": "assistant", "content": text}] if text else []
    for call in turn.calls:
        arguments = json.dumps(call.args, ensure_ascii=False)
        items.append({"type": "function_call", "call_id": call.id, "name": call.name, "arguments": arguments})
    return items


def _content(text: str, images: list[Image]) -> list[Json]:
    pictures = [{"type": "input_image", "image_url": data_url(image), "detail": "auto"} for image in images]
    return [{"type": "input_text", "text": text}, *pictures]
