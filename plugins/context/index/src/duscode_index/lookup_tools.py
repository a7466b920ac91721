"""The look-up tools. Their work is in `lookups`, which is loaded with the first call."""

from typing import Any, TypeVar

from duscode.api import Args, Call, Read, Tool

A = TypeVar("A", bound=Args)


class NameArgs(Args):
    name: str


class TargetArgs(Args):
    path: str = ""
    name: str = ""


class _LookUp(Tool[A]):
    concurrent = True

    def effects(self, args: A, call: Call) -> list[Read]:
        return [Read(call.session.checkout.root)]

    def schema(self) -> dict[str, Any]:
        """All are texts. Asking pydantic would build the models at every start."""
        fields = self.args.model_fields
        required = {"required": names} if (names := [name for name in fields if fields[name].is_required()]) else {}
        return {"type": "object", "properties": {name: {"type": "string"} for name in fields}, **required}

    def title(self, args: A) -> str:
        return " ".join(filter(None, vars(args).values()))

    async def run(self, args: A, call: Call) -> str:
        from duscode_index.lookups import LookUps

        answer: str = await getattr(LookUps(call.session), self.name)(**vars(args))
        return answer


class FindSymbol(_LookUp[NameArgs]):
    name, args = "find_symbol", NameArgs
    description = "Where a name (or Class.method) is defined, with its signature and lines."


class FindUses(_LookUp[NameArgs]):
    name, args = "references", NameArgs
    description = "The lines that use a name."


class RelatedFiles(_LookUp[TargetArgs]):
    name, args, listing = "related_files", TargetArgs, "by_name"
    description = "What a file (or the file that defines a name) imports, what imports it, and its tests."


class Impact(_LookUp[TargetArgs]):
    name, args = "impact", TargetArgs
    description = "Dependents, covering tests and risk of changing a path or name. Call before a refactor or rename."
