"""From the neutral format to the body of a Chat Completions request."""

import json
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from pydantic_core import to_json

from duscode.api import Image, Model, Note, Reply, Request, Result, User
from duscode.messages import Message

Json = dict[str, Any]


def encode_body(request: Request, history: bytes | bytearray) -> bytes:
    head: Json = {"model": request.model.name, "stream": True, "stream_options": {"include_usage": True}}
    if request.max_output:
        head["max_tokens"] = request.max_output
    if request.reasoning:
        head["reasoning_effort"] = request.reasoning
    if request.tools:
        head["tools"] = [{"type": "function", "function": vars(tool)} for tool in request.tools]
    head["messages"] = [{"role": "system", "content": request.system}]
    return b"".join([to_json(head)[:-2], history, b"]}"])


def encode_messages(messages: Sequence[Message], model: Model) -> bytes:
    """Each with a comma before it, to follow the system message."""
    encoded: list[Json] = []
    texts: list[str] = []
    images: list[Image] = []
    # Between two replies: the results, then one user message, since many chat templates demand alternation.
    for is_reply, run in groupby(messages, lambda message: isinstance(message, Reply)):
        for message in run:
            match message:
                case Reply():
                    encoded.append(_assistant(message, model))
                case Result():
                    encoded.append({"role": "tool", "tool_call_id": message.call, "content": message.text})
                    images += message.images  # a tool message cannot hold them
                case User() | Note():
                    texts.append(message.for_model())
                    images += getattr(message, "images", [])
        if not is_reply and (texts or images):
            encoded.append(_user("\n\n".join(texts) or "The images from those calls:", images))
            texts, images = [], []
    return b"".join(b"," + to_json(message) for message in encoded)


def _user(text: str, images: list[Image]) -> Json:
    parts = [{"type": "image_url", "image_url": {"url": f"data:{i.media_type};base64,{i.data}"}} for i in images]
    return {"role": "user", "content": [{"type": "text", "text": text}, *parts] if parts else text}


def _assistant(reply: Reply, model: Model) -> Json:
    opaque = reply.opaque if reply.model == model.id else {}
    message: Json = {"role": "assistant", "content": reply.text}
    if field := opaque.get("thinking_field"):
        message[field] = reply.thinking
    if "reasoning_details" in opaque:
        message["reasoning_details"] = opaque["reasoning_details"]
    extras = opaque.get("call_extras") or [{}] * len(reply.calls)
    calls = [
        {
            "id": call.id,
            "type": "function",
            "function": {"name": call.name, "arguments": json.dumps(call.args, ensure_ascii=False)},
        }
        | extra
        for call, extra in zip(reply.calls, extras, strict=True)
    ]
    return message | {"tool_calls": calls} if calls else message
