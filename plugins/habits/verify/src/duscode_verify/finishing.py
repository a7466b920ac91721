"""The gate in a task: when to judge, when a result still holds, and when to go round again."""

from duscode.api import Call, Continue, Finding, Run, Task, Unknown
from duscode_verify import Watch
from duscode_verify.files import language, listed
from duscode_verify.gate import Gate, Outcome
from duscode_verify.settings import VerifySettings
from duscode_verify.start import TaskStart


def gate_of(task: Task) -> Gate:
    watch = task.state(Watch)
    if not watch.gate:
        watch.gate = Gate(task.session, TaskStart(task), VerifySettings.model_validate(watch.settings, by_name=False))
    return watch.gate


async def finish(task: Task) -> list[Finding | Continue]:
    gate, session = gate_of(task), task.session
    gate.changes = await gate.start.changes()
    if not gate.changes:
        return []
    # A command may change what no snapshot shows, such as installed packages.
    commands = sum(map(_may_change_surroundings, task.state(Watch).calls))
    gate.started_jobs = any(call.result and call.result.data.get("job") for call in task.state(Watch).calls)
    previous = gate.last
    if previous and previous[0] == await _state(task, gate, commands):
        return [*previous[1].findings]  # told already, and nothing has been tried since
    outcome = await _judge_until_settled(task, gate, commands)
    gate.last = await _state(task, gate, commands), outcome
    task.files.update(change.path for change in gate.changes)
    said = {text for texts in session.log.facts("excused") for text in texts}
    if excused := [text for text in outcome.excused if text not in said]:
        session.remember("excused", excused)
        session.note("\n".join([*excused, "The user has been told. That is not part of the task: leave it alone."]))
    if not outcome.notes or gate.rounds >= gate.settings.check_rounds or task.outcome != "done":
        return [*outcome.findings]
    gate.rounds += 1
    gate.told += outcome.failures
    count = f"round {gate.rounds} of {gate.settings.check_rounds}"
    session.notify(f"Not done yet: what the checks found goes back to Dus ({count}).")
    opening = f"Not done: Duscode checked your changes ({count})."
    closing = "Fix the cause. Do not delete, skip or weaken tests or checks. If you cannot fix it, say so."
    return [*outcome.findings, Continue("\n\n".join([opening, *outcome.notes, closing]))]


async def _judge_until_settled(task: Task, gate: Gate, commands: int) -> Outcome:
    """A result holds only for the files that it was measured on. A formatter gets one chance to settle."""
    for _ in range(2):
        judged = gate.changes
        outcome = await gate.judge(commands, sorted(task.files))
        if not gate.start.known:
            return outcome
        gate.changes = await gate.start.changes()
        differences = set(judged) ^ set(gate.changes)
        edited = {change.path for change in judged if change.status != "added"}
        gate.outputs.update(c.path for c in differences if not language(c.path) and c.path not in edited)
        if not (moved := {change.path for change in differences} - gate.outputs):
            return outcome
        if not any(finding.proves for finding in outcome.findings):
            return outcome
    detail = f"{listed(sorted(moved))} kept changing while the checks ran"
    outcome.findings.append(Finding(title="The result may be out of date", status="unknown", detail=detail))
    return outcome


async def _state(task: Task, gate: Gate, commands: int) -> object:
    calls = task.state(Watch).calls
    unseen = {change.path for change in gate.changes}.symmetric_difference(task.files)
    if not gate.start.known or unseen:
        return len(calls), tuple(gate.changes)
    # A diff may be cut short or withheld, so each file's own state is taken too.
    files = [task.session.checkout.root / change.path for change in gate.changes]
    return commands, tuple(gate.changes), [file.stat().st_ctime_ns for file in files if file.exists()]


def _may_change_surroundings(call: Call) -> bool:
    return any(isinstance(effect, Run | Unknown) for effect in call.effects)
