"""Near the turn limit a task gets ready to stop. It saves its work and carries on once; then it asks."""

import os
import re

from duscode.api import Asked, Call, CoreSettings, Note, Option, Session, Task, hook
from duscode.contracts import Guards, Plan
from duscode.git import git
from duscode.storage import editing_json, read_json
from duscode_judgement.common import project_file
from duscode_judgement.history import merging

_WARNING_STEPS, _LONG_PLAN = 3, 8
_BUILDS_ON = r"(?i)^\W*(then|and|also|now|next|after(wards| that)?|once|continue|finish)\b|\b(it|that|those|them)\W*$"
_GET_READY = "Finish or undo the edit in progress, and say what is done and what comes next."


class Turns:
    def __init__(self) -> None:
        self.allowance = 0
        self.extended = self.warned = False
        self.waited_at = self.worked_at = 0


@hook
def before_task(task: Task) -> None:
    session = task.session
    if task.step_limit and "maxTurns" not in session.settings.overrides:
        raised = read_json(project_file(session)).get("maxTurns", {})
        task.step_limit = raised.get(str(task.step_limit), task.step_limit)
    task.state(Turns).allowance = task.step_limit


@hook
def after_call(call: Call) -> None:
    if call.task and call.result and call.origin == "model":
        turns = call.task.state(Turns)
        if call.result.data.get("waited"):
            turns.waited_at = call.task.steps
        else:
            turns.worked_at = call.task.steps


@hook
def before_step(task: Task) -> object:
    turns = task.state(Turns)
    if task.step_limit and turns.waited_at == task.steps > turns.worked_at:
        task.step_limit += 1
    return _near_limit(task, turns) if task.step_limit and task.step_limit - task.steps <= _WARNING_STEPS else None


async def _near_limit(task: Task, turns: Turns) -> Note | None:
    session = task.session
    if not turns.extended and "maxTurns" not in session.settings.overrides:
        plan = session.service(Plan)
        if merging(session) or (plan and len(plan.steps()) >= _LONG_PLAN):
            turns.extended = True
            task.step_limit += turns.allowance // 2
    if (left := task.step_limit - task.steps) > 0:
        if left > _WARNING_STEPS or not task.steps or turns.warned:
            return None
        turns.warned = True
        return Note(text=f"The turn limit is near (steps left: {left}). {_GET_READY}")
    turns.warned = False
    if task.carried_on:
        await _offer_more(task, turns)
    else:  # the loop then carries on by itself
        await _save_work(task)
    return None


async def _save_work(task: Task) -> None:
    """Only in a worktree that the session moved into; the user's own folder and branch are left alone."""
    session, guards = task.session, task.session.service(Guards)
    root = session.checkout.root
    if root == session.project.root or not session.log.facts("folder") or merging(session):
        return
    listing = await git(session, "ls-files", "-z", "--cached", "--others", "--exclude-standard", check=False)
    files = task.files.intersection(os.fsdecode(listing.stdout).split("\0"))
    if not (paths := os.fsencode("\0".join(p for p in sorted(files) if not (guards and guards.is_secret(root / p))))):
        return
    chosen = ("--pathspec-from-file=-", "--pathspec-file-nul")
    title = "Work in progress: " + " ".join(task.message.text.split())[:50]
    await git(session, "--literal-pathspecs", "add", *chosen, stdin=paths, check=False)
    words = ("--literal-pathspecs", "commit", "--quiet", "--no-gpg-sign", "-m", title, *chosen)
    if (done := await git(session, *words, stdin=paths, check=False)).status:
        why = (done.stderr or done.stdout).decode(errors="replace").strip().rpartition("\n")[2]
        session.notify(f"The work in progress stays uncommitted: {why}", "warning")
    else:
        session.notify(f"Saved the work in progress as a local commit on {session.checkout.branch}.")


async def _offer_more(task: Task, turns: Turns) -> None:
    session, doubled = task.session, turns.allowance * 2
    options = [
        Option(id="continue", label="Continue", detail=f"{turns.allowance} more steps"),
        Option(id="raise", label="Raise the limit and continue", detail=f"{doubled} steps a task in this project"),
        Option(id="stop", label="Stop"),
    ]
    answer = await session.ask(Asked(title=f"The task has taken {task.steps} steps.", options=options))
    if answer and answer.option == "raise":
        turns.allowance = doubled
        _keep_limit(session, doubled)
    if answer and answer.option in ("continue", "raise"):
        task.step_limit += turns.allowance


def _keep_limit(session: Session, limit: int) -> None:
    """Kept with the setting that it raises, so that a new setting wins."""
    with editing_json(project_file(session)) as data:
        data["maxTurns"] = {str(session.settings(CoreSettings).max_turns): limit}


@hook
def after_task(task: Task) -> None:
    letters = task.session.inbox.letters
    if task.outcome == "limit" and letters:
        text = letters[0].message.text
        if re.search(_BUILDS_ON, text) or any(os.path.basename(path) in text for path in task.files):
            task.session.notify("The next request builds on this unfinished task, so the queue is handed back.")
            task.session.inbox.hand_back()
