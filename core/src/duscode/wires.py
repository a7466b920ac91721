"""What every wire does alike: post a request, and assemble the stream that comes back."""

import json
import re
from base64 import b64encode
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple
from urllib.parse import unquote

import anyio
from pydantic_core import to_json

from duscode._kernel.context import estimate_tokens
from duscode.endpoints import Endpoint
from duscode.errors import UsageError
from duscode.events import Event
from duscode.http import Link, ServerEvent, get_json, open_response, read_json, server_events
from duscode.http_patience import HOSTED_SECONDS, LOCAL_SECONDS, Patience, Silence
from duscode.messages import Reply, ToolCall, ToolSpec, Usage
from duscode.providers import Model, ProviderError, Request, Sink
from duscode.turns import History, Turn, tool_name
from duscode.views import Card, Table

Json = dict[str, Any]
MOST_PAGES = 50
LONGEST_CALLS = 2_000_000  # characters of arguments in one reply
_KEEP_ALIVES = ("ping", "keepalive", "heartbeat")
_MOST_CONTINUATIONS = 8
_ROOM_TO_REPLY = 256  # tokens
#: What reading a reply of an unexpected shape raises.
_MISSHAPEN = (AttributeError, TypeError, ValueError, LookupError, RecursionError)
_parse = json.JSONDecoder(strict=False).decode


class WebSearched(Event):
    """The provider ran searches of its own during a request, and may bill each."""

    type: str = "web.searched"
    model: str
    searches: int


def parse_arguments(text: str) -> Json | None:
    """None unless they are one whole JSON object."""
    try:
        value = _parse(text)
        value = _parse(value) if isinstance(value, str) else value  # encoded twice
    except (ValueError, RecursionError):
        return None
    return {} if value is None else value if isinstance(value, dict) else None


class Assembler:
    """Gathers one reply from a stream's events. A wire's own says what each event means."""

    def __init__(self, sink: Sink) -> None:
        self._sink = sink
        self.text: list[str] = []
        self.thinking: list[str] = []
        self.usage: Usage | None = None  # of this response
        self.earlier: Usage | None = None  # of those that it continues
        self.stop = ""
        self.sources: dict[str, str] = {}  # the title of each page that a search cited
        self.searches = 0
        self._argument_length = 0

    def take(self, chunk: Json) -> bool | None:
        """True once the stream has said that it is over."""
        raise NotImplementedError

    def reply(self) -> Reply:
        """Raises `ProviderError` unless the stream ended properly and every call is whole."""
        raise NotImplementedError

    def continues(self) -> bool:
        """Whether the provider paused the reply, and wants a further request to go on with it."""
        return False

    def add(self, event: ServerEvent) -> bool:
        if event.name in _KEEP_ALIVES:
            return False
        if event.data.strip() == "[DONE]":
            return self.done()
        try:
            chunk = _parse(event.data)
        except (ValueError, RecursionError):
            chunk = event.data
        fields = chunk if isinstance(chunk, dict) else {}
        if fields.get("error") or "error" in (event.name, fields.get("type"), fields.get("object")):
            raise self.failure(chunk)
        try:
            return bool(self.take(chunk))
        except _MISSHAPEN as error:
            raise ProviderError(f"The server sent a broken chunk: {event.data[:200]}", "transient") from error

    def done(self) -> bool:
        return True

    @staticmethod
    def failure(body: Any) -> ProviderError:
        from duscode.http_errors import failure

        return failure(200, body)

    def say(self, text: str | None) -> None:
        if text:
            self.text.append("" + text)  # refuses what is no string
            self._sink("text", text)

    def think(self, text: str | None) -> None:
        if text:
            self.thinking.append("" + text)
            self._sink("thinking", text)

    def count_arguments(self, piece: str) -> None:
        """Ends a reply whose calls never do."""
        self._argument_length += len(piece)
        if self._argument_length > LONGEST_CALLS:
            raise ProviderError(f"The reply's calls went past {LONGEST_CALLS:,} characters. Set `maxOutput`.")

    def cite(self, source: Mapping[str, Any]) -> None:
        if url := source.get("url") or source.get("uri"):
            self.sources[str(url)] = str(source.get("title") or "")

    @property
    def billed(self) -> Usage | None:
        return self.earlier + self.usage if self.earlier and self.usage else self.usage or self.earlier

    def call(self, id: str, name: str, arguments: str, cut: bool) -> ToolCall:
        parsed = parse_arguments(arguments) if cut or arguments.strip() else {}
        if parsed is not None and name:
            return ToolCall(id=id, name=name, args=parsed)
        if cut:
            problem = f"The output limit cut the call of {name} short; it needs smaller pieces."
        elif name:
            problem = f"The arguments of {name} are not one JSON object: {arguments[:200]}"
        else:
            problem = "A call names no tool."
        raise ProviderError(problem, "malformed")

    def ended_early(self) -> ProviderError:
        return ProviderError("The reply was cut off: the stream ended early.", "transient")

    def filtered(self, reason: str) -> ProviderError:
        return ProviderError(f"The provider's content filter cut the reply ({reason}). Reword the request.")

    def whole(self, calls: list[ToolCall], cut: bool, opaque: Json) -> Reply:
        text, thinking, usage = "".join(self.text), "".join(self.thinking), self.billed or Usage()
        return Reply(text=text, thinking=thinking, calls=calls, usage=usage, stop=self.stop, cut=cut, opaque=opaque)


class Post(NamedTuple):
    path: str
    body: bytes


class Wire:
    """One API. A plugin subclasses this, and offers it through `duscode.endpoints.Endpoints`."""

    live_turns = 1

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint, self.session = endpoint, endpoint.session
        self._link = Link(endpoint.settings.proxy, endpoint.authorities)
        self._steps = History(self.encode, self.live_turns)
        self._fell_silent: Request | None = None

    # What a wire defines

    def key_headers(self, key: str) -> dict[str, str]:
        return {"authorization": f"Bearer {key}"} if key else {}

    def encode(self, turn: Turn, model: Model) -> Sequence[Json]:
        raise NotImplementedError

    def post(self, request: Request, history: History, assembler: Any) -> Post:
        """The request to send. The assembler holds the reply so far, when that is to be continued."""
        raise NotImplementedError

    def assembler(self, sink: Sink) -> Assembler:
        raise NotImplementedError

    async def page(self, cursor: str) -> tuple[list[Model], str]:
        """One page of the list of models, and the cursor of the next; empty at the end."""
        raise NotImplementedError

    async def find_server(self, model: str) -> None:
        """Sets `endpoint.base` for a provider without one, or raises."""
        name = self.endpoint.name
        raise UsageError(f"{name} has no address. Set {self.endpoint.base_variable}, or providers.{name}.baseUrl.")

    async def inspect(self, model: Model) -> None:
        """Writes into `model` what a local server says of it now."""

    def root(self) -> str:
        """The base URL, without its query, as the paths of requests continue it."""
        return self.endpoint.base.partition("?")[0]

    # What it is given

    @property
    def silence(self) -> float:
        return self.endpoint.settings.silence_seconds or (LOCAL_SECONDS if self.endpoint.local else HOSTED_SECONDS)

    def searches(self, request: Request) -> bool:
        return self.endpoint.settings.web_search and request.purpose == "step"

    def tools(self, request: Request, native: str = "") -> list[ToolSpec]:
        """The request's tools under names that the provider takes, less one that its own search replaces."""
        offered = (tool for tool in request.tools if tool.name != native or not self.searches(request))
        return [t if (name := tool_name(t.name)) == t.name else t.model_copy(update={"name": name}) for t in offered]

    def url(self, path: str) -> str:
        query = self.endpoint.base.partition("?")[2]
        return self.root() + path + (query and ("&" if "?" in path else "?") + query)

    async def headers(self) -> dict[str, str]:
        key, name = await self.endpoint.key(), self.endpoint.settings.key_header.lower()
        headers = self.key_headers("" if name else key) | ({name: key} if name and key else {})
        if "@" in self.endpoint.base and (login := re.match(r"\w+://([^/]*)@", self.endpoint.base)):
            headers.setdefault("authorization", f"Basic {b64encode(unquote(login[1]).encode()).decode()}")
        return headers | self.endpoint.extra_headers()

    async def fetch(self, url: str, seconds: float = 15, body: Json | None = None) -> Any:
        headers = await self.headers()
        if body is None:
            return await get_json(self.session, url, headers, seconds, self._link)
        async with open_response(self.session, url, headers, to_json(body), seconds, self._link) as response:
            return await read_json(response)

    async def list_models(self) -> list[Model]:
        if not self.endpoint.base:
            await self.find_server("")
        models: dict[str, Model] = {}
        cursors = [""]
        try:
            while len(cursors) <= MOST_PAGES:
                page, cursor = await self.page(cursors[-1])
                models |= {model.name: model for model in page}
                if cursor in cursors:
                    break
                cursors.append(cursor)
        except _MISSHAPEN as error:
            raise ProviderError(f"{self.endpoint.name} sent no list of models. Check its base URL.") from error
        except ProviderError as error:
            if self._mend(error):
                return await self.list_models()
            raise
        return list(models.values())

    async def complete(self, request: Request, sink: Sink) -> Reply:
        self._refuse_truncation(request)
        assembler = self.assembler(sink)
        history = self._steps if request.purpose == "step" else History(self.encode, live_turns=0)
        try:
            for _ in range(_MOST_CONTINUATIONS):
                await self._stream(self.post(request, history, assembler), assembler)
                if not assembler.continues():
                    break
                assembler.earlier, assembler.usage = assembler.billed, None
            reply = assembler.reply()
        except ProviderError as error:
            error.usage = assembler.billed
            if isinstance(error, Silence):  # a new connection may mend it, but no further one will
                if self._fell_silent is request:
                    error.kind = "bad_request"
                    error.message += f" If it needs longer, set providers.{self.endpoint.name}.silenceSeconds."
                self._fell_silent = request
            if self._mend(error):
                return await self.complete(request, sink)
            raise
        except anyio.get_cancelled_exc_class():
            request.billed = assembler.billed
            raise
        for call in reply.calls:
            if call.name.startswith("_"):  # as `tool_name` makes it
                call.name = next((t.name for t in request.tools if tool_name(t.name) == call.name), call.name)
        if assembler.searches:
            self.session.emit(WebSearched(model=request.model.id, searches=assembler.searches))
        if rows := [[title, url] for url, title in assembler.sources.items()]:
            sources = Table(columns=["Title", "Address"], rows=rows)
            self.session.show(Card(title=f"Web sources ({len(rows)})", body=[sources], folded=True))
        return reply

    async def _stream(self, post: Post, assembler: Assembler) -> None:
        url, headers = self.url(post.path), await self.headers()
        name, minutes = self.endpoint.name, self.endpoint.settings.reply_minutes
        with Patience(name, self.silence, minutes, self.session.notify) as patience:
            async with open_response(self.session, url, headers, post.body, self.silence, self._link) as response:
                if response.headers.get("content-type", "").startswith("text/html"):
                    raise ProviderError(f"{name} answered with a web page. Check its base URL.", http_status=404)
                async for event in (events := server_events(response)):
                    if assembler.add(event):
                        break
                    if event.name not in _KEEP_ALIVES:
                        patience.heard()
                with anyio.move_on_after(0.1):  # reading to the end keeps the connection for the next step
                    async for _ in events:
                        pass

    def _mend(self, error: ProviderError) -> bool:
        """Adds the next step to an error's message, or the /v1 that an address lacked. True means try again."""
        if error.kind == "auth":
            error.message += f" {self.endpoint.key_advice()}"
        if error.http_status == 404 and self.endpoint.local and re.fullmatch(r"\w+://[^/?]+", self.root()):
            self.endpoint.base = self.url("/v1")
            return True
        return False

    def _refuse_truncation(self, request: Request) -> None:
        """Gives the refusal that a server which would cut the prompt silently does not."""
        model = request.model
        if not model.truncates:
            return
        context = self.session.log.context
        if request.purpose == "step":  # the server's own count may leave out what it had cached
            size = max(context.tokens, context.estimate * 3 // 4)
        else:
            size = sum(map(estimate_tokens, [request.system, *request.messages]))
        if size > model.window - _ROOM_TO_REPLY:
            problem = f"About {size:,} tokens do not fit the window of {model.window:,} that {model.id} is loaded with"
            advice = "Give the server a larger window, or start a new session."
            raise ProviderError(
                f"{problem}, and its server would drop the start unannounced. {advice}", "context_overflow"
            )
