"""What a tool is, and what one call of it carries."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field

from duscode.effects import Decision, Effect
from duscode.errors import DusError
from duscode.messages import Result
from duscode.views import Text

if TYPE_CHECKING:
    from duscode._kernel.session import Session
    from duscode._kernel.task import Task

Origin = Literal["model", "user", "check", "plugin"]
#: `always` is listed in full; `everyday` too, except on small windows; `by_name` is looked up on demand.
#: `unlisted` is not mentioned, but works when it is called.
Listing = Literal["always", "everyday", "by_name", "unlisted"]


class Args(BaseModel):
    """A tool's arguments. A misspelt one is an error, since ignoring it would change what the call does."""

    model_config = ConfigDict(defer_build=True, extra="forbid")


class ChangeArgs(Args):
    """The arguments of a tool that changes something."""

    reason: str = Field("", description="Why, in one sentence")


class ToolError(DusError):
    """The call failed in a way that the model can act on."""


A = TypeVar("A", bound=BaseModel)


class Tool(Generic[A]):
    name: str
    description: str
    args: type[A]
    listing: Listing = "everyday"
    #: A large catalogue is listed by this name alone.
    group: str = ""
    #: Whether it may run beside its neighbours in a reply, as tools that only read may.
    concurrent: bool = False

    def effects(self, args: A, call: "Call") -> Iterable[Effect]:
        """Everything that the call would do. With no effects, it runs unasked."""
        raise NotImplementedError

    async def run(self, args: A, call: "Call") -> Result | str:
        raise NotImplementedError

    def title(self, args: A) -> str:
        """What follows the tool's name on the call's line. By default, its first text argument."""
        return next((v for k, v in vars(args).items() if isinstance(v, str) and k != "reason"), "")

    async def preview(self, args: A, call: "Call") -> Text | None:
        """What an approval shows, such as a diff. A `ToolError` ends the call without asking."""
        return None

    def schema(self) -> dict[str, Any]:
        schema: dict[str, Any] = _trimmed(_json_schema(self.args))
        schema.pop("description", None)
        if "reason" in schema["properties"]:  # inherited, so it came first; models write it best last
            schema["properties"]["reason"] = schema["properties"].pop("reason")
        return schema


class Deferred(Tool[Any]):
    """Stands for the tool class of this name in `module`, which is imported only when it is needed.

    The class is called with `arguments`. Without any, its description and schema must follow from its package's code
    alone: they are kept from launch to launch, so that listing it imports nothing.
    """

    def __init__(self, name: str, module: str, *arguments: object, listing: Listing = "by_name") -> None:
        self.name, self.listing, self._module, self._arguments = name, listing, module, arguments

    @cached_property
    def _tool(self) -> Tool[Any]:
        try:
            module = import_module(self._module)
        except SystemExit as error:  # as a library may that lacks something
            raise ImportError(f"{self._module} tried to exit: {error}") from error
        for kind in vars(module).values():
            if isinstance(kind, type) and issubclass(kind, Tool) and getattr(kind, "name", "") == self.name:
                return kind(*self._arguments)
        raise LookupError(f"{self._module} defines no tool '{self.name}'")

    def __getattribute__(self, attribute: str) -> Any:
        own = attribute.startswith("_") or attribute in ("name", "listing", "group")
        return super().__getattribute__(attribute) if own else getattr(self._tool, attribute)


@lru_cache(256)
def _json_schema(args: type[BaseModel]) -> dict[str, Any]:
    """Worked out once, since a daemon lists the same tools in every session. `_trimmed` copies it."""
    return args.model_json_schema()


def _trimmed(node: Any, names: bool = False) -> Any:
    """A JSON schema without what only costs tokens. `names` marks a node whose keys are the user's."""
    if isinstance(node, list):
        return [_trimmed(item) for item in node]
    if not isinstance(node, dict):
        return node
    if names:
        return {name: _trimmed(value) for name, value in node.items()}
    if len(choices := node.get("anyOf", ())) == 2 and choices[1] == {"type": "null"}:
        node = choices[0] | {key: value for key, value in node.items() if key != "anyOf"}
    return {
        key: _trimmed(value, key in ("properties", "$defs"))
        for key, value in node.items()
        if key != "title" and (value or key not in ("default", "additionalProperties"))
    }


@dataclass(eq=False)
class Call:
    session: "Session"
    id: str
    name: str
    args: dict[str, Any]
    origin: Origin = "model"
    title: str = ""
    effects: tuple[Effect, ...] = ()
    decision: Decision | None = None
    approved: bool = False  # by the user, for this very call
    result: Result | None = None
    changed: list[Path] = field(default_factory=list)  # a tool lists here the files that it wrote

    @property
    def task(self) -> "Task | None":
        return self.session.task

    @property
    def reason(self) -> str:
        return str(self.args.get("reason") or "")

    def path(self, text: str) -> Path:
        """The real place that a path in the arguments names."""
        if text == "~" or text.startswith("~/"):
            text = f"{self.session.engine.places.user}{text[1:]}"
        if "\0" in text:
            raise ToolError("A path cannot hold a NUL character.")
        return Path(os.path.realpath(os.path.join(self.session.folder, text)))
