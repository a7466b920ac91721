"""The plugin's settings."""

from pydantic import Field

from duscode.api import Group, Settings

_MODEL = r"^[^/]+/.+$"


class TierModels(Group):
    fast: str | None = Field(
        None, pattern=_MODEL, description="PROVIDER/MODEL for questions, small edits and summaries"
    )
    standard: str | None = Field(None, pattern=_MODEL, description="PROVIDER/MODEL for most tasks")
    strong: str | None = Field(None, pattern=_MODEL, description="PROVIDER/MODEL for hard tasks, and after failures")


class RoutingSettings(Settings):
    routing: TierModels | bool = Field(True, description="The model of each tier; false always takes the default model")
