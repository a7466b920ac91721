"""What each request's money went on. A step is paid for by what its reply set out to do."""

import re
from collections.abc import Iterator

from duscode.api import ToolCall
from duscode_costs.account import Charge, Meter

ACTIVITIES = ("reading", "searching", "editing", "testing", "retries", "planning", "helpers", "routing")
_TOOLS = {
    "searching": ("glob", "grep", "find_symbol", "references", "related_files", "impact", "web_search"),
    "editing": ("write_file", "edit_file", "apply_patch"),
    "testing": ("job", "browser"),
    "planning": ("plan", "ask_user", "remember", "feedback", "now", "echo"),
}
_PROGRAMS = {
    "reading": r"(cat|head|tail|less|wc|nl|sed -n|git (diff|log|show|status|blame))\b",
    "searching": r"(grep|rg|ag|find|fd|ls|tree|which|git (grep|ls-files))\b",
    "editing": r"(mv|cp|rm|mkdir|touch|chmod|patch|sed -i|git (add|commit|mv|rm|apply))\b",
}


def shares(meter: Meter, failed: set[str]) -> Iterator[tuple[Charge, list[str]]]:
    """Each charge with the activities that share it equally. `failed` holds the ids of calls that ended in errors."""
    model, broken = "", set[str]()
    for charge in meter.own:
        if charge.purpose != "step":
            yield charge, ["routing" if charge.purpose in ("triage", "route") else "helpers"]
            continue
        switched, model = model not in ("", charge.model), charge.model
        if switched:  # the new model has to read the whole conversation afresh
            yield charge, ["routing"]
        elif not charge.step:
            yield charge, ["retries"]
        else:
            calls = charge.step.calls
            yield charge, ["retries" if _aim(call) in broken else _activity(call) for call in calls] or ["planning"]
        broken = {_aim(call) for call in charge.step.calls if call.id in failed} if charge.step else broken
    yield from ((charge, ["helpers"]) for charge in meter.helpers)


def _aim(call: ToolCall) -> str:
    return f"{call.name} {call.args.get('path') or call.args.get('command') or call.args.get('name')}"


def _activity(call: ToolCall) -> str:
    name = str(call.args.get("name")) if call.name == "use_tool" else call.name
    if name == "bash":
        command = re.sub(r"^\s*cd \S+\s*(&&|;)", "", str(call.args.get("command"))[:500]).lstrip()
        return next((activity for activity, start in _PROGRAMS.items() if re.match(start, command)), "testing")
    if re.search("worker|delegate|team", name):
        return "helpers"
    return next((activity for activity, tools in _TOOLS.items() if name in tools), "reading")
