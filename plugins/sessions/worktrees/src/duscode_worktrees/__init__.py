"""A worktree and branch for a session, merging back, and continuing in any tool's worktree."""

from typing import Any

from duscode.api import (
    Act,
    Allow,
    Call,
    Command,
    Confirm,
    Deferred,
    Effect,
    Flag,
    Health,
    Note,
    Rule,
    Run,
    Service,
    Session,
    Settings,
    Task,
    Tool,
    User,
    Verdict,
    hook,
)
from duscode.contracts import Modes, Worktrees
from duscode.tools import Listing

PREFIX = "dus/"  # of every branch that Duscode makes
MERGE, UPDATE = "merge a branch", "bring the base branch in"


@hook
def settings_models() -> type[Settings]:
    from duscode_worktrees.settings import WorktreeSettings

    return WorktreeSettings


@hook
def flags() -> Flag:
    return Flag(("-w", "--worktree"), "worktree", "work in a new worktree, on a branch of its own")


@hook
def services() -> Service:
    return Service(Worktrees, _service)


def _service(session: Session) -> Worktrees:
    from duscode_worktrees.service import SessionWorktrees

    return SessionWorktrees(session)


@hook
def commands() -> list[Command]:
    from duscode_worktrees.user_commands import COMMANDS

    return COMMANDS


@hook
def tools(session: Session) -> list[Tool[Any]]:
    """Only a worktree's own session hears of these. Anywhere else they are there for the user's commands."""
    listing: Listing = "by_name" if is_isolated(session) else "unlisted"
    names = () if session.owner else ("merge", "update_branch")
    return [Deferred(name, "duscode_worktrees.merging", listing=listing) for name in names]


@hook
def permission_rules() -> Rule:
    return _judge_merging


def _judge_merging(effect: Effect, call: Call) -> Verdict | None:
    if isinstance(effect, Act) and effect.name == MERGE:
        return Confirm("merging back always asks")
    if isinstance(effect, Act) and effect.name == UPDATE and not call.args.get("worktree"):
        modes = call.session.service(Modes)
        return Allow("it stays inside the worktree") if modes and modes.current == "workspace" else None
    if isinstance(effect, Run) and call.origin == "model" and effect.argv:
        program, words = effect.argv[0].rpartition("/")[2], effect.argv[1:]
        ours = any(word.removeprefix("refs/heads/").startswith(PREFIX) for word in words)
        if program == "git" and ours and {"merge", "pull", "cherry-pick", "rebase", "fetch"}.intersection(words):
            return Confirm("merging a session's or a worker's branch always asks")
        if program == "dus" and "--discard" in words:
            return Confirm("it would discard unmerged work")
    return None


def is_isolated(session: Session) -> bool:
    return session.checkout.git_dir != session.project.git_dir


@hook(tryfirst=True)
async def open_session(session: Session) -> None:
    # Only the flag acts here: the saved setting would make a worktree for every `dus version`.
    if is_isolated(session) or session.settings.overrides.get("worktree"):
        from duscode_worktrees.entering import enter

        await enter(session, wanted=bool(session.settings.overrides.get("worktree")))


@hook(tryfirst=True)
async def before_message(session: Session, message: User) -> None:
    if session.owner or "worktree" not in session.settings.values:
        return
    from duscode_worktrees.settings import WorktreeSettings

    if session.settings(WorktreeSettings).worktree:
        from duscode_worktrees.entering import prepare

        await prepare(session, message.text)


@hook
async def before_task(task: Task) -> Note | None:
    if task.session.owner or not is_isolated(task.session):
        return None
    from duscode_worktrees.entering import briefing

    return await briefing(task.session)


@hook
async def after_task(task: Task) -> None:
    if task.files and not task.session.owner and is_isolated(task.session):
        from duscode_worktrees.entering import offer_merge

        await offer_merge(task.session)


@hook
async def health(session: Session) -> Health:
    from duscode_worktrees.plumbing import git_problem

    problem = await git_problem(session)
    return Health("Worktrees", not problem, problem or "git can make and merge them")
