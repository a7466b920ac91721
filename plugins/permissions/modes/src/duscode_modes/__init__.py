"""The four permission modes, and the user's rules."""

from typing import Any

from duscode.api import (
    Call,
    Command,
    Deferred,
    Flag,
    Note,
    Offer,
    Rule,
    Service,
    Session,
    Settings,
    Task,
    Tool,
    hook,
)
from duscode.contracts import Modes
from duscode.events import Event
from duscode_modes.settings import ModeSettings, SessionModes

_NOTES = {
    "plan": "Plan mode: nothing may be changed, and only commands that just read will run. Look into the task, then "
    'call leave_plan with {"plan": "…"} to have the user approve your plan.',
    "ask": "Ask mode: the user approves each change and command.",
    "workspace": "Workspace mode: changes and commands inside the project run unasked. Put scratch files in $TMPDIR.",
    "auto": "Auto mode: changes and commands run unasked, except for what is irreversible, public or secret.",
}


class _Told:
    """The mode that the model last heard of, and under which prompt: a summary drops the note."""

    mode: str | None = None
    prompt: object = None


@hook
def settings_models() -> type[Settings]:
    return ModeSettings


@hook
def flags() -> list[Flag]:
    return [
        Flag(("--mode",), "mode", "how much runs without asking: plan, ask, workspace or auto", "MODE"),
        Flag(("--allow",), "allow", "allow what a rule such as 'bash(npm test)' matches", "RULE", repeats=True),
        Flag(("--add-dir",), "addDir", "treat another folder as part of the project", "FOLDER", repeats=True),
    ]


@hook
def services() -> Service:
    return Service(Modes, SessionModes)


@hook
def tools() -> Tool[Any]:
    return Deferred("leave_plan", "duscode_modes.planning")


@hook
def commands() -> list[Command]:
    from duscode_modes.commands import COMMANDS

    return COMMANDS


@hook
def permission_rules(session: Session) -> Rule:
    from duscode_modes.judge import Judge
    from duscode_modes.policy import Policies

    return Judge(session.state(Policies).current(session))


@hook
async def before_approval(call: Call) -> list[Offer]:
    from duscode_modes.offers import offers

    return await offers(call)


@hook
def open_session(session: Session) -> None:
    session.set_status("mode", session.settings(ModeSettings).mode)


@hook
def on_event(session: Session, event: Event) -> None:
    if event.type == "settings.changed":
        open_session(session)


@hook
def before_task(task: Task) -> None:
    """A wrong rule stops the task before it has cost anything."""
    session, settings = task.session, task.session.settings(ModeSettings)
    open_session(session)
    if settings.allow or settings.add_dir or settings.permissions or SessionModes(session).file.exists():
        from duscode_modes.policy import Policies

        session.state(Policies).current(session)


@hook
def before_step(task: Task) -> Note | None:
    """A note, since the fixed prompt must not change."""
    session = task.session
    told, mode, prompt = session.state(_Told), session.settings(ModeSettings).mode, session.log.context.prompt
    if (told.mode, told.prompt is prompt) == (mode, True) and task.steps:
        return None
    before = ["", *session.log.facts("mode")][-1]  # from the log, which a rewind may have shortened
    forgotten = told.prompt is not prompt and told.mode is not None
    told.mode, told.prompt = mode, prompt
    if mode != before:
        session.remember("mode", mode)
    needs_telling = mode in ("plan", "workspace")
    if (mode != before and (before or needs_telling)) or (forgotten and needs_telling):
        return Note(text=_NOTES[mode])
    return None
