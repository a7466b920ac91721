"""The plugin's settings."""

from typing import Literal

from pydantic import Field

from duscode.api import Settings


class SteeringSettings(Settings):
    steering: Literal["triage", "steer", "queue"] = Field(
        default="triage", description="What a message sent during a task does: decide for each, or always the same"
    )
