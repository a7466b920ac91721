"""Writes `.duscode/audit/SESSION.jsonl`, a line for each operation, and one beforehand if it may change things."""

import json
import os
import time
from pathlib import Path
from typing import Any

from duscode.api import Call, Deny, Launch, Session
from duscode.contracts import Modes
from duscode.effects import only_reads

VERSION = 1
STARTED = "started"
_LONGEST_TITLE = 20_000


def file_of(session: Session, id: str) -> Path:
    return session.project.private("audit") / f"{id}.jsonl"


class Trail:
    def __init__(self) -> None:
        self.launches: dict[Call, Launch] = {}
        self._begun: dict[Call, tuple[float, str]] = {}
        self._descriptor = -1

    def begin(self, call: Call) -> None:
        self._open(call.session)
        self._begun[call] = time.time(), _mode(call)
        if not only_reads(call.effects):  # it may be the last thing that we do
            self._write(call, *self._begun[call], {"outcome": STARTED})

    def end(self, call: Call) -> None:
        assert call.result
        session, result, now = call.session, call.result, time.time()
        began, mode = self._begun.pop(call) if call in self._begun else (now, _mode(call))
        launch = self.launches.pop(call, None)
        ending: dict[str, Any] = {"outcome": result.status, "seconds": round(now - began, 3)}
        if launch:
            ending |= {"sandboxed": launch.confined, "exit_code": result.data.get("exit_code")}
        if call.changed:
            ending["files"] = [session.redactor(session.checkout.relative(path)) for path in call.changed]
        self._write(call, began, mode, ending)

    def _write(self, call: Call, began: float, mode: str, ending: dict[str, Any]) -> None:
        session = call.session
        entry = {
            "version": VERSION,
            "time": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(began)),
            "call": call.id,
            "origin": call.origin,
            "tool": session.redactor(call.name),
            "title": session.redactor(call.title)[:_LONGEST_TITLE],
            "reason": session.redactor(call.reason),
            "mode": mode,
            "verdict": call.decision.verdict if call.decision else None,
            "by": _decider(call),
            "why": session.redactor(call.decision.reason if call.decision else ""),
            **ending,
        }
        os.write(self._open(session), json.dumps(entry).encode() + b"\n")

    def _open(self, session: Session) -> int:
        if self._descriptor >= 0 and os.fstat(self._descriptor).st_nlink:
            return self._descriptor
        opened = os.open(file_of(session, session.id), os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW, 0o600)
        if self._descriptor >= 0:  # as after `git clean -x`: what was written so far is still ours to copy
            os.write(opened, os.pread(self._descriptor, os.fstat(self._descriptor).st_size, 0))
            os.close(self._descriptor)
        else:
            session.on_close(lambda: os.close(self._descriptor))
            if (size := os.fstat(opened).st_size) and os.pread(opened, 1, size - 1) != b"\n":
                os.write(opened, b"\n")  # a crash left half a line
        self._descriptor = opened
        return opened


def _mode(call: Call) -> str:
    modes = call.session.service(Modes)
    return modes.current if modes else ""


def _decider(call: Call) -> str:
    """`mode`, `rule`, `approval`, `user`, `verification`, `nobody`, or the name of the plugin that decided."""
    decision = call.decision
    if not decision:
        return "nobody"
    if decision.verdict == "ask":
        rejected = call.result and call.result.status == "rejected"
        return "approval" if call.approved else "user" if rejected else "nobody"
    if decision.verdict == "deny":
        plugin = next(r.plugin for r in decision.rulings if isinstance(r.verdict, Deny))
    elif call.origin in ("user", "check"):
        return "user" if call.origin == "user" else "verification"
    else:
        plugins = [ruling.plugin for ruling in decision.rulings]
        plugin = "modes" if "modes" in plugins or not plugins else plugins[0]
    return plugin if plugin != "modes" else "rule" if "your rule" in decision.reason else "mode"
