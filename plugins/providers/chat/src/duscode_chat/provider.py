"""The `custom` provider: the server that CUSTOM_BASE_URL names, or a local one that is already running."""

from contextlib import suppress

import anyio

from duscode.api import Model, Provider, ProviderError, Reply, Request, Session, Sink, UsageError
from duscode.http import get_json, open_response, server_events
from duscode.providers import EncodedHistory
from duscode_chat.request import encode_body, encode_messages
from duscode_chat.stream import Assembler

# Ollama, llama.cpp, LM Studio and vLLM
_USUAL_SERVERS = ",".join(f"http://127.0.0.1:{port}/v1" for port in (11434, 8080, 1234, 8000))


class ChatProvider(Provider):
    name, preference = "custom", 90

    def __init__(self, session: Session) -> None:
        self._session = session
        self._base = session.env.get("CUSTOM_BASE_URL", "").strip().rstrip("/")
        key = session.env.get("CUSTOM_API_KEY", "").strip()
        # A key is for the server that the user named, never for whatever answers on a local port.
        self._headers = {"authorization": f"Bearer {key}"} if key and self._base else {}
        self._history = EncodedHistory(encode_messages)

    async def default_model(self) -> str | None:
        models = await self.models()
        return models[0].name if models else "default" if self._base else None

    async def models(self) -> list[Model]:
        usual = self._session.env.get("DUSCODE_LOCAL_SERVERS", _USUAL_SERVERS).split(",")
        for base in filter(None, [self._base] if self._base else usual):
            with suppress(ProviderError, TypeError, KeyError):
                listed = await get_json(self._session, f"{base}/models", self._headers, seconds=2)
                if names := [model["id"] for model in listed["data"] if "embed" not in model["id"]]:
                    self._base = base
                    return [Model(self.name, name) for name in names]
        return []

    async def complete(self, request: Request, sink: Sink) -> Reply:
        if not self._base and not await self.models():
            raise UsageError("No local server is running. Start one, or set CUSTOM_BASE_URL.")
        body, assembler = encode_body(request, self._history(request)), Assembler(sink)
        async with open_response(self._session, f"{self._base}/chat/completions", self._headers, body) as response:
            events = server_events(response)
            async for event in events:
                if assembler.add(event):
                    break
            with anyio.move_on_after(0.1):  # reading to the end keeps the connection for the next step
                async for _ in events:
                    pass
        return assembler.reply()
