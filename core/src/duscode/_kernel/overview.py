"""How every session of an engine stands, for a sidebar or a tray."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal

from duscode.events import Event, TaskEnded, TaskStarted
from duscode.hooks import hook

if TYPE_CHECKING:
    from duscode._kernel.engine import Engine
    from duscode._kernel.session import Session

REMEMBERED = 200  # closed sessions
_TURNS = {"task.started", "task.ended", "approval.asked", "question.asked", "question.answered"}


class SessionChanged(Event):
    type: str = "session.changed"
    state: Literal["idle", "working", "needs_you", "done"] = "idle"
    open: bool = True
    folder: str = ""
    request: str = ""  # the start of its latest task's message
    detail: str = ""  # what it asks, or why its task ended
    outcome: str = ""  # of its last task, as is the verdict
    verdict: str = ""
    time: float = 0


class Overview:
    """Made by the first watcher, so that an engine which nobody watches pays nothing."""

    def __init__(self, engine: "Engine") -> None:
        self.sessions: dict[str, SessionChanged] = {}  # the one that changed last is last
        self.watchers: list[Callable[[dict[str, Any]], None]] = []
        engine.plugins.add("core-overview", self)
        for session in engine.sessions.values():
            if session.task:
                self.on_event(session, TaskStarted(text=session.task.message.text))

    @hook
    def on_event(self, session: "Session", event: Event) -> None:
        if event.type not in _TURNS or session.owner:
            return
        if not (session.task or session.log.kept or session.id in self.sessions):  # it serves only one command
            return
        before = self.sessions.get(session.id) or SessionChanged(session=session.id, open=False)
        if not before.open:
            session.on_close(lambda: self._change(self.sessions[session.id], open=False))
        facts: dict[str, Any] = {"open": True, "folder": str(session.folder), "detail": ""}
        if isinstance(event, TaskStarted):
            facts |= {"request": session.redactor(event.text)[:200], "outcome": "", "verdict": ""}
        elif isinstance(event, TaskEnded):
            facts |= {"outcome": event.outcome, "verdict": event.verdict, "detail": event.reason}
        if asked := next(iter(session.questions.waiting.values()), None):
            facts |= {"state": "needs_you", "detail": asked.title[:200]}
        else:
            facts["state"] = "working" if session.task else "done" if facts.get("outcome", before.outcome) else "idle"
        self._change(before, **facts)

    def _change(self, before: SessionChanged, **facts: Any) -> None:
        self.sessions.pop(before.session, None)
        self.sessions[before.session] = now = before.model_copy(update=facts | {"time": time.time()})
        for id in [id for id, one in self.sessions.items() if not one.open][:-REMEMBERED]:
            del self.sessions[id]
        for watcher in list(self.watchers):
            watcher(now.model_dump(mode="json"))
