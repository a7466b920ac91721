"""generateContent requests, with their thought signatures, and the list of models."""

import re
from base64 import b64encode
from urllib.parse import quote

from duscode.api import Image, Model, Request, Sink
from duscode.providers import ASSUMED_WINDOW
from duscode.turns import History, Turn
from duscode.wires import Json, Post, Wire
from duscode_gemini.stream import GeminiAssembler

_NO_SIGNATURE = b64encode(b"skip_thought_signature_validator").decode()  # for calls that another model made
_BUDGETS = {"none": 0, "minimal": 512, "low": 2048, "medium": 8192, "high": 16_384, "xhigh": 24_576, "max": 24_576}
_BEFORE_3 = r"gemini-[12]\."
_NOT_FOR_CHAT = r"embed|tts|image|live|audio|transcribe|aqa"


class GeminiWire(Wire):
    def root(self) -> str:
        base = super().root()
        return base if re.search(r"/v\d(alpha|beta)?\d?$", base) else f"{base}/v1beta"

    def key_headers(self, key: str) -> dict[str, str]:
        return {"x-goog-api-key": key} if key else {}

    def assembler(self, sink: Sink) -> GeminiAssembler:
        return GeminiAssembler(sink)

    def post(self, request: Request, history: History, assembler: GeminiAssembler) -> Post:
        name = request.model.name.removeprefix("models/")
        head: Json = {"generationConfig": _thinking(request)}
        if request.max_output:
            head["generationConfig"]["maxOutputTokens"] = request.max_output
        functions = [
            {"name": tool.name, "description": tool.description, "parametersJsonSchema": tool.parameters}
            for tool in self.tools(request)
        ]
        tools: list[Json] = [{"functionDeclarations": functions}] if functions else []
        if self.searches(request) and functions and re.search(_BEFORE_3, name):
            self.session.notify(f"{name} cannot search the web beside other tools; Gemini 3 can.", "warning", once=True)
        elif self.searches(request):
            tools.append({"googleSearch": {}})
            head |= {"toolConfig": {"includeServerSideToolInvocations": True}} if functions else {}
        if tools:
            head["tools"] = tools
        if request.system:
            head["systemInstruction"] = {"parts": [{"text": request.system}]}
        if assembler.continuation:
            head["continuationToken"] = assembler.continuation
        return Post(f"/models/{quote(name)}:streamGenerateContent?alt=sse", history.body(request, head, "contents"))

    def encode(self, turn: Turn, model: Model) -> list[Json]:
        said = turn.opaque.get("parts") or _rewritten(turn)
        calls = [part["functionCall"] for part in said if "functionCall" in part]
        heard: list[Json] = []
        for call, result in zip(calls, turn.results, strict=True):
            response = {"output" if result.status == "ok" else "error": result.text}
            named = {key: call[key] for key in ("id", "name") if call.get(key)}
            heard.append({"functionResponse": named | {"response": response}})
        heard += [_image(image) for result in turn.results for image in result.images]
        heard += [{"text": turn.text}] * bool(turn.text) + [_image(image) for image in turn.images]
        return [{"role": role, "parts": parts} for role, parts in (("model", said), ("user", heard)) if parts]

    async def page(self, cursor: str) -> tuple[list[Model], str]:
        listed = await self.fetch(self.url("/models?pageSize=1000" + (cursor and f"&pageToken={quote(cursor, '')}")))
        models = [
            Model(
                self.endpoint.name,
                row["name"].removeprefix("models/"),
                row.get("inputTokenLimit") or ASSUMED_WINDOW,
                row.get("outputTokenLimit"),
            )
            for row in listed.get("models", ())
            if "generateContent" in row.get("supportedGenerationMethods", ["generateContent"])
            and not re.search(_NOT_FOR_CHAT, row["name"])
        ]
        return models, listed.get("nextPageToken") or ""


def _thinking(request: Request) -> Json:
    model, depth = request.model, request.reasoning
    if not depth and not model.depths:
        return {}
    config: Json = {"includeThoughts": depth != "none"}
    if depth and re.search(_BEFORE_3, model.name):
        config["thinkingBudget"] = 32_768 if depth == "max" and "-pro" in model.name else _BUDGETS[depth]
    elif depth:
        config["thinkingLevel"] = {"none": "minimal", "xhigh": "high", "max": "high"}.get(depth, depth).upper()
    return {"thinkingConfig": config}


def _rewritten(turn: Turn) -> list[Json]:
    calls: list[Json] = [{"functionCall": {"name": call.name, "args": call.args}} for call in turn.calls]
    if calls:
        calls[0]["thoughtSignature"] = _NO_SIGNATURE
    return [{"text": turn.reply.text}, *calls] if turn.reply and turn.reply.text else calls


def _image(image: Image) -> Json:
    return {"inlineData": {"mimeType": image.media_type, "data": image.data}}
