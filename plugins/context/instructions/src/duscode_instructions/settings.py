"""The plugin's settings."""

from pydantic import Field

from duscode.api import Group, Settings


class Outside(Group):
    allow: list[str] = Field([], description="Files outside a project that its instructions may import or link to")
    deny: list[str] = Field([], description="Those that they may not, without asking again")


class InstructionSettings(Settings):
    instructions: Outside = Field({}, validate_default=True, description="Instruction files outside the project")
