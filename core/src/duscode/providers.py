"""What a model provider is: it takes a request in the neutral format and streams one reply."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, get_args

from duscode.errors import DusError
from duscode.messages import Message, Reply, ToolSpec, Usage

Tier = Literal["fast", "standard", "strong"]
Reasoning = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
#: Receives each piece of a reply as it arrives. `restart` voids the pieces before it.
Sink = Callable[[Literal["text", "thinking", "restart"], str], None]

TIERS: tuple[Tier, ...] = get_args(Tier)
DEPTHS: tuple[Reasoning, ...] = get_args(Reasoning)
ASSUMED_WINDOW = 128_000
SMALL_WINDOW = 16_384


@dataclass
class Model:
    provider: str
    name: str
    window: int = ASSUMED_WINDOW
    ceiling: int | None = None  # the most output tokens that it can write
    depths: Sequence[Reasoning] | None = None  # the reasoning depths that it takes; None when nobody knows
    local: bool = False  # its server may be restarted with another window, so each task asks again
    truncates: bool = False  # its server cuts a prompt that is too long instead of refusing it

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
    billed: Usage | None = None  # a provider leaves here what an attempt had used when it was cancelled


@dataclass(eq=False)
class ProviderError(DusError):
    """A request failed. `kind` decides what the kernel does next.

    `transient` and `rate_limit` are retried, and `unreachable` too if the provider has answered before.
    `malformed` (a call that is cut or not JSON, an empty reply) is explained to the model.
    `images` and `opaque` name a part of the history to drop before resending.
    `context_overflow` and `output_cap` teach `window` and `ceiling`. With `room` or `depths`, the request is resent
    with fewer output tokens or another reasoning depth.
    """

    message: str
    kind: Literal[
        "transient", "rate_limit", "malformed", "images", "opaque", "context_overflow", "output_cap",
        "auth", "quota", "unreachable", "bad_request",
    ] = "bad_request"  # fmt: skip
    retry_after: float | None = None
    window: int | None = None
    ceiling: int | None = None
    usage: Usage | None = None  # what the failed request was billed, if known
    room: int | None = None  # output tokens that would have fitted beside this prompt
    depths: Sequence[Reasoning] | None = None
    http_status: int = 0
    taught_window: bool = False  # set by the kernel: the model's window was changed because of this

    def __str__(self) -> str:
        return self.message


class Provider:
    name: str
    preference = 50  # of several that are set up, the lowest gives the default model
    tiers: Mapping[Tier, str] = {}  # its model for each tier, if it has a choice
    discovers = False  # though not set up, it may find a server on this machine

    @property
    def ready(self) -> bool:
        """Whether the user has set it up. Asks no server."""
        return True

    async def default_model(self) -> str | None:
        """The model to use when the user names none; None when this provider is not set up."""
        return None

    async def models(self) -> list[Model]:
        """Asks the server. Raises `ProviderError` when it cannot say."""
        return []

    async def describe(self, name: str) -> Model:
        """What is known of a model. Every task waits for this, so ask no distant server."""
        return Model(self.name, name)

    async def complete(self, request: Request, sink: Sink) -> Reply:
        """One attempt. Raises `ProviderError` unless the reply ended properly and every call is whole."""
        raise NotImplementedError


def nearest_depth(wanted: Reasoning | None, depths: Sequence[Reasoning] | None) -> Reasoning | None:
    """The depth to send. Of two that are as near, the deeper; reasoning goes off only when that was asked for."""
    if wanted is None or depths is None:
        return wanted
    usable = [depth for depth in reversed(DEPTHS) if depth in depths and (depth != "none" or wanted == "none")]
    return min(usable, key=lambda depth: abs(DEPTHS.index(depth) - DEPTHS.index(wanted)), default=None)
