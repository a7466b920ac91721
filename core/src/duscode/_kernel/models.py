"""Choosing a model, and the one road of every request, so that budgets and receipts miss none."""

from collections.abc import Sequence
from itertools import count
from typing import TYPE_CHECKING

import anyio

from duscode._kernel.settings import CoreSettings
from duscode.errors import UsageError, suggest
from duscode.events import ModelChosen, RequestEnded, RequestRetried
from duscode.hooks import Route, Stop
from duscode.messages import Message, Reply, Usage
from duscode.providers import Model, Provider, ProviderError, Request, Sink, Tier

if TYPE_CHECKING:
    from duscode._kernel.session import Session
    from duscode._kernel.task import Task

LONGEST_WAIT = 60  # seconds; a provider that asks for more has run out of quota

NO_MODEL = """\
No model is set up. Do one of these, then run dus again:
  - Start a local server (Ollama, llama.cpp, LM Studio or vLLM). Dus finds it on its usual port.
  - Set a provider's key, such as ANTHROPIC_API_KEY or OPENAI_API_KEY.
  - Set CUSTOM_BASE_URL, and CUSTOM_API_KEY if needed, for any OpenAI-compatible server."""


class Models:
    def __init__(self, session: "Session") -> None:
        self._session = session
        self._providers: dict[str, Provider] | None = None
        self._known: dict[str, Model] = {}
        self._default: Route | None = None

    def forget(self) -> None:
        self._providers, self._known, self._default = None, {}, None

    def providers(self) -> dict[str, Provider]:
        if self._providers is None:
            self._providers = {provider.name: provider for provider in self._session.hooks.collect("providers")}
        return self._providers

    async def get(self, id: str) -> Model:
        """The session's one description of PROVIDER/MODEL. What is learned about it is written into it."""
        if id not in self._known:
            provider, _, name = id.partition("/")
            if provider not in self.providers() or not name:
                known = f"{suggest(provider, self.providers())} The providers are: {', '.join(self.providers())}."
                raise UsageError(f"'{id}' is not a model: write PROVIDER/MODEL.{known}")
            model = self._known[id] = await self.providers()[provider].describe(name)
            if own := self._session.settings(CoreSettings).models.get(id):
                model.window, model.ceiling = (
                    own.context_window or model.window,
                    own.max_output or model.ceiling,
                )
        return self._known[id]

    async def default(self) -> Route:
        """The model in the settings, or else that of the first provider that is set up."""
        if named := self._session.settings(CoreSettings).model:
            return Route(named)
        for provider in sorted(self.providers().values(), key=lambda provider: provider.preference):
            if not self._default and (name := await provider.default_model()):
                self._default = Route(f"{provider.name}/{name}", "no model is named, and this one is set up")
        if not self._default:
            raise UsageError(NO_MODEL)
        return self._default

    async def choose(self, task: "Task", route: Route | None = None) -> None:
        """Sets a task's model, at its start or again."""
        route = route or await self._session.hooks.first("route", task=task, tier=None) or await self.default()
        task.model, task.routed = await self.get(route.model), True
        self._session.emit(ModelChosen(model=route.model, reason=route.reason, window=task.model.window))

    async def for_tier(self, tier: Tier) -> Model:
        task = self._session.task
        if route := await self._session.hooks.first("route", task=task, tier=tier):
            return await self.get(route.model)
        return task.model if task and task.routed else await self.get((await self.default()).model)

    async def complete(
        self,
        purpose: str,
        tier: Tier,
        system: str,
        messages: Sequence[Message],
        max_output: int | None = None,
    ) -> Reply:
        """A side completion, such as a summary or a title. It does not enter the conversation."""
        request = Request(await self.for_tier(tier), system, messages, purpose=purpose, max_output=max_output)
        return await self.send(request, lambda kind, text: None)

    async def send(self, request: Request, sink: Sink) -> Reply:
        session, model = self._session, request.model
        for attempt in count(1):
            if request.max_output and model.ceiling:
                request.max_output = min(request.max_output, model.ceiling)
            for stop in await session.hooks.gather("before_request", until=Stop, request=request):
                raise stop
            if reason := await session.hooks.blocker():
                raise Stop(reason, "error")
            try:
                reply = await self.providers()[model.provider].complete(request, sink)
            except ProviderError as error:
                if error.usage:
                    self._count(request, error.usage)
                model.window, model.ceiling = error.window or model.window, error.ceiling or model.ceiling
                wait = self._wait_before_retry(error, attempt)
                session.emit(RequestRetried(attempt=attempt, wait=wait, reason=str(error)))
                sink("restart", "")
                await anyio.sleep(wait)
            else:
                reply.model = model.id
                self._count(request, reply.usage)
                break
        return reply

    def _wait_before_retry(self, error: ProviderError, attempt: int) -> float:
        if attempt > self._session.settings(CoreSettings).retries:
            raise error
        if error.kind == "output_cap" and error.ceiling:
            return 0
        if error.kind not in ("transient", "rate_limit"):
            raise error
        if error.retry_after is not None and error.retry_after > LONGEST_WAIT:
            error.message += f" It asks to wait {error.retry_after:.0f} s; continue then with -c."
            raise error
        return min(2.0 ** (attempt - 2), 8.0) if error.retry_after is None else error.retry_after

    def _count(self, request: Request, usage: Usage) -> None:
        if task := self._session.task:
            task.usage += usage
        self._session.emit(RequestEnded(purpose=request.purpose, model=request.model.id, usage=usage))
