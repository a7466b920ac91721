"""Events as plain text: the answer on standard output, and progress on standard error."""

from typing import Any

from duscode.api import Terminal
from duscode.views import plain, printable

_WIDTH = 160


class Printer:
    def __init__(self, terminal: Terminal) -> None:
        self._terminal = terminal
        self._mid_line = False
        self._failure = ""  # told only if the task goes on, since its report gives it otherwise

    async def print(self, events: list[dict[str, Any]]) -> None:
        terminal = self._terminal
        for event in events:
            if self._failure and event["type"] in ("text.streamed", "step.ended"):
                await terminal.say(f"✗ {self._failure}")
                self._failure = ""
            if event["type"] in ("step.ended", "task.ended"):
                self._failure = event.get("error") or ""
            if event["type"] == "text.streamed":
                self._mid_line = not event["text"].endswith("\n")
                await terminal.write(terminal.stdout, printable(event["text"]))
                continue
            line = _progress(event)
            if self._mid_line and (line or event["type"] == "step.ended"):
                self._mid_line = False
                await terminal.write(terminal.stdout, "\n")
            if line:
                await terminal.say(line)


def _progress(event: dict[str, Any]) -> str:
    match event:
        case {"type": "model.chosen", "reason": reason} if reason:
            return f"Using {event['model']}: {reason}."
        case {"type": "call.started"}:
            return _one_line(f"● {event['name']} {event['title']}")
        case {"type": "call.ended", "status": "refused"}:
            hints = " or ".join(event["data"].get("hints", ()))
            advice = f"To allow it, add {hints}." if hints else "Only a person can approve it: use `dus`."
            return f"✗ {event['name']} {event['title']}\n  {event['text']} {advice}"
        case {"type": "call.ended", "status": status} if status not in ("ok", "stopped"):
            lines = event["text"].strip().split("\n")
            return _one_line(f"✗ {event['name']}: {lines[-1 if 'exit_code' in event['data'] else 0]}")
        case {"type": "request.retried"}:
            return f"{event['reason']} Trying again in {event['wait']:g} s (Ctrl-C stops)."
        case {"type": "notice.given"}:
            return str(event["text"])
        case {"type": "messages.returned"}:
            return "\n".join(f"Not delivered: {text}" for text in event["texts"])
        case {"type": "view.shown", "key": key} if not key.startswith("receipt:"):  # the last line has the cost
            return plain(event["view"])
        case {"type": "task.ended"}:
            return _report(event)
    return ""


def _report(report: dict[str, Any]) -> str:
    lines = [f"dus: {report['reason']}"] if report["reason"] else []
    if files := report["files"]:
        more = f" and {len(files) - 10} more" if len(files) > 10 else ""
        lines.append(f"Changed {', '.join(files[:10])}{more} ({report['verdict']}).")
    if usage := report["usage"]["input"] and report["usage"]:
        cost = ", cost unknown" if report["cost_usd"] is None else f", ${report['cost_usd']:.4f}"
        lines.append(
            f"{usage['input']:,} tokens in, {usage['output']:,} out{cost}. Continue with -s {report['session']}."
        )
    return "\n".join(lines)


def _one_line(text: str) -> str:
    line = " ".join(text[: 4 * _WIDTH].split())
    return line if len(line) <= _WIDTH else f"{line[: _WIDTH - 1]}…"
