"""Turns one file into all that the index keeps of it."""

import os
import re
import stat
from array import array
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from operator import xor
from posixpath import splitext
from typing import Any, NamedTuple
from zlib import crc32

from duscode_index.indexer import kinds
from duscode_index.indexer.entries import Entry, in_manifest, in_source
from duscode_index.indexer.parsing import Found, Grammar, Parsed, scan_code, scan_prose, with_statements
from duscode_index.store import Kind, stamp
from duscode_index.terms import IN_NAME, IN_PATH, TOP_LEVEL, Vocabulary, runs

_LONG_CHUNK, _PIECE = 6000, 4000  # bytes
_MESSAGE = re.compile(rb""""([^"\n]{16,})"|'([^'\n]{16,})'""")
_PREAMBLE = (b"@", b"#", b"//", b"*", b"/*", b"--")  # comments and decorators belong to what follows
_MOST_WORDS = 150_000  # remembered


class Job(NamedTuple):
    path: str
    kind: Kind  # as far as its path tells
    digest: int | None  # of what is indexed now


class Record(NamedTuple):
    path: str
    stamp: int
    digest: int
    kind: Kind | None = None  # None: the content is what it was
    language: str = ""
    package: str | None = None
    imports: Mapping[str, list[str]] = {}
    definitions: Sequence[tuple[Any, ...]] = ()
    entries: tuple[Entry, ...] = ()
    lengths: tuple[int, int, int] = (0, 0, 0)
    chunks: bytes = b""
    chunk_terms: bytes = b""
    pairs: bytes = b""
    terms: bytes = b""
    counts: bytes = b""
    problem: str = ""


class Reader:
    def __init__(self, root: str, languages: list[dict[str, Any]], secrets: list[str], mask: str) -> None:
        self.root, self._secrets, self._mask = root, secrets, mask
        self.languages = {suffix: language for language in reversed(languages) for suffix in language["suffixes"]}
        self._grammars: dict[str, Grammar | str] = {}
        self._vocabulary = Vocabulary()
        self._plain_folder = "", 0

    def kind(self, path: str) -> Kind:
        return kinds.by_path(path, splitext(path)[1].lower() in self.languages)

    def read(self, job: Job) -> Record:
        path, suffix = job.path, splitext(job.path)[1].lower()
        stamped = stamp(f"{self.root}/{path}")  # before reading, so that a change meanwhile is seen next time
        if (kind := job.kind) == Kind.SECRET:
            return Record(path, stamped, -1, kind)
        content = None if kind == Kind.OPAQUE else self._load(path)
        digest = crc32(content or b"") << 24 | len(content or b"")
        if digest == job.digest:
            return Record(path, stamped, digest)
        code = suffix in self.languages or suffix in kinds.OTHER_CODE
        kind = Kind.OPAQUE if content is None else kinds.by_content(kind, content, code)
        content = b"" if kind == Kind.OPAQUE or not content else content
        parsed, problem = self._parse(suffix, content, kind) if content else (Parsed([], {}), "")
        found = in_manifest(path.rpartition("/")[2], content) if kind == Kind.CONFIG else []
        found += in_source(path, content, parsed.definitions) if kind == Kind.SOURCE else ()
        language = self.languages.get(suffix, {})
        return Record(
            path,
            stamped,
            digest,
            kind,
            language.get("name", suffix[1:] * code),
            f"{path.rpartition('/')[0]}/" if language.get("imports") == "go" else parsed.package,
            parsed.imports,
            [(*each[:5], self._masked(each.signature)) for each in parsed.definitions],
            tuple((line, sort, self._masked(text)[:100]) for line, sort, text in found),
            *self._terms(path, content, parsed.definitions, kind),
            problem,
        )

    def definitions(self, path: str) -> list[Found]:
        """Those of the file as it is now, without touching the index."""
        suffix, kind, content = splitext(path)[1].lower(), self.kind(path), self._load(path)
        if kind == Kind.OPAQUE or not content or kinds.by_content(kind, content, True) == Kind.OPAQUE:
            return []
        return self._parse(suffix, content, kind)[0].definitions

    def _load(self, path: str) -> bytes | None:
        """None for what is not a plain file of the project's own: a link could lead to any file of the user's."""
        whole = f"{self.root}/{path}"
        try:
            status = os.lstat(whole)
            if not stat.S_ISREG(status.st_mode) or status.st_size > kinds.LARGEST or self._is_linked(whole):
                return None
            with open(whole, "rb", buffering=0) as file:
                content = file.readall()
        except OSError:
            return None
        if content.startswith((b"\xff\xfe", b"\xfe\xff")):
            return content.decode("utf-16", "replace").encode()
        return content.removeprefix(b"\xef\xbb\xbf")

    def _is_linked(self, whole: str) -> bool:
        """Whether its folder is reached through a link. Files come folder by folder, so the last answer is kept."""
        folder = whole.rpartition("/")[0]
        identity = folder, os.stat(folder).st_ino
        if identity != self._plain_folder and os.path.realpath(folder) != (folder or "/"):
            return True
        self._plain_folder = identity
        return False

    def _parse(self, suffix: str, content: bytes, kind: Kind) -> tuple[Parsed, str]:
        if language := self.languages.get(suffix):
            if suffix not in self._grammars:
                try:
                    self._grammars[suffix] = Grammar(language["grammar"], language["query"])
                except Exception as error:  # a plugin's grammar or query may be wrong in any way
                    self._grammars[suffix] = f"{language['name']} is scanned by line, not parsed: {error}"
            grammar = self._grammars[suffix]
            if isinstance(grammar, str):
                return scan_code(content), grammar
            parsed = grammar.parse(content)
            return with_statements(parsed, content) if suffix == ".sql" else parsed, ""
        if suffix in kinds.PROSE:
            return scan_prose(content), ""
        return scan_code(content) if suffix in kinds.OTHER_CODE or kind == Kind.SOURCE else Parsed([], {}), ""

    def _masked(self, text: str) -> str:
        for secret in self._secrets:
            # The start is enough to know it by, in a signature that was cut short.
            if (at := text.find(secret[:16])) >= 0:
                text = text[:at] + self._mask + text[at + len(secret) :].replace(secret, self._mask)
        return text

    def _terms(
        self, path: str, content: bytes, definitions: list[Found], kind: Kind
    ) -> tuple[tuple[int, int, int], bytes, bytes, bytes, bytes, bytes]:
        if len(self._vocabulary) > _MOST_WORDS:
            self._vocabulary = Vocabulary()
        vocabulary = self._vocabulary
        in_path = vocabulary.of(splitext(path)[0].encode())
        in_names = vocabulary.of(" ".join([found.name for found in definitions]).encode())
        if kind == Kind.SOURCE:
            counts, chunks, chunk_terms = self._by_chunk(content, definitions, in_path)
            telling = vocabulary.telling(content)
            pairs = array("I", sorted(set(map(xor, telling, telling[1:])))).tobytes()
        else:  # most of a project, and seldom on the map, so it is only counted as a whole
            counts, chunks, chunk_terms, pairs = vocabulary.counted(content), b"", b"", b""
        lengths = sum(counts.values()), len(in_path), len(in_names)
        marked = [*map(IN_PATH.__or__, in_path), *map(IN_NAME.__or__, in_names)]
        if kind == Kind.SOURCE:
            marked += {TOP_LEVEL | vocabulary.whole(found.name.encode()) for found in definitions if not found.owner}
            for double, single in set(_MESSAGE.findall(content)):
                marked += runs(double or single)
        counts |= Counter(marked)
        often = list(counts.values())
        often = [n if n < 255 else 255 for n in often] if max(often, default=0) > 255 else often
        return lengths, chunks, chunk_terms, pairs, array("Q", list(counts)).tobytes(), bytes(often)

    def _by_chunk(
        self, content: bytes, definitions: list[Found], in_path: list[int]
    ) -> tuple[dict[int, int], bytes, bytes]:
        terms_of, in_body = self._vocabulary.of, list[int]()
        chunks, chunk_terms = array("I"), []
        for number, (found, text) in enumerate(_chunks(content, definitions)):
            own = terms_of(text)
            in_body += own
            own += in_path + 2 * terms_of(f"{found.owner} {found.name}".encode()) if found else in_path
            chunks.extend((found.line if found else 0, len(own)))
            place = number << 8
            chunk_terms += [term << 32 | place | (n if n < 255 else 255) for term, n in Counter(own).items()]
        chunk_terms.sort()
        return dict(Counter(in_body)), chunks.tobytes(), array("Q", chunk_terms).tobytes()


def _chunks(content: bytes, definitions: list[Found]) -> Iterator[tuple[Found | None, bytes]]:
    """The file, cut at its definitions."""
    cuts: dict[int, Found | None] = {0: None}
    for found in definitions:
        if not found.local and (found.kind not in ("constant", "macro", "prototype") or found.end_line > found.line):
            start = content.rfind(b"\n", 0, found.start) + 1
            while start:
                above = content.rfind(b"\n", 0, start - 1) + 1
                if above in cuts or not content[above:start].lstrip().startswith(_PREAMBLE):
                    break
                start = above
            cuts[start] = cuts.get(start) or found
    for start, end in pairwise([*sorted(cuts), len(content)]):
        owner = cuts[start]
        while end - start > _LONG_CHUNK:
            middle = content.find(b"\n", start + _PIECE, end) + 1 or end
            yield owner, content[start:middle]
            start = middle
        if end > start:
            yield owner, content[start:end]
