"""Reaching the daemon's socket, and the frames in which `dus` relays a command to it.

The launcher imports this before anything else, so it uses only what Python has already loaded.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from _socket import socket
    from collections.abc import Callable, Mapping

RELAY = b"relay 1\n"  # a launcher's first line; any other client's is JSON
HEAD = 5  # a frame is one byte for its kind, four for its length, then its data

# From the launcher
OFFER, INPUT, INTERRUPT = b"O", b"I", b"C"
# From the daemon
READY, AGAIN, HAND_BACK, EXIT = b"y", b"a", b"b", b"x"
STDOUT, STDERR, READ, STOP_READING, BEGIN_LINE, END_LINE = b"1", b"2", b"r", b"s", b"l", b"e"

_RLIMIT_LOCKS, _UNBRANDED = 10, 2**31


def frame(kind: bytes, data: bytes = b"") -> bytes:
    return kind + len(data).to_bytes(4) + data


def socket_path(env: "Mapping[str, str]") -> str:
    home = env.get("HOME") or os.path.expanduser("~")
    folder = env.get("XDG_RUNTIME_DIR") or env.get("XDG_STATE_HOME") or f"{home}/.local/state"
    return env.get("DUSCODE_SOCKET") or f"{folder}/duscode/daemon.sock"


def installation() -> str:
    """Tells one installed Duscode from another."""
    return os.path.realpath(sys.prefix) + os.pathsep + os.path.realpath(os.path.dirname(__file__))


def at_address(act: "Callable[[str], object]", path: str) -> None:
    """Binds or connects. An address holds about 100 bytes, so a longer path goes by its folder's descriptor."""
    if len(os.fsencode(path)) < 100:
        act(path)
        return
    folder = os.open(os.path.dirname(path), os.O_RDONLY)
    try:
        act(f"/proc/self/fd/{folder}/{os.path.basename(path)}")
    finally:
        os.close(folder)


def peer(link: "socket") -> tuple[int, int]:
    """The process and the user at the other end."""
    import _socket

    if sys.platform == "linux":
        pid, uid, _ = memoryview(link.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, 12)).cast("I")
        return pid, uid
    return link.getsockopt(0, 2), memoryview(link.getsockopt(0, 1, 76)).cast("I")[1]  # LOCAL_PEERPID, LOCAL_PEERCRED


def dial(path: str, patience: float) -> "socket | None":
    """None unless a process of this user's listens there. Nothing is sent."""
    if not os.path.exists(path):
        return None
    import _socket

    link = _socket.socket(_socket.AF_UNIX)
    link.settimeout(patience)
    try:
        at_address(link.connect, path)
        if peer(link)[1] == os.geteuid():
            return link
    except OSError:
        pass
    link.close()
    return None


def brand_of(pid: int) -> int:
    """Falls by one with each Dus that a process descends from. Linux only.

    It is the limit on file locks, which Linux has ignored since 2.4. Descendants inherit it and cannot raise it, so
    it marks even one that has cleared its environment and left its parent.
    """
    hard = _lock_limit(pid)
    return _UNBRANDED if hard < 0 else min(hard, _UNBRANDED)


def next_brand() -> int:
    return max(0, brand_of(0) - 1)


def brand(pid: int) -> None:
    """Marks a child, or with 0 this process, so that the daemon turns it and its descendants away."""
    from contextlib import suppress

    if sys.platform == "linux":
        with suppress(OSError):  # it has ended, or runs as another user
            _lock_limit(pid, next_brand())


def _lock_limit(pid: int, new: int | None = None) -> int:
    """A process's hard limit, which `new` then replaces."""
    import resource

    if hasattr(resource, "prlimit"):
        return resource.prlimit(pid, _RLIMIT_LOCKS, *([] if new is None else [(new, new)]))[1]
    import ctypes  # a Python that was built for an old C library, as conda's were, lacks the function

    pair = ctypes.c_int64 * 2
    old, prlimit = pair(), ctypes.CDLL(None, use_errno=True).prlimit64
    if prlimit(pid, _RLIMIT_LOCKS, None if new is None else pair(new, new), old):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return int(old[1])


def begin_line(keyboard: int, hidden: bool) -> "Callable[[], None]":
    """Drops what was typed before a question, so that it cannot answer it. Returns what restores the terminal."""
    import termios
    from contextlib import suppress

    usual = termios.tcgetattr(keyboard)
    termios.tcsetattr(keyboard, termios.TCSAFLUSH, [*usual[:3], usual[3] & ~(termios.ECHO * hidden), *usual[4:]])

    def restore() -> None:
        with suppress(termios.error):
            termios.tcsetattr(keyboard, termios.TCSANOW, usual)

    return restore
