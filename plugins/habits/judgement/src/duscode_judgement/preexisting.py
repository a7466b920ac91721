"""A failure that was there before the task is told once, and not chased."""

import re

from duscode.api import Session, hook
from duscode.contracts import CheckRun, Explanation, FailedCheck
from duscode_judgement.common import OldFailures, listed, without_places

_NOISE = (
    r"0x[0-9a-f]+|\b[0-9a-f]{8}-[0-9a-f-]{27}|/(?:tmp|var/folders|private)/[^\s'\"]*|\b\d+(?:\.\d+)? ?m?s\b"
    r"|\d{4}-\d\d-\d\d[T ][\d:.]+|\d\d:\d\d:\d\d[\d.]*|(?<=\w)(?::\d+){1,2}\b|\bline \d+|\b1\d{9}\b"
)
_PROBLEM = r"(?i)\b(fail(ed|ure|s)?|not ok)\b|error\b|assert|[✖✗]|^\S+\.\w+:\d+"
_REPAIR = r"(?i)\b(fix|repair|mend|make(?! sure)|get)\b"
_LEAVE = r"(?i)\b(not|never|ignore|leave|except|unrelated|without)\b|n['’]t\b"
_FAILING_TESTS = r"(?i)\b(failing|broken|red) tests?\b|\btests? (pass|green|failures?)\b"
_ONCE_MORE = r"(?i)\b(again|retry|continue|carry on|go on|still|broke|fix (it|that|them|this))\b"
_MISSING_FILE = r"(?im)(?:No such file or directory|ENOENT)(?:.*'(.+)'$)?"


@hook(trylast=True)  # it costs the most
async def explain_failure(session: Session, failure: FailedCheck) -> Explanation | None:
    if failure.kind == "secrets":
        return None
    if not (before := await failure.baseline()):
        what = listed(failure.failures) if failure.run.named else f"`{failure.command}`"
        detail = f"{what} failed, and could not be run on the files as they were"
        return Explanation("suspect", detail, frozenset(failure.failures))
    if new := [name for name in failure.failures if name not in before.failures and failure.run.named]:
        session.remember("introduced", new[:200])
    if not before.failures:
        return None
    if not failure.run.named:
        return _compare_outputs(failure, before)
    # By name, so that an old failure never hides a new one.
    if not (old := [name for name in failure.failures if name in before.failures]):
        return None
    ours = [name for name in old if any(name in names for names in session.log.facts("introduced"))]
    request = session.task.message.text if session.task else ""
    repaired = bool(before.failures.keys() - failure.run.failures.keys())
    wanted = _asked_for(request, old, repaired or failure.kind == "quick")
    if wanted := wanted or (ours if re.search(_ONCE_MORE, request) else []):
        return _because("suspect", wanted, "still fails, though the task was to fix it")
    if before.doubt:
        return _because("unknown", old, f"failed before too, but in that run {before.doubt}")
    if failure.run.exit_code != before.exit_code and failure.run.failures.keys() == before.failures.keys():
        return _because("unknown", old, "failed before too, but with another exit status")
    if differing := await _changed_errors(failure, before, old):
        return _because("suspect", differing, "failed before too, but with another error")
    if missing := await _wanting_unsaved_files(session, failure, old):
        return _because("unknown", missing, "failed before too, for want of a file that snapshots do not cover")
    session.state(OldFailures).update(old)
    origin = f" ({listed(ours)} since an earlier task of this session)" * bool(ours)
    return Explanation("preexisting", listed(old, 20) + origin, frozenset(old))


def _because(kind: str, names: list[str], why: str) -> Explanation:
    return Explanation(kind, f"{listed(names)} {why}", frozenset(names))


async def _changed_errors(failure: FailedCheck, before: CheckRun, names: list[str]) -> list[str]:
    """An error that reads differently at every run, as with a time or a random value, says nothing of the change."""
    errors = {name: _gist(failure.failures[name]) for name in names}
    if not (differing := [name for name in names if errors[name] != _gist(before.failures[name])]):
        return []
    again = (await failure.rerun()).failures
    return [name for name in differing if name not in again or _gist(again[name]) == errors[name]]


async def _wanting_unsaved_files(session: Session, failure: FailedCheck, names: list[str]) -> list[str]:
    """A command may have removed an ignored file, which the run on the old files then lacks as well."""
    from duscode.git import git

    found = {name: match[1] for name in names if (match := re.search(_MISSING_FILE, failure.failures[name]))}
    covered = set()
    for path in list(filter(None, dict.fromkeys(found.values())))[:20]:
        covered.update([path] * ((await git(session, "check-ignore", "--", path, check=False)).status == 1))
    return [name for name, path in found.items() if path not in covered]


def _gist(error: str) -> str:
    return " ".join(re.sub(_NOISE, "", without_places(error)).split())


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
