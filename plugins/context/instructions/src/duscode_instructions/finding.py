"""Finds the instruction files of a folder, and opens those that may be shown to a model."""

import os
import re
import zlib
from collections.abc import AsyncIterator, Callable
from functools import cached_property
from pathlib import Path

from duscode.api import Session
from duscode.contracts import Instruction, InstructionReader
from duscode_instructions.readers import own_file

MOST_HOPS = 4
_MOST_READ = 256 * 1024
_CODE = r"(?ms)^[ \t]*(```|~~~).*?(?:^[ \t]*\1|\Z)|(`+)[^\n]*?\2"
_IMPORT = r"(?<![^\s(*_])@((?:\\ |[^\s`])+)"


class Source:
    """One file, with what became of it."""

    def __init__(self, session: Session, path: Path, tool: str, folder: Path, why: str) -> None:
        self.path, self.tool, self.why = path, tool, why
        self.folder = folder  # the one that it speaks for, and that its globs start from
        self.name = session.checkout.relative(path)
        self.rule = Instruction("")
        self.problem = ""  # why it is left out, or what was wrong with it
        self.importer: Source | None = None
        self.matcher: Callable[[Path], bool] | None = None

    @cached_property
    def digest(self) -> str:
        text = self.rule.text.encode()
        return f"{zlib.crc32(text):08x}{zlib.adler32(text):08x}"


class Finder:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._readers = sorted(session.hooks.collect("instruction_readers"), key=lambda reader: reader.precedence)
        self._found: dict[Path, list[Source]] = {}

    async def own(self) -> list[Source]:
        places = self._session.engine.places
        if not (found := own_file(places.home, places.user)):
            return []
        source = Source(self._session, found[0], found[1].name, self._session.checkout.root, "your own")
        return [one async for one in self._load(source, found[1], [], own=True)]

    async def within(self, folder: Path) -> list[Source]:
        """Lowest precedence first."""
        if folder not in self._found:
            session, found = self._session, list[Source]()
            why = "in the project's root" if folder == session.checkout.root else "in a folder that Dus works in"
            for reader in self._readers:
                if not reader.root_only or folder in (session.checkout.root, session.folder):
                    for path in reader.find(folder):
                        found += [
                            s async for s in self._load(Source(session, path, reader.name, folder, why), reader, [])
                        ]
            self._found[folder] = found
        return self._found[folder]

    async def _load(
        self, source: Source, reader: InstructionReader, opened: list[Path], hops: int = 0, own: bool = False
    ) -> AsyncIterator[Source]:
        """The files that it imports, then itself."""
        real = Path(os.path.realpath(source.path))
        if real in opened:
            return
        opened.append(real)
        if hops > MOST_HOPS:
            source.problem = f"imports nest at most {MOST_HOPS} deep"
        elif hops or real != source.path:
            from duscode_instructions.access import objection

            source.problem = await objection(self._session, source, real, own)
        text = "" if source.problem else _read(source, real)
        if hops and text.startswith("---"):  # a rule that is also imported must count once
            from duscode.frontmatter import parse

            text = page.body if (page := parse(text.encode())).fields else text
        rule = Instruction(text) if hops or not text else reader.read(text)
        source.rule = rule._replace(text=rule.text.strip())
        for path in self._imports(source, real) if reader.imports and "@" in text else ():
            imported = Source(self._session, path, reader.name, source.folder, f"imported by {source.name}")
            imported.importer = source.importer or source
            async for one in self._load(imported, reader, opened, hops + 1, own):
                yield one
        yield source

    def _imports(self, source: Source, real: Path) -> list[Path]:
        """A word that names no file, such as a person or a package, is no import, unless it ends in `.md`."""
        paths = []
        for word in re.findall(_IMPORT, re.sub(_CODE, " ", source.rule.text)):
            word = word.replace("\\ ", " ").partition("#")[0].rstrip(".,;:!?)]*_\"'")
            word = f"{self._session.engine.places.user}{word[1:]}" if word.startswith("~/") else word
            places = [Path(os.path.normpath(file.parent / word)) for file in (source.path, real)]
            paths += [path for path in places if os.path.isfile(path)][:1] or places[: word.endswith(".md")]
        return paths


def _read(source: Source, real: Path) -> str:
    if not real.is_file():
        source.problem = "it is not a file" if real.exists() else "it does not exist"
        return ""
    try:
        with real.open(encoding="utf-8-sig", errors="replace") as file:
            text = file.read(_MOST_READ)
    except OSError as error:
        source.problem = f"it cannot be read: {error.strerror}"
        return ""
    if "\0" in text:
        source.problem = "it is binary, or saved as UTF-16; save it as UTF-8"
        return ""
    if "\ufffd" in text:
        source.problem = "it is not UTF-8, so some letters were lost; save it as UTF-8"
    return text
