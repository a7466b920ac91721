"""`dus memory`, and the `remember` tool."""

from typing import Annotated

from pydantic import Field

from duscode.api import Args, Call, Command, Effect, Output, Session, Table, Takes, Text, Tool, ToolError, UsageError
from duscode_memory.store import LONGEST, Kind, Memory, Store


class RememberArgs(Args):
    text: str = Field(min_length=1, max_length=LONGEST, description="For an instruction, the user's exact words")
    kind: Kind = "instruction"


class Remember(Tool[RememberArgs]):
    name, args, listing = "remember", RememberArgs, "by_name"
    description = (
        "Keep for later tasks a standing instruction of the user's, a lesson about this project or a decision."
    )

    def effects(self, args: RememberArgs, call: Call) -> list[Effect]:
        return []

    async def run(self, args: RememberArgs, call: Call) -> str:
        store = Store(call.session)
        if args.kind == "instruction" and not store.as_the_user_said(args.text):
            raise ToolError("Only the user's own words in this task become a standing instruction. Quote them exactly.")
        return "Kept, and the user is told." if store.add(args.kind, args.text) else "That is kept already."


class ListArgs(Args):
    all: bool = Field(False, description="Those of other projects too")


class AddArgs(Args):
    text: Annotated[str, Takes.TEXT]
    kind: Kind = "instruction"
    everywhere: bool = Field(False, description="In every project")


class EditArgs(Args):
    id: Annotated[str, Takes.WORD]
    text: Annotated[str, Takes.TEXT]


class RemoveArgs(Args):
    ids: Annotated[list[str], Takes.WORD]


async def _list(session: Session, args: ListArgs) -> Output:
    store = Store(session)
    memories, places = store.all() if args.all else store.here(), {"": "everywhere", store.project: "here"}
    rows = [[m["id"], m["kind"], places.get(m["project"], m["project"]), m["text"]] for m in memories]
    nothing = Text(text='Nothing is remembered here. Say "from now on…" in a task, or use `dus memory add`.')
    return Output(view=Table(columns=["Id", "Kind", "Where", "Text"], rows=rows) if rows else nothing, data=memories)


async def _add(session: Session, args: AddArgs) -> Output:
    memory = Store(session).put(args.kind, args.text, everywhere=args.everywhere)
    text = f"I'll remember ({memory['id']}): {memory['text']}" if memory else "That is remembered already."
    return Output(view=Text(text=text), data=memory)


def _named(memories: list[Memory], id: str) -> Memory:
    if found := next((memory for memory in memories if memory["id"] == id), None):
        return found
    raise UsageError(f"There is no memory '{id}'. `dus memory` lists them.")


async def _edit(session: Session, args: EditArgs) -> Output:
    store = Store(session)
    with store.editing() as memories:
        (memory := _named(memories, args.id))["text"] = store.tidied(args.text)
    return Output(view=Text(text=f"I'll remember: {memory['text']}"), data=memory)


async def _remove(session: Session, args: RemoveArgs) -> Output:
    with Store(session).editing() as memories:
        gone = [_named(memories, id) for id in dict.fromkeys(args.ids)]
        memories[:] = [memory for memory in memories if memory not in gone]
    return Output(view=Text(text="\n".join(f"Forgotten: {memory['text']}" for memory in gone)), data=gone)


COMMANDS = [
    Command("memory", "List the standing instructions, lessons and decisions", _list, ListArgs),
    Command("memory list", "The same", _list, ListArgs),
    Command("memory add", "Remember something for later tasks", _add, AddArgs),
    Command("memory edit", "Reword a memory", _edit, EditArgs),
    Command("memory remove", "Forget memories", _remove, RemoveArgs),
]
