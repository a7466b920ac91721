"""A blocked network, a missing tool, a refused connection or a busy port is named, and not retried."""

import re

from duscode.api import Call, Hold, Note, hook
from duscode.contracts import Explanation, FailedCheck
from duscode_judgement.common import changed_lines, listed, without_places

_TOOL, _PACKAGE, _REFUSED = "a missing tool", "a missing package", "a refused connection"
_CAUSES = {
    "a busy port": r"EADDRINUSE|[Aa]ddress already in use|[Pp]ort (?:\d+ )?is already (?:in use|allocated)",
    _REFUSED: r"ECONNREFUSED|[Cc]onnection refused",
    "a blocked network": r"ENOTFOUND|EAI_AGAIN|ENETUNREACH|Network is unreachable|Could not resolve host"
    r"|Temporary failure in name resolution|Name or service not known|[Tt]unnel (?:connection )?failed",
    _TOOL: r"(?m)([\w.+-]+): (?:command )?not found$|^make\S*: ([\w.+-]+): No such file"
    r"|returned non-zero exit status 127|spawn(?:Sync)? ([\w.+-]+) ENOENT"
    r"|\"([\w.+-]+)\": executable file not found|^env: .?([\w.+-]+).?: No such file|^bash: .*?(\S+): No such file",
    _PACKAGE: r"No module named '?([\w.]+)|Cannot find (?:module|package) '([@\w][^']*)'",
    "a read-only folder": r"Read-only file system|EROFS",
    "a full disk": r"No space left on device|ENOSPC",
}
_PROGRAM_NOT_STARTED = r"(?s)No such file or directory: '([\w.+-]+)'.*subprocess\.py"
_REACHES_OUT = (
    r"(?i)(?<![a-z])(port|host|socket|bind|listen|connect|close|https?|url|fetch|server|subprocess|spawn|exec|path)"
    r"(?![a-z])|\d{4}|refused|in use|not found|unreachable|E[A-Z]{7}"
)


class Blocked:
    """The last command, when the machine blocked it."""

    command = cause = ""


def _cause(error: str) -> tuple[str, str] | None:
    """The cause, and what it names."""
    if re.search(r"AssertionError|ERR_ASSERTION|(?m:^assert )", error):  # a test may quote such words
        return None
    if found := re.search(_PROGRAM_NOT_STARTED, error):
        return _TOOL, found[1]
    for cause, pattern in _CAUSES.items():
        if found := re.search(pattern, without_places(error)):
            return cause, found[found.lastindex] if found.lastindex else ""
    return None


def _change_bears_on(cause: str, subject: str, change: str) -> bool:
    if cause == _PACKAGE:
        return "." in subject or any(word in change for word in re.findall(r"[\w+-]+", subject))
    return bool((subject and subject in change) or re.search(_REACHES_OUT, change))


@hook(tryfirst=True)
async def explain_failure(failure: FailedCheck) -> Explanation | None:
    causes = {name: found for name, error in failure.failures.items() if (found := _cause(error))}
    if not causes or failure.kind == "secrets":
        return None
    paths = " ".join(change.path for change in failure.changes)
    lines = "\n".join(changed_lines(failure.changes))
    suspect = {name for name, found in causes.items() if _change_bears_on(*found, f"{paths}\n{lines}")}
    # What worked on the old code, on this very machine, is the change's doing whatever the error says.
    if suspect and (before := await failure.baseline()):
        for name in suspect:
            blocked_before = _cause(before.failures.get(name, "")) == causes[name]
            worked = {name, name.partition("::")[2]} & before.passed or not (failure.run.named or before.failures)
            if worked or (causes[name][0] == _PACKAGE and not blocked_before):
                del causes[name]
    if not causes:
        return None
    what = dict.fromkeys(f"{cause} ({subject})" if subject else cause for cause, subject in causes.values())
    where = listed(causes) if failure.run.named else f"`{failure.command}`"
    return Explanation("environment", f"{listed(what)}, in {where}", frozenset(causes))


@hook
def before_call(call: Call) -> Hold | None:
    blocked = call.task and call.task.state(Blocked)
    if blocked and blocked.command and call.origin == "model" and call.args.get("command") == blocked.command:
        advice = "Say what is blocked, and carry on with what does not need it."
        return Hold(f"Not run again: it failed because of {blocked.cause}, and nothing has changed since. {advice}")
    return None


@hook
def after_call(call: Call) -> Note | None:
    if not (call.task and call.result and call.origin == "model") or call.result.status == "held":
        return None
    blocked = call.task.state(Blocked)
    blocked.command = ""
    if not call.result.data.get("exit_code") or not (found := _cause(call.result.text[-2000:])):
        return None
    cause, subject = found
    if cause == _PACKAGE or "/" in subject or "." in subject:  # as likely a slip in the code or the command
        return None
    if cause != _REFUSED:  # a server may still be starting
        blocked.command, blocked.cause = str(call.args.get("command", "")), cause
    call.session.notify(f"Blocked by {cause}{f' ({subject})' * bool(subject)}: {call.title[:80]}", once=True)
    return Note(text=f"That is {cause}: the machine, not the code. Do not change code for it. Say so, and carry on.")
