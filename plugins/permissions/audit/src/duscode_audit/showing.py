"""`dus audit`."""

import json
from contextlib import suppress
from datetime import datetime
from typing import Any

from pydantic import Field

from duscode.api import Args, Command, Output, Session, Table, Text
from duscode_audit.trail import STARTED, file_of

_NOT_RUN = ("denied", "rejected", "refused", "held")
_WIDEST = 70


class AuditArgs(Args):
    last: int = Field(0, ge=0, description="Only the last so many operations")
    refused: bool = Field(False, description="Only what was not allowed to run")


async def _show(session: Session, args: AuditArgs) -> Output:
    found: dict[int, tuple[dict[str, Any], list[str]]] = {}
    unfinished: dict[tuple[str, str], int] = {}
    damaged, file = 0, file_of(session, session.id)
    if not session.log.kept and not file.exists():  # on the command line; the session may be running elsewhere
        file = file_of(session, session.engine.latest(session.folder))
    with suppress(FileNotFoundError), file.open("rb") as lines:
        for number, line in enumerate(filter(bytes.strip, lines)):
            try:
                entry = json.loads(line)
                row, key = _row(entry), (entry["call"], entry["time"])
                if entry["outcome"] == STARTED:
                    unfinished[key] = number
                else:
                    found.pop(unfinished.pop(key, -1), None)
                found[number] = entry, row
            except (ValueError, KeyError, TypeError):
                damaged += 1
    shown = [each for each in found.values() if not args.refused or each[0]["outcome"] in _NOT_RUN][-args.last :]
    if damaged:
        session.notify(f"Skipped {damaged} damaged line(s) of {file}.", "warning")
    table = Table(columns=["Time", "Mode", "Operation", "Ended", "Decided by"], rows=[row for _, row in shown])
    view = table if shown else Text(text="No such operation is recorded for this session.")
    return Output(view=view, data=[entry for entry, _ in shown])


def _row(entry: dict[str, Any]) -> list[str]:
    ended = "not finished" if entry["outcome"] == STARTED else entry["outcome"]
    ended += f" ({entry.get('exit_code')})" * bool(entry.get("exit_code"))
    return [
        f"{datetime.fromisoformat(entry['time']).astimezone():%H:%M:%S}",
        entry["mode"] + " (sandbox)" * bool(entry.get("sandboxed")),
        _short(f"{entry['tool']} {entry['title']}"),
        ended,
        _short(entry["by"] + f": {entry['why']}" * bool(entry["why"] and entry["by"] != "mode")),
    ]


def _short(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= _WIDEST else f"{text[: _WIDEST - 1]}…"


AUDIT = Command("audit", "Show what this session did, and what allowed or refused it", _show, AuditArgs)
