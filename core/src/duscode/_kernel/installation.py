"""What follows from the installed code alone, kept from launch to launch until that code changes."""

import json
import os
import sys
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

from duscode._kernel.bundle import keep, may_keep

T = TypeVar("T")
_VERSION = 2
_SETTLING_SECONDS = 2


class Installation:
    def __init__(self, path: str = f"{__spec__.cached}.json") -> None:
        self._path, self._began = path, time.time()
        self._folders = _stamp(folder or "." for folder in sys.path)
        self._packages: dict[str, int] = {}
        self._kept: dict[str, list[Any]] = {}  # the stamps of its packages, and the value
        self._unsaved = False
        with suppress(OSError, ValueError, TypeError), open(path, "rb") as file:
            version, folders, checksum, kept = json.load(file)
            if (version, folders, checksum) == (_VERSION, self._folders, zlib.crc32(str.encode(kept))):
                self._kept = json.loads(kept)

    def entry_points(self, group: str) -> dict[str, list[str]]:
        """For each name, its module and then the attributes that lead to its object."""

        def find() -> dict[str, list[str]]:
            from duscode._kernel.discovery import EntryPoints

            found = EntryPoints(group).list_entry_points()
            return {entry.name: [entry.module, *(entry.attr.split(".") if entry.attr else ())] for entry in found}

        return self.recall(group, find)

    def recall(self, key: str, make: Callable[[], T], *packages: str) -> T:
        """The JSON value that `make` last gave, unless something was installed or these packages changed since."""
        for package in packages:
            if package not in self._packages:
                self._packages[package] = _stamp(_files_of(package))
        stamps = [self._packages[package] for package in packages]
        if key not in self._kept or self._kept[key][0] != stamps:
            self._kept[key], self._unsaved = [stamps, make()], True
        return self._kept[key][1]  # type: ignore[no-any-return]

    def save(self) -> None:
        """Not after a recent change: an installer may be halfway, or this process may run the code from before."""
        if not self._unsaved or not may_keep(self._path):
            return
        distributions = (found for folder in sys.path for found in Path(folder).glob("*-info"))
        changes = _changes(map(str, chain(distributions, *map(_files_of, self._packages))))
        if max(changes.values(), default=0) < self._began - _SETTLING_SECONDS:
            kept = json.dumps(self._kept)
            keep(self._path, json.dumps([_VERSION, self._folders, zlib.crc32(kept.encode()), kept]).encode())


def _stamp(paths: Iterable[str]) -> int:
    return zlib.crc32(ascii(_changes(paths)).encode())


def _changes(paths: Iterable[str]) -> dict[str, float]:
    changed = {}
    for path in paths:
        with suppress(OSError):
            changed[path] = os.stat(path).st_ctime
    return changed


def _files_of(package: str) -> Iterator[str]:
    module = import_module(package)
    yield module.__file__ or ""
    folders = list(getattr(module, "__path__", ()))
    while folders:
        with suppress(OSError), os.scandir(folders.pop()) as entries:
            for entry in entries:
                if not entry.is_dir(follow_symlinks=False):
                    yield entry.path
                elif entry.name != "__pycache__":
                    folders.append(entry.path)
