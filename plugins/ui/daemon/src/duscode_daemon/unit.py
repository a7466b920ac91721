"""The systemd user unit that keeps the daemon up."""

import shutil
import sys
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path

from duscode.api import DusError, Launch, Start
from duscode.storage import write_atomically

NAME = "duscode.service"
# Where things are, and where programs are found. Never keys: a unit's variables are shown to anyone who asks.
_CARRIED = ("PATH", "DUSCODE_HOME", "DUSCODE_SOCKET", "DUSCODE_PLUGINS", "XDG_DATA_HOME", "XDG_STATE_HOME")


def text(env: Mapping[str, str], log: Path) -> str:
    variables = "".join(f"Environment={_quoted(f'{name}={env[name]}')}\n" for name in _CARRIED if name in env)
    return f"""\
[Unit]
Description=The Duscode daemon

[Service]
ExecStart={_quoted(sys.executable)} -P -m duscode daemon
{variables}StandardError=append:{str(log).replace("%", "%%")}
Restart=on-failure
RestartSec=5
KillMode=mixed

[Install]
WantedBy=default.target
"""


async def install(start: Start, stop_running: Callable[[], Awaitable[object]]) -> str:
    path, state = _path(start), start.engine.places.state
    state.mkdir(0o700, parents=True, exist_ok=True)
    write_atomically(path, text(start.terminal.env, state / "daemon.log").encode())
    await _systemctl(start, "daemon-reload")
    await stop_running()
    await _systemctl(start, "enable", "--now", NAME)
    return (
        f"Installed and started {path}.\nIt has none of this shell's keys, so schedules need theirs in the settings. "
        "`loginctl enable-linger` keeps it up while you are logged out."
    )


async def uninstall(start: Start) -> str:
    if not (path := _path(start)).exists():
        return "No unit is installed."
    try:
        await _systemctl(start, "disable", "--now", NAME)
    finally:
        path.unlink()
    return f"Stopped and removed {path}."


def _path(start: Start) -> Path:
    return Path(start.terminal.env.get("XDG_CONFIG_HOME") or start.engine.places.user / ".config", "systemd/user", NAME)


async def _systemctl(start: Start, *words: str) -> None:
    advice = f"The unit is {_path(start)}. Without systemd, run `dus daemon start` at login."
    if not shutil.which("systemctl", path=start.terminal.env.get("PATH")):
        raise DusError(f"There is no systemctl here. {advice}")
    session = await start.engine.open(start.engine.places.user, start.terminal.env)
    done = await (await session.start(Launch(["systemctl", "--user", *words], sandbox="none"))).communicate()
    if done.status:
        raise DusError(f"`systemctl --user {words[0]}` failed: {done.stdout.decode(errors='replace').strip()} {advice}")


def _quoted(word: str) -> str:
    return '"' + word.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n").replace("%", "%%") + '"'
