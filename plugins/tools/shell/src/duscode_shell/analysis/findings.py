"""What one analysis has found so far, and how a word becomes a path."""

import glob
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from duscode.api import Effect, Read, Run, ToolError, Unknown, Write
from duscode_shell.analysis import marks

if TYPE_CHECKING:
    from tree_sitter import Parser

    from duscode_shell.analysis.options import Table
    from duscode_shell.analysis.syntax import Heredoc

MOST_BYTES = 120_000  # Linux takes no longer argument
MOST_PARSED = 32_000
MOST_DEPTH = 48
MOST_STEPS = 6000
_MOST_MATCHES = 300
_MOST_WILD_FOLDERS = 3
_LONGEST_PATH = 8192
_STREAMS = re.compile(r"/dev/(null|zero|u?random|tty|std(in|out|err)|fd/\d+)")

Use = Literal["name", "read", "write", "delete"]


class TooLarge(ToolError):
    def __init__(self, what: str) -> None:
        super().__init__(f"This command is refused: {what}. Split it up, or put it in a file with write_file.")


class Findings:
    def __init__(self, parser: "Parser", table: "Table", env: Mapping[str, str], folder: Path, root: Path) -> None:
        self.parser, self.table, self.env = parser, table, env
        self.folder, self.root = str(folder), str(root)
        self.home = os.path.realpath(env.get("HOME") or Path.home())
        self.effects: list[Effect] = []
        self.written: dict[str, str] = {}  # what the command itself puts in files, by path
        self.heredocs: list[Heredoc] = []
        self.following: set[str] = set()  # scripts and aliases that are being read, since they may name themselves
        self._depth = self.steps = 0

    def add(self, effect: Effect) -> None:
        self.spend()
        self.effects.append(effect)

    def hidden(self, why: str, by: Run | None = None) -> None:
        self.add(Unknown(why, "command", by=by))

    def spend(self, steps: int = 1) -> None:
        self.steps += steps
        if self.steps > MOST_STEPS:
            raise TooLarge(f"it has more than {MOST_STEPS:,} parts")

    @contextmanager
    def deeper(self) -> Iterator[None]:
        self._depth += 1
        try:
            if self._depth > MOST_DEPTH:
                raise TooLarge(f"it is nested more than {MOST_DEPTH} deep")
            yield
        finally:
            self._depth -= 1

    @contextmanager
    def aside(self) -> Iterator[list[Effect]]:
        """Collects effects apart, for commands of which only some effects count."""
        kept, self.effects = self.effects, []
        try:
            yield self.effects
        finally:
            self.effects = kept

    def file(self, word: str, use: Use, folder: str, by: Run | None = None, tree: bool = False) -> None:
        """Adds the effect of using the file that a word names."""
        if not word or word == "-" or word[0] == marks.PIPE:
            return
        if len(full := os.path.join(folder, word)) > _LONGEST_PATH:
            return  # no file has such a name
        if marks.is_unknown(full):
            if not (full := self._guess(word, full, use, folder, by, tree)):
                return
        elif full.startswith("/dev/") and _STREAMS.fullmatch(full):
            return
        exact = full.isascii() or not marks.ANY.search(full)
        self._place(marks.shown(full), use, by, tree or (use == "read" and marks.BELOW in full), exact)
        if not exact and not marks.is_unknown(full):
            deep = sum(bool(marks.WILD.search(part)) for part in full.split("/")) > _MOST_WILD_FOLDERS
            matches = [] if deep else list(islice(glob.iglob(marks.tame(glob.escape(full))), _MOST_MATCHES + 1))
            for match in sorted(matches[:_MOST_MATCHES]):
                self._place(match, use, by, tree, True)
            if (deep or len(matches) > _MOST_MATCHES) and use != "name":
                self._uncertain(use, by)

    def _guess(self, word: str, full: str, use: Use, folder: str, by: Run | None, tree: bool) -> str:
        """The part of a computed path that is still worth judging."""
        if use != "name" and marks.is_unknown(full.replace(marks.BELOW, "")):
            self._uncertain(use, by)
        if marks.UNSET in word and not marks.is_unknown(without := word.replace(marks.UNSET, "")):
            self.file(without, use, folder, by, tree)
            return ""
        if not (emptied := marks.UNKNOWN.sub("", word)):
            return full if word == marks.BELOW else ""
        if use == "delete" and tree:
            worst = os.path.normpath(os.path.join(folder, emptied.rstrip(marks.STAR))).replace("//", "/")
            if worst in ("/", self.home):
                self.hidden(f"it could delete everything in {worst}", by)
        return os.path.join(self.root, full)

    def _uncertain(self, use: Use, by: Run | None) -> None:
        self.add(Unknown("a path is known only when it runs", "read" if use == "read" else "write", by=by))

    def _place(self, full: str, use: Use, by: Run | None, tree: bool, exact: bool) -> None:
        parent, name = os.path.split(full)
        if use == "delete" and name not in ("", ".", ".."):  # deleting a link leaves its target alone
            path = Path(os.path.realpath(parent), name)
        else:
            path = Path(os.path.realpath(full))
        if use in ("name", "read"):
            self.add(Read(path, "name" if use == "name" else "tree" if tree else "content", by=by))
        else:
            self.add(Write(path, tree, use == "delete", exact, by=by))

    def content(self, word: str, folder: str) -> str | None:
        """The text that a file will have when it is read; None when that cannot be told."""
        if word.startswith(marks.PIPE):
            return self.streamed(word[1:])
        full = os.path.normpath(os.path.join(folder, word))
        if full in self.written:
            return self.written[full]
        try:
            if os.path.isfile(full) and os.path.getsize(full) <= MOST_PARSED:
                return Path(full).read_text(encoding="utf-8-sig")
        except (OSError, ValueError):
            pass
        return None

    def streamed(self, text: str) -> str:
        if text.startswith(marks.FILE):
            return self.content(text[1:], "/") or marks.COMPUTED
        return text
