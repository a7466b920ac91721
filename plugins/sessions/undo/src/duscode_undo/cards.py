"""How changes are shown."""

from collections.abc import Mapping, Sequence

from duscode.api import Action, Card, Session, Text
from duscode.contracts import FileChange, Guards
from duscode.diffs import unified_diff
from duscode_undo.records import Record, Step, named
from duscode_undo.store import blob_of, is_file, mode_of


def describe(session: Session, steps: Sequence[Step], blobs: Mapping[str, bytes]) -> FileChange:
    """One file's steps. What someone else changed between them is in none of them."""
    path, before, after = steps[0].path, steps[0].before, steps[-1].after
    diff = "".join(_diff(step, blobs) for step in steps)
    lines = [line for part in diff.split(f"\n--- a/{path}\n") for line in part.partition("\n@@")[2].split("\n")]
    added, removed = (sum(line.startswith(sign) for line in lines) for sign in "+-")
    if (guards := session.service(Guards)) and guards.is_secret(session.checkout.root / path):
        diff = f"{path} may hold secrets, so its lines are not shown.\n"
    if not is_file(before):
        return FileChange(path, "added", added, removed, diff)
    return FileChange(path, "modified" if is_file(after) else "deleted", added, removed, diff)


def _diff(step: Step, blobs: Mapping[str, bytes]) -> str:
    versions = (step.before, step.after)
    modes = [f"{mode_of(version):o}" for version in versions if is_file(version)]
    mode = f"{step.path}: mode {modes[0]} becomes {modes[1]}\n" if len(set(modes)) > 1 else ""
    if any(is_file(version) and blob_of(version) not in blobs for version in versions):
        return f"{mode}{step.path} changed; its content was not saved.\n"
    old, new = (blobs.get(blob_of(version)) for version in versions)
    if old != new and any(content and b"\0" in content[:8000] for content in (old, new)):
        return f"{mode}Binary file {step.path}: {len(old or b''):,} bytes become {len(new or b''):,}\n"
    texts = [None if content is None else content.decode(errors="replace") for content in (old, new)]
    return mode + unified_diff(step.path, *texts)


def change_card(record: Record) -> Card | None:
    files = sorted(path for path in record.steps if record.work_on(path))
    doubted = sorted(p for p, steps in record.steps.items() if any(s.doubt and s.is_of_a_file for s in steps))
    if not files and not doubted:
        return None
    body = [Text(text=f"Changed meanwhile, perhaps not by Dus: {named(doubted, 12)}")] if doubted else []
    actions = [Action(label="Show the diff", command=f"diff {record.id}")]
    actions.append(Action(label="Restore to before this", command=f"undo {record.id}"))
    return Card(title=f"Changed {counted(len(files), 'file')}", body=[*body], actions=actions, kind="change")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
