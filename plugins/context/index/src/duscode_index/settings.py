"""The plugin's settings."""

from typing import Annotated

from pydantic import Field

from duscode.api import Convenience, Group, Settings
from duscode_index import Defaults


class IndexOptions(Group):
    map: bool = Field(Defaults.map, description="Whether each task starts with a map")
    map_tokens: int = Field(
        Defaults.map_tokens, ge=100, description="The most that the map may take; small models get less"
    )
    wait: float = Field(
        Defaults.wait, ge=0, description="Seconds that a task waits for an index that is missing or behind"
    )


class IndexSettings(Settings):
    repo_index: Annotated[bool | IndexOptions, Convenience] = Field(True, description="The repository index")
