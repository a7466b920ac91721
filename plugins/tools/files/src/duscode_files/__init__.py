"""Tools that read, change and search files."""

import re
from typing import Any

from duscode.api import CoreSettings, Deferred, Session, Tool, hook

_PATCHERS = r"(^|/)(gpt-(4\.1|[5-9]|\d\d\b|oss)|codex)"  # the families that are trained on apply_patch


@hook
def tools(session: Session) -> list[Tool[Any]]:
    switches = session.settings(CoreSettings).tools
    editors = [Deferred("edit_file", "duscode_files.changing", listing="always")]
    if switches.get("apply_patch", switches.get("edit_file", True)):
        model = session.task.model.name if session.task and session.task.routed else ""
        editors.append(Deferred("apply_patch", "duscode_files.patching"))
        # One is offered. The other still works, for a conversation that another model began.
        offered, other = editors[::-1] if switches.get("apply_patch") or re.search(_PATCHERS, model) else editors
        offered.listing, other.listing = "always", "unlisted"
    return [
        Deferred("read_file", "duscode_files.reading", listing="always"),
        Deferred("write_file", "duscode_files.changing", listing="always"),
        *editors,
        Deferred("glob", "duscode_files.searching", listing="everyday"),
        Deferred("grep", "duscode_files.searching", listing="always"),
    ]
