"""Earlier messages, for Up and for search: one file of JSON lines for each folder."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from prompt_toolkit.history import History

from duscode.storage import write_atomically

VERSION = 1
_MOST_BYTES, _LONGEST = 2**20, 20_000


class Messages(History):
    """What is typed is remembered for this run. Only what is given to `keep` reaches the file."""

    def __init__(self, state: Path, folder: Path) -> None:
        super().__init__()
        self._path = state / "repl" / f"{hashlib.sha256(os.fsencode(folder)).hexdigest()[:16]}.jsonl"
        self._loaded_strings = list(self.load_history_strings())

    def load_history_strings(self) -> Iterator[str]:
        with suppress(OSError):
            last = None
            for line in reversed(self._path.read_bytes().splitlines()):
                with suppress(ValueError):
                    match json.loads(line):
                        case {"version": 1, "text": str(text)} if text != last:
                            yield (last := text)

    def store_string(self, string: str) -> None:
        pass

    def keep(self, text: str) -> None:
        """Takes text that came back from the engine, and so has its secrets masked."""
        if len(text) > _LONGEST:
            return
        with suppress(OSError):  # the session's log has the message, and reports a full disk
            self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
            with open(os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "ab") as file:
                file.write(json.dumps({"version": VERSION, "text": text}).encode() + b"\n")
                full = file.tell() > _MOST_BYTES
            if full:
                newer = self._path.read_bytes()[-_MOST_BYTES // 2 :].partition(b"\n")[2]
                write_atomically(self._path, newer, private=True, sync=False)
