"""What the page must know of projects, and no command tells."""

import json
from contextlib import suppress
from pathlib import Path

from duscode.api import Engine, Session


class Projects:
    """Finds the project of a session that works in a worktree or a subfolder."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._roots = engine, dict[str, str]()

    def of(self, session: str, folder: str) -> str:
        if folder not in self._roots:
            place = Path(folder)
            if not place.is_dir():  # a removed worktree: the log's header says where its session began
                log = self._engine.places.sessions / f"{session}.jsonl"
                with suppress(OSError, ValueError, KeyError), log.open("rb") as file:
                    place = Path(json.loads(file.readline())["folder"])
            self._roots[folder] = str(self._engine.checkout(place).project.root if place.is_dir() else place)
        return self._roots[folder]


def untrusted(session: Session) -> list[str]:
    settings = session.settings
    files = [settings.project_file, *session.hooks.collect("trusted_files")]
    return [
        session.checkout.relative(file)
        for file in files
        if file != settings.user_file and file.is_file() and not settings.trust.covers(file, file.read_bytes())
    ]
