"""The plugin's settings."""

from pydantic import Field

from duscode.api import Settings


class GuardSettings(Settings):
    secret_files: list[str] = Field([], description="Further secret files, written as in .gitignore")
