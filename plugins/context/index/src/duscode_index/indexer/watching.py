"""Reports changes in the folders that hold indexed files, so ignored trees cost no watches."""

import os
import threading
from collections.abc import Callable
from typing import Any


class Watcher:
    def __init__(self, root: str, git_dir: str | None, tell: Callable[[dict[str, Any]], None]) -> None:
        self._root, self._git_dir, self._tell = root, git_dir, tell
        self._folders: list[str] = []
        self._stop = threading.Event()

    def follow(self, folders: list[str]) -> None:
        if folders != self._folders:
            self._stop.set()
            self._folders, self._stop = folders, threading.Event()
            threading.Thread(target=self._watch, args=(folders, self._stop), daemon=True).start()

    def _watch(self, folders: list[str], stop: threading.Event) -> None:
        pause = 0.1
        while not stop.is_set():
            try:
                self._until_one_goes(folders, stop)
            except (OSError, RuntimeError):  # a folder went while the watches were being set, or none are left
                stop.wait(pause := min(2 * pause, 300))

    def _until_one_goes(self, folders: list[str], stop: threading.Event) -> None:
        """A watch ends with its folder, even if another of that name takes its place."""
        from watchfiles import Change, watch

        places = {os.path.normpath(os.path.join(self._root, folder)) for folder in folders}
        options: dict[str, Any] = {"watch_filter": None, "recursive": False, "step": 200, "yield_on_timeout": True}
        batches = watch(
            *filter(os.path.isdir, [*places, self._git_dir or ""]), stop_event=stop, rust_timeout=500, **options
        )
        for count, changes in enumerate(batches):
            changed = {os.path.normpath(path) for _, path in changes}
            # The first scan finds what changed before the watches were set. A folder is one event for all its files.
            self._report(changed, scan=not count or not places.isdisjoint(changed))
            if any(change != Change.modified and os.path.normpath(path) in places for change, path in changes):
                return

    def _report(self, changed: set[str], scan: bool) -> None:
        of_git = {path for path in changed if os.path.dirname(path) == self._git_dir}
        paths = [os.path.relpath(path, self._root) for path in changed - of_git]
        paths = [path for path in paths if path.isprintable() and path not in (".", ".git", ".duscode")]
        scan |= f"{self._git_dir}/HEAD" in of_git
        if paths or scan:
            self._tell({"changed": paths, "scan": scan})
