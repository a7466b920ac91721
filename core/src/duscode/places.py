"""Where the user's own files are kept."""

from collections.abc import Mapping
from pathlib import Path

from duscode.wire import socket_path


class Places:
    def __init__(self, env: Mapping[str, str]) -> None:
        self.user = Path(env.get("HOME") or Path.home())

        def xdg(name: str, default: str) -> Path:
            return Path(env.get(f"XDG_{name}_HOME") or self.user / default, "duscode")

        self.home = Path(env.get("DUSCODE_HOME") or self.user / ".duscode")
        self.data = xdg("DATA", ".local/share")
        self.state = xdg("STATE", ".local/state")
        self.cache = xdg("CACHE", ".cache")
        self.config = self.home / "config.json"
        self.sessions = self.data / "sessions"
        self.socket = Path(socket_path(env))
