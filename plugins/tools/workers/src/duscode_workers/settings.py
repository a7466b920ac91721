"""The plugin's settings."""

from pydantic import Field

from duscode.api import (
    Settings,
)


class WorkerSettings(Settings):
    max_workers: int = Field(4, ge=1, description="Workers of one session that run at the same time")
    worker_steps: int = Field(60, ge=1, description="Steps after which a worker is stopped")
