"""Servers on the user's own machines: finding one, and learning the window that it really has."""

from contextlib import suppress
from typing import Any

import anyio

from duscode.api import CoreSettings, Model, ProviderError, Session
from duscode.endpoints import address
from duscode.http import get_json
from duscode.wires import Json, Wire

_USUAL_SERVERS = ",".join(f"http://127.0.0.1:{port}/v1" for port in (11434, 8080, 1234, 8000))
_NO_SERVER = "No local server has a model. Start Ollama, llama.cpp, LM Studio or vLLM, or set CUSTOM_BASE_URL."
_OLLAMA_DEFAULT_WINDOW = 4096
_COMFORTABLE_WINDOW = 32_000
_LIST_SECONDS, _STATE_SECONDS = 0.5, 1.5  # a named model does not wait for a list, but its server's state matters
_UNUSABLE = (ProviderError, AttributeError, TypeError, LookupError)


async def find(session: Session, model: str) -> str:
    """The first of the usual servers that has the model, or else the first that has any."""
    servers = [address(url) for url in session.env.get("DUSCODE_LOCAL_SERVERS", _USUAL_SERVERS).split(",")]
    servers = [url if url.count("/") > 2 else f"{url}/v1" for url in servers if url]
    found: dict[str, list[str]] = {}

    async def ask(base: str) -> None:
        with suppress(*_UNUSABLE), anyio.move_on_after(2):
            found[base] = [row["id"] for row in (await get_json(session, f"{base}/models", {}))["data"]]

    async with anyio.create_task_group() as group:
        for base in servers:
            group.start_soon(ask, base)
    if not (running := [base for base in servers if found.get(base)]):
        raise ProviderError(_NO_SERVER, "unreachable")
    return next((base for base in running if {model, f"{model}:latest"} & set(found[base])), running[0])


def listed_window(row: Json) -> int | None:
    """Never the length that a model was trained for, which servers list too but rarely load."""
    named = (row.get(key) for key in ("context_window", "context_length", "max_model_len"))
    return next((size for size in (*named, (row.get("meta") or {}).get("n_ctx")) if type(size) is int and size), None)


async def _ask(wire: Wire, *paths: str) -> dict[str, Any]:
    """What the server answers, of its own paths beside /v1."""
    answers: dict[str, Any] = {}

    async def ask(path: str) -> None:
        with suppress(ProviderError), anyio.move_on_after(_LIST_SECONDS if "models" in path else _STATE_SECONDS):
            answers[path] = await wire.fetch(wire.root().removesuffix("/v1") + path)

    await wire.headers()  # a key command may be slow, and may fail
    async with anyio.create_task_group() as group:
        for path in paths:
            group.start_soon(ask, path)
    return answers


def _loaded(answers: dict[str, Any]) -> dict[str, int | None]:
    """The window of each model that the server has in memory."""
    windows: dict[str, int | None] = {}
    with suppress(*_UNUSABLE):  # LM Studio
        for row in answers["/api/v1/models"]["models"]:
            for instance in row.get("loaded_instances") or ():
                windows[row["key"]] = windows[instance["id"]] = listed_window(instance.get("config") or instance)
    with suppress(*_UNUSABLE):  # Ollama
        for row in answers["/api/ps"]["models"]:
            name = row.get("name") or row["model"]
            windows[name] = windows[name.removesuffix(":latest")] = listed_window(row)
    return windows


async def order_and_measure(wire: Wire, models: list[Model]) -> None:
    """Puts first the models that are loaded, since those are what the user is running."""
    loaded = _loaded(await _ask(wire, "/api/ps", "/api/v1/models"))
    models.sort(key=lambda model: model.name not in loaded)
    for model in models:
        model.window = loaded.get(model.name) or model.window


async def inspect(wire: Wire, model: Model) -> None:
    own = wire.session.settings(CoreSettings).models.get(model.id)
    # The other servers refuse what is too long, so the user's word on their windows can be taken.
    others = () if own and own.context_window else ("/v1/models", "/props", "/api/v1/models")
    answers = await _ask(wire, "/api/ps", *others)
    window = _loaded(answers).get(model.name)
    running = answers.get("/api/ps")
    if isinstance(running, dict) and list(running) == ["models"] and not model.name.endswith(("-cloud", ":cloud")):
        await _inspect_ollama(wire, model, window)
        return
    with suppress(*_UNUSABLE):  # vLLM, and llama.cpp, which takes any name for its one model
        rows = answers["/v1/models"]["data"]
        window = window or next(iter(listed_window(r) for r in rows if r["id"] == model.name or len(rows) == 1), None)
    with suppress(*_UNUSABLE):  # llama.cpp's share for one request
        window = int(answers["/props"]["default_generation_settings"]["n_ctx"]) or window
    model.window = window or model.window


async def _inspect_ollama(wire: Wire, model: Model, window: int | None) -> None:
    if not window:  # only a loaded model has one; a request without a prompt loads it and does no more
        with suppress(ProviderError):
            await wire.fetch(f"{wire.root().removesuffix('/v1')}/api/generate", wire.silence, {"model": model.name})
        window = _loaded(await _ask(wire, "/api/ps")).get(model.name)
    model.window, model.truncates = window or _OLLAMA_DEFAULT_WINDOW, True
    if window and window < _COMFORTABLE_WINDOW:
        advice = "For longer work, restart it with OLLAMA_CONTEXT_LENGTH=64000."
        wire.session.notify(f"Ollama runs {model.name} with a window of {window:,} tokens. {advice}", "warning", True)
