"""The bash tool, with background jobs."""

from typing import Any

from duscode.api import Tool, hook


@hook
def tools() -> list[Tool[Any]]:
    from duscode_shell.bash import Bash
    from duscode_shell.jobs import JobTool

    return [Bash(), JobTool()]
