"""The user's preferences for the terminal."""

from typing import Literal

from pydantic import Field, field_validator

from duscode.api import Group, Settings, suggest

#: Each action's keys, as prompt_toolkit names them, and what `/help` says of it.
ACTIONS: dict[str, tuple[list[str], str]] = {
    "send": (["enter"], "Send; while Dus works, steer"),
    "queue": (["escape enter"], "Queue for after this task"),
    "newline": (["c-j"], "New line; so does \\ before Enter"),
    "stop": (["escape"], "Stop, and take back unsent messages"),
    "mode": (["s-tab"], "Next permission mode"),
    "expand": (["c-o"], "Unfold the latest output; again for earlier"),
    "thinking": (["c-t"], "Show or fold the model's thinking"),
    "search": (["c-r"], "Search earlier messages"),
    "editor": (["c-g", "c-x c-e"], "Write the message in $EDITOR"),
    "image": (["c-v"], "Attach the clipboard's image"),
}


class Preferences(Group):
    vi: bool = Field(False, description="Edit messages with vi keys")
    thinking: Literal["folded", "shown"] = Field("folded", description="Whether the model's thinking is printed")
    bell: bool = Field(True, description="Ring when Dus needs you, or has finished, and you are elsewhere")
    keys: dict[str, str | list[str]] = Field({}, description='Keys by action, such as {"newline": "c-n"}')

    @field_validator("keys")
    @classmethod
    def _known_actions(cls, keys: dict[str, str | list[str]]) -> dict[str, str | list[str]]:
        for action in keys.keys() - ACTIONS.keys():
            raise ValueError(f"unknown action '{action}'.{suggest(action, ACTIONS)} There are: {', '.join(ACTIONS)}")
        return keys


class ReplSettings(Settings):
    repl: Preferences = Field({}, validate_default=True, description="The terminal front end; the user's file only")
