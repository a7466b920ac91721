"""A check whose error does not point at the change is run once more. One that keeps flaking becomes a lesson."""

import os
import re

from duscode.api import Session, hook
from duscode.contracts import Explanation, FailedCheck, Memories
from duscode.storage import editing_json
from duscode_judgement.common import OldFailures, changed_lines, listed, project_file

_TIMES_FOR_LESSON, _MOST_KEPT = 3, 200
_CHANCE = r"(?i)random|shuffle|uuid|thread|sleep|setTimeout|\.now\(|time\(\)|getpid"


@hook
async def explain_failure(session: Session, failure: FailedCheck) -> Explanation | None:
    if failure.kind != "tests":
        return None
    names = "|".join(re.escape(os.path.basename(change.path)) for change in failure.changes[:500])
    unpointed = [
        n for n, error in failure.failures.items() if not re.search(rf"(?<![\w-])({names})\b", f"{n}\n{error}")
    ]
    if session.state(OldFailures).issuperset(unpointed):
        return None
    again = await failure.rerun()
    if again.doubt or (again.failures and not again.named):
        return None
    if not (
        flakes := [
            name for name in unpointed if name not in again.failures and (failure.run.named or not again.failures)
        ]
    ):
        return None
    what = listed(flakes) if failure.run.named else f"`{failure.command}`"
    if any(re.search(_CHANCE, line) for line in changed_lines(failure.changes, "+")):
        detail = f"{what} failed, then passed; the change brings in chance or timing, so it may be the cause"
        return Explanation("unknown", detail, frozenset(flakes))
    habitual = _count(session, flakes if failure.run.named else [what])
    advice = f". {listed(habitual)} keeps doing so; have it fixed in a task of its own" if habitual else ""
    return Explanation("flaky", f"{what} failed, then passed on a second run{advice}", frozenset(flakes))


def _count(session: Session, names: list[str]) -> list[str]:
    """Those that have now flaked in several tasks."""
    task = f"{session.id}/{session.task and session.task.id}"
    with editing_json(project_file(session)) as data:
        seen = data.get("flaky", {})
        for name in names:
            seen[session.redactor(name)] = list({*seen.pop(name, []), task})[:_TIMES_FOR_LESSON]
        data["flaky"] = dict(list(seen.items())[-_MOST_KEPT:])
    habitual = [name for name in names if len(seen.get(name, ())) >= _TIMES_FOR_LESSON]
    if memories := session.service(Memories):
        for name in habitual:
            memories.add("lesson", f"{name} is flaky: it sometimes fails, and passes when run again.")
    return habitual
