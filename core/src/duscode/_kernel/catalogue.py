"""A session's tools. Everyday ones are listed in full; the rest are reached through one fixed pair."""

import json
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from pydantic import Field

from duscode._kernel.settings import CoreSettings
from duscode.effects import Effect
from duscode.errors import suggest
from duscode.messages import ToolSpec
from duscode.providers import Model
from duscode.tools import Args, Call, Deferred, Tool, ToolError

if TYPE_CHECKING:
    from duscode._kernel.session import Session

USE_TOOL = "use_tool"
_MOST_NAMES = 60
_MOST_DESCRIBED = 6


class DescribeArgs(Args):
    query: str = Field(description="Tool names, or words to search for")


class DescribeTools(Tool[DescribeArgs]):
    name, description, args, concurrent = "describe_tools", "", DescribeArgs, True

    def effects(self, args: DescribeArgs, call: Call) -> list[Effect]:
        return []

    async def run(self, args: DescribeArgs, call: Call) -> str:
        words = args.query.replace(",", " ").split()
        if not call.session.tools.all().keys() >= set(words):
            await call.session.tools.reload()
        tools = {name: tool for name, tool in call.session.tools.all().items() if tool.listing != "unlisted"}
        named = [tools[word] for word in words if word in tools]

        def hits(spec: ToolSpec) -> int:
            text = f"{tools[spec.name].group} {spec.name} {spec.description}".lower()
            return sum(word.lower() in text for word in words)

        specs = list(filter(None, map(call.session.tools._spec, named or tools.values())))
        found = specs if named else sorted(filter(hits, specs), key=hits, reverse=True)
        lines = [f"{t.name}: {t.description}\n{json.dumps(t.parameters)}" for t in found[:_MOST_DESCRIBED]]
        if rest := found[_MOST_DESCRIBED:]:
            lines.append("Also: " + ", ".join(tool.name for tool in rest))
        return "\n\n".join(lines) or f"No tool matches '{args.query}'."


class Catalogue:
    def __init__(self, session: "Session") -> None:
        self._session = session
        self._tools: dict[str, Tool[Any]] | None = None
        self._plugins: dict[str, str] = {}  # whose each tool is

    def forget(self) -> None:
        """Call it when a plugin's tools change. The frozen list stays; the model needs a note."""
        self._tools = None

    def all(self) -> dict[str, Tool[Any]]:
        """Those that are switched on."""
        if self._tools is None:
            switches = self._session.settings(CoreSettings).tools
            offered = self._session.hooks.attributed("tools")
            self._plugins = {tool.name: plugin for plugin, tool in offered}
            self._tools = {tool.name: tool for _, tool in offered if switches.get(tool.name, True)}
        return self._tools

    async def reload(self, wanted: str = "") -> None:
        await self._session.hooks.gather("load_tools", name=wanted)
        self.forget()

    async def find(self, name: str) -> Tool[Any]:
        if name == DescribeTools.name:
            return DescribeTools()
        if name not in self.all():
            await self.reload(name)
        if tool := self.all().get(name):
            return tool
        if self._session.settings(CoreSettings).tools.get(name) is False:
            raise ToolError(f"The tool '{name}' is switched off in the settings. Do without it.")
        names = ", ".join(list(self.all())[:_MOST_NAMES])
        raise ToolError(f"There is no tool '{name}'.{suggest(name, self.all())} The tools are: {names}.")

    def is_concurrent(self, name: str) -> bool:
        with suppress(Exception):  # its call meets the same error, and reports it
            return self.all()[name].concurrent
        return False

    def _spec(self, tool: Tool[Any]) -> ToolSpec | None:
        def describe() -> dict[str, Any]:
            return {"description": tool.description, "parameters": tool.schema()}

        try:
            if not isinstance(tool, Deferred) or tool._arguments:
                return ToolSpec(name=tool.name, **describe())
            package = tool._module.partition(".")[0]
            return ToolSpec(name=tool.name, **self._recall(f"{tool._module}:{tool.name}", describe, package))
        except (Exception, SystemExit) as error:
            self._session.hooks.crashed(self._plugins[tool.name], error)
            return None

    def _recall(self, key: str, describe: Callable[[], dict[str, Any]], package: str) -> dict[str, Any]:
        return self._session.engine.plugins.installation.recall(key, describe, package, Tool.__module__)

    def specs(self, model: Model) -> list[ToolSpec]:
        in_full = ("always",) if model.small else ("always", "everyday")
        specs = [spec for tool in self.all().values() if tool.listing in in_full and (spec := self._spec(tool))]
        if not (rest := [tool for tool in self.all().values() if tool.listing not in (*in_full, "unlisted")]):
            return specs
        names = [tool.name for tool in rest if len(rest) <= _MOST_NAMES or not tool.group]
        groups = Counter(tool.group for tool in rest if tool.name not in names)
        names += [f"{count} tools of {group}" for group, count in groups.items()]
        describing = f"Get the arguments of further tools: {', '.join(names)}."
        query = self._recall(DescribeTools.name, DescribeTools().schema, __name__)
        using = {"name": {"type": "string"}, "args": {"type": "object", "additionalProperties": True}}
        return [
            *specs,
            ToolSpec(name=DescribeTools.name, description=describing, parameters=query),
            ToolSpec(
                name=USE_TOOL,
                description="Call one of the further tools.",
                parameters={"type": "object", "properties": using, "required": ["name", "args"]},
            ),
        ]
