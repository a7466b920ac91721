"""The look-up tools. Their work is in `lookups`, which is loaded with the first call."""

from functools import cached_property
from typing import Any

from duscode.api import Args, Call, Read, Tool


class _LookUp(Tool[Any]):
    concurrent = True
    takes_path = False

    @cached_property
    def args(self) -> type[Args]:  # type: ignore[override]
        from duscode_index.lookups import NameArgs, TargetArgs

        return TargetArgs if self.takes_path else NameArgs

    def effects(self, args: Args, call: Call) -> list[Read]:
        return [Read(call.session.checkout.root)]

    def schema(self) -> dict[str, Any]:
        """Asking pydantic would build the models at every start."""
        text = {"type": "string"}
        if self.takes_path:
            return {"type": "object", "properties": {"path": text, "name": text}}
        return {"type": "object", "properties": {"name": text}, "required": ["name"]}

    def title(self, args: Args) -> str:
        return " ".join(filter(None, vars(args).values()))

    async def run(self, args: Args, call: Call) -> str:
        from duscode_index.lookups import LookUps

        answer: str = await getattr(LookUps(call.session), self.name)(**vars(args))
        return answer


class FindSymbol(_LookUp):
    name = "find_symbol"
    description = "Where a name (or Class.method) is defined, with its signature and lines."


class FindUses(_LookUp):
    name = "references"
    description = "The lines that use a name."


class RelatedFiles(_LookUp):
    name, takes_path, listing = "related_files", True, "by_name"
    description = "What a file (or the file that defines a name) imports, what imports it, and its tests."


class Impact(_LookUp):
    name, takes_path = "impact", True
    description = "Dependents, covering tests and risk of changing a path or name. Call before a refactor or rename."
