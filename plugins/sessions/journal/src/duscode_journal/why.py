"""`dus why` and `dus journal`."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import anyio
from pydantic import Field

from duscode.api import Action, Args, Card, Command, Output, Session, Takes, Text, UsageError, View
from duscode.git import git
from duscode_journal.lines import Mark, best_place, digest
from duscode_journal.writing import RECORDS, VERSION

_MOST_TASKS = 20
_SHOWN = ("time", "session", "task", "request", "model", "verdict")


class WhyArgs(Args):
    place: Annotated[str, Takes.WORD] = Field(description="FILE or FILE:LINE")


class JournalArgs(Args):
    day: Annotated[str, Takes.WORD] = Field("", description="YYYY-MM-DD; by default the latest")


def _records(file: Path, path: str) -> list[dict[str, Any]]:
    """Those of one file, newest first. A damaged line costs only itself."""
    found, key = [], json.dumps(path).encode()
    with suppress(FileNotFoundError), file.open("rb") as lines:
        for line in lines:
            with suppress(ValueError, KeyError, TypeError):
                if key in line and (record := json.loads(line))["version"] == VERSION:
                    found.append({name: record[name] for name in _SHOWN} | record["files"][path])
    return found[::-1]


def _behind_line(records: list[dict[str, Any]], lines: list[str], number: int) -> Iterator[dict[str, Any]]:
    digests = [digest(line) for line in lines]
    for record in records:
        for reason, marks in record["lines"].items():
            candidates = (Mark(*mark) for mark in marks if mark[1] == digests[number - 1])
            if any(best_place(mark, digests) == number for mark in candidates):
                yield record | {"reason": reason}
                return


async def _why(session: Session, args: WhyArgs) -> Output:
    name, number = args.place, None
    if not (session.folder / name).exists() and (found := re.fullmatch(r"(.+?)(?::|#L)(\d+)(?::\d*)?", name)):
        name, number = found[1], int(found[2])
    file = Path(os.path.realpath(session.folder / name))
    path = session.checkout.relative(file)
    records = await anyio.to_thread.run_sync(_records, session.project.private("journal") / RECORDS, path)
    if not file.is_file() and (number is not None or not records):
        raise UsageError(f"There is no file {name}.")
    if number is not None:
        lines = file.read_bytes().decode(errors="replace").removesuffix("\n").split("\n")
        if not 1 <= number <= len(lines):
            raise UsageError(f"{path} has lines 1 to {len(lines)}.")
        records = await anyio.to_thread.run_sync(lambda: list(_behind_line(records, lines, number)))
    tasks = [{key: record[key] for key in (*_SHOWN, "reason")} for record in records]
    place, data = path + f":{number}" * bool(number), {"path": path, "line": number, "tasks": tasks}
    if not tasks:
        text = f"The journal has no task that wrote {place}.{await _blame(session, path, number)}"
        return Output(view=Text(text=text), data=data)
    body: list[View] = [_card(task) for task in tasks[:_MOST_TASKS]]
    body += [Text(text=f"…and {len(tasks) - _MOST_TASKS:,} earlier tasks")] * (len(tasks) > _MOST_TASKS)
    return Output(view=Card(title=place, body=body), data=data)


def _card(task: dict[str, Any]) -> Card:
    text = f"Request: {task['request'][:1000]}\nReason: {task['reason'] or 'none was given'}"
    title = f"{task['time']}, session {task['session']}, task {task['task']} ({task['model']}, {task['verdict']})"
    return Card(
        title=title, body=[Text(text=text)], actions=[Action(label="The day", command=f"journal {task['time'][:10]}")]
    )


async def _blame(session: Session, path: str, number: int | None) -> str:
    if not number:
        return ""
    found = await git(session, "blame", "--porcelain", "--no-textconv", f"-L{number},{number}", "--", path, check=False)
    text = found.stdout.decode(errors="replace")
    summary = re.search(r"(?m)^summary (.*)", text)
    return f" Git has it from {text[:10]}: {summary[1]}" if summary and not text.startswith("0" * 10) else ""


async def _journal(session: Session, args: JournalArgs) -> Output:
    days = {
        file.stem: file for file in sorted(session.project.private("journal").glob("*.md")) if not file.is_symlink()
    }
    if args.day and args.day not in days:
        raise UsageError(
            f"The journal has no day '{args.day}'. Its latest are: {', '.join(list(days)[-5:]) or 'none'}."
        )
    if not days:
        return Output(view=Text(text="The journal is empty."), data={"day": None, "text": "", "days": []})
    text = days[day := args.day or max(days)].read_text(errors="replace")
    return Output(view=Text(text=text, format="markdown"), data={"day": day, "text": text, "days": list(days)})


COMMANDS = [
    Command("why", "Show the task, request and reason behind FILE or FILE:LINE", _why, WhyArgs),
    Command("journal", "Show a day of the project's journal", _journal, JournalArgs),
]
