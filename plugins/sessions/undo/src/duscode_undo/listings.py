"""What is known of each folder's entries. Kept as bytes and unpacked a folder at a time, which takes a tenth of the
memory that an object for each file would. Folders are named with a closing slash, and the root by the empty text."""

import marshal
import os
import re
from collections.abc import Container, Iterator
from contextlib import suppress
from pathlib import Path

from duscode.storage import write_atomically

_CACHE_VERSION = 2
#: Neighbouring lines of `git ls-files --stage -z` that lie in one folder.
_RUN = re.compile(rb"[^\t]*+\t((?:[^\0/]*+/)*+)[^\0]*+\0(?:[^\t]*+\t\1[^\0/]*+\0)*+")

#: What must stay the same for a version to hold without reading the file (empty when nothing would tell), and that
#: version, which is empty for what is not followed.
Entry = tuple[tuple[int, ...], str]
Entries = dict[str, Entry]
UNFOLLOWED: Entry = ((), "")


def split(path: str) -> tuple[str, str]:
    folder, slash, name = path.rpartition("/")
    return folder + slash, name


def lies_below(path: str, folders: Container[str]) -> bool:
    """`folders` are named without a closing slash."""
    while path := path.rpartition("/")[0]:
        if path in folders:
            return True
    return False


class Listings:
    def __init__(self) -> None:
        self.packed: dict[str, bytes] = {}

    def __contains__(self, folder: str) -> bool:
        return folder in self.packed

    def get(self, folder: str) -> Entries:
        return marshal.loads(self.packed[folder]) if self.packed.get(folder) else {}

    def pop(self, folder: str) -> Entries:
        entries = self.get(folder)
        self.packed.pop(folder, None)
        return entries

    def put(self, folder: str, entries: Entries) -> None:
        self.packed[folder] = marshal.dumps(entries, 2)  # later formats spend time on finding shared objects

    def versions(self) -> Iterator[tuple[str, str]]:
        for folder in list(self.packed):
            yield from ((folder + name, version) for name, (_, version) in self.get(folder).items() if version)

    def load(self, file: Path, git_dir: Path) -> None:
        with suppress(OSError, ValueError, EOFError, TypeError):
            version, owner, packed = marshal.loads(file.read_bytes())
            self.packed = packed if (version, owner) == (_CACHE_VERSION, str(git_dir)) else {}

    def save(self, file: Path, git_dir: Path) -> None:
        with suppress(OSError):
            write_atomically(file, marshal.dumps((_CACHE_VERSION, str(git_dir), self.packed)), private=True, sync=False)


class Staged:
    """The user's index at one moment, which `stamp` stands for."""

    def __init__(self, listing: bytes = b"", stamp: object = None) -> None:
        self.stamp = stamp
        self._runs: dict[str, list[bytes]] = {}
        for run in _RUN.finditer(listing):
            self._runs.setdefault(os.fsdecode(run[1]), []).append(run[0])
        for folder in list(self._runs):
            while folder and (folder := split(folder[:-1])[0]) not in self._runs:
                self._runs[folder] = []
        #: Those that hold a tracked file, at any depth.
        self.folders = self._runs.keys()

    def get(self, folder: str) -> dict[str, str]:
        """`MODE ID STAGE` by name."""
        lines = os.fsdecode(b"".join(self._runs.get(folder, ()))).split("\0")[:-1]
        tab = lines[0].index("\t") if lines else 0
        name = tab + 1 + len(folder)
        return {line[name:]: line[:tab] for line in lines}
