"""A problem in Duscode itself is noted once, and kept for copying to whoever builds it."""

from typing import Any

from duscode.api import Call, Command, Deferred, Event, Session, Tool, hook
from duscode.events import Notice


@hook
def tools() -> Tool[Any]:
    return Deferred("feedback", "duscode_judgement.feedback_store")


@hook
def commands() -> list[Command]:
    from duscode_judgement.feedback_store import COMMANDS

    return COMMANDS


@hook
def after_call(call: Call) -> None:
    if call.result and call.result.status == "error" and call.result.text.startswith(f"The tool {call.name} crashed"):
        _keep(call.session, call.result.text)


@hook
def on_event(session: Session, event: Event) -> None:
    if isinstance(event, Notice) and event.level == "error" and event.text.startswith("The plugin '"):
        _keep(session, event.text)


def _keep(session: Session, text: str) -> None:
    from duscode_judgement.feedback_store import keep

    keep(session, text.partition(" (details in ")[0])
