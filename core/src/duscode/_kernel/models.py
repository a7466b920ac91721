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
from duscode.providers import TIERS, Model, Provider, ProviderError, Request, Sink, Tier, nearest_depth

if TYPE_CHECKING:
    from duscode._kernel.session import Session
    from duscode._kernel.task import Task

LONGEST_WAIT = 60  # seconds; a provider that asks for more has run out of quota
LONGEST_WAITS = 120  # seconds for all the waits of one request
_LEAST_ROOM = 1024  # output tokens; with fewer, it is the prompt that has to shrink
_LEAST_LOCAL_WINDOW, _LEAST_HOSTED_WINDOW = 4096, 32_000  # for a guess, when a refusal names none
_ROOM_TO_THINK = 2048  # added to a side completion's cap when the model cannot stop reasoning
_MOST_LESSONS = 4

NO_MODEL = """\
No model is set up. Run `dus setup`, or do one of these and run dus again:
  - Start a local server (Ollama, llama.cpp, LM Studio or vLLM). Dus finds it on its usual port.
  - Set a provider's key, such as ANTHROPIC_API_KEY or OPENAI_API_KEY.
  - Set CUSTOM_BASE_URL, and CUSTOM_API_KEY if needed, for any OpenAI-compatible server."""


class Models:
    def __init__(self, session: "Session") -> None:
        self._session = session
        self._providers: dict[str, Provider] | None = None
        self._known: dict[str, Model] = {}
        self._default: Route | None = None
        self._answered: set[str] = set()

    def forget(self) -> None:
        self._providers, self._known, self._default = None, {}, None

    def providers(self) -> dict[str, Provider]:
        if self._providers is None:
            self._providers = {provider.name: provider for provider in self._session.hooks.collect("providers")}
        return self._providers

    def provider(self, name: str) -> Provider:
        if provider := self.providers().get(name):
            return provider
        if saved := self._session.settings(CoreSettings).providers.get(name):
            wires = sorted({wire for other in self.providers().values() if (wire := getattr(other, "wire_name", ""))})
            problem = f"'{saved.wire}' is not an installed wire" if saved.wire else "it names no wire"
            raise UsageError(
                f'providers.{name} cannot be used: {problem}. Set its "wire" to one of {", ".join(wires)}.'
            )
        known = f"{suggest(name, self.providers())} The providers are: {', '.join(self.providers())}."
        raise UsageError(f"There is no provider '{name}': write a model as PROVIDER/MODEL.{known}")

    async def get(self, id: str) -> Model:
        """The session's one description of PROVIDER/MODEL. What is learned about it is written into it."""
        if id not in self._known:
            provider, _, name = id.partition("/")
            if not name:
                raise UsageError(f"'{id}' is not a model: write PROVIDER/MODEL. `dus models` lists them.")
            self._known[id] = self.apply_settings(await self.provider(provider).describe(name))
        return self._known[id]

    def apply_settings(self, model: Model) -> Model:
        if own := self._session.settings(CoreSettings).models.get(model.id):
            window = own.context_window or model.window
            model.window = min(window, model.window) if model.truncates else window
            model.ceiling = own.max_output or model.ceiling
            model.depths = model.depths if own.reasoning is None else own.reasoning
        return model

    @property
    def named(self) -> str:
        """What the user asked for: PROVIDER/MODEL, a provider, a tier, or nothing.

        A conversation that is continued keeps what was named for it, and a worker follows its owner.
        """
        session = self._session
        named = session.settings.overrides.get("model") or session.env.get("DUSCODE_MODEL")
        if not named and (earlier := session.log.facts("model")):
            provider = self.providers().get(earlier[-1].partition("/")[0])
            named = earlier[-1] if not provider or provider.ready or provider.discovers else None
        if session.owner and (not named or named in TIERS):
            owners = session.owner.models.named
            named = owners if "/" in owners else named or owners
        named = str(named or session.settings(CoreSettings).model or "").strip()
        return "" if named == "auto" else named

    async def default(self) -> Route:
        """The model that was named, or else that of the first provider that is set up."""
        named = self.named
        if "/" in named:
            return Route(named)
        if named and named not in TIERS:
            provider = self.provider(named)
            if name := await provider.default_model():
                return Route(f"{named}/{name}", f"the default model of {named}")
            raise UsageError(f"{named} is not set up. Run `dus providers add {named}`.")
        if not self._default and self._session.owner:
            self._default = await self._session.owner.models.default()
        for provider in sorted(self.providers().values(), key=lambda provider: provider.preference):
            if not self._default and (name := await provider.default_model()):
                self._default = Route(f"{provider.name}/{name}", "no model is named, and this one is set up")
        if not self._default:
            raise UsageError(NO_MODEL)
        return self._default

    async def choose(self, task: "Task", route: Route | None = None) -> None:
        """Sets a task's model, at its start or again."""
        session = self._session
        if not task.routed:
            self._known = {id: model for id, model in self._known.items() if not model.local}
        route = route or await session.hooks.first("route", task=task, tier=None) or await self.default()
        task.model, task.routed = await self.get(route.model), True
        session.tools.forget()  # they may depend on the model
        if (flag := session.settings.overrides.get("model")) and session.log.facts("model")[-1:] != [flag]:
            session.remember("model", flag)
        session.emit(ModelChosen(model=route.model, reason=route.reason, window=task.model.window))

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
        if depths := request.model.depths:
            request.reasoning = "none"
            request.max_output = max_output and max_output + _ROOM_TO_THINK * ("none" not in depths)
        return await self.send(request, lambda kind, text: None)

    async def send(self, request: Request, sink: Sink) -> Reply:
        session, model, depth = self._session, request.model, request.reasoning
        lessons, waits = count(1), list[float]()
        while True:
            request.reasoning = nearest_depth(depth, model.depths)
            if request.max_output:
                request.max_output = min(request.max_output, model.ceiling or model.window)
            for stop in await session.hooks.gather("before_request", until=Stop, request=request):
                raise stop
            if reason := await session.hooks.blocker():
                raise Stop(reason, "error")
            try:
                reply = await self.provider(model.provider).complete(request, sink)
            except ProviderError as error:
                if error.usage:
                    self._count(request, error.usage)
                if self._learn(request, error) and next(lessons) <= _MOST_LESSONS:
                    wait = 0.0
                else:
                    waits.append(wait := self._wait_before_retry(model, error, waits))
                session.emit(RequestRetried(attempt=max(1, len(waits)), wait=wait, reason=str(error)))
                sink("restart", "")
                await anyio.sleep(wait)
            except anyio.get_cancelled_exc_class():
                if request.billed:
                    self._count(request, request.billed)
                raise
            else:
                reply.model = model.id
                self._answered.add(model.provider)
                self._count(request, reply.usage)
                return reply

    def _learn(self, request: Request, error: ProviderError) -> bool:
        """Writes what a refusal teaches into the model. True when the request, now changed, is worth resending."""
        model = request.model
        if error.kind == "context_overflow":
            error.taught_window = error.window not in (None, model.window)
            if error.window:
                model.window = error.window
            elif request.purpose == "step" and not model.truncates:  # it is smaller than what was sent, at least
                guess = max(
                    _LEAST_LOCAL_WINDOW if model.local else _LEAST_HOSTED_WINDOW,
                    self._session.log.context.size * 9 // 10,
                )
                model.window = min(model.window, guess)
            if error.room and _LEAST_ROOM <= error.room < (request.max_output or model.window):
                request.max_output = error.room
                return True
        if error.ceiling and error.ceiling < (request.max_output or model.ceiling or error.ceiling + 1):
            model.ceiling = error.ceiling
            return True
        if error.depths is not None and (request.reasoning or model.depths) and error.depths != model.depths:
            model.depths = error.depths
            return True
        return False

    def _wait_before_retry(self, model: Model, error: ProviderError, waits: list[float]) -> float:
        blip = error.kind == "unreachable" and model.provider in self._answered
        if error.kind not in ("transient", "rate_limit") and not blip:
            raise error
        wait = min(2.0 ** (len(waits) - 1), 8.0) if error.retry_after is None else error.retry_after
        if wait > LONGEST_WAIT or sum(waits) + wait > LONGEST_WAITS:
            error.message += f" It asks to wait {wait:.0f} s: continue then with -c, or choose another model with -m."
            raise error
        if len(waits) >= self._session.settings(CoreSettings).retries:
            error.message += "" if blip else " Continue later with -c, or choose another model with -m."
            raise error
        return wait

    def _count(self, request: Request, usage: Usage) -> None:
        if task := self._session.task:
            task.usage += usage
        self._session.emit(RequestEnded(purpose=request.purpose, model=request.model.id, usage=usage))
