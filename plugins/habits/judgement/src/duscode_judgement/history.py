"""In merge work, a file's history is read before it is changed: what a merge dropped is restored, not reinvented."""

import os
import re

from duscode.api import Call, Hold, Note, Session, Task, hook
from duscode.contracts import Guards
from duscode.git import git
from duscode_judgement.common import written

_OTHER_SIDES = ("MERGE_HEAD", "REBASE_HEAD", "CHERRY_PICK_HEAD")
_ABOUT_A_MERGE = r"(?i)\b(the|a|that|last|bad|after|since) (merge|merging|rebase)\b(?! (sort|function|method|helper))"
_ADVICE = "Restore what was dropped instead of writing it anew. `git log -S TEXT` and `git blame` tell more."
_MOST_FILES, _MOST_LINES = 8, 40


class MergeWork:
    def __init__(self) -> None:
        self.asked = False  # the request is about a merge that is over
        self.look_again = True
        self.seen: set[str] = set()
        self.consulted = False  # the model has read the history by itself


def merging(session: Session) -> str | None:
    """The ref of the other side, while a merge, rebase or cherry-pick is under way."""
    git_dir = session.checkout.git_dir
    return next((ref for ref in _OTHER_SIDES if git_dir and os.path.exists(f"{git_dir}/{ref}")), None)


@hook
def before_task(task: Task) -> None:
    text = task.message.text
    if "merg" in text.lower() or "rebase" in text.lower():
        task.state(MergeWork).asked = bool(task.session.checkout.git_dir and re.search(_ABOUT_A_MERGE, text))


@hook
def after_call(call: Call) -> None:
    if call.task and call.origin == "model" and "git " in call.title and "command" in call.args:
        work = call.task.state(MergeWork)
        work.look_again = True
        work.consulted |= bool(
            call.result and call.result.status == "ok" and re.search(r"git (log|blame)\b", call.title)
        )


@hook
def before_step(task: Task) -> object:
    if not (work := task.state(MergeWork)).look_again:
        return None
    work.look_again = False
    return _tell_of_conflicts(task.session, work, other) if (other := merging(task.session)) else None


async def _output(session: Session, *words: str) -> str:
    return (await git(session, "--literal-pathspecs", *words, check=False)).stdout.decode(errors="replace")


async def _tell_of_conflicts(session: Session, work: MergeWork, other: str) -> Note | None:
    listing = await _output(session, "diff", "--name-only", "--diff-filter=U", "-z")
    paths = [path for path in listing.split("\0") if path and path not in work.seen][:_MOST_FILES]
    work.seen.update(paths)
    log = ("log", "--no-show-signature", "--left-right", "--format=  %m %h %s", "-8", f"HEAD...{other}", "--")
    parts = [f"{path}\n{await _output(session, *log, path)}" for path in paths]
    opening = "The history of the files in conflict (< ours, > theirs). Keep what each side meant to do."
    return Note(text="\n".join([opening, *parts, _ADVICE])) if parts else None


@hook
def before_call(call: Call) -> object:
    if not call.task or not (work := call.task.state(MergeWork)).asked or work.consulted:
        return None
    paths = [path for path in written(call) if path not in work.seen]
    work.seen.update(paths)
    return _hold_for_history(call.session, paths[:_MOST_FILES]) if paths else None


async def _hold_for_history(session: Session, paths: list[str]) -> Hold | None:
    merge = (await _output(session, "rev-list", "--merges", "--parents", "-1", "HEAD")).split()
    guards, parts = session.service(Guards), []
    for path in paths:
        for parent in merge[1:] if not (guards and guards.is_secret(session.checkout.root / path)) else ():
            diff = await _output(session, "diff", "--no-ext-diff", "--no-textconv", "-U0", parent, merge[0], "--", path)
            if lost := [line[1:200] for line in diff.partition("\n@@")[2].split("\n") if line.startswith("-")]:
                parts += [f"{path} had these lines in {parent[:10]}, and the merge {merge[0][:10]} left them out:"]
                parts += lost[:_MOST_LINES]
    return (
        Hold("\n".join(["Held once, for the history.", *parts, _ADVICE, "Then make your change."])) if parts else None
    )
