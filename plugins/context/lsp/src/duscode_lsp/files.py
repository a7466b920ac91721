"""The project's files, as a server needs them."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath

from duscode.contracts import LanguageServer
from duscode_lsp.problems import lines_of

LARGEST = 2_000_000  # bytes
#: Files that stand for their folder, and pass on the names of others.
BARRELS = ("__init__", "index", "mod", "lib")
_SKIPPED = ("node_modules", "venv", "__pycache__", "target", "site-packages")


def decode(content: bytes) -> str:
    return content.decode("utf-16" if content.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig", "replace")


def read(base: Path, paths: Iterable[str]) -> dict[str, str]:
    """Those that exist, are no links, and are small enough to check."""
    texts = {}
    for path in paths:
        with suppress(OSError):
            if (file := base / path).is_file() and not file.is_symlink() and file.stat().st_size <= LARGEST:
                texts[path] = decode(file.read_bytes())
    return texts


def root_for(server: LanguageServer, base: Path, path: str) -> Path | None:
    """The outermost folder with one of the server's markers, so that one server sees all the importers."""
    folders = (base / folder for folder in reversed(PurePosixPath(path).parents))
    return next((f for f in folders if any(os.path.exists(f / marker) for marker in server.root_markers)), None)


def stamps(server: LanguageServer, base: Path, root: Path) -> dict[str, int]:
    """When each file that matters to the server last changed."""
    endings, found = (*server.languages, *server.root_markers), {}
    for folder, folders, names in os.walk(root):
        folders[:] = [name for name in folders if name not in _SKIPPED and not name.startswith(".")]
        for path in (f"{folder}/{name}" for name in names if name.endswith(endings)):
            with suppress(OSError):
                found[path.removeprefix(f"{base}/")] = os.lstat(path).st_ctime_ns
    return found


def imported_as(path: str) -> str:
    """The word by which other files name it."""
    file = PurePosixPath(path)
    return (file.parent.name if file.stem in BARRELS or file.suffix == ".go" else file.stem) or file.stem


def mentioning(server: LanguageServer, base: Path, changed: list[str]) -> list[str]:
    """Likely importers, for when there is no index."""
    words = set(map(imported_as, changed))
    names = re.compile(rf"\b(?:{'|'.join(map(re.escape, words))})\b")
    packages = {os.path.dirname(path) for path in changed if path.endswith((".go", ".java"))}

    def mentions(path: str) -> bool:
        text = read(base, [path]).get(path, "")
        return any(word in text for word in words) and bool(names.search(text))  # the first test is far quicker

    return [path for path in stamps(server, base, base) if os.path.dirname(path) in packages or mentions(path)]


def likeliest_broken(importers: Mapping[str, str], before: Mapping[str, str], after: Mapping[str, str]) -> list[str]:
    """First those that share the rarest words with the changed lines, and with the lines just above them."""
    changed: set[str] = set()
    for path, text in before.items():
        old, new = lines_of(text), lines_of(after.get(path, ""))
        for lines, others in ((old, set(new)), (new, set(old))):
            for at in (at for at, line in enumerate(lines) if line not in others):
                changed.update(re.findall(r"\w+", " ".join(lines[max(0, at - 3) : at + 1])))
    shared = {path: changed.intersection(re.findall(r"\w+", text)) for path, text in importers.items()}
    counts = Counter(word for words in shared.values() for word in words)
    return sorted(shared, key=lambda path: (-sum(1 / counts[word] for word in shared[path]), path))
