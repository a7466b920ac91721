"""The bash tool, with background jobs and the analysis of commands."""

from typing import Any

from duscode.api import Service, Tool, hook
from duscode.contracts import Commands
from duscode_shell.bash import Bash, SessionCommands
from duscode_shell.jobs import JobTool


@hook
def tools() -> list[Tool[Any]]:
    return [Bash(), JobTool()]


@hook
def services() -> Service:
    return Service(Commands, SessionCommands)
