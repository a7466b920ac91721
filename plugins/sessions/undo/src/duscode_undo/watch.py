"""Which folders changed since we last looked.

inotify queues an event before the write that caused it returns, so one read before a command and one after it part
that command's changes from everyone else's. Watching libraries deliver later, from a thread, which loses that order.
"""

import ctypes
import os
import struct

_CHANGES = 0x2 | 0x4 | 0x8 | 0x40 | 0x80 | 0x100 | 0x200 | 0x400 | 0x800  # writes, modes, moves, creation, removal
_ONLY_REAL_FOLDERS = 0x01000000 | 0x02000000
_OVERFLOW = 0x4000
_EVENT = struct.Struct("iIII")


class Watch:
    """Without inotify, or past its limits, a folder counts as changed every time: slower, and as exact."""

    def __init__(self, enabled: bool = True) -> None:
        self._libc = ctypes.CDLL(None)
        usable = enabled and hasattr(self._libc, "inotify_init1")
        self.descriptor: int = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC) if usable else -1
        self._folders: dict[int, str] = {}
        self._unwatched: set[str] = set()
        self._changed: set[str] = set()

    def add(self, folder: str, place: str) -> None:
        flags = _CHANGES | _ONLY_REAL_FOLDERS
        number = (
            self._libc.inotify_add_watch(self.descriptor, os.fsencode(place), flags) if self.descriptor >= 0 else -1
        )
        if number < 0:
            self._unwatched.add(folder)
        else:
            self._folders[number] = folder

    def collect(self) -> None:
        while self.descriptor >= 0:
            try:
                events, at = os.read(self.descriptor, 65536), 0
            except BlockingIOError:
                return
            while at < len(events):
                number, mask, _, length = _EVENT.unpack_from(events, at)
                at += _EVENT.size + length
                if mask & _OVERFLOW:
                    self._changed.update(self._folders.values())
                elif number in self._folders:
                    self._changed.add(self._folders[number])

    def take(self) -> set[str]:
        self.collect()
        changed = self._changed | self._unwatched
        self._changed, self._unwatched = set(), set()
        return changed

    def close(self) -> None:
        if self.descriptor >= 0:
            descriptor, self.descriptor = self.descriptor, -1
            os.close(descriptor)
