"""`instructions` and `init`."""

import os
from pathlib import Path
from typing import Annotated

from pydantic import Field

from duscode.api import Args, Card, Command, Health, Output, Session, Table, Takes, Text
from duscode_instructions.choosing import render
from duscode_instructions.telling import Teller, describe_problems

_INIT = """\
{task} Look through the project first: its README, manifests, CI configuration and a few source and test files. \
Write only what a capable newcomer could not guess, in under 60 lines:
- the exact commands to install, run, lint and test, a single test included
- the layout, and the conventions that the code really follows
- what must never be done, such as editing generated files
Put down no command that you did not find in the project. Change no other file."""


class ShowArgs(Args):
    paths: Annotated[list[str], Takes.WORD] = Field([], description="Also what touching these files would load")
    full: bool = Field(False, description="Print the text that the model gets")


class InitArgs(Args):
    wishes: Annotated[str, Takes.TEXT] = Field("", description="What it should also cover")


async def _show(session: Session, args: ShowArgs) -> Output:
    touched = [Path(os.path.realpath(session.folder / path)) for path in args.paths]
    choices = await Teller(session).choices(*(path / "_" if path.is_dir() else path for path in touched))
    data = [
        {
            "path": source.name,
            "tool": source.tool,
            "state": state,
            "bytes": len(text.encode()),
            "why": "; ".join(dict.fromkeys(filter(None, [why, source.problem]))),
        }
        for source, state, why, text in choices
    ]
    if not choices:
        return Output(view=Text(text="There are no instruction files here. `/init` drafts a DUSCODE.md."), data=data)
    if args.full:
        return Output(view=Text(text=render(choices)), data={"files": data, "text": render(choices)})
    table = Table(columns=["File", "From", "State", "Bytes", "Why"], rows=[[*map(str, row.values())] for row in data])
    return Output(view=Card(title="Instructions; where they disagree, the later one wins", body=[table]), data=data)


async def _init(session: Session, args: InitArgs) -> Output:
    file = session.checkout.root / "DUSCODE.md"
    shown = os.path.relpath(file, session.folder)
    task = f"Improve {shown}, keeping what is still true." if file.exists() else f"Write {shown}, for Dus to follow."
    loaded = [choice.source for choice in await Teller(session).choices() if choice.text]
    others = [source.name for source in loaded if source.path != file and source.why != "your own"]
    lines = [_INIT.format(task=task), f"Do not repeat what these say: {', '.join(others)}." * bool(others), args.wishes]
    return Output(send="\n".join(filter(None, lines)))


async def report_health(session: Session) -> Health:
    choices = await Teller(session).choices()
    if problems := describe_problems(choices):
        return Health("Instructions", False, problems)
    names = [choice.source.name for choice in choices if choice.state == "loaded"]
    return Health("Instructions", bool(names) or None, ", ".join(names) or "none; `/init` drafts a DUSCODE.md")


COMMANDS = [
    Command("instructions", "Show which instruction files are loaded, and why", _show, ShowArgs),
    Command("init", "Have Dus draft this project's DUSCODE.md", _init, InitArgs),
]
