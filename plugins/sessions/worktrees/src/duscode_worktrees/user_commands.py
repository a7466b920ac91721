"""`dus worktrees`, `dus merge` and `dus continue`."""

import shlex
from typing import Annotated, Any

from pydantic import Field

from duscode.api import Action, Args, Card, Command, DusError, Output, Session, Table, Takes, Text
from duscode_worktrees import is_isolated
from duscode_worktrees.entering import adopt
from duscode_worktrees.plumbing import Repo
from duscode_worktrees.trees import Tree

Name = Annotated[str, Takes.WORD, Field(description="A worktree's branch or folder; by default this session's")]


class Which(Args):
    worktree: Name = ""


class Merging(Which):
    message: str = Field("", description="The commit message for changes that are not yet committed")


class Removing(Which):
    discard: bool = Field(False, description="Give up its unmerged work")


class Continuing(Args):
    worktree: Annotated[str, Takes.WORD, Field(description="A worktree's branch or folder")]
    yes: bool = Field(False, description="Even if files there changed in the last two minutes")


async def _linked(session: Session) -> list[Tree]:
    folders = await Repo(session, session.checkout.root).linked() if session.project.git_dir else {}
    return [Tree(session, folder) for folder in folders]


async def _list(session: Session, args: Args) -> Output:
    data: list[dict[str, Any]] = []
    actions = []
    for tree in await _linked(session):
        files = [change.path for change in await tree.changes()] if await tree.has_unmerged_work() else []
        maker = "worker" if tree.is_fork else "session" if tree.record else "another tool"
        data.append(
            {"branch": tree.label, "folder": str(tree.folder), "base": tree.base, "made_by": maker}
            | {"session": tree.record.get("session"), "in_use": tree.in_use, "unmerged": files}
        )
        if files and not tree.is_fork:
            actions.append(Action(label=f"Merge {tree.label}", command=f"merge {shlex.quote(tree.label)}"))
    if not data:
        return Output(view=Text(text="This project has no worktrees. `dus -w` starts a session in one."), data=data)
    rows = [
        [row["branch"], row["made_by"], "yes" * row["in_use"], str(len(row["unmerged"])), row["folder"]] for row in data
    ]
    table = Table(columns=["Branch", "Made by", "In use", "Unmerged files", "Folder"], rows=rows)
    return Output(view=Card(title="Worktrees", body=[table], actions=actions), data=data)


async def _diff(session: Session, args: Which) -> Output:
    changes = await (await Tree.named(session, args.worktree)).changes()
    diff = "".join(change.diff for change in changes)
    view = Text(text=diff, format="diff") if diff else Text(text="Nothing is unmerged.")
    return Output(view=view, data=[change._asdict() for change in changes])


async def _through_gate(session: Session, tool: str, args: Merging) -> Output:
    name = args.worktree
    if not name and not is_isolated(session):
        candidates = [tree for tree in await _linked(session) if not tree.is_fork and tree.record]
        waiting = [tree for tree in candidates if await tree.has_unmerged_work()]
        name = waiting[0].label if len(waiting) == 1 else ""
    given = {"worktree": name, "message": args.message, "reason": "You asked for it"}
    result = (await session.call(tool, given, "user")).result
    assert result
    if result.status == "error":
        raise DusError(result.text)
    if result.status == "ok" and session.log.kept:
        session.note(f"At the user's command: {result.text}")
    text = {"rejected": "Nothing was merged.", "refused": f"{result.text} Run it on a terminal."}
    status = {"ok": 0, "refused": 4}.get(result.status, 1)
    return Output(view=Text(text=text.get(result.status, result.text)), data=result.data or None, status=status)


async def _merge(session: Session, args: Merging) -> Output:
    return await _through_gate(session, "merge", args)


async def _update(session: Session, args: Merging) -> Output:
    return await _through_gate(session, "update_branch", args)


async def _remove(session: Session, args: Removing) -> str:
    tree = await Tree.named(session, args.worktree)
    if session.task and tree.checkout is session.checkout:
        raise DusError("This session is working there. Wait until its task ends, or stop it.")
    label, last = tree.label, args.discard and await tree.git.snapshot()
    if kept := await tree.remove(discard=args.discard):
        raise DusError(kept)
    return f"Removed {label}." + (f" For now, `git branch NAME {last[:12]}` brings its work back." if last else "")


async def _prune(session: Session, args: Args) -> str:
    ours = [(tree.label, tree) for tree in await _linked(session) if tree.record and tree.checkout != session.checkout]
    return "\n".join([await tree.remove() or f"Removed {label}." for label, tree in ours]) or "Nothing to remove."


async def _continue(session: Session, args: Continuing) -> Output | str:
    tree = await Tree.named(session, args.worktree)
    if tree.checkout is session.checkout and session.log.kept:
        raise DusError("This session already works there.")
    if not (id := await adopt(tree, args.yes)):
        return "No session was started."
    text = f"Session {id} continues in {tree.folder}. From a terminal: dus -s {id}"
    return Output(view=Text(text=text), data={"session": id, "folder": str(tree.folder)}, switch=id)


COMMANDS = [
    Command("merge", "Merge a worktree into its base branch, after showing and checking it", _merge, Merging),
    Command("continue", "Start a session in an existing worktree, from any tool", _continue, Continuing),
    Command("worktrees", "List this project's worktrees", _list),
    Command("worktrees diff", "Show what a worktree has not merged", _diff, Which),
    Command("worktrees update", "Bring the base branch into a worktree", _update, Merging),
    Command("worktrees remove", "Remove a worktree that has no unmerged work", _remove, Removing),
    Command("worktrees prune", "Remove all of Duscode's worktrees that are merged and unused", _prune),
]
