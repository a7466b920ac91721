"""The running daemon's account of itself."""

import os
import time
from importlib.metadata import version

from duscode.api import Engine
from duscode.protocol import Json
from duscode_daemon.age import Age


class Status:
    def __init__(self, engine: Engine, age: Age) -> None:
        self._engine, self._age, self._started = engine, age, time.time()
        self.version = version("duscode-core").partition("+")[0]

    def read(self) -> Json:
        sessions = [session for session in self._engine.sessions.values() if session.log.kept and not session.owner]
        return {
            "version": self.version,
            "pid": os.getpid(),
            "started": self._started,
            "socket": str(self._engine.places.socket),
            "outdated": self._age.outdated(),
            "projects": list(map(str, self._engine.projects)),
            "sessions": [session.id for session in sessions],
            "working": [session.id for session in sessions if session.task],
        }
