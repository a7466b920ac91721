"""What a call would do, and what a permission rule may say about it. Tools describe; rules decide."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    from duscode.tools import Call


@dataclass(frozen=True)
class _Effect:
    #: The part of a command whose arguments gave rise to it. A redirection has none.
    by: "Run | None" = field(default=None, kw_only=True, compare=False, repr=False)


@dataclass(frozen=True)
class Read(_Effect):
    path: Path  # absolute, with links resolved
    depth: Literal["name", "content", "tree"] = "content"  # `tree`: the content of anything below


@dataclass(frozen=True)
class Write(_Effect):
    path: Path  # absolute, with links resolved
    tree: bool = False  # everything below it too
    deletes: bool = False
    exact: bool = True  # False: the path holds a wildcard, or `…` for a part that is known only when it runs


@dataclass(frozen=True)
class Run(_Effect):
    argv: tuple[str, ...]
    folder: Path
    variables: Mapping[str, str] = field(default_factory=dict)
    input: "str | Run | None" = None  # literal text, or the command upstream
    #: `reads` changes nothing; `known` does only what its other effects say; `anything` runs code that we cannot see.
    extent: Literal["reads", "known", "anything"] = "anything"
    inspects: bool = False  # it is meant only to look, but the project can make it do more


@dataclass(frozen=True)
class Reach(_Effect):
    host: str
    port: int | None = None
    confined: bool = False  # a process in the sandbox is connecting at this moment

    @property
    def local(self) -> bool:
        return self.host in ("localhost", "127.0.0.1", "::1", "0.0.0.0")


@dataclass(frozen=True)
class Act(_Effect):
    """Something that only its name describes, such as "merge a branch". Commands use `duscode.programs.Deed`."""

    name: str
    subject: str = ""


@dataclass(frozen=True)
class Unknown(_Effect):
    why: str
    #: `command`: it could hide any command. `read` and `write`: only which file is unknown.
    hides: Literal["anything", "command", "read", "write"] = "anything"


Effect = Read | Write | Run | Reach | Act | Unknown


def only_reads(effects: Iterable[Effect]) -> bool:
    """Whether these effects are sure to change nothing."""
    for effect in effects:
        match effect:
            case Read() | Reach() | Run(extent="reads") | Unknown(hides="read"):
                continue
        return False
    return True


@dataclass(frozen=True)
class Verdict:
    reason: str


class Allow(Verdict):
    """Runs unasked, unless another rule objects."""


class Contain(Allow):
    """Runs unasked, but only inside the sandbox."""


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

    @property
    def contained(self) -> bool:
        """Whether it was allowed only on condition that it runs in the sandbox."""
        return self.verdict == "allow" and any(isinstance(ruling.verdict, Contain) for ruling in self.rulings)
