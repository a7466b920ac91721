"""The plugin's settings."""

from pydantic import Field

from duscode.api import Group, Settings
from duscode_scripts import Moment


class Script(Group):
    run: str = Field(min_length=1, description="The shell command")
    tools: list[str] = Field([], description="Only for these tools")
    files: list[str] = Field([], description="Only for files that match one of these patterns")
    timeout: float = Field(60, gt=0, description="Seconds")


class ScriptSettings(Settings):
    scripts: dict[Moment, list[Script | str]] = Field({}, description="Shell commands to run on the loop's events")
