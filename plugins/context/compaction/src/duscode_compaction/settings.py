"""The plugin's settings."""

from pydantic import Field

from duscode.api import Group, Settings
from duscode_compaction import USUAL_THRESHOLD


class Compacting(Group):
    threshold: float = Field(
        USUAL_THRESHOLD, ge=0, description="A share of the window, a percentage, or tokens; 0 is off"
    )
    keep_replies: int = Field(4, ge=0, description="The last replies that stay word for word")


class CompactionSettings(Settings):
    compaction: Compacting = Field({}, validate_default=True, description="When older turns become a summary")
