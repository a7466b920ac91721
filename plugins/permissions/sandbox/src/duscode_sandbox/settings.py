"""The plugin's settings."""

from typing import Literal

from pydantic import Field

from duscode.api import (
    Settings,
)


class SandboxSettings(Settings):
    sandbox: Literal["byMode", "always", "off"] | bool = Field(
        "byMode", description="When commands are confined: byMode, always (in auto too) or off"
    )
    sandbox_writable: list[str] = Field([], description="Further folders, such as caches, that commands may write to")
