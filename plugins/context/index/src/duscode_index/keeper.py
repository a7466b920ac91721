"""Keeps one checkout's index current. All reading and parsing of files happens in the indexer, a process of its own."""

import json
import os
import signal
import sqlite3
import sys
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from typing import Any, TypeVar
from zlib import crc32

import anyio

from duscode.api import MASK, Call, DusError, Launch, Process, Session
from duscode.contracts import Guards
from duscode.effects import only_reads
from duscode_index.store import Store, Unusable, connect, stamp

T = TypeVar("T")
Json = dict[str, Any]
QUIET = 0.3  # seconds without a call before background work starts, so that it falls while the model thinks
WATCH_AFTER = 2.0  # seconds; a short run is not worth a watcher
_LARGE = 300  # files


class Keeper:
    def __init__(self, session: Session) -> None:
        self.session, self.checkout = session, session.checkout
        self.root = str(self.checkout.root)
        self.error = self._refusal()  # why there is no index
        self.refused = bool(self.error)
        self.reread: set[str] = set()  # found to have changed behind our back, since the task began
        self.doubted = True  # whether files may have changed since they were all looked at
        self.stirred = 0.0  # when a call last ended
        self._own: set[str] = set()
        self._paths: set[str] = set()
        self._scan = self._rebuild = self._watch = self._watch_planned = False
        self._idle: anyio.Event | None = None  # None while there is nothing to do
        self._hurry, self._progressed, self._synced = anyio.Event(), anyio.Event(), anyio.Event()
        self._usable_in: float | None = None  # seconds until the source files are in, once that can be told
        self._process: Process | None = None
        self._answer: Json = {}
        self._file = ""
        self.checkout.on_close(self._stop)

    @staticmethod
    def of(session: Session) -> "Keeper":
        keeper = session.checkout.state(Keeper, lambda: Keeper(session))
        keeper.session = session  # any will do for starting processes; the latest has the newest settings
        return keeper

    def _refusal(self) -> str:
        if self.session.engine.places.user.resolve().is_relative_to(self.checkout.root):
            return "this is your home folder or one above it, not a project. Change to a project's folder"
        return ""

    def _locate(self) -> str:
        project = self.checkout.project
        name = "main" if self.checkout.root == project.root else f"worktree-{crc32(os.fsencode(self.root)):08x}"
        self._file = f"{project.private('index')}/{name}.db"
        return self._file

    # Reading

    async def read(self, question: Callable[[Store], T], *, main: bool = False) -> T | None:
        """Asks what is indexed so far, here or in the `main` folder. None when that is nothing: indexing begins."""

        def ask() -> T:
            own = self._file or self._locate()
            with closing(connect(f"{os.path.dirname(own)}/main.db" if main else own)) as store:
                store.execute("BEGIN")  # one moment of the index, whatever is written meanwhile
                return question(store)

        if self.refused:
            return None
        try:
            return await anyio.to_thread.run_sync(ask, abandon_on_cancel=True)
        except (Unusable, OSError):
            pass
        except sqlite3.DatabaseError as error:
            self._rebuild |= not main and not getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY")
        self.request(scan=True)
        return None

    def behind(self, store: Store, root: str = "") -> bool:
        """A cheap guess at whether a scan would find anything."""
        probes = store.fact("probes", {"": 0}).items()
        return any(stamp(path if path[:1] == "/" else f"{root or self.root}/{path}") != was for path, was in probes)

    def stale(self, store: Store, paths: Iterable[str], root: str = "") -> list[str]:
        query = "SELECT stamp FROM files WHERE path = ?"
        return [path for path in paths if (store.one(query, path) or 0) != stamp(f"{root or self.root}/{path}")]

    # Asking for work

    def called(self, call: Call) -> None:
        self.stirred = anyio.current_time()
        if call.changed:
            self.edited(map(self.checkout.relative, call.changed))
        elif not only_reads(call.effects):
            self.doubted = True  # a command may have changed anything

    def edited(self, paths: Iterable[str]) -> None:
        inside = [path for path in paths if not path.startswith("/") and path.isprintable()]
        self._own.update(inside)
        self.request(inside)

    def request(self, paths: Iterable[str] = (), *, scan: bool = False, rebuild: bool = False) -> None:
        """Has files reread soon, in the background."""
        self._paths.update(paths)
        self._scan |= scan
        self._rebuild |= rebuild
        if not self._idle and not self.refused:
            self._idle, self._hurry = anyio.Event(), anyio.Event()
            self.checkout.spawn(self._work, self._idle)

    async def settle(self, seconds: float, *, partly: bool = False) -> bool:
        """Waits for what was requested, and says if all is done.

        `partly`, only until the source files are in, or until it is plain that they will be too late.
        """
        with anyio.move_on_after(seconds) as patience:
            self._hurry.set()
            if self._idle and not partly:
                await self._idle.wait()
            while self._idle and partly and self._usable_in != 0:
                if anyio.current_time() + (self._usable_in or 0) > patience.deadline:
                    break
                await self._progressed.wait()
        return not self._idle and not self.error

    def _progress(self, usable_in: float | None) -> None:
        self._usable_in = usable_in
        self._progressed.set()
        self._progressed = anyio.Event()

    def watch_soon(self) -> None:
        async def watch() -> None:
            await anyio.sleep(WATCH_AFTER)
            self._watch = True
            self.request(scan=True)

        if not self._watch_planned:
            self._watch_planned = True
            self.checkout.spawn(watch)

    # The indexer

    async def _work(self, idle: anyio.Event) -> None:
        try:
            self.stirred = anyio.current_time()
            while not self._hurry.is_set() and (left := self.stirred + QUIET - anyio.current_time()) > 0:
                with anyio.move_on_after(left):
                    await self._hurry.wait()
            while self._paths or self._scan:
                await self._sync()
        except (DusError, OSError) as error:
            self._fail(str(error))
        finally:
            self._idle = None
            self._progress(None)
            idle.set()

    async def _sync(self) -> None:
        request = {"paths": list(self._paths), "scan": self._scan, "rebuild": self._rebuild, "watch": self._watch}
        own, self._own, self._paths = self._own, set(), set()
        self.doubted &= not self._scan
        self._scan = self._rebuild = False
        self._locate()  # which makes the folder again, if it was deleted
        if not self._process or self._process.status is not None:
            await self._start()
        self._synced = anyio.Event()
        await self._send(request)
        await self._synced.wait()
        answer, self.error = self._answer, ""
        self._tell_all("")
        if "error" in answer:
            self.refused = answer.get("refused", False)
            raise DusError(answer["error"])
        self.reread.update(set(answer["reread"]) - own)
        for problem in answer["problems"]:
            self.session.notify(problem, "warning", once=True)
        if answer["read"] > _LARGE:  # only a new process gives the memory back
            await self._stop()
            self._scan |= self._watch

    def _fail(self, error: str) -> None:
        self.error, self.doubted = error.rstrip("."), True
        if self.session.task:  # a command says it in its own answer
            self.session.notify(f"The repository is not indexed: {self.error}.", "warning", once=True)

    async def _start(self) -> None:
        from duscode.git import git_launch

        await self._stop()
        session, git = self.session, git_launch()
        script = os.path.join(os.path.dirname(__file__), "indexer", "start.py")
        argv = [sys.executable, "-P", script]
        self._process = await session.start(Launch(argv, self.checkout.root, git.env, stdin=True, sandbox="none"))
        self.checkout.spawn(self._listen, self._process)
        await self._send(
            {
                "root": self.root,
                "file": self._file,
                "git": git.argv,
                "git_dir": self.checkout.git_dir and str(self.checkout.git_dir),
                "languages": [language._asdict() for language in session.hooks.collect("languages")],
                "secrets": [s.value for s in session.hooks.collect("secrets") if session.redactor(s.value) != s.value],
                "mask": MASK,
            }
        )

    async def _stop(self) -> None:
        """At once: whatever it has committed is safe."""
        if process := self._process:
            self._process = None
            with anyio.CancelScope(shield=True):
                if process.status is None:
                    os.killpg(process.pid, signal.SIGKILL)
                await process.wait()
                await process.close()

    async def _send(self, message: Json) -> None:
        if self._process:
            with suppress(BrokenPipeError):  # the listener reports its end
                await self._process.write(json.dumps(message).encode() + b"\n")

    async def _listen(self, process: Process) -> None:
        pending, last_words = b"", ""
        try:
            async for chunk in process.read():
                *lines, pending = (pending + chunk).split(b"\n")
                for line in lines:
                    if line.startswith(b'{"'):
                        await self._heard(json.loads(line))
                    else:
                        last_words = line.decode(errors="replace")
        except (anyio.ClosedResourceError, ValueError):
            pass
        finally:
            if process is self._process and not self._synced.is_set():
                self._answer = {"error": f"the indexer ended early. {last_words}".strip()}
                self._synced.set()

    async def _heard(self, message: Json) -> None:
        if "synced" in message:
            self._answer = message["synced"]
            self._synced.set()
        elif "changed" in message:
            self.request(message["changed"], scan=message["scan"])
        elif "progress" in message:
            self._tell_all("indexing {:,} of {:,} files".format(*message["progress"]))
            self._progress(message["usableIn"])
        elif "judge" in message:
            await self._send({"secret": await self._secret(message["judge"])})

    async def _secret(self, paths: list[str]) -> list[str]:
        secret: list[str] = []
        if guards := self.session.service(Guards):
            for start in range(0, len(paths), 20):  # in sips, so that typing and steps go on
                secret += [path for path in paths[start : start + 20] if guards.is_secret(self.checkout.root / path)]
                await anyio.lowlevel.checkpoint()
        return secret

    def _tell_all(self, status: str) -> None:
        for session in list(self.session.engine.sessions.values()):
            if session.checkout is self.checkout:
                session.set_status("index", status)
