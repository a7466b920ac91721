"""The running daemon: lets clients in, and ends or restarts when told to or when it is out of date."""

import asyncio
import json
import os
import socket
import sys
from contextlib import suppress

import anyio
from anyio.abc import TaskGroup

from duscode import wire
from duscode.api import DusError, Engine, Terminal, execute
from duscode.protocol import MAX_LINE_BYTES, VERSION, Json, failure
from duscode.terminal import HandBack
from duscode_daemon.age import Age, mismatch
from duscode_daemon.calls import Caller
from duscode_daemon.peers import Doorkeeper
from duscode_daemon.post import Post
from duscode_daemon.relayed import RelayedTerminal, read_frame
from duscode_daemon.status import Status
from duscode_daemon.upkeep import Diary, idle_seconds, unload_idle
from duscode_daemon.warming import warm_up

SWEEP_SECONDS = 30.0


class Daemon:
    def __init__(self, engine: Engine, terminal: Terminal, inherited: str | None) -> None:
        self._engine, self._terminal, self._diary = engine, terminal, Diary(engine, terminal)
        path = engine.places.socket
        self._post = Post.inherit(path, inherited) if inherited else Post.take(path)
        self._door, self._age = Doorkeeper(restarted=bool(inherited)), Age(engine)
        self._status = engine.state(Status, lambda: Status(engine, self._age))
        self._accepting = anyio.CancelScope()
        self._restarting = False
        self._commands = 0  # relayed ones that are running
        self._greeting = 0  # clients that have connected and not yet said what they want

    async def run(self) -> None:
        engine = self._engine
        engine.on_close(self._leave)  # last, when every session is closed
        await warm_up(engine)
        engine.reside()
        self._diary.write(
            f"Duscode {self._status.version} is listening on {self._post.path}, as process {os.getpid()}."
        )
        async with anyio.create_task_group() as group:
            group.start_soon(self._terminal.cancel_on_interrupt, group.cancel_scope)
            group.start_soon(self._diary.follow)
            group.start_soon(self._sweep)
            with self._accepting:
                await self._accept(group)
            with anyio.move_on_after(1):
                await anyio.sleep(0.01)  # for the last replies
                while self._greeting:
                    await anyio.sleep(0.01)
            group.cancel_scope.cancel()

    def _end(self, why: str, restart: bool) -> None:
        self._diary.write(f"{'Restarting' if restart else 'Stopping'}: {why}.")
        self._restarting = restart
        self._accepting.cancel()

    def _leave(self) -> None:
        if self._restarting and not self._terminal.interrupted.is_set():
            os.chdir("/")  # its own folder may be gone by now
            with suppress(OSError):
                command = [sys.executable, "-P", "-m", "duscode", "daemon", "--inherit", self._post.bequeath()]
                os.execve(sys.executable, command, self._engine.env)
        self._post.leave()

    async def _sweep(self) -> None:
        while True:
            await anyio.sleep(min(SWEEP_SECONDS, max(0.2, idle_seconds(self._engine))))
            for root in await unload_idle(self._engine):
                self._diary.write(f"Unloaded {root}, which was idle.")
            self._diary.trim()
            if not self._post.lost:
                self._check_age()
            elif not any(session.task for session in self._engine.sessions.values()):
                self._end("its socket was removed", restart=False)

    def _check_age(self) -> str:
        """An outdated daemon restarts if that disturbs nothing. If it cannot, this gives a warning for the user."""
        if self._accepting.cancel_called or not (change := self._age.outdated()):
            return ""
        if self._engine.sessions or self._commands:
            return f"The daemon is out of date: {change}. It restarts when idle, or with `dus daemon restart`."
        self._end(change, restart=True)
        return ""

    async def _accept(self, group: TaskGroup) -> None:
        while True:
            await anyio.wait_readable(self._post.listener)
            try:
                link = self._post.listener.accept()[0]
            except OSError:  # the client left, or there are no descriptors to spare just now
                await anyio.sleep(0.05)
            else:
                self._greeting += 1
                group.start_soon(self._serve, link)

    async def _serve(self, link: socket.socket) -> None:
        objection = self._door.objection(link)
        reader, writer = await asyncio.open_unix_connection(sock=link, limit=MAX_LINE_BYTES)
        try:
            try:
                line = await reader.readline()
            finally:
                self._greeting -= 1
            if line.startswith(b"relay "):
                objection = objection or (line != wire.RELAY) * "The daemon is of another version. Restart it."
                if objection:
                    writer.write(wire.frame(wire.HAND_BACK, objection.encode()))
                else:
                    await self._relay(reader, writer)
            elif objection:
                writer.write(json.dumps(failure(json.loads(line)["id"], -32002, objection, 1)).encode() + b"\n")
            else:
                await Caller(self._engine, writer, self._answer).serve(reader, line)
        except Exception as error:
            if not objection and not isinstance(error, OSError | EOFError | ValueError):
                self._diary.write(f"A client failed: {error!r}{self._engine.record_crash('daemon', error)}")
        finally:
            writer.close()

    async def _relay(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        warning = self._check_age()
        if self._accepting.cancel_called:
            return writer.write(wire.frame(wire.AGAIN if self._restarting else wire.HAND_BACK))
        self._commands += 1
        try:
            writer.write(wire.frame(wire.READY))
            terminal = RelayedTerminal((await read_frame(reader))[1], reader, writer)
            if reason := mismatch(self._engine, terminal.installation, terminal.env):
                return terminal.tell(wire.HAND_BACK, reason.encode(errors="replace"))
            terminal.declined = warning
            async with anyio.create_task_group() as group:
                group.start_soon(terminal.listen, group.cancel_scope)
                try:
                    terminal.tell(wire.EXIT, b"%d" % await execute(self._engine, terminal, terminal.argv))
                except HandBack:
                    terminal.tell(wire.HAND_BACK)
                group.cancel_scope.cancel()
        finally:
            self._commands -= 1

    def _answer(self, request: Json) -> Json:
        methods = {"daemon/hello": self._hello, "daemon/status": self._status.read, "daemon/stop": self._stop}
        if request["method"] not in methods:
            return failure(request.get("id"), -32601, f"There is no method '{request['method']}'.")
        try:
            result = methods[request["method"]](**request.get("params", {}))  # type: ignore[operator]
        except (TypeError, AttributeError) as error:
            return failure(request.get("id"), -32602, str(error))
        except DusError as error:
            return failure(request.get("id"), -32000, str(error), error.status)
        return {"jsonrpc": "2.0", "id": request.get("id"), "result": result}

    def _hello(self, version: int = VERSION, installation: str = "", env: dict[str, str] | None = None) -> Json:
        warning = self._check_age() if installation else ""
        if installation and (reason := mismatch(self._engine, installation, env or {})):
            raise DusError(reason)
        if installation and version != VERSION and not self._restarting:
            raise DusError(f"The daemon speaks version {VERSION}, not {version}. Run `dus daemon restart`.")
        return {"version": VERSION, "restarting": self._accepting.cancel_called, "warning": warning}

    def _stop(self, restart: bool = False, force: bool = False) -> None:
        if (working := self._status.read()["working"]) and not force:
            raise DusError(f"Still working: {', '.join(working)}. Wait, or add --force to stop that too.")
        self._end("asked to", restart)
