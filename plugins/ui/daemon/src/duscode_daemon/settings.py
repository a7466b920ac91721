"""The plugin's settings."""

from pydantic import Field

from duscode.api import Group, Settings


class DaemonOptions(Group):
    idle_minutes: float = Field(default=10, ge=0, description="How long a project with no open session stays loaded")


class DaemonSettings(Settings):
    daemon: DaemonOptions = Field(default_factory=DaemonOptions, description="The daemon; the user's file only")
