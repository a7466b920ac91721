"""What a call would do, and what a permission rule may say about it. Tools describe; rules decide."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    from duscode.tools import Call


@dataclass(frozen=True)
class Read:
    path: Path  # absolute, with links resolved


@dataclass(frozen=True)
class Write:
    path: Path  # absolute, with links resolved


@dataclass(frozen=True)
class Run:
    argv: tuple[str, ...]
    folder: Path
    variables: Mapping[str, str] = field(default_factory=dict)
    input: "str | Run | None" = None  # literal text, or the command upstream


@dataclass(frozen=True)
class Reach:
    host: str
    port: int | None = None


@dataclass(frozen=True)
class Act:
    """Something that only its name describes, such as "merge a branch"."""

    name: str
    subject: str = ""


@dataclass(frozen=True)
class Unknown:
    why: str


Effect = Read | Write | Run | Reach | Act | Unknown


@dataclass(frozen=True)
class Verdict:
    reason: str


class Allow(Verdict):
    """Runs unasked, unless another rule objects."""


class Confirm(Verdict):
    """Asks the user, whatever other rules allow."""


class Deny(Verdict):
    """Never runs, even with approval."""


Rule = Callable[[Effect, "Call"], Verdict | Awaitable[Verdict | None] | None]


class Ruling(NamedTuple):
    effect: Effect
    verdict: Verdict | None  # None: no rule had anything to say, which asks
    plugin: str


class Decision(NamedTuple):
    """The gate's answer for a whole call, with every rule's answer behind it."""

    verdict: Literal["allow", "ask", "deny"]
    reason: str
    rulings: tuple[Ruling, ...] = ()
