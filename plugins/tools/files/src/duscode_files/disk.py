"""Loading and saving files, and the record of what the model has seen of them."""

import hashlib
import os
import stat
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import anyio

from duscode.api import Call, Result, ToolError, suggest
from duscode.storage import write_atomically

T = TypeVar("T")
MAX_EDIT_BYTES = 32 * 2**20
_INLINE_BYTES = 256 * 1024  # below this, the work is quicker than the hop to a thread
_PACKAGE_FOLDERS = {"node_modules", "site-packages"}  # a hard link there is shared with other projects, by pnpm or uv


class Seen:
    """The digest of each file as the model last read or wrote it. Results carry it, so it survives a restart."""

    def __init__(self) -> None:
        self.digests: dict[str, str] = {}
        self._context: object = None

    @classmethod
    def of(cls, call: Call) -> "Seen":
        seen, log = call.session.state(cls), call.session.log
        if seen._context is not log.context:  # the first use, or a rewind since
            found = (entry.data.get("seen", {}) for entry in log.branch() if isinstance(entry, Result))
            seen.digests, seen._context = {path: digest for one in found for path, digest in one.items()}, log.context
        return seen

    def record(self, path: Path, content: bytes) -> dict[str, str]:
        self.digests[str(path)] = digest = blob_id(content)
        return {str(path): digest}

    def check(self, path: Path, content: bytes, shown: str) -> None:
        if self.digests.get(str(path)) not in (None, blob_id(content)):
            raise ToolError(f"{shown} changed since you read it. Read it again, and keep what changed.")


def blob_id(content: bytes) -> str:
    """The name that git gives this content."""
    return hashlib.sha1(b"blob %d\0%b" % (len(content), content), usedforsecurity=False).hexdigest()


def size_of(path: Path, shown: str) -> int:
    """Refuses what is not an ordinary file: reading a pipe or a device could last for ever."""
    try:
        status = path.stat()
    except FileNotFoundError:
        nearest = suggest(path.name, os.listdir(path.parent)) if path.parent.is_dir() else ""
        raise ToolError(f"{shown} does not exist.{nearest}") from None
    if not stat.S_ISREG(status.st_mode):
        kind = "a folder; list it with glob" if stat.S_ISDIR(status.st_mode) else "not an ordinary file"
        raise ToolError(f"{shown} is {kind}.")
    return status.st_size


def refuse_binary(start: bytes, shown: str) -> None:
    if b"\0" in start[:8000]:
        raise ToolError(f"{shown} is binary, or text saved as UTF-16. Use a command, such as `file` or `iconv`.")


def load(path: Path, shown: str) -> bytes:
    if size_of(path, shown) > MAX_EDIT_BYTES:
        raise ToolError(f"{shown} is over {MAX_EDIT_BYTES >> 20} MiB. Change it with a command.")
    if not os.access(path, os.W_OK):
        raise ToolError(f"{shown} is read-only. Ask the user before changing that.")
    with open(path, "rb", buffering=0) as file:
        return file.read()


def save(call: Call, path: Path, content: bytes) -> None:
    if not os.path.exists(path) or os.stat(path).st_nlink == 1 or not _PACKAGE_FOLDERS.isdisjoint(path.parts):
        write_atomically(path, content, sync=False, drafts=call.session.checkout.git_dir)
        return
    with path.open("r+b") as file:  # a rename would part it from its hard links
        if content and hasattr(os, "posix_fallocate"):
            os.posix_fallocate(file.fileno(), 0, len(content))
        file.write(content)
        file.truncate()


async def off_loop_if_large(size: int, work: Callable[[], T]) -> T:
    """Only for work that changes nothing, since Stop abandons it."""
    return work() if size < _INLINE_BYTES else await anyio.to_thread.run_sync(work, abandon_on_cancel=True)
