"""After two failed tries at the same step, changes are held until a diagnosis is written."""

import re

from duscode.api import Call, Hold, Note, Task, hook
from duscode_judgement.common import written

_TRIES = 2
_FORM = "Hypothesis: … Evidence: … Next experiment: …"


class Tries:
    def __init__(self) -> None:
        self.failed: dict[str, int] = {}
        self.findings: object = None  # the gate's last that were counted
        self.owed = ""  # the step that needs a diagnosis
        self.since = 0  # the task's step after which it has to be written

    def count(self, task: Task, step: str, shown: str) -> Note | None:
        self.failed[step] = self.failed.get(step, 0) + 1
        if self.failed[step] < _TRIES or self.owed:
            return None
        self.failed[step], self.owed, self.since = 0, shown, task.steps
        return Note(text=f"{shown} has failed twice. Before you change anything else, write a short diagnosis: {_FORM}")

    def read(self, task: Task, text: str) -> None:
        if self.owed and task.steps > self.since and _is_diagnosis(text):
            self.owed = ""


def _is_diagnosis(text: str) -> bool:
    """Each of its three parts has to say something."""
    pieces = re.split(
        r"\b(hypothesis|evidence|experiment)\b", re.sub("next (experiment|step)", "experiment", text.lower())
    )
    return len({part for part, body in zip(pieces[1::2], pieces[2::2], strict=True) if re.search(r"\w", body)}) == 3


@hook
def before_step(task: Task) -> Note | None:
    tries = task.state(Tries)
    tries.read(task, task.text)
    if task.findings is tries.findings:
        return None
    tries.findings = task.findings
    if any(finding.status == "failed" for finding in task.findings):
        return tries.count(task, "the gate", "Verification")
    return None


@hook
def before_call(call: Call) -> Hold | None:
    if not call.task or not (tries := call.task.state(Tries)).owed or not written(call):
        return None
    tries.read(call.task, f"{call.task.text}\n{call.reason}")
    if tries.owed:
        return Hold(f"Held: {tries.owed} has failed twice. Write your diagnosis, then make the change again: {_FORM}")
    return None


@hook
def after_call(call: Call) -> Note | None:
    task, result = call.task, call.result
    if not (task and result and call.origin == "model"):
        return None
    tries = task.state(Tries)
    if result.status == "ok" and not tries.failed:
        return None
    if "exit_code" in result.data and "command" in call.args:
        step, shown = " ".join(call.title.split()), f"`{call.title[:80]}`"
        if step.startswith(("grep ", "rg ", "git grep ", "test ", "[ ", "which ", "diff ")):
            return None  # their status is an answer
    elif paths := written(call):
        step, shown = repr({**call.args, "reason": ""}), f"This change to {paths[0]}"
    else:
        return None
    if result.status == "ok":
        tries.failed.pop(step, None)
    return tries.count(task, step, shown) if result.status == "error" else None
