"""The one daemon's post: a lock and a listening socket, which it keeps across a restart."""

import fcntl
import os
import socket
import stat
from dataclasses import dataclass
from pathlib import Path

from duscode import wire
from duscode.api import DusError


@dataclass
class Post:
    path: Path
    listener: socket.socket
    lock: int

    @classmethod
    def take(cls, path: Path) -> "Post":
        """The system drops the lock when its holder dies, so a socket without one is stale."""
        try:
            path.parent.mkdir(0o700, parents=True, exist_ok=True)
            lock = os.open(f"{path}.lock", os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                os.close(lock)
                raise DusError(f"A daemon is already running on {path}. `dus daemon stop` ends it.") from None
            return cls(path, _listen(path), lock)
        except OSError as error:
            raise DusError(f"Cannot listen on {path}: {error.strerror or error}. Set DUSCODE_SOCKET.") from error

    @classmethod
    def inherit(cls, path: Path, descriptors: str) -> "Post":
        listener, lock = map(int, descriptors.split(","))
        for descriptor in (listener, lock):
            os.set_inheritable(descriptor, False)
        post = cls(path, socket.socket(fileno=listener), lock)
        post.listener.setblocking(False)
        return post

    def bequeath(self) -> str:
        """Clients that call during the restart wait in the socket's queue."""
        descriptors = (self.listener.fileno(), self.lock)
        for descriptor in descriptors:
            os.set_inheritable(descriptor, True)
        return ",".join(map(str, descriptors))

    @property
    def lost(self) -> bool:
        """Whether its files were removed, as at a logout. Nobody can reach it then, and another may start."""
        try:
            return not (self.path.exists() and os.path.samestat(os.stat(f"{self.path}.lock"), os.fstat(self.lock)))
        except FileNotFoundError:
            return True

    def leave(self) -> None:
        if not self.lost:
            self.path.unlink()
        self.listener.close()
        os.close(self.lock)


def _listen(path: Path) -> socket.socket:
    if os.path.lexists(path):
        if not stat.S_ISSOCK(path.lstat().st_mode):
            raise DusError(f"{path} is not a socket, so it was left alone. Move it, or set DUSCODE_SOCKET.")
        path.unlink()
    listener = socket.socket(socket.AF_UNIX)
    wire.at_address(listener.bind, str(path))
    path.chmod(0o600)  # before anyone can connect
    listener.listen(512)
    listener.setblocking(False)
    return listener
