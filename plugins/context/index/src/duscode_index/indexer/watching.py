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
        from watchfiles import watch

        places = [os.path.join(self._root, folder) for folder in folders] + [self._git_dir or ""]
        options: dict[str, Any] = {"watch_filter": None, "recursive": False, "step": 200, "yield_on_timeout": True}
        try:
            batches = watch(*filter(os.path.isdir, places), stop_event=stop, rust_timeout=500, **options)
            for count, changes in enumerate(batches):
                # The first scan finds what changed before the watches were set.
                self._report({os.path.normpath(path) for _, path in changes}, scan=not count)
        except FileNotFoundError:  # a folder went while the watches were being set
            if not stop.wait(0.1):
                self._watch(folders, stop)
        except (OSError, RuntimeError):
            pass  # out of watches; each task still checks the files' times

    def _report(self, changed: set[str], scan: bool) -> None:
        of_git = {path for path in changed if os.path.dirname(path) == self._git_dir}
        paths = [os.path.relpath(path, self._root) for path in changed - of_git]
        paths = [path for path in paths if path.isprintable() and path not in (".git", ".duscode")]
        # A folder that came or went is one event for all its files.
        scan |= f"{self._git_dir}/HEAD" in of_git or not set(self._folders).isdisjoint(paths)
        if paths or scan:
            self._tell({"changed": paths, "scan": scan})
