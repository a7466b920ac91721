"""Going back in a conversation. Nothing is erased: each of these starts a new branch of the log."""

from typing import Annotated

from pydantic import Field

from duscode.api import (
    Action,
    Args,
    Asked,
    Card,
    Command,
    DusError,
    Header,
    Option,
    Output,
    Session,
    Table,
    Takes,
    Text,
    UsageError,
    User,
)
from duscode.contracts import Snapshots
from duscode.events import HistoryChanged
from duscode.messages import Fact
from duscode_history.files import create, latest_fact, with_title
from duscode_history.skimming import title_of

_OFFERED = 20
_WHICH = "One of your messages, by its number in `messages`, or `last`"


class PointArgs(Args):
    message: Annotated[str, Takes.WORD] = Field("", description=_WHICH)


class RestoreArgs(Args):
    yes: bool = Field(False, description="Restore the files without asking; conflicts stay as they are")
    force: bool = Field(False, description="Overwrite the conflicts too")
    keep_files: bool = Field(False, description="Leave the files as they are now")


class RewindArgs(RestoreArgs):
    message: Annotated[str, Takes.WORD] = Field("", description=_WHICH)


class ResendArgs(RestoreArgs):
    message: Annotated[str, Takes.WORD] = Field(description=_WHICH)
    text: Annotated[str, Takes.TEXT] = Field(description="What it should say instead")


def _messages(session: Session) -> list[User]:
    return [entry for entry in session.log.branch() if isinstance(entry, User)]


async def _pick(session: Session, wanted: str, question: str) -> User:
    """Also takes the entry of a reply or a result, which stands for the message that led to it."""
    if not (messages := _messages(session)):
        raise UsageError("Nothing has been said in this session yet.")
    if not wanted:
        options = [Option(id=str(m.id), label=title_of(m.text)) for m in reversed(messages[-_OFFERED:])]
        answer = await session.ask(Asked(title=question, options=[*options, Option(id="cancel", label="Cancel")]))
        if not answer:
            listing = "\n".join(f"  {m.id}: {title_of(m.text)}" for m in messages[-_OFFERED:])
            raise UsageError(f"Name a message by its number, or as `last`:\n{listing}")
        if (wanted := answer.option) in ("", "cancel"):
            raise DusError("Nothing was changed.")
    if wanted == "last":
        return messages[-1]
    if not wanted.isdecimal() or int(wanted) not in {e.id for e in session.log.branch() if e.id >= messages[0].id}:
        raise UsageError(f"'{wanted}' is no message of this conversation. `messages` lists their numbers.")
    return next(message for message in reversed(messages) if message.id <= int(wanted))


async def _go_back(session: Session, message: User, args: RestoreArgs) -> Output:
    """Moves to just before a message, unless the files were not to be restored: then it has not `applied`."""
    if session.task:
        session.notify("Waiting for the task to end.")
    await session.wait()
    snapshots, restored = session.service(Snapshots), None
    if snapshots and not args.keep_files:
        restored = await snapshots.restore(message.id, yes=args.yes, force=args.force)
        if restored and not restored.applied:
            return Output(view=restored.view, data=restored.data, status=0 if session.attended else 4)
    if session.task:
        raise DusError("Another task started meanwhile, so the conversation was left as it is. Try again.")
    reports = [e.data for e in session.log.branch() if e.id > message.id and isinstance(e, Fact) and e.name == "event"]
    changed = sorted({path for report in reports if report["type"] == "task.ended" for path in report["files"]})
    _move(session, message.parent, Fact(name="rewound", data={"message": message.id, "from": session.log.leaf}))
    if snapshots and not args.keep_files:
        changed = sorted(restored.data["conflicts"] | restored.data["lost"]) if restored else []
    if changed:
        session.note(
            f"Turns were removed from this conversation, but their changes remain in: {', '.join(changed[:40])}"
        )
    card = Card(
        title=f"Went back to before: {title_of(message.text)}",
        body=[restored.view] if restored else [],
        actions=[Action(label="Bring the conversation back", command="unrewind")],
    )
    files = restored.data if restored else {"files": []}
    return Output(view=card, data=files | {"applied": True, "message": message.id, "text": message.text})


def _move(session: Session, parent: int, mark: Fact) -> None:
    session.log.append(mark, parent=parent)
    if [session.log.header.folder, *session.log.facts("folder")][-1] != str(session.folder):
        session.remember("folder", str(session.folder))  # it stays in the worktree that it moved to
    session.emit(HistoryChanged())


def _keep_attachments(session: Session, message: User, text: str) -> None:
    if message.attachments or message.images:
        session.remember("resend", {"entry": message.id, "text": text})


async def _rewind(session: Session, args: RewindArgs) -> Output:
    message = await _pick(session, args.message, "Rewind to before which message?")
    if (output := await _go_back(session, message, args)).data["applied"]:
        _keep_attachments(session, message, message.text)
        output.draft = message.text
    return output


async def _truncate(session: Session, args: PointArgs) -> Output:
    message = await _pick(session, args.message, "Remove which message, and all after it?")
    return await _go_back(session, message, RestoreArgs.model_validate({"keep_files": True}))


async def _resend(session: Session, args: ResendArgs | RewindArgs) -> Output:
    last = next((str(message.id) for message in reversed(_messages(session)) if not message.steer), "last")
    message = await _pick(session, args.message or last, "")
    if not (output := await _go_back(session, message, args)).data["applied"]:
        return output
    if conflicts := output.data.get("conflicts"):
        session.notify(f"Conflicts, kept as they are: {', '.join(conflicts)}", "warning")
    text = getattr(args, "text", "") or message.text
    _keep_attachments(session, message, text)
    return Output(send=text, typed=text != message.text or not message.composed, data=output.data | {"text": text})


async def _unrewind(session: Session, args: Args) -> str:
    await session.wait()
    if not (marks := session.log.facts("rewound")):
        raise UsageError("This conversation has not been rewound.")
    _move(session, marks[-1]["from"], Fact(name="unrewound", data={"from": session.log.leaf}))
    return "The conversation is back as it was before the rewind. `redo` brings its files back too."


async def _branch(session: Session, args: PointArgs) -> Output:
    message = await _pick(session, args.message or "last", "")
    end = next((m.id for m in _messages(session) if m.id > message.id and not m.steer), session.log.leaf + 1)
    entries = [entry for entry in session.log.branch() if entry.id < end]
    title = f"{latest_fact(session.log, 'title') or title_of(_messages(session)[0].text)} (branch)"
    # What belongs to the session rather than to its conversation stays behind.
    entries = [e.model_copy(update={"name": "", "data": None}) if _stays(e) else e for e in entries]
    id = create(session, Header(folder=str(session.folder)), with_title(entries, title))
    text = f"Branched into session {id}. The files are as they are now."
    return Output(view=Text(text=text), data={"id": id, "session": id}, switch=id)


def _stays(entry: object) -> bool:
    return isinstance(entry, Fact) and entry.name in ("pinned", "folder", "rewound", "resend")


async def _list(session: Session, args: Args) -> Output:
    messages = _messages(session)
    data = [{"entry": m.id, "time": m.time, "text": m.text, "steer": m.steer} for m in messages]
    return Output(
        view=Table(columns=["Number", "Message"], rows=[[str(m.id), title_of(m.text)] for m in messages]), data=data
    )


COMMANDS = [
    Command("messages", "List your messages in this session, with their numbers", _list, resumes=True),
    Command("rewind", "Go back to before a message, with the files as they were", _rewind, RewindArgs, resumes=True),
    Command("unrewind", "Bring back what the last rewind removed", _unrewind, resumes=True),
    Command("regenerate", "Have a message answered again; by default the last", _resend, RewindArgs, resumes=True),
    Command("resend", "Change a message and send it again", _resend, ResendArgs, resumes=True),
    Command("truncate", "Remove a message and all after it, but keep the files", _truncate, PointArgs, resumes=True),
    Command("branch", "Copy the conversation up to a message's answer into a new session", _branch, PointArgs, True),
]
