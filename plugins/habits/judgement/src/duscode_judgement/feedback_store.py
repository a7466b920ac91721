"""Where the `feedback` habit keeps its notes, with the tool that adds one and the commands that show them."""

import re
import time
from pathlib import Path

from pydantic import Field

from duscode.api import Args, Call, Command, Effect, Output, Session, Text, Tool
from duscode.storage import editing_json, read_json

_MOST_NOTES, _LONGEST = 200, 1000


def _file(session: Session) -> Path:
    return session.engine.places.data / "feedback.json"


def keep(session: Session, text: str) -> bool:
    """False when it was noted before."""
    text = session.redactor(" ".join(text.split()))[:_LONGEST].replace(str(session.engine.places.user), "~")
    with editing_json(_file(session)) as data:
        notes = data.setdefault("notes", [])
        if any(
            re.findall(r"[^\W\d]+", note["text"].lower()) == re.findall(r"[^\W\d]+", text.lower()) for note in notes
        ):
            return False
        data["notes"] = [*notes, {"date": time.strftime("%Y-%m-%d"), "text": text}][-_MOST_NOTES:]
    session.notify(f"Noted as feedback for Duscode (`dus feedback` shows it; nothing is sent): {text[:200]}")
    return True


class FeedbackArgs(Args):
    text: str = Field(min_length=1, description="What happened, and what would have helped")


class FeedbackTool(Tool[FeedbackArgs]):
    name, args, listing = "feedback", FeedbackArgs, "by_name"
    description = "Note a problem in Duscode itself, such as a sandbox limit, a confusing error or a missing tool."

    def effects(self, args: FeedbackArgs, call: Call) -> list[Effect]:
        return []

    async def run(self, args: FeedbackArgs, call: Call) -> str:
        return "Noted. Carry on." if keep(call.session, args.text) else "That is noted already. Carry on."


async def _show(session: Session, args: Args) -> Output:
    notes = read_json(_file(session)).get("notes", [])
    text = "\n".join(f"- {note['date']}: {note['text']}" for note in notes)
    return Output(view=Text(text=text or "There is no feedback for Duscode."), data=notes)


async def _clear(session: Session, args: Args) -> str:
    with editing_json(_file(session)) as data:
        data["notes"] = []
    return "The feedback is cleared."


COMMANDS = [
    Command("feedback", "Show the problems that Dus noted in Duscode itself, for copying", _show),
    Command("feedback clear", "Forget them", _clear),
]
