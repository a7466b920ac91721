"""The process behind the window and the tray icon: one more client of the daemon, which ends when that does."""

import asyncio
import fcntl
import json
import os
import socket
from contextlib import suppress
from pathlib import Path

import anyio
from anyio.abc import TaskGroup

from duscode import wire
from duscode.api import DusError, Terminal
from duscode.places import Places
from duscode.protocol import Client, Json, NoDaemon, RequestFailed, connect_to_daemon
from duscode_desktop import entries, preferences
from duscode_desktop.launching import address, keeper_path
from duscode_desktop.tray import Tray
from duscode_desktop.window import Window

RESTART_SECONDS = 3.0  # how long a daemon that went away has to come back


async def keep(terminal: Terminal) -> int:
    path = Path(keeper_path(terminal.env))
    with open(f"{path}.lock", "w") as lock, socket.socket(socket.AF_UNIX) as listener:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return 0
        with suppress(OSError):  # a read-only home has no menu entry, but still a window
            entries.install(terminal.env)
        path.unlink(missing_ok=True)
        wire.at_address(listener.bind, str(path))
        path.chmod(0o600)
        try:
            async with anyio.create_task_group() as group:
                group.start_soon(terminal.cancel_on_interrupt, group.cancel_scope)
                await Keeper(terminal, group).run(listener)
                group.cancel_scope.cancel()
        finally:
            path.unlink(missing_ok=True)
    return 0


class Keeper:
    def __init__(self, terminal: Terminal, group: TaskGroup) -> None:
        self._terminal, self._group, self._places = terminal, group, Places(terminal.env)
        self._window, self._tray = Window(terminal.env, self._places), Tray(self._clicked)
        self._client: Client | None = None
        self._connected, self._turn = anyio.Event(), asyncio.Lock()
        self._folder = str(self._places.user)
        self._sessions: dict[str, Json] = {}

    async def run(self, listener: socket.socket) -> None:
        server = await asyncio.start_unix_server(self._serve, sock=listener)
        if bus := self._terminal.env.get("DBUS_SESSION_BUS_ADDRESS"):
            self._group.start_soon(self._show_tray, bus)
        try:
            gone = anyio.current_time()
            while anyio.current_time() < gone + RESTART_SECONDS:
                with suppress(NoDaemon, RequestFailed):
                    async with connect_to_daemon(self._terminal.env) as client:
                        await self._follow(client)
                    gone = anyio.current_time()
                await anyio.sleep(0.1)
        finally:
            server.close()
            with anyio.CancelScope(shield=True):
                await self._window.close()

    async def _show_tray(self, bus: str) -> None:
        try:
            await self._tray.run(bus)
        except (OSError, EOFError, ValueError, RuntimeError) as error:
            await self._terminal.say(f"No tray icon and no notifications: {error!r}")

    async def _follow(self, client: Client) -> None:
        restarted, self._client = self._client is not None, client
        self._sessions = {one["session"]: one for one in await client.request("engine/watch")}
        self._connected.set()
        if restarted and await self._window.is_open():  # its token and port were the old daemon's
            await self._window.close()
            self._clicked("show", "")
        await self._tray.show(self._needy())
        async for event in client.events:
            if event["type"] == "session.changed":
                before = self._sessions.pop(event["session"], {})
                self._sessions |= {event["session"]: event} if event["open"] else {}
                await self._tray.show(self._needy())
                if event["open"] and event["state"] != before.get("state"):
                    await self._announce(event)
        self._connected = anyio.Event()

    def _needy(self) -> list[Json]:
        return [one for one in self._sessions.values() if one["state"] == "needs_you"]

    async def _announce(self, event: Json) -> None:
        await self._tray.withdraw(event["session"])
        if event["state"] not in ("needs_you", "done") or event["outcome"] == "stopped":
            return
        with suppress(DusError):  # opening the window reports broken settings
            if preferences.read(self._places).notifications == "off":
                return
        if not await self._window.has_focus():
            done = "Failed" if event["outcome"] == "error" or event["verdict"] == "failed" else "Done"
            title = "Needs you" if event["state"] == "needs_you" else "Stopped" if event["outcome"] == "limit" else done
            body = "\n".join(filter(None, [event["request"], event["detail"]]))
            await self._tray.notify(event["session"], f"{title}: {Path(event['folder']).name}", body)

    def _clicked(self, verb: str, session: str) -> None:
        async def obey() -> None:
            if problem := await self._obey(verb, session):
                await self._tray.notify("", "The window did not open", problem)

        self._group.start_soon(obey)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, ValueError, TypeError):
            if wire.peer(writer.get_extra_info("socket"))[1] == os.geteuid():
                verb, folder, session = json.loads(await reader.readline())
                self._folder = folder or self._folder
                writer.write((await self._obey(verb, session)).encode(errors="replace"))
        writer.close()

    async def _obey(self, verb: str, session: str) -> str:
        """What went wrong, if anything."""
        async with self._turn:
            try:
                is_open = await self._window.is_open()
                if verb == "quit" or (verb == "toggle" and is_open):
                    await self._window.close()
                elif verb != "stay" and is_open:
                    await self._window.raise_(session and await self._address(session))
                elif verb != "stay":
                    await self._window.open(await self._address(session), preferences.read(self._places))
            except (DusError, RequestFailed, OSError) as error:
                return str(error)
        if verb == "quit":
            self._terminal.interrupted.set()
        return ""

    async def _address(self, session: str) -> str:
        await self._connected.wait()
        assert self._client
        folder = self._folder if os.path.isdir(self._folder) else str(self._places.user)
        return await address(self._client, folder, self._terminal.env, session)
