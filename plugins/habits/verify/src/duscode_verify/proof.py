"""The Proof of Work: what changed and why, what was measured, and what was not."""

from collections.abc import Mapping, Sequence
from typing import Any

from duscode.api import Action, Card, Checklist, Finding, Table, Task, Text, View
from duscode.contracts import FileChange
from duscode_verify import Watch
from duscode_verify.finishing import gate_of
from duscode_verify.gate import NOT_CHECKED, SECRET_SCAN

_MARKS: dict[str, Any] = {"passed": "done", "failed": "failed", "unknown": "unknown", "noted": "pending"}
_MOST_FILES = 40


async def show_proof(task: Task) -> None:
    gate, findings = gate_of(task), list(task.findings)
    changes = gate.changes if task.outcome in ("done", "limit") else await gate.start.changes()
    if not changes:
        return
    if task.outcome not in ("done", "limit"):
        findings.append(Finding(title=NOT_CHECKED, status="unknown", detail="the last changes: the task ended early"))
    if not any(finding.title.startswith("Type errors") for finding in findings) and any(f.proves for f in findings):
        findings.append(Finding(title=NOT_CHECKED, status="noted", detail="type errors: no language server reported"))
    cost = "unknown" if task.cost_usd is None else f"${task.cost_usd:.4f}"
    spent = f"Cost: {cost} ({task.usage.input:,} tokens in, {task.usage.output:,} out)"
    task.session.show(proof_card(task.report().verdict, changes, findings, _reasons(task), spent))


def proof_card(
    verdict: str,
    changes: Sequence[FileChange],
    findings: Sequence[Finding],
    reasons: Mapping[str, str] | None = None,
    cost: str = "",
) -> Card:
    rows = [
        [
            change.path + {"added": " (new)", "deleted": " (deleted)"}.get(change.status, ""),
            f"+{change.added} -{change.removed}",
        ]
        + ([] if reasons is None else [reasons.get(change.path) or "(no reason given)"])
        for change in changes[:_MOST_FILES]
    ]
    body: list[View] = [Table(columns=["File", "Lines", "Reason"][: len(rows[0])], rows=rows)]
    body += [Text(text=f"…and {len(changes) - _MOST_FILES:,} more files")] * (len(changes) > _MOST_FILES)
    body.append(Checklist(items=[(_MARKS[f.status], ": ".join(filter(None, [f.title, f.detail]))) for f in findings]))
    body += [Text(text=text) for text in (cost, f"Next: {_next_step(verdict, findings)}") if text]
    tampering = list(dict.fromkeys(finding.title.lower() for finding in findings if _is_tampering(finding)))
    title = f"Proof of Work: {verdict}" + (f" ({'; '.join(tampering)})" if tampering else "")
    actions = [Action(label="Check again", command="verify")] * any(f.status in ("failed", "unknown") for f in findings)
    tone: Any = "bad" if verdict == "failed" else "good" if verdict == "verified" and not tampering else "warn"
    return Card(title=title, body=body, actions=actions, kind="proof", tone=tone)


def _is_tampering(finding: Finding) -> bool:
    return finding.title.startswith(("Deleted", "Skipped", "Edited", "Removed", "Weakened", "Changed", "Gave", "Moved"))


def _reasons(task: Task) -> dict[str, str]:
    given: dict[str, list[str]] = {}
    for call in task.state(Watch).calls:
        for file in call.changed if call.reason else ():
            given.setdefault(task.session.checkout.relative(file), []).append(" ".join(call.reason.split()))
    return {path: "; ".join(list(dict.fromkeys(reasons))[-3:])[:200] for path, reasons in given.items()}


def _next_step(verdict: str, findings: Sequence[Finding]) -> str:
    titles = {finding.title for finding in findings if finding.status != "passed"}
    unknown = [finding for finding in findings if finding.status == "unknown"]
    steps = {
        "mend the failures, or undo the change": verdict == "failed",
        "take the secret out, and replace it if it is real": any(f.title == SECRET_SCAN for f in unknown),
        "read the changes to the tests and checks": any(map(_is_tampering, findings)),
        "clear what blocks the checks, and check again": "Blocked by the environment" in titles,
        "try by hand what could not be checked": verdict == "unverified" and bool(unknown),
        "review the diff, and commit": verdict != "failed",
        "fix the older failures in a task of their own": "Failed before this change" in titles,
    }
    return "; ".join(step for step, applies in steps.items() if applies) + "."
