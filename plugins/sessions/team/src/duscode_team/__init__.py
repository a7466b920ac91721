"""Claims, reservations, messages and work in flight, for sessions that share a project."""

import os
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import anyio

from duscode.api import (
    Act,
    Call,
    Command,
    Confirm,
    Deferred,
    Effect,
    Event,
    Health,
    Hold,
    Note,
    Rule,
    Session,
    Settings,
    Task,
    Text,
    Tool,
    User,
    Verdict,
    hook,
)
from duscode.effects import only_reads

if TYPE_CHECKING:
    from duscode_team.member import Member

SHARE, MERGE = "share a claim", "merge a branch"
HEARD = "team.heard"  # the fact that says whose words a session has read since its user spoke
JOIN_SECONDS = 0.1  # a session that is alone joins after its first request has left
_TOOLS = ("team", "claim", "release", "reserve", "wait_for", "message")
_EVENTS = {"question.asked", "approval.asked", "question.answered", "task.ended"}


class Joined:
    member: "Member | None" = None


def member_of(session: Session) -> "Member":
    """The session's place in the team, taken on first need."""
    joined = session.state(Joined)
    if not joined.member:
        from duscode_team.member import Member

        joined.member = Member(session)
    return joined.member


def leader(session: Session) -> Session:
    """The session that a worker belongs to; any other is its own."""
    return leader(session.owner) if session.owner else session


@hook
def settings_models() -> type[Settings]:
    from duscode_team.settings import TeamSettings

    return TeamSettings


@hook
def tools(session: Session) -> list[Tool[Any]]:
    return [Deferred(name, "duscode_team.model_tools") for name in _TOOLS if name != "message" or not session.owner]


@hook
def commands() -> list[Command]:
    from duscode_team.user_commands import COMMANDS

    return COMMANDS


@hook
def permission_rules() -> Rule:
    return _rule


def _rule(effect: Effect, call: Call) -> Verdict | None:
    if isinstance(effect, Act) and effect.name == SHARE:
        return Confirm("sharing a claim always asks")
    if call.origin != "model":
        return None
    if leader(call.session).log.facts(HEARD) or "dus" in call.title:
        from duscode_team.authority import judge

        return judge(effect, call)
    return None


@hook
def before_message(session: Session, message: User) -> None:
    if not session.owner and session.log.facts(HEARD):
        from duscode_team.authority import user_spoke

        user_spoke(session, message)


@hook
async def before_task(task: Task) -> list[Note]:
    from duscode_team.signs import may_have_work_in_flight

    session, notes = task.session, []
    if session.state(Joined).member or session.owner or _may_have_company(session):
        notes += await member_of(session).start(task)
    else:
        task.spawn(_join_soon, task)
    if not session.owner and (session.state(Joined).member or may_have_work_in_flight(session)):
        from duscode_team.duplicates import check_request

        notes += await check_request(session, task.message.text)
    return notes


def _may_have_company(session: Session) -> bool:
    project = session.project
    if len(session.log.context.messages) > 1 and session.log.facts("team.joined"):
        return True
    if project.git_dir and os.path.isdir(project.git_dir / "worktrees"):
        return True
    with suppress(FileNotFoundError):
        return any(name.endswith(".live") for name in os.listdir(project.private("coord")))
    return False


async def _join_soon(task: Task) -> None:
    await anyio.sleep(JOIN_SECONDS)
    if not task.session.state(Joined).member:
        member_of(task.session)


@hook
async def before_step(task: Task) -> list[Note] | None:
    member = task.session.state(Joined).member
    if task.session.state(Unchecked).requests:
        from duscode_team.duplicates import check_again

        return await check_again(task.session) + (await member.news(task) if member else [])
    return await member.news(task) if member else None


class Unchecked:
    """Requests that started before the list of pull requests had come."""

    def __init__(self) -> None:
        self.requests: list[str] = []


@hook
async def before_approval(call: Call) -> Hold | Text | None:
    from duscode_team.acting import before

    if not only_reads(call.effects) and (hold := await before(call, asking=True)):
        return hold
    if any(isinstance(effect, Act) and effect.name == MERGE for effect in call.effects):
        from duscode_team.clashes import advise_on_merge

        return await advise_on_merge(call)
    return None


@hook(tryfirst=True)
async def before_call(call: Call) -> Hold | None:
    if only_reads(call.effects):
        return None
    from duscode_team.acting import before

    return await before(call)


@hook(trylast=True)
async def after_call(call: Call) -> list[Note] | None:
    if not call.effects or (only_reads(call.effects) and call.result and call.result.status == "ok"):
        return None
    from duscode_team.acting import after

    return await after(call)


@hook
def on_event(session: Session, event: Event) -> None:
    if event.type in _EVENTS and (member := session.state(Joined).member):
        member.follow(event)
    elif event.type in ("worktree.merged", "worktree.removed"):
        from duscode_team.merges import follow_worktree

        follow_worktree(session, event)
    elif event.type == "inbox.changed" and session.inbox.letters and not session.owner:
        from duscode_team.duplicates import check_queued

        session.spawn(check_queued, session)


@hook
def health(session: Session) -> list[Health]:
    import shutil

    found = bool(shutil.which("gh", path=session.env.get("PATH")))
    detail = "read through gh, when it is signed in" if found else "install gh to count them as work in flight"
    return [Health("Pull requests", found or None, detail)]
