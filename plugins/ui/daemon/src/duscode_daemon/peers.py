"""Who may use the daemon: its owner, but no process that Dus started, which could approve its own calls."""

import os
import resource
import socket
import sys
from contextlib import suppress

import psutil

from duscode import wire
from duscode.api import MARK

STARTED_BY_DUS = "A process that Dus started may not use the daemon."
# Linux has ignored this limit since 2.4. Descendants inherit it and cannot raise it, so it marks even one that
# has cleared its environment and left its parent.
_RLIMIT_LOCKS, _PLENTY = 10, 2**31


class Doorkeeper:
    def __init__(self, restarted: bool) -> None:
        self._own_marks = _marks(os.getpid())  # a daemon that Dus started, in a test suite say, serves its siblings
        if sys.platform == "linux" and not restarted:
            resource.setrlimit(_RLIMIT_LOCKS, (_brand(0) - 1,) * 2)

    def objection(self, link: socket.socket) -> str:
        """Empty when the process at the other end may come in."""
        try:
            pid, uid = wire.peer(link)
            if uid != os.geteuid():
                return "The daemon belongs to another user."
            branded = sys.platform == "linux" and pid and _brand(pid) <= _brand(0)
            return STARTED_BY_DUS if not pid or branded or _marks(pid) - self._own_marks else ""
        except (OSError, psutil.Error):
            return "The daemon cannot tell which process is calling."


def _brand(pid: int) -> int:
    hard = resource.prlimit(pid, _RLIMIT_LOCKS)[1]
    return _PLENTY if hard < 0 else min(hard, _PLENTY)


def _marks(pid: int) -> set[str]:
    """Of a process and its ancestors."""
    marks = set()
    while pid:
        process = psutil.Process(pid)
        with suppress(psutil.AccessDenied):
            marks.add(process.environ().get(MARK, ""))
        pid = process.ppid()
    return marks - {""}
