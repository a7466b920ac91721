"""The plugin's settings."""

from pydantic import Field

from duscode.api import (
    Settings,
)


class WorktreeSettings(Settings):
    worktree: bool = Field(False, description="Gives each new session its own worktree and branch, as -w does")
    worktree_setup: str = Field("", description="A shell command that prepares each new worktree")
