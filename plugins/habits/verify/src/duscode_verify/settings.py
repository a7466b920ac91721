"""The plugin's settings."""

from pydantic import Field

from duscode.api import (
    Settings,
)


class VerifySettings(Settings):
    checks: list[str] | None = Field(None, description="Shell commands that check the project; replaces detection")
    check_timeout: float = Field(600, gt=0, description="Seconds that one check may take")
    check_rounds: int = Field(3, ge=0, le=10, description="How often failures go back to the model")
