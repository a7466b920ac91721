"""The look-up tools. Their work is in `lookups`."""

from typing import Any

from duscode.api import Args, Call, Read, Tool
from duscode_index.lookups import LookUps


class NameArgs(Args):
    name: str


class TargetArgs(Args):
    path: str = ""
    name: str = ""


class _LookUp(Tool[Any]):
    concurrent = True

    def effects(self, args: Args, call: Call) -> list[Read]:
        return [Read(call.session.checkout.root)]

    def title(self, args: Args) -> str:
        return " ".join(filter(None, vars(args).values()))

    async def run(self, args: Args, call: Call) -> str:
        answer: str = await getattr(LookUps(call.session), self.name)(**vars(args))
        return answer


class FindSymbol(_LookUp):
    name, args = "find_symbol", NameArgs
    description = "Where a name (or Class.method) is defined, with its signature and lines."


class FindUses(_LookUp):
    name, args = "references", NameArgs
    description = "The lines that use a name."


class RelatedFiles(_LookUp):
    name, args = "related_files", TargetArgs
    description = "What a file (or the file that defines a name) imports, what imports it, and its tests."


class Impact(_LookUp):
    name, args = "impact", TargetArgs
    description = "Dependents, covering tests and risk of changing a path or name. Call before a refactor or rename."
