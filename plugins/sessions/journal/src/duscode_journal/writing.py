"""Writes a task into the day's Markdown file, and its files and reasons into the record that `why` reads."""

import json
import os
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from duscode.api import Asked, Call, DusError, Task
from duscode.contracts import FileChange, Snapshots
from duscode.events import Answered, MessageAdded, ModelChosen
from duscode.views import printable
from duscode_journal import Happened

VERSION, RECORDS = 1, "changes.jsonl"
_MOST_ITEMS, _LONGEST_REQUEST = 200, 8000


async def write_entry(task: Task) -> None:
    session, now = task.session, time.gmtime()
    snapshots = session.service(Snapshots) if task.files else None
    changes = await snapshots.changes(task) if snapshots else None
    if changes is None:
        changes = [_from_calls(task, path) for path in sorted(task.files)]
    authors = _authors(task, changes)
    day = time.strftime("%Y-%m-%d.md", now)
    try:
        folder = session.project.private("journal")
        _append(folder / day, printable(session.redactor("\n".join(_entry(task, changes, authors, now)))) + "\n\n")
        if changes:
            _append(folder / RECORDS, json.dumps(_record(task, changes, authors, now)) + "\n")
    except OSError as error:
        raise DusError(f'Cannot write the journal: {error}. Mend that, or set "journal": false.') from error


def _append(path: Path, text: str) -> None:
    """In one write, so that sessions never mix their entries; and never through a link that a clone brought."""
    with open(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW, 0o600), "wb", buffering=0) as file:
        file.write(text.encode(errors="replace"))


def _from_calls(task: Task, path: str) -> FileChange:
    file = task.session.checkout.root / path
    diff = "".join(call.result.diff for call in task.state(Happened).calls if call.result and call.changed == [file])
    lines = [line for line in diff.split("\n") if not line.startswith(("--- ", "+++ "))]
    added, removed = (sum(line.startswith(sign) for line in lines) for sign in "+-")
    return FileChange(path, "added" if diff.startswith("--- /dev/null") else "modified", added, removed, diff)


def _authors(task: Task, changes: Sequence[FileChange]) -> dict[str, list[Call]]:
    """The calls that changed each file."""
    found: dict[str, list[Call]] = {change.path: [] for change in changes}
    for call in task.state(Happened).calls:
        for file in call.changed:
            found.get(task.session.checkout.relative(file), []).append(call)
    return found


def _reasons(calls: Sequence[Call]) -> str:
    return "; ".join(dict.fromkeys(_line(call.reason) for call in calls if call.reason))


def _line(text: str, most: int = 300) -> str:
    line = " ".join(text.split())
    return line if len(line) <= most else f"{line[:most]}…"


def _code(text: str) -> str:
    fence = "`"
    while fence in text:
        fence += "`"
    return f"{fence} {_line(text)} {fence}" if "`" in text else f"`{_line(text)}`"


def _quoted(text: str) -> str:
    return "> " + (text[:_LONGEST_REQUEST] + "…" * (len(text) > _LONGEST_REQUEST)).strip().replace("\n", "\n> ")


def _entry(
    task: Task, changes: Sequence[FileChange], authors: dict[str, list[Call]], now: time.struct_time
) -> Iterator[str]:
    session, happened, report = task.session, task.state(Happened), task.report()
    yield f"## {time.strftime('%H:%M:%S', now)} UTC, session {session.id}, task {task.id}\n"
    yield _quoted(task.message.text) + "\n"
    for event in happened.events:
        if isinstance(event, MessageAdded):
            yield from [f"- **Added meanwhile:** {_line(event.text)}"] * event.steer
            yield from (f"- **Attachment:** {_code(name)}" for name in event.attachments)
        elif isinstance(event, ModelChosen):
            yield f"- **Model:** {event.model} ({_line(event.reason) or 'named by you'})"
    if session.checkout.root != session.project.root:
        yield f"- **Worktree:** {_code(str(session.checkout.root))}"
    verbs = {"added": "created", "modified": "edited", "deleted": "deleted"}
    lists = {
        "Files": [
            f"{_code(c.path)} {verbs[c.status]}, +{c.added} -{c.removed}: {_reasons(authors[c.path]) or 'no reason'}"
            for c in changes
        ],
        "Commands": [_command(call) for call in happened.calls if "command" in call.args],
        "Decisions": list(_decisions(happened)),
        f"Verification: {report.verdict}": [
            _line(": ".join(filter(None, [f.status, f.title, f.detail]))) for f in report.findings
        ],
    }
    for title, items in lists.items():
        if items or title.startswith("Verification"):
            yield f"- **{title.replace(': ', ':** ')}" if ": " in title else f"- **{title}:**"
            yield from (f"  - {item}" for item in items[:_MOST_ITEMS])
            yield from [f"  - and {len(items) - _MOST_ITEMS:,} more"] * (len(items) > _MOST_ITEMS)
    yield f"- **Outcome:** {report.outcome}{f' ({_line(report.reason)})' * bool(report.reason)}"
    cost = "unknown" if task.cost_usd is None else f"${task.cost_usd:.4f}"
    yield f"- **Cost:** {cost} ({task.usage.input:,} tokens in, {task.usage.output:,} out)"


def _command(call: Call) -> str:
    code = call.result and call.result.data.get("exit_code")
    ending = f"exit code {code}" if code is not None else call.result.status if call.result else "stopped"
    why = "a check" if call.origin == "check" else _line(call.reason)
    return f"{_code(call.title)} {ending}{f': {why}' * bool(why)}"


def _decisions(happened: Happened) -> Iterator[str]:
    questions = {event.id: event for event in happened.events if isinstance(event, Asked)}
    for event in happened.events:
        if isinstance(event, Answered) and event.answer and (question := questions.get(event.id)):
            chosen = [option.label for option in question.options if option.id == event.answer.option]
            yield f"{_line(question.title)} → {_line('. '.join(filter(None, [*chosen, event.answer.text])))}"


def _record(
    task: Task, changes: Sequence[FileChange], authors: dict[str, list[Call]], now: time.struct_time
) -> dict[str, Any]:
    from duscode_journal.lines import added_marks

    files, redact = {}, task.session.redactor
    for change in changes:
        calls = authors[change.path]
        edits = [call for call in calls if call.result and call.result.diff]
        by_line = {mark.line: call.reason for call in edits if call.result for mark in added_marks(call.result.diff)}
        rest = _reasons([call for call in calls if call not in edits] or calls)
        groups: dict[str, list[Any]] = {}
        for mark in added_marks(change.diff):
            groups.setdefault(redact(_line(by_line.get(mark.line, rest))), []).append(mark)
        files[change.path] = {"reason": redact(_reasons(calls)), "lines": groups}
    return {
        "version": VERSION,
        "time": time.strftime("%Y-%m-%d %H:%M:%S UTC", now),
        "session": task.session.id,
        "task": task.id,
        "request": task.message.text[:_LONGEST_REQUEST],
        "model": task.model.id,
        "verdict": task.report().verdict,
        "files": files,
    }
