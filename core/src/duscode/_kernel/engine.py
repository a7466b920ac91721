"""The engine: the plugins, and the projects and sessions that are open in this process."""

import time
import traceback
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import anyio
from anyio.abc import TaskGroup

from duscode._kernel import builtin
from duscode._kernel.log import Header, Log, find_session, newest_first
from duscode._kernel.plugins import Plugins
from duscode._kernel.redaction import Redactor
from duscode._kernel.scopes import Checkout, Project, Scope, locate
from duscode._kernel.session import Session
from duscode.errors import UsageError
from duscode.places import Places
from duscode.storage import read_json

_CRASH_LOG_BYTES = 2**20


class Engine(Scope):
    def __init__(self, group: TaskGroup, env: Mapping[str, str]) -> None:
        super().__init__(group, self._report_to_all)
        self.env, self.places = env, Places(env)
        self.projects: dict[Path, Project] = {}
        self.sessions: dict[str, Session] = {}
        self.resident = False  # whether it outlives its clients
        self.plugins = Plugins()
        self.plugins.load(self.wanted_plugins())
        self.plugins.add("core", builtin)
        self.on_close(self.plugins.installation.save)

    def wanted_plugins(self) -> list[str]:
        if (only := self.env.get("DUSCODE_PLUGINS")) is not None:
            return [name for name in only.split(",") if name]
        switches = {}
        with suppress(UsageError, TypeError, ValueError):  # opening a session reports what is wrong
            switches = dict(read_json(self.places.config).get("plugins", {}))
        return [name for name in self.plugins.installed if switches.get(name, True)]

    def reside(self) -> None:
        """Makes this the engine that stays up, and starts the plugins' long-lived work."""
        self.resident = True
        for serve in self.plugins.implementations("serve"):
            self.spawn(serve.function, *[self] * len(serve.wants))

    def checkout(self, folder: Path) -> Checkout:
        root, git_dir, shared = locate(folder, self.places.user.resolve())
        main = shared.parent if shared and shared.name == ".git" else root
        if main not in self.projects:
            self.projects[main] = Project(self, main, shared)
        project = self.projects[main]
        project.git_dir = shared  # `git init` may have run since
        if root not in project.checkouts:
            project.checkouts[root] = Checkout(project, root, git_dir)
        project.checkouts[root].git_dir = git_dir
        return project.checkouts[root]

    async def open(
        self,
        folder: Path,
        env: Mapping[str, str] | None = None,
        settings: Mapping[str, Any] | None = None,
        *,
        resume: str = "",
        attended: bool = False,
        owner: Session | None = None,
    ) -> Session:
        """A new session, or the one whose id is `resume`. One with an `owner` works for that session."""
        redactor = Redactor()
        if resume:
            path = find_session(self.places.sessions, resume)
            if session := self.sessions.get(path.stem):
                session.attended |= attended
                session.configure(**settings or {})
                return session
            log = Log.read(path, redactor, to_continue=True)
            home = Path([log.header.folder, *log.facts("folder")][-1])
            folder = home if home.is_dir() else folder
        else:
            header = Header(folder=str(folder.resolve()), owner=owner.id if owner else "")
            log = Log(self.places.sessions / f"{header.id}.jsonl", header, redactor)
        env = env or (owner.env if owner else self.env)
        session = Session(self, log, redactor, folder.resolve(), env, settings or {}, owner)
        session.attended = attended
        self.sessions[session.id] = session
        try:
            if not folder.is_dir():
                raise UsageError(f"{folder} is not a folder.")
            session.refresh()
            if log.damaged:
                session.notify(f"Skipped {log.damaged} damaged line(s) of {log.path}.", "warning")
            await session.hooks.gather("open_session")
        except BaseException:
            await session.close()
            raise
        return session

    def latest(self, folder: Path) -> str:
        """The id of the last session that was started in a folder; empty when there is none."""
        wanted = str(folder.resolve())
        return next((h.id for h in newest_first(self.places.sessions) if h.folder == wanted and not h.owner), "")

    def record_crash(self, source: str, error: BaseException, redactor: Callable[[str], str] = str) -> str:
        """Keeps the traceback, and returns words that say where."""
        path = self.places.state / "crashes.log"
        text = f"{time.ctime()}: {source}\n{''.join(traceback.format_exception(error))}\n"
        try:
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            full = path.exists() and path.stat().st_size > _CRASH_LOG_BYTES
            with path.open("w" if full else "a", errors="replace") as file:
                file.write(redactor(text))
        except OSError:
            return ""
        return f" (details in {path})"

    def _report_to_all(self, source: str, error: Exception) -> None:
        for session in list(self.sessions.values()):
            session.hooks.crashed(source, error)
        if not self.sessions:
            self.record_crash(source, error)

    async def unload(self, project: Project) -> None:
        """Closes a project in which no session is open."""
        del self.projects[project.root]
        for scope in (*project.checkouts.values(), project):
            await scope.close()

    async def close(self) -> None:
        while self.sessions:
            await next(iter(self.sessions.values())).close()
        while self.projects:
            await self.unload(next(iter(self.projects.values())))
        await super().close()


@asynccontextmanager
async def open_engine(env: Mapping[str, str]) -> AsyncIterator[Engine]:
    failure = None
    async with anyio.create_task_group() as group:
        engine = Engine(group, env)
        try:
            yield engine
        except Exception as error:  # raised outside the group, which would wrap it
            failure = error
        finally:
            await engine.close()
    if failure:
        raise failure
