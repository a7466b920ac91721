"""Writing files so that a crash or a full disk leaves the old content or the new, never a mix."""

import fcntl
import json
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from duscode.errors import UsageError


def write_atomically(
    path: Path, content: bytes, *, private: bool = False, sync: bool = True, drafts: Path | None = None
) -> None:
    """Replaces what `path` points to. A symlink stays one, and an existing file keeps its mode and owner.

    A kill at the last moment leaves the new content under a name of its own: in `drafts` if it can, else beside `path`.
    """
    target = os.path.realpath(path) if os.path.islink(path) else os.path.join(os.curdir, path)
    folder = os.path.dirname(target)
    try:
        old = os.stat(target)
    except FileNotFoundError:
        old = None
        os.makedirs(folder, 0o700 if private else 0o777, exist_ok=True)
    draft = os.path.join(folder, f".dus-{os.urandom(6).hex()}.tmp")
    mode = 0o600 if private or old else 0o666
    nameless = _open_nameless(folder, mode)
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode) if nameless is None else nameless
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            if old and not private:
                with suppress(PermissionError):
                    os.fchown(descriptor, old.st_uid, old.st_gid)
                os.fchmod(descriptor, stat.S_IMODE(old.st_mode))
            if sync:
                os.fsync(descriptor)
            if nameless is not None:
                draft = _name(descriptor, draft, drafts)
            os.replace(draft, target)
    except BaseException as error:
        with suppress(FileNotFoundError):
            os.unlink(draft)
        if isinstance(error, OSError):
            error.filename = str(path)
        raise
    if sync:
        with _opened(folder) as directory:
            os.fsync(directory)


def _name(descriptor: int, draft: str, drafts: Path | None) -> str:
    def link(name: str) -> str:
        os.link(f"/proc/self/fd/{descriptor}", name, src_dir_fd=descriptor)  # which makes it follow the link
        return name

    if drafts:
        with suppress(OSError):  # it may be on another file system
            return link(f"{drafts}/{os.path.basename(draft)}")
    return link(draft)


def _open_nameless(folder: str, mode: int) -> int | None:
    """A file that vanishes if this process is killed while writing it. None where the system has no such thing."""
    with suppress(AttributeError, OSError):
        if os.path.isdir("/proc/self/fd"):
            return os.open(folder, os.O_WRONLY | os.O_TMPFILE, mode)
    return None


def remove_tree(folder: Path) -> None:
    """As far as it can. Removing a folder can wait on the disk for milliseconds, so those of one depth go together."""
    import shutil
    from concurrent.futures import ThreadPoolExecutor

    level = [] if folder.is_symlink() else [str(folder)]
    levels = []
    while level:
        levels.append(level)
        level = []
        for place in levels[-1]:
            with suppress(OSError):
                os.chmod(place, 0o700)  # some tools leave theirs read-only
                level += [entry.path for entry in os.scandir(place) if entry.is_dir(follow_symlinks=False)]
    with ThreadPoolExecutor(16) as pool:
        for level in reversed(levels):
            list(pool.map(lambda place: shutil.rmtree(place, ignore_errors=True), level))


def white_out(layer: Path, paths: Iterable[str]) -> None:
    """Has the upper layer of an overlay mount hide these paths, unless it says otherwise of them."""
    for path in sorted(paths):
        folder = (layer / path).parent
        with suppress(FileExistsError, NotADirectoryError):
            if folder.resolve() == folder:  # a link in the layer hides all below it already
                folder.mkdir(parents=True, exist_ok=True)
                os.mknod(layer / path, stat.S_IFCHR)


def read_json(path: Path, version: int = 1) -> dict[str, Any]:
    """The object in a settings-like file, without its `version`; empty when there is no file."""
    try:
        return parse_json(path.read_bytes(), path, version)
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from error


def parse_json(content: bytes, path: Path, version: int | None = 1) -> dict[str, Any]:
    """`version` is None for a format that is not ours."""
    try:
        data = json.loads(content) if content.strip() else {}
    except json.JSONDecodeError as error:
        where = f"{path}, line {error.lineno}, column {error.colno}"
        advice = "JSON takes straight double quotes, and no comments or trailing commas."
        raise UsageError(f"{where}: {error.msg}. {advice} The file was left as it is.") from error
    except RecursionError as error:
        raise UsageError(f"{path} is nested too deeply to read. The file was left as it is.") from error
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8. Save it as UTF-8; it was left as it is.") from error
    if not isinstance(data, dict):
        raise UsageError(f"{path} must hold one JSON object, in braces.")
    if version and (found := data.pop("version", version)) not in range(1, version + 1):
        raise UsageError(f"{path} has format version {found!r}; this Duscode reads {version}. Update Duscode.")
    return data


@contextmanager
def editing_json(path: Path, version: int = 1, *, private: bool = True) -> Iterator[dict[str, Any]]:
    """Change the yielded object in place. Other processes wait, and a broken file is never overwritten."""
    path.parent.mkdir(0o700 if private else 0o777, parents=True, exist_ok=True)
    with _opened(path.parent) as folder:
        fcntl.flock(folder, fcntl.LOCK_EX)  # the folder, because the file itself is replaced
        data = read_json(path, version)
        yield data
        text = json.dumps({"version": version, **data}, indent=2, ensure_ascii=False) + "\n"
        write_atomically(path, text.encode(), private=private)


@contextmanager
def _opened(folder: str | Path) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
