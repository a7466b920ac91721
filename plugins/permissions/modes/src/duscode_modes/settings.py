"""The settings of the modes."""

from functools import cached_property
from pathlib import Path
from typing import Literal

from pydantic import Field

from duscode.api import Group, Session, Settings

Mode = Literal["plan", "ask", "workspace", "auto"]

MEANINGS: dict[Mode, str] = {
    "plan": "Only reads, and proposes a plan",
    "ask": "Asks before every change and command that no rule allows",
    "workspace": "Changes and commands inside the project run unasked, commands in the sandbox",
    "auto": "Everything runs unasked, except what always asks or is blocked",
}


class Permissions(Group):
    allow: list[str] = Field([], description="Rules for what runs unasked")
    ask: list[str] = Field([], description="Rules for what always asks")
    deny: list[str] = Field([], description="Rules for what never runs")


class ModeSettings(Settings):
    mode: Mode = Field("ask", description="How much Dus may do without asking")
    allow: list[str] = Field([], description="Further rules for what runs unasked, as --allow gives them")
    add_dir: list[str] = Field([], description="Further folders that count as part of the project")
    permissions: Permissions | None = Field(None, description="Rules that a team shares in the project's settings")


class SessionModes:
    def __init__(self, session: Session) -> None:
        self._session = session

    @property
    def current(self) -> Mode:
        return self._session.settings(ModeSettings).mode

    @property
    def folders(self) -> list[Path]:
        session = self._session
        while session.owner:  # a worker's folder is not where the flag was typed
            session = session.owner
        home, start = str(session.engine.places.user), Path(session.log.header.folder)  # nor is a worktree
        named = self._session.settings(ModeSettings).add_dir
        return [(start / (home + n[1:] if n.split("/")[0] == "~" else n)).resolve() for n in named]

    @cached_property
    def file(self) -> Path:
        return self._session.engine.places.home / "permissions.json"
