"""`dus audit`."""

import json
from collections import deque
from contextlib import suppress
from datetime import datetime
from typing import Any

from pydantic import Field

from duscode.api import Args, Command, Output, Session, Table, Text
from duscode_audit.trail import file_of

_NOT_RUN = ("denied", "rejected", "refused", "held")
_WIDEST = 70


class AuditArgs(Args):
    last: int = Field(0, ge=0, description="Only the last so many operations")
    refused: bool = Field(False, description="Only what was not allowed to run")


async def _show(session: Session, args: AuditArgs) -> Output:
    shown: deque[tuple[dict[str, Any], list[str]]] = deque(maxlen=args.last or None)
    damaged, file = 0, file_of(session, session.id)
    if not session.log.kept and not file.exists():  # on the command line; the session may be running elsewhere
        file = file_of(session, session.engine.latest(session.folder))
    with suppress(FileNotFoundError), file.open("rb") as lines:
        for line in filter(bytes.strip, lines):
            try:
                entry = json.loads(line)
                if not args.refused or entry["outcome"] in _NOT_RUN:
                    shown.append((entry, _row(entry)))
            except (ValueError, KeyError, TypeError):
                damaged += 1
    if damaged:
        session.notify(f"Skipped {damaged} damaged line(s) of {file}.", "warning")
    table = Table(columns=["Time", "Mode", "Operation", "Ended", "Decided by"], rows=[row for _, row in shown])
    view = table if shown else Text(text="No such operation is recorded for this session.")
    return Output(view=view, data=[entry for entry, _ in shown])


def _row(entry: dict[str, Any]) -> list[str]:
    ended = entry["outcome"] + f" ({entry.get('exit_code')})" * bool(entry.get("exit_code"))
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
