"""The plugin's settings."""

from pydantic import Field

from duscode.api import Group, Settings


class Limits(Group):
    max_file_mb: float = Field(32, gt=0, description="Larger files are not saved")
    max_total_mb: float = Field(512, gt=0, description="The most that one task adds to the store")
    max_seconds: float = Field(10, gt=0, description="How long a snapshot may take")
    keep_days: float = Field(30, gt=0, description="Older records are pruned")
    keep_tasks: int = Field(200, gt=0, description="The most records that a checkout keeps")


class UndoSettings(Settings):
    undo: Limits = Field({}, validate_default=True, description="What undo saves, and for how long")
