"""Ranks files for a request in two rounds: all by their terms, then the best by their definitions and imports."""

from array import array
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from heapq import nlargest
from math import log, sqrt
from posixpath import dirname, splitext
from typing import NamedTuple

from duscode_index.request import Request, Terms
from duscode_index.store import SHAPE, Kind, Store
from duscode_index.terms import IN_MESSAGE, IN_NAME, IN_PATH

Signal = Mapping[int, float]  # by file
#: Fitted on real issues; `docs/index.md` has the method. These choose the files for the second round,
FIRST_ROUND = {"body": 2.0, "title": 2.5, "path": 1.5, "names": 1.5, "named": 2.0, "frames": 1.5, "message": 1.0}
#: and these order them.
WEIGHTS = {
    "body": 1.0, "path": 1.2, "names": 1.0, "defines": 1.0, "named": 2.0, "frames": 1.3, "message": 1.4,
    "chunk": 1.7, "chunk_title": 2.2, "chunk_prose": 0.8, "chunk_joined": 0.8, "three_chunks": 1.1,
    "tested": 1.1, "test_paths": 0.4, "importers": 0.2, "imported_by_best": 0.7, "neighbours": 0.5,
}  # fmt: skip
PENALTIES: dict[int, float] = {
    Kind.ABSENT: 99, Kind.SOURCE: 0, Kind.TEST: 6, Kind.DOC: 6, Kind.EXAMPLE: 5, Kind.CONFIG: 3, Kind.BUILT: 7,
    Kind.OPAQUE: 5, Kind.SECRET: 99,
}  # fmt: skip
_CANDIDATES, _OTHERS = 50, 10  # source files, and files of other kinds
_AHEAD = 5  # how many tests or documents come first, when the request is about them
_USUAL_CHUNK = 150  # terms


class Hit(NamedTuple):
    id: int
    path: str
    score: float
    lines: list[int]  # of its definitions that match, best first


def rank(store: Store, request: str) -> list[Hit]:
    """Empty when the request is about nothing in the code."""
    return Search(store, Request(request)).hits()


class Search:
    def __init__(self, store: Store, request: Request) -> None:
        self._store, self._request = store, request
        shapes = array("I", store.fact("shapes", b""))
        self._kinds = shapes[::SHAPE]
        self._lengths = {field: shapes[at::SHAPE] for at, field in enumerate((0, IN_PATH, IN_NAME), 1)}
        self._count = max(1, len(self._kinds) - self._lengths[0].count(0))
        self._wanted = request.wanted
        self._known: dict[int, array[int]] = {}
        self._lines: dict[int, list[int]] = {}
        self.paths: dict[int, str] = {}  # of the candidates
        self.signals: dict[str, Signal] = {}

    def hits(self) -> list[Hit]:
        request, signals = self._request, self.signals
        signals["frames"], signals["named"], asked_for = self._named_files()
        signals["message"] = self._messages()
        if not (signals["frames"] or signals["named"] or signals["message"] or self._is_about_code()):
            return []
        signals["body"] = self._whole_files(request.early, 0, 1.2, 0.3)
        signals["title"] = self._whole_files(request.title, 0, 1.5, 0.75)
        signals["path"] = self._whole_files(request.prose, IN_PATH, 1.2, 0.5)
        signals["names"] = self._whole_files(request.early, IN_NAME, 1.2, 0.5)
        signals["defines"] = self._defining()
        rough = self._summed(FIRST_ROUND)
        by_kind: defaultdict[int, list[int]] = defaultdict(list)
        for file in sorted(rough, key=rough.__getitem__, reverse=True):
            by_kind[self._kinds[file]].append(file)
        signals["tested"], signals["test_paths"] = self._led_to_by(by_kind[Kind.TEST][:10])
        for file, value in signals["tested"].items():
            rough[file] += value
        sources = nlargest(_CANDIDATES, (f for f in rough if self._kinds[f] == Kind.SOURCE), key=rough.__getitem__)
        others = [file for kind, files in by_kind.items() if kind != Kind.SOURCE for file in files[:_OTHERS]]
        others = nlargest(_OTHERS, others, key=lambda file: rough[file] - self._penalty(file))
        wanted = [file for kind in self._wanted for file in by_kind[kind][: 2 * _OTHERS]]
        self.paths = self._paths_of({*sources, *others, *wanted, *asked_for})
        signals |= self._chunks() | self._company(sources[:30])
        return self._ordered(asked_for)

    def _ordered(self, asked_for: set[int]) -> list[Hit]:
        scores = self._summed(WEIGHTS, self.paths)
        for file, path in self.paths.items():
            scores[file] -= self._penalty(file) + 2 * path.endswith((".d.ts", ".pyi")) + 4 * self._is_compiled(path)
        order = sorted(self.paths, key=lambda file: (-scores[file], self.paths[file]))
        best = scores[order[0]] if order else 0
        ahead = [f for f in order if self._kinds[f] in self._wanted and self._kinds[f] != Kind.CONFIG][:_AHEAD]
        ahead = [file for file in ahead if scores[file] >= max(scores[ahead[0]] * 0.7, best * 0.3)]
        first = sorted(asked_for, key=order.index) + ahead
        order = list(dict.fromkeys(first + order))
        return [Hit(file, self.paths[file], scores[file], self._lines.get(file, [])) for file in order]

    def _is_compiled(self, path: str) -> bool:
        """Whether it is what a JavaScript build made of a file in `src`."""
        top, _, rest = path.partition("/")
        if top not in ("lib", "es", "esm", "cjs"):
            return False
        stem = f"src/{splitext(rest)[0]}"
        return bool(self._store.one("SELECT 1 FROM files WHERE path BETWEEN ? AND ?", f"{stem}.j", f"{stem}.u"))

    def _penalty(self, file: int) -> float:
        return 0 if self._kinds[file] in self._wanted else PENALTIES[self._kinds[file]]

    def _summed(self, weights: dict[str, float], only: Iterable[int] | None = None) -> defaultdict[int, float]:
        total: defaultdict[int, float] = defaultdict(float)
        for name, weight in weights.items():
            signal = self.signals[name]
            for file in signal if only is None else only:
                total[file] += weight * signal.get(file, 0)
        return total

    def _paths_of(self, files: Iterable[int]) -> dict[int, str]:
        query = f"SELECT id, path FROM files WHERE id IN (SELECT value FROM json_each(?)) AND kind != {Kind.SECRET}"
        return dict(self._store.execute(query, (str(list(files)),)))

    # Terms

    def _postings(self, term: int) -> "array[int]":
        if term not in self._known:
            self._known[term] = self._store.postings(term)
        return self._known[term]

    def _rarity(self, term: int) -> float:
        found = len(self._postings(term))
        return log(1 + (max(self._count - found, 0) + 0.5) / (found + 0.5))

    def _scaled(self, scores: Signal) -> Signal:
        """As a share of the best among the kinds that are looked for."""
        kinds, wanted = self._kinds, {Kind.SOURCE, *self._wanted}
        best = max((score for file, score in scores.items() if kinds[file] in wanted), default=0)
        best = best or max(scores.values(), default=0) or 1
        return {file: score / best if score < 1.5 * best else 1.5 for file, score in scores.items()}

    def _whole_files(self, terms: Terms, field: int, k1: float, b: float) -> Signal:
        """BM25."""
        lengths = self._lengths[field]
        usual = sum(lengths) / max(1, len(lengths) - lengths.count(0)) or 1
        floor, slope = k1 * (1 - b), k1 * b / usual
        scores: defaultdict[int, float] = defaultdict(float)
        for term, weight in terms.items():
            weight *= self._rarity(field | term)
            for entry in self._postings(field | term):
                file, count = entry >> 8, entry & 255
                scores[file] += weight * count / (count + floor + slope * lengths[file])
        return self._scaled(scores)

    def _is_about_code(self) -> bool:
        """Whether its words name a file or an identifier, or enough of them stand together in one file."""
        key_words, kinds, wanted = self._request.key_words(), self._kinds, {Kind.SOURCE, *self._wanted}
        for terms in key_words:
            if len(terms) > 2 and self._postings(terms[-1]):
                return True
            if any(kinds[entry >> 8] in wanted for entry in self._postings(IN_PATH | terms[-1])):
                return True
        shares, whole = defaultdict[int, float](float), 0.0
        for term in [terms[0] for terms in key_words[:12]]:
            whole += (rarity := self._rarity(term))
            for entry in (*self._postings(term), *self._postings(IN_NAME | term)):  # so a name counts twice
                shares[entry >> 8] += rarity
        worth = {Kind.DOC: 0.5, Kind.EXAMPLE: 0.5, Kind.TEST: 0.4, Kind.CONFIG: 0.7} | dict.fromkeys(wanted, 1.0)
        best = max((share * worth.get(Kind(kinds[file]), 0) for file, share in shares.items()), default=0)
        # The more files there are, the more words meet by chance.
        return best > whole * min(0.9, self._count**0.25 / 10) * (1 if self._request.short else 0.5)

    def _defining(self) -> Signal:
        """The files that define a compound name of the first line, be it written as one word or as two."""
        shares: defaultdict[int, float] = defaultdict(float)
        for term in self._request.compounds():
            for entry in (entries := self._postings(IN_NAME | term)):
                shares[entry >> 8] += 1 / len(entries)
        return {file: log(1 + share) for file, share in shares.items()}

    def _messages(self) -> Signal:
        shared: defaultdict[int, float] = defaultdict(float)
        query = "SELECT files FROM postings WHERE term IN (SELECT value FROM json_each(?)) AND length(files) <= 20"
        for blob in self._store.column(query, str([IN_MESSAGE | run for run in self._request.runs()])):
            for entry in (entries := array("I", blob)):
                shared[entry >> 8] += 1 / len(entries)
        return {file: log(1 + count) / 2 for file, count in shared.items()}

    def _chunks(self) -> dict[str, Signal]:
        """BM25 again, for each candidate's best definitions."""
        request = self._request
        views = (request.whole, request.title, request.prose, request.joined(), request.early)
        weights = {
            term: [(at, view[term] * (1 + self._rarity(term))) for at, view in enumerate(views) if term in view]
            for term in set[int]().union(*views)
            if self._postings(term)
        }
        best: list[dict[int, float]] = [{} for _ in views]
        for file in (file for file in self.paths if self._kinds[file] == Kind.SOURCE):
            row = self._store.execute("SELECT chunks, chunk_terms FROM contents WHERE file = ?", (file,)).fetchone()
            chunks, entries = memoryview(row[0]).cast("I"), memoryview(row[1]).cast("Q")
            damping = [1.2 * (0.4 + 0.6 * length / _USUAL_CHUNK) for length in chunks[1::2]]
            scores = [[0.0] * len(damping) for _ in views]
            for term, weighted in weights.items():
                start = bisect_left(entries, term << 32)
                if start < len(entries) and entries[start] >> 32 == term:
                    for entry in entries[start : bisect_left(entries, term + 1 << 32, start)]:
                        chunk, count = entry >> 8 & 0xFFFFFF, entry & 255
                        share = count / (count + damping[chunk])
                        for at, weight in weighted:
                            scores[at][chunk] += weight * share
            for at in range(len(views) - 1):
                best[at][file] = max(scores[at], default=0)
            best[-1][file] = sum(nlargest(3, scores[-1]))
            fit = [early + title for early, title in zip(scores[-1], scores[1], strict=True)]
            order = nlargest(12, range(len(fit)), key=fit.__getitem__)
            self._lines[file] = list(dict.fromkeys(chunks[2 * at] for at in order if fit[at] and chunks[2 * at]))
        names = ("chunk", "chunk_title", "chunk_prose", "chunk_joined", "three_chunks")
        others = [file for file in self.paths if self._kinds[file] != Kind.SOURCE]  # which count as one chunk
        whole = {file: (self.signals["body"].get(file, 0) + self.signals["title"].get(file, 0)) / 2 for file in others}
        return {name: {**self._scaled(scores), **whole} for name, scores in zip(names, best, strict=True)}

    # Paths and imports

    def _meant_by(self, written: str) -> tuple[list[int], int]:
        """The files whose paths end most like `written`, and in how many parts they agree."""
        parts, agreeing = written.split("/")[::-1], {}
        for id, path in self._store.execute("SELECT id, path FROM files WHERE name = ?", (parts[0],)):
            same = [ours == theirs for ours, theirs in zip(path.split("/")[::-1], parts, strict=False)]
            agreeing[id] = [*same, False].index(False)
        most = max(agreeing.values(), default=0)
        return [id for id, count in agreeing.items() if count == most and self._kinds[id] != Kind.SECRET], most

    def _named_files(self) -> tuple[Signal, Signal, set[int]]:
        """Those in a traceback, those named otherwise, and those that a short request names beyond doubt."""
        frames, in_frames = self._request.frames(), dict[int, float]()
        for written in dict.fromkeys(frames):
            files, parts = self._meant_by(written)
            files = [file for file in files if self._kinds[file] == Kind.SOURCE]
            if len(files) == 1 and (parts > 1 or "/" not in written or self._at_root(files[0], written)):
                in_frames.setdefault(files[0], 1 / (len(in_frames) + 1))
        in_frames = {file: value + 1 / sqrt(len(in_frames)) for file, value in in_frames.items()}
        named, asked_for = defaultdict[int, float](float), set[int]()
        for written in self._request.paths():
            if not any(frame.endswith(written) for frame in frames):
                files, parts = self._meant_by(written.lstrip("@").removeprefix("./"))
                for file in files:
                    named[file] = max(named[file], (1 if parts > 1 else 0.3 if "/" in written else 0.6) / len(files))
                asked_for.update(files if len(files) == 1 and self._request.short else ())
        return in_frames, named, asked_for

    def _at_root(self, file: int, written: str) -> bool:
        return "/" not in self._paths_of([file])[file] and "/lib/" not in written

    def _led_to_by(self, tests: list[int]) -> tuple[Signal, Signal]:
        """Tests use the words of those who report faults, and point at the code by their imports and their names."""
        imported, path_terms = defaultdict[int, float](float), defaultdict[int, float](float)
        query = """SELECT id, (SELECT count(*) FROM edges WHERE target = path)
            FROM edges JOIN files ON path = target WHERE source = ?"""
        paths = self._paths_of(tests)
        for place, test in enumerate(tests, 1):
            for file, importers in self._store.execute(query, (test,)):
                imported[file] += 1 / place / sqrt(importers)
            for term in set(self._request.vocabulary.of(splitext(paths[test])[0].encode())):
                path_terms[term] += 1 / place
        telling = {term: weight for term, weight in path_terms.items() if self._rarity(IN_PATH | term) > 2}
        return imported, self._whole_files(telling, IN_PATH, 1.2, 0.5)

    def _company(self, best: list[int]) -> dict[str, Signal]:
        """A fault tends to lie where the matching files gather, or in what they import."""
        importers = {
            f: self._store.column("SELECT source FROM edges WHERE target = ?", p) for f, p in self.paths.items()
        }
        folders, leading = Counter(dirname(self.paths[file]) for file in best), set(best)
        sources = {file: sum(self._kinds[other] == Kind.SOURCE for other in found) for file, found in importers.items()}
        return {
            "importers": {file: log(1 + count) / 4 for file, count in sources.items()},
            "imported_by_best": {f: log(1 + len(leading.intersection(found))) / 3 for f, found in importers.items()},
            "neighbours": {file: log(1 + folders[dirname(path)]) / 3 for file, path in self.paths.items()},
        }
