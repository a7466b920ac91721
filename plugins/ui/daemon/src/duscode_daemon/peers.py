"""Who may use the daemon: its owner, but no process that Dus started, which could approve its own calls."""

import os
import socket
import sys
from contextlib import suppress

import psutil

from duscode import wire
from duscode.api import MARK

STARTED_BY_DUS = "A process that Dus started may not use the daemon."


class Doorkeeper:
    def __init__(self, restarted: bool) -> None:
        self._own_marks = _marks(os.getpid())  # a daemon that Dus started, in a test suite say, serves its siblings
        before = wire.brand_of(0) if sys.platform == "linux" else 0
        self._brand = before if restarted else before - 1
        if not restarted:
            wire.brand(0)

    def objection(self, link: socket.socket) -> str:
        """Empty when the process at the other end may come in."""
        try:
            pid, uid = wire.peer(link)
            if uid != os.geteuid():
                return "The daemon belongs to another user."
            branded = sys.platform == "linux" and pid and wire.brand_of(pid) <= self._brand
            return STARTED_BY_DUS if not pid or branded or _marks(pid) - self._own_marks else ""
        except (OSError, psutil.Error):
            return "The daemon cannot tell which process is calling."


def _marks(pid: int) -> set[str]:
    """Of a process and its ancestors."""
    marks = set()
    while pid:
        process = psutil.Process(pid)
        with suppress(psutil.AccessDenied):
            marks.add(process.environ().get(MARK, ""))
        pid = process.ppid()
    return marks - {""}
