"""`dus daemon`, and its actions on the one that runs in the background."""

import fcntl
from contextlib import suppress

import anyio

from duscode.api import DusError, Start, Terminal
from duscode.protocol import NoDaemon, connect_to_daemon
from duscode.wire import socket_path

STOP_PATIENCE = 30.0


async def run(start: Start) -> int:
    terminal, action = start.terminal, start.args.action
    if not action:
        from duscode_daemon.server import Daemon

        await Daemon(start.engine, terminal, start.args.inherit).run()
        return 0
    async with anyio.create_task_group() as group:
        group.start_soon(terminal.cancel_on_interrupt, group.cancel_scope)
        try:
            outcome: str | Exception = await _act(start, action)
        except Exception as error:  # raised outside the group, which would wrap it
            outcome = error
        group.cancel_scope.cancel()
    if terminal.interrupted.is_set():
        return 130
    if isinstance(outcome, Exception):
        raise outcome
    await terminal.write(terminal.stdout, f"{outcome}\n")
    return 0


async def _act(start: Start, action: str) -> str:
    from duscode_daemon import unit

    terminal, force = start.terminal, start.args.force
    if action == "uninstall":
        return await unit.uninstall(start)
    if action == "install":
        return await unit.install(start, lambda: _stop(terminal, force))
    if action == "stop":
        return "The daemon has stopped." if await _stop(terminal, force) else "No daemon is running."
    if action == "restart":
        try:  # in place, so that it stays with systemd or in its terminal
            async with connect_to_daemon(terminal.env) as client:
                await client.request("daemon/stop", restart=True, force=force)
        except NoDaemon:
            await _stop(terminal, force)
    async with connect_to_daemon(terminal.env, start=True) as client:
        return f"The daemon is running, as process {(await client.request('daemon/status'))['pid']}."


async def _stop(terminal: Terminal, force: bool) -> bool:
    """Returns when it has let go of everything. False if there was none."""
    try:
        async with connect_to_daemon(terminal.env, any_daemon=True) as client:
            pid = (await client.request("daemon/status"))["pid"]
            await client.request("daemon/stop", force=force)
    except NoDaemon as absent:
        if absent.declined:
            raise
        return False
    with anyio.move_on_after(STOP_PATIENCE), open(f"{socket_path(terminal.env)}.lock", "rb") as lock:
        while True:
            with suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
                return True
            await anyio.sleep(0.01)
    raise DusError(f"The daemon has not ended after {STOP_PATIENCE:g} s. `kill -9 {pid}` ends it; sessions are safe.")
