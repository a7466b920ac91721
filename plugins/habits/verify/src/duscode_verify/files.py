"""What kind of file a path names, and reading a project's files without tripping over odd ones."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

from duscode.api import Session

MAX_READ_BYTES = 8 * 2**20
CACHES = frozenset({"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".duscode"})
_DEPENDENCIES = frozenset({"node_modules", "vendor", ".tox", ".nox", ".yarn", ".pixi", "__pypackages__"})
_SUFFIXES = {
    "python": ".py .pyi .pyx",
    "node": ".js .jsx .mjs .cjs .ts .tsx .mts .cts .vue .svelte",
    "rust": ".rs",
    "go": ".go",
    "jvm": ".java .kt .kts .scala .groovy",
}
LANGUAGES = {suffix: language for language, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
_TEST_FILE = re.compile(
    r"(^|/)(test[^/]*\.py|[^/]*_tests?\.(py|go|rb|[cm]?js)|[^/]*[.-](test|spec)\.[cm]?[jt]sx?|test(-[^/]*)?\.[cm]?js"
    r"|[^/]*Tests?\.(java|kt|scala))$|(^|/)(tests?|__tests__|spec)/.*\.([cm]?[jt]sx?|rs|rb|java|kt|sh|bats)$"
)
_PROSE = re.compile(
    r"(?i)\.(md|markdown|rst|txt|adoc|org|png|jpe?g|gif|svg|webp|ico|pdf)$|(^|/)(licen[cs]e|copying|notice|authors"
    r"|readme|changelog|changes|codeowners|\.git(ignore|attributes|keep)|\.editorconfig|\.mailmap)$"
)
_READ_BY_PROGRAMS = re.compile(
    r"(?i)(^|/)(tests?|__tests__|spec|fixtures?|testdata|(__)?snapshots(__)?|data|templates|resources|src|lib)/"
    r"|(requirements|constraints|cmakelists)[^.]*\.txt$"
)


def is_no_project(session: Session) -> bool:
    """The home folder, or one above it, is too wide to search."""
    return session.engine.places.user.resolve().is_relative_to(session.checkout.root)


def language(path: str) -> str | None:
    return LANGUAGES.get(os.path.splitext(path)[1])


def is_test(path: str) -> bool:
    return bool(_TEST_FILE.search(path))


def is_prose(root: Path, path: str) -> bool:
    """Documents and pictures, unless they lie where programs keep their data."""
    if not _PROSE.search(path) or _READ_BY_PROGRAMS.search(path):
        return False
    return not any((root / folder / "__init__.py").exists() for folder in folders_above(path)[:-1])


def folders_above(path: str) -> list[str]:
    """Nearest first; the root is the empty string."""
    return ["" if str(folder) == "." else str(folder) for folder in PurePosixPath(path).parents]


def holds_dependencies(folder: Path) -> bool:
    return folder.name in _DEPENDENCIES or any(os.path.exists(folder / mark) for mark in ("pyvenv.cfg", "conda-meta"))


def walk(root: Path) -> Iterator[str]:
    """The project's own files, without dependencies, caches and hidden folders."""
    for folder, folders, files in os.walk(root):
        if folder != str(root) and {"pyvenv.cfg", "CACHEDIR.TAG"}.intersection(files):
            folders.clear()
            continue
        folders[:] = [name for name in folders if name[0] != "." and name not in CACHES and name not in _DEPENDENCIES]
        prefix = f"{folder}/".removeprefix(f"{root}/")
        yield from (prefix + name for name in files)


def read_text(path: Path) -> str:
    """Empty for what is missing, unreadable or no ordinary file."""
    try:
        if not path.is_file():
            return ""
        with path.open("rb") as file:
            return file.read(MAX_READ_BYTES).decode("utf-8-sig", "replace")
    except OSError:
        return ""


def listed(items: Iterable[str], most: int = 5) -> str:
    names = list(items)
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
