"""The desktop entry, its icon, and starting at login."""

import re
import sys
from collections.abc import Mapping
from pathlib import Path

from duscode.places import Places
from duscode.storage import write_atomically


def install(env: Mapping[str, str]) -> None:
    if sys.platform == "linux":
        share, icon = Places(env).data.parent, Path(__file__).with_name("icon.svg").read_bytes()
        write_atomically(share / "icons/hicolor/scalable/apps/duscode.svg", icon, sync=False)
        write_atomically(share / "applications/duscode.desktop", _entry("ui"), sync=False)


def autostart_file(env: Mapping[str, str]) -> Path:
    return Path(env.get("XDG_CONFIG_HOME") or Places(env).user / ".config", "autostart/duscode.desktop")


def set_autostart(env: Mapping[str, str], on: bool) -> None:
    if on:
        write_atomically(autostart_file(env), _entry("ui --hidden"))
    else:
        autostart_file(env).unlink(missing_ok=True)


def _entry(arguments: str) -> bytes:
    # Escaped twice: once as an argument, and once as any value of an entry.
    python = re.sub(r'["`$\\]', r"\\\g<0>", sys.executable).replace("\\", "\\\\").replace("%", "%%")
    return (
        "[Desktop Entry]\nType=Application\nName=Duscode\nComment=A coding agent\nIcon=duscode\n"
        f'Exec="{python}" -P -m duscode {arguments}\nCategories=Development;\nStartupWMClass=duscode\n'
    ).encode()
