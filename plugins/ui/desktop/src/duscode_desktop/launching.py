"""`dus ui`, `show` and `toggle`: each asks the one process that keeps the window."""

import asyncio
import json
import socket
import subprocess
import sys
from collections.abc import Mapping

import anyio

from duscode import wire
from duscode.api import DusError, Start
from duscode.places import Places
from duscode.protocol import Client, connect_to_daemon

PATIENCE = 60.0


def keeper_path(env: Mapping[str, str]) -> str:
    return f"{wire.socket_path(env)}.window"


async def address(client: Client, folder: str, env: Mapping[str, str], show: str = "") -> str:
    """A fresh one, which opens the page once."""
    session = (await client.request("session/open", folder=folder, env=dict(env)))["session"]
    try:
        output = await client.request("command/run", session=session, words=["window", "address"], args={"open": show})
    finally:
        await client.request("session/detach", session=session)
    return str(output["data"]["address"])


async def open_window(start: Start) -> int:
    terminal, env, args = start.terminal, start.terminal.env, start.args
    if args.stay:
        from duscode_desktop.keeper import keep

        return await keep(terminal)
    if args.quit:
        return await signal("quit", start)
    for needed in ("webui", "daemon"):
        if needed not in start.engine.plugins.loaded:
            raise DusError(f"The window needs the plugin `{needed}`. Install or enable it; `dus plugins` lists them.")
    async with connect_to_daemon(env, start=True) as client:
        if client.warning:
            await terminal.say(client.warning)
        if not (env.get("DISPLAY") or env.get("WAYLAND_DISPLAY") or sys.platform == "darwin"):
            if not args.hidden:
                await terminal.say("There is no display. This address opens the window once, in a browser here:")
                await terminal.write(
                    terminal.stdout, await address(client, str(terminal.folder), env, args.session) + "\n"
                )
            return 0
    verb = "stay" if args.hidden else "show"
    if not await _tell(start, verb, str(terminal.folder), args.session):
        await _start_keeper(env)
        await _tell(start, verb, str(terminal.folder), args.session)
    return 0


async def signal(verb: str, start: Start) -> int:
    if not await _tell(start, verb):
        raise DusError("The window is not running. Start it with `dus ui`.")
    return 0


async def _tell(start: Start, verb: str, folder: str = "", session: str = "") -> bool:
    """False when no keeper listens."""
    if not (link := wire.dial(keeper_path(start.terminal.env), PATIENCE)):
        return False
    reader, writer = await asyncio.open_unix_connection(sock=socket.socket(fileno=link.detach()))
    writer.write(json.dumps([verb, folder, session]).encode() + b"\n")
    problem = "The window did not answer."
    with anyio.move_on_after(PATIENCE):
        problem = (await reader.read()).decode()
    writer.close()
    if problem:
        raise DusError(problem)
    return True


async def _start_keeper(env: Mapping[str, str]) -> None:
    """Not through a session, whose processes the daemon turns away."""
    path = Places(env).state / "window.log"
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    with path.open("wb") as log:
        command = [sys.executable, "-P", "-m", "duscode", "ui", "--stay"]
        child = subprocess.Popen(
            command, cwd="/", env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
        )
    with anyio.move_on_after(PATIENCE) as waiting:
        while not (link := wire.dial(keeper_path(env), PATIENCE)):
            if child.poll() is not None:  # it may have lost to one that is about to listen
                waiting.deadline = min(waiting.deadline, anyio.current_time() + 2)
            await anyio.sleep(0.02)
        return link.close()
    raise DusError(f"The window did not start. See {path}.")
