"""The plugin's settings."""

from typing import Literal

from pydantic import Field

from duscode.api import Group, Settings


class SearchService(Group):
    service: Literal["searxng", "brave"]
    url: str = Field("", description="The SearXNG instance; for Brave, another address than its own")
    api_key: str = Field("", description="Brave's key, instead of BRAVE_API_KEY")


class WebSettings(Settings):
    search: SearchService | None = Field(None, description="The service behind web_search")
