"""Notices a model that goes round in circles, and asks what to do about it."""

import re
from collections import deque
from typing import NamedTuple

from duscode.api import Asked, Call, Note, Option, Route, Stop, Task
from duscode_costs.settings import CostSettings

_RECENT_STEPS = 12
_COMPARED = 1000  # characters, from each end of an error
_TIMINGS = re.compile(r"\d+(?:\.\d+)? ?m?s\b|\d\d:\d\d:\d\d\S*|0x[0-9a-f]{6,}")
_BARE_STATUS = re.compile(r"\[[^\]\n]*\]")  # a command that failed and printed nothing, as a search that finds none


class _Seen(NamedTuple):
    step: int
    call: int  # a hash of the tool and its arguments
    outcome: int
    failed: bool


class Repeats:
    def __init__(self) -> None:
        self._seen: deque[_Seen] = deque()
        self._found = ""

    def forget(self) -> None:
        self._seen.clear()
        self._found = ""

    def add(self, call: Call) -> None:
        task, result = call.task, call.result
        assert task and result
        limit = call.session.settings(CostSettings).loop_limit
        if limit < 2 or result.status == "stopped" or result.data.get("waited"):
            return
        same_call = hash((call.name, repr(sorted(item for item in call.args.items() if item[0] != "reason"))))
        failed, text = result.status == "error", result.text
        if failed and not _BARE_STATUS.fullmatch(text):  # one error, whichever call led to it
            outcome = hash(_TIMINGS.sub("", text[:_COMPARED] + text[_COMPARED:][-_COMPARED:]))
        else:
            outcome = hash((same_call, text, *(image.data for image in result.images)))
        if result.status == "ok":  # progress: a change makes looking again sensible, and a success ends its errors
            kept = (s for s in self._seen if (s.call != same_call if s.failed else not call.changed))
            self._seen = deque(kept)
        while self._seen and self._seen[0].step <= task.steps - max(_RECENT_STEPS, limit):
            self._seen.popleft()
        self._seen.append(_Seen(task.steps, same_call, outcome, failed))
        if len({seen.step for seen in self._seen if seen.outcome == outcome}) >= limit:
            name = " ".join(f"{call.name} {call.title[:80]}".split())
            self._found = f"`{name}` {'met the same error' if failed else 'gave the same result'} {limit} times."

    async def check(self, task: Task) -> Note | Stop | None:
        if not (found := self._found):
            return None
        self.forget()
        session, stronger = task.session, await _stronger(task)
        options = [Option(id="stop", label="Stop"), Option(id="differently", label="Go on differently")]
        options += [Option(id="stronger", label="Use a stronger model", detail=stronger)] if stronger else []
        answer = await session.ask(Asked(title=f"Dus is repeating itself: {found}", options=options, free_text=True))
        if not answer or answer.option == "stop" or not (answer.option or answer.text.strip()):
            return Stop(f"Stopped in a loop: {found} Continue with -c and a hint, or with a stronger model (-m).")
        if answer.option == "stronger":
            await session.models.choose(task, Route(stronger, "you chose a stronger model after a loop"))
        hint = f" The user says: {answer.text}" if answer.text else ""
        return Note(text=f"{found} Do not try that again: say why it does not work, and take another way.{hint}")


async def _stronger(task: Task) -> str:
    """Empty when the task has the strongest already."""
    route = await task.session.hooks.first("route", task=task, tier="strong")
    own = task.session.models.provider(task.model.provider).tiers.get("strong")
    candidates = [route and route.model, own and f"{task.model.provider}/{own}"]
    return (
        ""
        if route and route.model == task.model.id
        else next((id for id in candidates if id and id != task.model.id), "")
    )
