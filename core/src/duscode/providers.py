"""What a model provider is: it takes a request in the neutral format and streams one reply."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from duscode.errors import DusError
from duscode.messages import Message, Reply, ToolSpec, Usage

Tier = Literal["fast", "standard", "strong"]
Reasoning = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
#: Receives each piece of a reply as it arrives. `restart` voids the pieces before it.
Sink = Callable[[Literal["text", "thinking", "restart"], str], None]

ASSUMED_WINDOW = 128_000
SMALL_WINDOW = 16_384


@dataclass
class Model:
    provider: str
    name: str
    window: int = ASSUMED_WINDOW
    ceiling: int | None = None  # the most output tokens that it can write

    @property
    def id(self) -> str:
        return f"{self.provider}/{self.name}"

    @property
    def small(self) -> bool:
        """Whether prompts, tools and notes should shrink."""
        return self.window <= SMALL_WINDOW


@dataclass
class Request:
    model: Model
    system: str
    messages: Sequence[Message]
    tools: Sequence[ToolSpec] = field(default_factory=list)
    purpose: str = "step"  # or what a side completion is for, such as "summary"
    reasoning: Reasoning | None = None
    max_output: int | None = None


@dataclass(eq=False)
class ProviderError(DusError):
    """A request failed. `kind` decides what the kernel does next.

    `transient` and `rate_limit` are retried. `malformed` (a call that is cut or not JSON, an empty reply) is
    explained to the model. `images` and `opaque` name a part of the history to drop before resending.
    `context_overflow` and `output_cap` teach `window` and `ceiling`.
    """

    message: str
    kind: Literal[
        "transient", "rate_limit", "malformed", "images", "opaque", "context_overflow", "output_cap",
        "auth", "quota", "bad_request",
    ] = "bad_request"  # fmt: skip
    retry_after: float | None = None
    window: int | None = None
    ceiling: int | None = None
    usage: Usage | None = None  # what the failed request was billed, if known
    taught_window: bool = False  # set by the kernel: the model's window was lowered because of this

    def __str__(self) -> str:
        return self.message


class Provider:
    name: str
    preference = 50  # of several that are set up, the lowest gives the default model

    async def default_model(self) -> str | None:
        """The model to use when the user names none; None when this provider is not set up."""
        return None

    async def models(self) -> list[Model]:
        return []

    async def describe(self, name: str) -> Model:
        """What is known of a model. Every task waits for this, so ask no distant server."""
        return Model(self.name, name)

    async def complete(self, request: Request, sink: Sink) -> Reply:
        """One attempt. Raises `ProviderError` unless the reply ended properly and every call is whole."""
        raise NotImplementedError


class EncodedHistory:
    """Encodes each message of a conversation once, so that a step costs the same however long it is."""

    def __init__(self, encode: Callable[[Sequence[Message], Model], bytes]) -> None:
        self._encode = encode
        self._source: Sequence[Message] | None = None
        self._model, self._count, self._encoded = "", 0, bytearray()

    def __call__(self, request: Request) -> bytes | bytearray:
        if request.purpose != "step":
            return self._encode(request.messages, request.model)
        # A session only appends to its list of messages, and makes a new list for any other change.
        if request.messages is not self._source or request.model.id != self._model:
            self._source, self._model = request.messages, request.model.id
            self._count, self._encoded = 0, bytearray()
        self._encoded += self._encode(request.messages[self._count :], request.model)
        self._count = len(request.messages)
        return self._encoded
