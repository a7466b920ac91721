"""A provider: an in-house gateway with a format of its own.

A server that speaks OpenAI's, Anthropic's or Gemini's format needs no plugin, only an endpoint in the settings.
"""

import json
from typing import Any

from duscode.api import Provider, ProviderError, Reply, Request, Result, Session, Sink, ToolCall, Usage
from duscode.messages import Message

URL, KEY = "ACME_GATEWAY_URL", "ACME_GATEWAY_KEY"


class Gateway(Provider):
    name = "acme"

    def __init__(self, session: Session) -> None:
        self._session = session

    async def default_model(self) -> str | None:
        return "default" if URL in self._session.env else None

    async def complete(self, request: Request, sink: Sink) -> Reply:
        """One attempt. Duscode retries, counts the cost and masks secrets."""
        from duscode.http import open_response, read_json  # only when needed, since it loads httpx

        env = self._session.env
        if URL not in env:
            raise ProviderError(f"Set {URL} to the gateway's address.")
        body = {
            "model": request.model.name,
            "system": request.system,
            "turns": [_turn(message) for message in request.messages],
            "tools": [tool.model_dump() for tool in request.tools],
        }
        headers = {"authorization": f"Bearer {env[KEY]}"} if KEY in env else {}
        async with open_response(self._session, f"{env[URL]}/complete", headers, json.dumps(body).encode()) as response:
            answer = await read_json(response)
        try:
            calls = [ToolCall(**call) for call in answer.get("calls", [])]
            reply = Reply(text=answer["text"], calls=calls, usage=Usage(**answer.get("usage", {})))
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise ProviderError(f"The gateway's answer is not in its format: {error!r}") from error
        sink("text", reply.text)
        return reply


def _turn(message: Message) -> dict[str, Any]:
    if isinstance(message, Reply):
        return {"from": "model", "text": message.text, "calls": [call.model_dump() for call in message.calls]}
    if isinstance(message, Result):
        return {"from": "tool", "call": message.call, "text": message.text}
    return {"from": "user", "text": message.for_model()}
