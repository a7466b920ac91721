"""The plugin's settings."""

from typing import Annotated

from pydantic import Field

from duscode.api import Convenience, Settings


class JournalSettings(Settings):
    journal: Annotated[bool, Convenience] = Field(True, description="Write each task to .duscode/journal")
