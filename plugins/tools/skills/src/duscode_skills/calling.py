"""dus skills, and each skill as a command of its own."""

from functools import partial
from typing import TYPE_CHECKING, Annotated

from duscode.api import Args, Command, Output, Session, Table, Takes, Text

if TYPE_CHECKING:
    from duscode_skills.library import Library, Skill


class CallArgs(Args):
    request: Annotated[str, Takes.TEXT] = ""


def commands_for(library: "Library | None") -> list[Command]:
    skills = list(library.skills.values()) if library else []
    own = [Command(skill.name, skill.description[:100], partial(_call, skill), CallArgs) for skill in skills]
    return [Command("skills", "List the skills", partial(_list, skills)), *own]


async def _list(skills: list["Skill"], session: Session, args: Args) -> Output:
    data = [{"name": s.name, "description": s.description, "folder": s.folder} for s in skills]
    table = Table(columns=["Skill", "Does", "Folder"], rows=[[s.name, s.description[:70], s.folder] for s in skills])
    none = Text(text="There are no skills. Put one in ~/.agents/skills/NAME/SKILL.md, or in this project's .agents/.")
    return Output(view=table if skills else none, data=data)


async def _call(skill: "Skill", session: Session, args: CallArgs) -> Output:
    return Output(send=f"{skill.call_phrase} {args.request}".strip())
