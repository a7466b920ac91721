"""Notices that the running daemon is no longer what a fresh `dus` would be."""

import os
import sys
from collections.abc import Mapping
from contextlib import suppress

from duscode import wire
from duscode.api import Engine
from duscode.places import Places


class Age:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._plugins = engine.wanted_plugins()
        self._folders = {folder: _changed_at(folder) for folder in sys.path if folder.endswith("-packages")}
        self._packages = self._list_packages()
        self._sources: dict[str, int] = {}
        self._modules_seen = 0
        self._update_sources()

    def outdated(self) -> str:
        """What has changed since it started; empty when nothing has."""
        if self._engine.wanted_plugins() != self._plugins:
            return "plugins were switched on or off"
        if (folders := {folder: _changed_at(folder) for folder in self._folders}) != self._folders:
            if self._list_packages() != self._packages:
                return "packages were installed or removed"
            self._folders = folders
        self._update_sources()
        if any(_changed_at(path) != changed for path, changed in self._sources.items()):
            return "Duscode's code changed"
        return ""

    def _list_packages(self) -> dict[str, int]:
        found: dict[str, int] = {}
        for folder in self._folders:
            with suppress(OSError):
                found |= {one.path: one.stat().st_mtime_ns for one in os.scandir(folder) if one.name.endswith("-info")}
        return found

    def _update_sources(self) -> None:
        """Code outside the package folders is installed as editable, and changes without an install."""
        if self._modules_seen == len(sys.modules):
            return
        self._modules_seen = len(sys.modules)
        ours = {"duscode", *(module.partition(".")[0] for module, *_ in self._engine.plugins.installed.values())}
        for name, module in list(sys.modules.items()):
            path = getattr(module, "__file__", None) if name.partition(".")[0] in ours else None
            if path and path not in self._sources and not path.startswith(tuple(self._folders)):
                self._sources[path] = _changed_at(path)


def mismatch(engine: Engine, installation: str, env: Mapping[str, str]) -> str:
    """Why the daemon would not do for this client what the client would do itself; empty when it would."""
    advice = "Run `dus daemon restart`, or set DUSCODE_SOCKET to have a second one."
    if installation != wire.installation():
        return f"The daemon runs another installation of Duscode, in {sys.prefix}. {advice}"
    theirs = Places(env)
    for name in ("user", "home", "data", "state"):
        if getattr(theirs, name) != (own := getattr(engine.places, name)):
            return f"The daemon uses {own}, and this dus would use {getattr(theirs, name)}. {advice}"
    if env.get("DUSCODE_PLUGINS") != engine.env.get("DUSCODE_PLUGINS"):
        return f"The daemon was started with another DUSCODE_PLUGINS. {advice}"
    return ""


def _changed_at(path: str) -> int:
    try:
        return os.stat(path).st_mtime_ns
    except OSError:
        return 0
