"""Keeps the bytecode of every module that `dus` has used in one file, so that a launch need not look for 450.

An entry is used only where Python would find the same source, with the same time and size. The file lies beside this
module's own bytecode, and so is exactly as trusted. Without it, modules are imported as usual.
"""

import marshal
import os
import sys
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader

TYPE_CHECKING = False  # this runs before `typing` is imported, so that it can supply that too
if TYPE_CHECKING:
    from collections.abc import Sequence
    from types import CodeType

    #: The folder that was searched, the source file, its time and size, and the place and length of its code.
    Entry = tuple[str, str, tuple[int, int], int, int]

_WORTH_REWRITING = 8  # modules that were missed


class _Loader(SourceFileLoader):
    def __init__(self, name: str, source: str, code: "CodeType") -> None:
        super().__init__(name, source)
        self._code: CodeType | None = code

    def get_code(self, fullname: str) -> "CodeType | None":
        code, self._code = self._code, None  # so that what only runs once can be freed
        return code or super().get_code(fullname)


class Bundle:
    """The file holds the length of its table, the table, and then each module's code."""

    def __init__(self, path: str = f"{__spec__.cached}.bundle") -> None:
        self._path, self._search_path = path, list(sys.path)
        self._homes = _homes(sys.path)
        self._table: dict[str, Entry] = {}
        try:
            self._file = os.open(path, os.O_RDONLY)
            length = int.from_bytes(os.read(self._file, 3))
            version, table = marshal.loads(os.read(self._file, length))
            self._table, self._start = table if version == sys.version else {}, 3 + length
        except (OSError, EOFError, ValueError, TypeError):
            pass

    def install(self) -> None:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), self)

    def find_spec(self, name: str, path: "Sequence[str] | None", target: object = None) -> ModuleSpec | None:
        if name not in self._table:
            return None
        folder, source, stamp, place, length = self._table[name]
        if path is None and sys.path == self._search_path:
            path = [self._homes.get(name, "")]
        if path != [folder]:
            return None
        try:
            if _stamp(source) != stamp:
                return None
            code = marshal.loads(os.pread(self._file, length, self._start + place))
        except (OSError, EOFError, ValueError, TypeError):
            del self._table[name]
            return None
        spec = ModuleSpec(name, _Loader(name, source, code), origin=source)
        spec.has_location = True
        if source.endswith("/__init__.py"):
            spec.submodule_search_locations = [source.removesuffix("/__init__.py")]
        return spec

    def save(self) -> None:
        """Adds the modules that this process had to import as usual."""
        loaders = (getattr(module, "__dict__", {}).get("__loader__") for module in list(sys.modules.values()))
        missed = {one.name: one for one in loaders if type(one) is SourceFileLoader}
        missed = {name: one for name, one in missed.items() if not self._is_current(name, one.path)}
        if len(missed) < _WORTH_REWRITING or not may_keep(self._path):
            return
        table: dict[str, Entry] = {}
        codes = bytearray()
        for name in {*self._table, *missed}:
            try:
                if name in missed:
                    source = missed[name].path
                    stamp, code = _stamp(source), marshal.dumps(missed[name].get_code(name))
                else:
                    _, source, stamp, place, length = self._table[name]
                    code = os.pread(self._file, length, self._start + place)
            except (OSError, SyntaxError):  # it has been removed or is being edited
                continue
            table[name] = os.path.dirname(source.removesuffix("/__init__.py")), source, stamp, len(codes), len(code)
            codes += code
        head = marshal.dumps((sys.version, table))
        keep(self._path, len(head).to_bytes(3) + head + codes)

    def _is_current(self, name: str, source: str) -> bool:
        """One that was imported before `install` is not missing from the file."""
        return name in self._table and os.path.exists(source) and self._table[name][1:3] == (source, _stamp(source))


def _stamp(source: str) -> tuple[int, int]:
    status = os.stat(source)
    return status.st_mtime_ns, status.st_size


def _homes(search_path: "Sequence[str]") -> dict[str, str]:
    """The first folder in which each top-level name occurs."""
    homes: dict[str, str] = {}
    for folder in search_path:
        try:
            homes = {name.partition(".")[0]: folder for name in os.listdir(folder or ".")} | homes
        except FileNotFoundError:
            continue
        except OSError:  # an archive, say, which may hide anything after it
            break
    return homes


def keep(path: str, content: bytes) -> None:
    """Writes a file that only saves time."""
    from contextlib import suppress
    from pathlib import Path

    from duscode.storage import write_atomically

    with suppress(OSError):
        write_atomically(Path(path), content, private=True, sync=False)


def may_keep(path: str) -> bool:
    return not sys.dont_write_bytecode and os.access(os.path.dirname(path) or ".", os.W_OK)
