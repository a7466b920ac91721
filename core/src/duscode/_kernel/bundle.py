"""Keeps the bytecode of every module that `dus` has used in one file, so that a launch need not look for 450.

An entry is used only where Python would find the same source, with the same time and size. The file lies beside this
module's own bytecode, and so is exactly as trusted. Without it, modules are imported as usual.
"""

import marshal
import os
import sys
from importlib.machinery import BuiltinImporter, ExtensionFileLoader, ModuleSpec, SourceFileLoader

TYPE_CHECKING = False  # this runs before `typing` is imported, so that it can supply that too
if TYPE_CHECKING:
    from collections.abc import Sequence
    from types import CodeType, ModuleType

    #: The source file, its time and size, the folder that was searched, and its usual file of bytecode.
    Origin = tuple[str, tuple[int, int], str, str]

_VERSION = (2, sys.version)  # of the format, and of the Python whose bytecode it holds
_WORTH_REWRITING = 8  # modules that were missed
_PACKAGE = "/__init__.py"
_UNREADABLE = (OSError, EOFError, ValueError, TypeError)


class _Loader(SourceFileLoader):
    code: "CodeType | None" = None

    def create_module(self, spec: ModuleSpec) -> "ModuleType":
        """Python would ask for each of these first, and the error that says no is slow to make."""
        module = type(sys)(spec.name)
        vars(module).update(__file__=spec.origin, __cached__=spec.cached)
        return module

    def get_code(self, fullname: str) -> "CodeType | None":
        code, self.code = self.code, None  # so that what only runs once can be freed
        return code or super().get_code(fullname)


class Bundle:
    """The file holds the length of its table, the table, and then each module's code."""

    def __init__(self, path: str = f"{__spec__.cached}.bundle") -> None:
        self._path, self._search_path = path, list(sys.path)
        self._homes = _homes(sys.path)
        self._table: dict[str, tuple[Origin, int, int]] = {}  # with the place and length of the code
        try:
            self._file = os.open(path, os.O_RDONLY)
            length = int.from_bytes(os.read(self._file, 3))
            version, table = marshal.loads(os.read(self._file, length))
            self._table, self._start = table if version == _VERSION else {}, 3 + length
        except _UNREADABLE:
            pass

    def install(self) -> None:
        sys.meta_path.insert(sys.meta_path.index(BuiltinImporter), self)

    def find_spec(self, name: str, path: "Sequence[str] | None", target: object = None) -> ModuleSpec | None:
        if name not in self._table:
            return None
        (source, stamp, folder, cached), place, length = self._table[name]
        if path is None and sys.path == self._search_path:
            path = [self._homes.get(name, "")]
        loader = (_Loader if length else ExtensionFileLoader)(name, source)
        try:
            if path != [folder] or _stamp(source) != stamp:
                return None
            if isinstance(loader, _Loader):
                loader.code = marshal.loads(os.pread(self._file, length, self._start + place))
        except _UNREADABLE:
            self._table.pop(name, None)
            return None
        spec = ModuleSpec(name, loader, origin=source)
        spec.has_location, spec.cached = True, cached or None
        if source.endswith(_PACKAGE):
            spec.submodule_search_locations = [source.removesuffix(_PACKAGE)]
        return spec

    def save(self) -> None:
        """Adds the modules that this process had to import as usual."""
        # Any other type of module may be a lazy one, which a look would load.
        specs = (vars(module).get("__spec__") for module in list(sys.modules.values()) if type(module) is type(sys))
        missed = {s.name: s for s in specs if s and _is_plain(s) and not self._has(s)}
        if len(missed) < _WORTH_REWRITING or not may_keep(self._path):
            return
        table, codes = {}, bytearray()
        for name in {*self._table, *missed}:
            try:
                if spec := missed.get(name):
                    origin, compiled = _origin(spec), spec.loader.get_code(name)
                    code = marshal.dumps(compiled) if compiled else b""  # an extension is only located
                else:
                    origin, place, length = self._table[name]
                    code = os.pread(self._file, length, self._start + place)
            except (OSError, SyntaxError, ValueError, ImportError):  # it is gone, being edited, or renamed
                continue
            table[name] = origin, len(codes), len(code)
            codes += code
        head = marshal.dumps((_VERSION, table))
        keep(self._path, len(head).to_bytes(3) + head + codes)

    def _has(self, spec: ModuleSpec) -> bool:
        """As it may for a module that was imported before `install`."""
        known = self._table.get(spec.name)
        return known is not None and os.path.exists(str(spec.origin)) and known[0] == _origin(spec)


def _is_plain(spec: ModuleSpec) -> bool:
    extension = type(spec.loader) is ExtensionFileLoader and spec.submodule_search_locations is None
    return extension or type(spec.loader) is SourceFileLoader


def _origin(spec: ModuleSpec) -> "Origin":
    source = str(spec.origin)
    return source, _stamp(source), os.path.dirname(source.removesuffix(_PACKAGE)), spec.cached or ""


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


def may_keep(path: str) -> bool:
    return not sys.dont_write_bytecode and os.access(os.path.dirname(path) or ".", os.W_OK)


def keep(path: str, content: bytes) -> None:
    """Writes a file that only saves time."""
    from contextlib import suppress
    from pathlib import Path

    from duscode.storage import write_atomically

    with suppress(OSError):
        write_atomically(Path(path), content, private=True, sync=False)
