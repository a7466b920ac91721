"""What keeps a daemon small for months: a bounded log, and unloading idle projects."""

import os
import select
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from duscode.api import DusError, Engine, Project, Terminal
from duscode.protocol import connect_in_process
from duscode.storage import read_json, write_atomically
from duscode.views import printable
from duscode_daemon.settings import DaemonOptions, DaemonSettings

MAX_LOG_BYTES = 2**20


class Diary:
    """Standard error, which is `daemon.log` for a daemon in the background. It never holds what was said."""

    def __init__(self, engine: Engine, terminal: Terminal) -> None:
        self._engine, self._stream, self._file = engine, terminal.stderr, engine.places.state / "daemon.log"

    def write(self, text: str) -> None:
        line = f"{time.strftime('%F %T')} {printable(text)[:1000]}\n"
        self.trim()
        with suppress(OSError):
            if select.select([], [self._stream], [], 0)[1]:  # a pipe that nobody reads must not stop the daemon
                os.write(self._stream, line.encode())

    def trim(self) -> None:
        with suppress(OSError):
            own = os.fstat(self._stream)
            if own.st_size > MAX_LOG_BYTES and os.path.samestat(own, self._file.stat()):
                with self._file.open("rb") as file:
                    file.seek(-MAX_LOG_BYTES, os.SEEK_END)
                    write_atomically(self._file.with_suffix(".log.1"), file.read(), private=True, sync=False)
                os.ftruncate(self._stream, 0)
                os.lseek(self._stream, 0, os.SEEK_SET)

    async def follow(self) -> None:
        async with connect_in_process(self._engine) as client:
            await client.request("engine/watch")
            async for event in client.events:
                if event["open"] and event["state"] != "idle":
                    ending = f" ({event['outcome']}) {event['detail']}" if event["state"] == "done" else ""
                    self.write(f"{event['session']} in {event['folder']}: {event['state']}{ending}".rstrip())


@dataclass
class _Use:
    last: float = field(default_factory=time.monotonic)


def note_use(project: Project) -> None:
    project.state(_Use).last = time.monotonic()


def idle_seconds(engine: Engine) -> float:
    try:
        return 60 * DaemonSettings.model_validate(read_json(engine.places.config)).daemon.idle_minutes
    except (DusError, ValueError):  # opening a session reports what is wrong
        return 60 * DaemonOptions().idle_minutes


async def unload_idle(engine: Engine) -> list[Path]:
    unloaded, limit = [], idle_seconds(engine)
    for project in list(engine.projects.values()):
        if any(session.project is project for session in engine.sessions.values()):
            note_use(project)
        elif time.monotonic() - project.state(_Use).last >= limit:
            await engine.unload(project)
            unloaded.append(project.root)
    return unloaded
