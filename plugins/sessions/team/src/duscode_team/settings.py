"""The plugin's settings."""

from typing import Annotated

from pydantic import Field

from duscode.api import (
    Convenience,
    Settings,
)


class TeamSettings(Settings):
    work_in_flight: Annotated[bool, Convenience] = Field(True, description="Checks requests against work in flight")
    pull_requests: Annotated[bool, Convenience] = Field(True, description="Counts open pull requests, through gh")
