"""A failure that was there before the task is told once, and not chased."""

import re

from duscode.api import Session, hook
from duscode.contracts import CheckRun, Explanation, FailedCheck
from duscode_judgement.common import OldFailures, listed, without_places

_NOISE = (
    r"0x[0-9a-f]+|\b[0-9a-f]{8}-[0-9a-f-]{27}|/(?:tmp|var/folders|private)/[^\s'\"]*|\b\d+(?:\.\d+)? ?m?s\b"
    r"|\d{4}-\d\d-\d\d[T ][\d:.]+|\d\d:\d\d:\d\d[\d.]*|(?<=\w)(?::\d+){1,2}\b|\bline \d+"
)
_PROBLEM = r"(?i)\b(fail(ed|ure|s)?|not ok)\b|error\b|assert|[✖✗]|^\S+\.\w+:\d+"
_REPAIR = r"(?i)\b(fix|repair|mend|make|get)\b"
_LEAVE = r"(?i)\b(not|never|ignore|leave|except|unrelated|without)\b|n['’]t\b"
_FAILING_TESTS = r"(?i)\b(failing|broken|red) tests?\b|\btests? (pass|green|failures?)\b"


@hook(trylast=True)  # it costs the most
async def explain_failure(session: Session, failure: FailedCheck) -> Explanation | None:
    if failure.kind == "secrets" or not (before := await failure.baseline()):
        return None
    if new := [name for name in failure.failures if name not in before.failures and failure.run.named]:
        session.remember("introduced", new[:200])
    if not before.failures:
        return None
    if not failure.run.named:
        return _compare_outputs(failure, before)
    # By name, so that an old failure never hides a new one.
    if not (old := [name for name in failure.failures if name in before.failures]):
        return None
    if before.doubt:
        return _unknown(old, f"failed before too, but in that run {before.doubt}")
    if failure.run.exit_code != before.exit_code and failure.run.failures.keys() == before.failures.keys():
        return _unknown(old, "failed before too, but with another exit status")
    if differing := [name for name in old if _gist(failure.failures[name]) != _gist(before.failures[name])]:
        return _unknown(differing, "failed before too, but with another error")
    changed = {change.path.rpartition("/")[2] for change in failure.changes}
    if moved := [n for n in old if _place(failure.failures[n], changed) != _place(before.failures[n], changed)]:
        return _unknown(moved, "failed before too, but at another line")
    if missing := [name for name in old if re.search("No such file or directory|ENOENT", failure.failures[name])]:
        return _unknown(missing, "failed before too, for want of a file that snapshots may not cover")
    repaired = bool(before.failures.keys() - failure.run.failures.keys())
    if session.task and (wanted := _asked_for(session.task.message.text, old, repaired or failure.kind == "quick")):
        return _unknown(wanted, "still fails as before, though the task was to fix it")
    if ours := [name for name in old if any(name in names for names in session.log.facts("introduced"))]:
        return _unknown(ours, "has failed since an earlier task of this session")
    session.state(OldFailures).update(old)
    return Explanation("preexisting", listed(old, 20), frozenset(old))


def _unknown(names: list[str], why: str) -> Explanation:
    return Explanation("unknown", f"{listed(names)} {why}", frozenset(names))


def _gist(error: str) -> str:
    return " ".join(re.sub(_NOISE, "", without_places(error)).split())


def _place(error: str, changed: set[str]) -> tuple[str, str] | None:
    """The first place that an error names in a file of the project's whose lines have not moved."""
    places = re.findall(r"(?m)^at (?:.*[ (])?([\w.][\w./-]*):(\d+)", error)
    return next(((path, line) for path, line in places if path.rpartition("/")[2] not in changed), None)


def _compare_outputs(failure: FailedCheck, before: CheckRun) -> Explanation | None:
    """With no names to go by, only a further complaint is sure to be new, and no output is sure to be old."""
    old, new = (
        {_gist(line) for line in run.output.split("\n") if re.search(_PROBLEM, line)} for run in (before, failure.run)
    )
    uncounted = [{re.sub(r"\d+", "", line) for line in lines} for lines in (old, new)]
    if before.named or (old and (old < new or uncounted[0] < uncounted[1])):
        return None
    if _gist(before.output) != _gist(failure.run.output) or before.exit_code != failure.run.exit_code:
        return Explanation("unknown", f"`{failure.command}` failed before too, but differently")
    if failure.kind == "quick" and not before.doubt:
        return Explanation("preexisting", f"`{failure.command}`")
    why = "it names no tests, so that may hide a new failure"
    return Explanation("unknown", f"`{failure.command}` failed before this change too; {why}")


def _asked_for(request: str, names: list[str], repaired_others: bool) -> list[str]:
    """The old failures that the user asked to have fixed are the task itself."""
    sentences = [
        s for s in re.split(r"[.;!?]\s|\n", request[:4000]) if re.search(_REPAIR, s) and not re.search(_LEAVE, s)
    ]
    words = set(re.findall(r"\w+", " ".join(sentences)))
    named = [name for name in names if words.intersection(re.findall(r"(?:^|::)(test_\w+)(?=$|[\[ ])", name))]
    return named or (names if not repaired_others and any(re.search(_FAILING_TESTS, s) for s in sentences) else [])
