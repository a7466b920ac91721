"""Tools that read, change and search files."""

import re
from typing import Any

from duscode.api import CoreSettings, Session, Tool, hook
from duscode.tools import Deferred

_PATCHERS = r"(^|/)(gpt-(4\.1|[5-9]|\d\d\b|oss)|codex)"  # the families that are trained on apply_patch


@hook
def tools(session: Session) -> list[Tool[Any]]:
    from duscode_files.changing import EditFile, WriteFile
    from duscode_files.reading import ReadFile
    from duscode_files.searching import Glob, Grep

    switches = session.settings(CoreSettings).tools
    editors: list[Tool[Any]] = [EditFile()]
    if switches.get("apply_patch", switches.get("edit_file", True)):
        model = session.task.model.name if session.task and session.task.routed else ""
        editors.append(Deferred("apply_patch", _apply_patch))
        # One is offered. The other still works, for a conversation that another model began.
        offered, other = editors[::-1] if switches.get("apply_patch") or re.search(_PATCHERS, model) else editors
        offered.listing, other.listing = "always", "unlisted"
    return [ReadFile(), WriteFile(), *editors, Glob(), Grep()]


def _apply_patch(name: str) -> Tool[Any]:
    from duscode_files.patching import ApplyPatch

    return ApplyPatch()
