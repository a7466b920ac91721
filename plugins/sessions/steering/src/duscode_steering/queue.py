"""The commands that list, reorder and edit the waiting messages."""

from typing import Annotated

from pydantic import Field

from duscode.api import Action, Args, Card, Command, Letter, Output, Session, Table, Takes, Text, UsageError, User
from duscode_steering.keeping import keeper
from duscode_steering.triage import overrule

_STATES = {"steer": "Steer", "queue": "Queued for after this task", None: "Being read"}


class Which(Args):
    message: Annotated[str, Takes.WORD] = Field(description="Its number in the queue, or its id")


class Move(Which):
    place: Annotated[int, Takes.WORD] = Field(ge=1, description="Its new number")


class Edit(Which):
    text: Annotated[str, Takes.TEXT] = Field("", description="The new words; without them it returns to the box")


class Words(Args):
    text: Annotated[str, Takes.TEXT] = Field(pattern=r"\S", description="The message")


def _find(session: Session, wanted: str) -> Letter:
    letters = session.inbox.letters
    known = {str(number): letter for number, letter in enumerate(letters, 1)} | {one.id: one for one in letters}
    if wanted not in known:
        raise UsageError(f"No message '{wanted}' is waiting; it may have been delivered. `queue` lists those that are.")
    return known[wanted]


async def _list(session: Session, args: Args | None = None) -> Output:
    waiting = session.inbox.waiting
    data = [one.model_dump() for one in waiting]
    if not waiting:
        return Output(view=Text(text="The queue is empty."), data=data)
    rows = [
        [str(number), _STATES[one.intent] if session.task else "Queued", " ".join(one.text[:200].split())]
        for number, one in enumerate(waiting, 1)
    ]
    actions = [Action(label="Clear", command="queue clear")]
    if not session.task:
        actions.insert(0, Action(label="Run", command="queue run"))
    body = Table(columns=["#", "State", "Message"], rows=rows)
    return Output(view=Card(title="Queue", body=[body], actions=actions), data=data)


async def _add(session: Session, args: Words) -> Output:
    session.inbox.add(User(text=args.text), "queue").held = not session.task
    return await _list(session)


async def _steer(session: Session, args: Words) -> Output:
    if not session.task:
        return Output(send=args.text, typed=True)
    session.inbox.add(User(text=args.text), "steer")
    return Output()


async def _now(session: Session, args: Which) -> Output:
    letter = _find(session, args.message)
    if not session.task:
        return Output(send=keeper(session).lend(letter), typed=not letter.message.composed)
    overrule(session, letter, "steer")
    return await _list(session)


async def _later(session: Session, args: Which) -> Output:
    overrule(session, _find(session, args.message), "queue")
    return await _list(session)


async def _move(session: Session, args: Move) -> Output:
    session.inbox.letters.remove(letter := _find(session, args.message))
    session.inbox.letters.insert(min(args.place - 1, len(session.inbox.letters)), letter)
    session.inbox.announce()
    return await _list(session)


async def _edit(session: Session, args: Edit) -> Output:
    letter = _find(session, args.message)
    if not args.text.strip():
        return Output(draft=keeper(session).lend(letter))
    letter.message.text = args.text
    session.inbox.announce()
    return await _list(session)


async def _remove(session: Session, args: Which) -> Output:
    session.inbox.remove(_find(session, args.message))
    return await _list(session)


async def _clear(session: Session, args: Args) -> Output:
    for letter in list(session.inbox.letters):
        session.inbox.remove(letter)
    return await _list(session)


async def _run(session: Session, args: Args) -> Output:
    session.inbox.release()
    if session.task or not session.inbox.letters:
        return await _list(session)
    first = session.inbox.letters[0]
    return Output(send=keeper(session).lend(first), typed=not first.message.composed)


COMMANDS = (
    Command("queue", "List the messages that wait", _list, resumes=True),
    Command("queue add", "Queue a request for after this task", _add, Words, resumes=True),
    Command("queue now", "Apply a waiting message to the current task", _now, Which, resumes=True),
    Command("queue later", "Keep a waiting message for after this task", _later, Which, resumes=True),
    Command("queue move", "Give a waiting message another place", _move, Move, resumes=True),
    Command("queue edit", "Reword a waiting message, or take it back", _edit, Edit, resumes=True),
    Command("queue remove", "Drop a waiting message", _remove, Which, resumes=True),
    Command("queue clear", "Drop all waiting messages", _clear, resumes=True),
    Command("queue run", "Start on the messages that were left waiting", _run, resumes=True),
    Command("steer", "Change the current task at its next step", _steer, Words, resumes=True),
)
