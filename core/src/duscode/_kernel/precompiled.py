"""Keeps what imports compile as they run, which Python's own bytecode cache leaves out.

That is the methods of dataclasses and named tuples, annotations in quotes, and regular expressions: a fifth of a
launch, mostly in libraries. Each result is kept under its whole source, so none can go stale. The file lies beside
this module's bytecode, and so is exactly as trusted. Without it, or on a Python that this was not checked against,
everything is compiled as usual.
"""

import _sre  # type: ignore[import-not-found]
import collections
import marshal
import re
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from types import CodeType, SimpleNamespace

from duscode._kernel.bundle import keep, may_keep

TYPE_CHECKING = False  # `typing` has patterns of its own, so it is imported after `install`
if TYPE_CHECKING:
    from typing import Any

_NEWEST_CHECKED = (3, 13)
_FIXED_PATTERNS = ("argparse",)  # it makes its own as it runs, but from constants
_MOST_ENTRIES = 4000  # upgrades leave unused ones behind; past this it starts afresh


class Precompiled:
    def __init__(self, path: str = f"{__spec__.cached}.kept") -> None:
        self._path = path
        self._entries: dict[tuple[object, ...], bytes] = {}
        with suppress(OSError), open(path, "rb") as file:
            checksum, content = file.read(4), file.read()
            if checksum == _checksum(content) and len(entries := marshal.loads(content)) < _MOST_ENTRIES:
                self._entries = entries
        self._loaded = len(self._entries)

    def install(self) -> None:
        """Shadows the built-in that each of these modules compiles with. It lasts as long as the process."""
        if sys.version_info[:2] > _NEWEST_CHECKED:
            return
        self._install_for_patterns()
        vars(collections)["eval"] = lambda source, *scopes: eval(self._code(source, "<string>", "eval"), *scopes)
        import dataclasses
        import typing

        vars(dataclasses)["exec"] = lambda source, *scopes: exec(self._code(source, "<string>", "exec"), *scopes)
        vars(typing)["compile"] = self._code

    def _install_for_patterns(self) -> None:
        """`re` translates a pattern in Python, and hands the program to its engine. This steps in between."""
        compiler = vars(re)["_compiler"]
        translate = compiler.compile

        def program(pattern: object, flags: int, code: list[int], *groups: object) -> tuple[object, ...]:
            return pattern, int(flags), list(map(int, code)), *groups

        def compile_pattern(pattern: object, flags: int = 0) -> object:
            plain = type(pattern) in (str, bytes)
            return _sre.compile(*(self._recall(translate, pattern, int(flags)) if plain else translate(pattern, flags)))

        compiler._sre, compiler.compile = SimpleNamespace(**vars(_sre) | {"compile": program}), compile_pattern

    def _code(self, source: str, file: str, mode: str) -> CodeType:
        code: CodeType = self._recall(compile, str.__str__(source), file, mode)
        return code

    def _recall(self, make: "Callable[..., Any]", *arguments: object) -> "Any":
        if kept := self._entries.get(arguments):
            return marshal.loads(kept)
        made = make(*arguments)
        if _is_program_text(arguments[0]):
            self._entries[arguments] = marshal.dumps(made)
        return made

    def save(self) -> None:
        if len(self._entries) != self._loaded and may_keep(self._path):
            content = marshal.dumps(self._entries)
            keep(self._path, _checksum(content) + content)


def _checksum(content: bytes) -> bytes:
    """Also differs between builds of Python."""
    return zlib.crc32(content, zlib.crc32(sys.version.encode())).to_bytes(4)


def _is_program_text(source: object) -> bool:
    """Whether an import made it, or a caller has it as a constant. Any other pattern may hold a secret."""
    frame = sys._getframe().f_back
    while frame and frame.f_globals.get("__name__") not in ("__main__", "duscode.launcher"):
        code = frame.f_code
        if code.co_name == "<module>" or frame.f_globals.get("__name__") in _FIXED_PATTERNS:
            return True
        if id(source) in map(id, (*code.co_consts, *frame.f_globals.values())):
            return True
        frame = frame.f_back
    return False
