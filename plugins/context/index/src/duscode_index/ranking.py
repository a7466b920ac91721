"""Ranks files for a request in two rounds: all by their terms, then the best by their definitions and imports."""

from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Mapping
from heapq import nlargest
from itertools import islice
from math import exp, hypot, log, sqrt
from posixpath import splitext

from duscode_index.request import Request, Terms
from duscode_index.store import SHAPE, Kind, Store
from duscode_index.terms import IN_MESSAGE, IN_NAME, IN_PATH, TOP_LEVEL, words

Signal = Mapping[int, float]  # by file
#: Fitted on real issues; `docs/index.md` has the method. These choose the files for the second round,
FIRST_ROUND = {"body": 4.5, "path": 1.5, "names": 1.5, "defines": 1.2, "named": 2.0, "frames": 1.5, "message": 1.0}
#: these order them,
WEIGHTS = {
    "body": 0.8, "path": 1.2, "names": 1.0, "defines": 1.0, "named": 1.8, "frames": 0.9, "message": 1.4,
    "chunk": 1.5, "chunk_title": 1.3, "four_chunks": 1.2, "pairs": 1.2, "name_in_title": 0.6,
    "tested": 1.0, "imported_by_best": 0.8,
}  # fmt: skip
#: and these allow for the leaders being wrong.
SECOND_THOUGHTS = {"imported_by_leaders": 1.3, "unexplained": 0.6}
PENALTIES: dict[int, float] = {
    Kind.ABSENT: 99, Kind.SOURCE: 0, Kind.TEST: 6, Kind.DOC: 6, Kind.EXAMPLE: 5, Kind.CONFIG: 3.5, Kind.BUILT: 7,
    Kind.OPAQUE: 5, Kind.SECRET: 99,
}  # fmt: skip
_CANDIDATES, _OTHERS = 50, 10  # source files, and files of other kinds
_AHEAD = 5  # how many tests or documents come first, when the request is about them
_USUAL_CHUNK = 150  # terms
_MOST_TERMS = 80
_PUNCTUATION = "`'\"()[]:,.?"
_BUILD_FOLDERS = ("lib", "es", "es5", "es6", "esm", "cjs")


class Hit:
    def __init__(self, id: int, path: str, score: float, lines: list[int]) -> None:
        self.id, self.path, self.score = id, path, score
        self.lines = lines  # of its definitions that match, best first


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
        self._chunks: dict[int, _Chunks] = {}
        self._lines: dict[int, list[int]] = {}
        self.paths: dict[int, str] = {}  # of the candidates
        self.signals: dict[str, Signal] = {}

    def hits(self) -> list[Hit]:
        signals = self.signals
        signals["frames"], signals["named"], asked_for = self._named_files()
        signals["message"] = self._messages()
        if not (signals["frames"] or signals["named"] or signals["message"] or self._is_about_code()):
            return []
        terms = self._terms()
        signals["body"] = self._whole_files(dict(islice(terms.items(), _MOST_TERMS // 2)), 0, 0.3)
        signals["path"] = self._whole_files(terms, IN_PATH, 0.5)
        signals["names"] = self._whole_files(terms, IN_NAME, 0.3)
        signals["defines"] = self._defining(terms)
        sources = self._choose(asked_for)
        importers = self._importers()
        signals["imported_by_best"] = {
            file: log(1 + len(found.intersection(sources[:30]))) / 3 for file, found in importers.items()
        }
        signals |= self._by_chunk(terms) | {"name_in_title": self._named_in_title()}
        scores = self._summed(WEIGHTS, self.paths)
        for file, path in self.paths.items():
            scores[file] -= self._penalty(file) + self._as_copy(path)
        signals |= self._beside_leaders(scores, terms, importers)
        for file, value in self._summed(SECOND_THOUGHTS, self.paths).items():
            scores[file] += value
        return self._ordered(scores, asked_for)

    def _choose(self, asked_for: set[int]) -> list[int]:
        """Picks the candidates, and returns the source files among them, best first."""
        rough = self._summed(FIRST_ROUND)
        by_kind: defaultdict[int, list[int]] = defaultdict(list)
        for file in sorted(rough, key=rough.__getitem__, reverse=True):
            by_kind[self._kinds[file]].append(file)
        self.signals["tested"] = self._imported_by_tests(by_kind[Kind.TEST][:10])
        for file, value in self.signals["tested"].items():
            rough[file] += value
        sources = nlargest(_CANDIDATES, (f for f in rough if self._kinds[f] == Kind.SOURCE), key=rough.__getitem__)
        others = [file for kind, files in by_kind.items() if kind != Kind.SOURCE for file in files[:_OTHERS]]
        others = nlargest(_OTHERS, others, key=lambda file: rough[file] - self._penalty(file))
        wanted = [file for kind in self._wanted for file in by_kind[kind][: 2 * _OTHERS]]
        self.paths = self._paths_of({*sources, *others, *wanted, *asked_for})
        return sources

    def _ordered(self, scores: Signal, asked_for: set[int]) -> list[Hit]:
        order = sorted(self.paths, key=lambda file: (-scores[file], self.paths[file]))
        best = scores[order[0]] if order else 0
        ahead = [file for file in order if self._kinds[file] in self._wanted]
        # A word such as "template" or "json" is as often about code, so there the file's name must be said too.
        ahead = [f for f in ahead if self._kinds[f] != Kind.CONFIG or self.signals["name_in_title"][f]][:_AHEAD]
        ahead = [file for file in ahead if scores[file] >= max(scores[ahead[0]] * 0.7, best * 0.3)]
        first = sorted(asked_for, key=order.index) + ahead
        self._lines |= {file: self._lines_by_name(file) for file in first if file not in self._chunks}
        order = list(dict.fromkeys(first + order))
        return [Hit(file, self.paths[file], scores[file], self._lines.get(file, [])) for file in order]

    def _as_copy(self, path: str) -> float:
        """The penalty for what a build made of another file, or for what only declares types."""
        stem, (top, _, rest) = splitext(path)[0].removesuffix(".d"), path.partition("/")
        if not path.endswith((".js", ".mjs", ".cjs", ".d.ts", ".pyi")):
            return 0
        inner = stem[len(top) + 1 :] if rest and top in _BUILD_FOLDERS else stem
        originals = [f"src/{inner}.{end}" for end in ("js", "jsx", "ts", "tsx")]
        originals += [f"{stem}.{end}" for end in ("ts", "tsx")]
        declares = path.endswith((".d.ts", ".pyi"))
        originals += [f"{stem}.js", f"{stem}.py"] * declares
        query = f"SELECT 1 FROM files WHERE path IN ({', '.join('?' * len(originals))})"
        return 4 if self._store.one(query, *originals) else 2 * declares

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

    def _terms(self) -> Terms:
        """The most telling of those that the project has, best first, weighed by their rarity too, to a length of 1."""
        terms = {
            term: weight * self._rarity(term) ** 0.85 * (0.85 if self._postings(IN_NAME | term) else 1)
            for term, weight in self._request.terms.items()
            if self._postings(term) or self._postings(IN_PATH | term) or self._postings(TOP_LEVEL | term)
        }
        kept = nlargest(_MOST_TERMS, terms, key=terms.__getitem__)
        length = hypot(*map(terms.__getitem__, kept))
        return {term: terms[term] / length for term in kept}

    def _scaled(self, scores: Signal) -> Signal:
        """As a share of the best among the kinds that are looked for."""
        kinds, wanted = self._kinds, {Kind.SOURCE, *self._wanted}
        best = max((score for file, score in scores.items() if kinds[file] in wanted), default=0)
        best = best or max(scores.values(), default=0) or 1
        return {file: score / best if score < 1.5 * best else 1.5 for file, score in scores.items()}

    def _whole_files(self, terms: Terms, field: int, b: float) -> Signal:
        """BM25."""
        lengths = self._lengths[field]
        usual = sum(lengths) / max(1, len(lengths) - lengths.count(0)) or 1
        floor, slope = 1.2 * (1 - b), 1.2 * b / usual
        scores: defaultdict[int, float] = defaultdict(float)
        for term, weight in terms.items():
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

    def _defining(self, terms: Terms) -> Signal:
        """The files that define one of its names at their top level, be it written as one word or as two."""
        shares: defaultdict[int, float] = defaultdict(float)
        for term, weight in terms.items():
            for entry in self._postings(TOP_LEVEL | term):
                shares[entry >> 8] += weight
        return shares

    def _messages(self) -> Signal:
        shared: defaultdict[int, float] = defaultdict(float)
        query = "SELECT files FROM postings WHERE term IN (SELECT value FROM json_each(?)) AND length(files) <= 20"
        for blob in self._store.column(query, str([IN_MESSAGE | run for run in self._request.runs()])):
            for entry in (entries := array("I", blob)):
                shared[entry >> 8] += 1 / len(entries)
        return {file: log(1 + count) / 2 for file, count in shared.items()}

    def _by_chunk(self, terms: Terms) -> dict[str, Signal]:
        """BM25 again, for each candidate's best definitions."""
        title = {term: weight for term, weight in terms.items() if term in self._request.in_title}
        best: list[dict[int, float]] = [{}, {}, {}]
        for file in self.paths:
            if self._kinds[file] == Kind.SOURCE:
                chunks = self._chunks[file] = _Chunks(self._store, file, terms)
                scores = chunks.scores(terms)
                of_title = scores if len(title) == len(terms) else chunks.scores(title)
                order = nlargest(12, scores, key=scores.__getitem__)
                best[0][file] = scores[order[0]] if order else 0
                best[1][file] = max(of_title.values(), default=0)
                best[2][file] = sum(map(scores.__getitem__, order[:4]))
                self._lines[file] = list(dict.fromkeys(filter(None, map(chunks.lines.__getitem__, order))))
        names = ("chunk", "chunk_title", "four_chunks")
        signals = dict(zip(names, map(self._scaled, best), strict=True), pairs=self._sharing_pairs(terms))
        # Of other kinds of file, only the whole is known.
        others = {file: self.signals["body"].get(file, 0) for file in self.paths if file not in self._chunks}
        return {name: {**signal, **others} for name, signal in signals.items()}

    def _sharing_pairs(self, terms: Terms) -> Signal:
        """The files in which the same words stand side by side."""
        pairs = {a ^ b: terms[a] + terms[b] for a, b in self._request.pairs() if a != b and a in terms and b in terms}
        scores: defaultdict[int, float] = defaultdict(float)
        for pair in nlargest(_MOST_TERMS, pairs, key=pairs.__getitem__):
            files = [file for file, chunks in self._chunks.items() if chunks.has_pair(pair)]
            for file in files:
                scores[file] += pairs[pair] * log(1 + len(self._chunks) / len(files))
        best = max(scores.values(), default=0) + 0.7  # so that one weak pair does not count in full
        return {file: score / best for file, score in scores.items()}

    def _lines_by_name(self, file: int) -> list[int]:
        """For a test or a document, the definitions or headings that share the most with the request."""
        terms, vocabulary = self._request.terms, self._request.vocabulary
        named = self._store.execute("SELECT line, name FROM definitions WHERE file = ? LIMIT 500", (file,))
        fit = {
            line: sum(terms[term] * self._rarity(term) for term in set(vocabulary.of(name.encode())) if term in terms)
            for line, name in named
        }
        return [line for line in nlargest(5, fit, key=fit.__getitem__) if fit[line]]

    def _beside_leaders(self, scores: Signal, terms: Terms, importers: dict[int, set[int]]) -> dict[str, Signal]:
        """If not in the leading files, a fault is in what they import, or where the words that they lack lead."""
        leaders = nlargest(8, self._chunks, key=scores.__getitem__)
        odds = {file: exp(scores[file] - scores[leaders[0]]) for file in leaders}
        odds = {file: value / sum(odds.values()) for file, value in odds.items()}
        imported = {
            file: sum(odds[leader] for leader in found.intersection(odds)) / sqrt(1 + len(found & self._chunks.keys()))
            for file, found in importers.items()
        }
        left = dict.fromkeys(terms, 1.0)
        for leader in leaders:
            for term, places in self._chunks[leader].places.items():
                left[term] -= odds[leader] * max(places.values())
        left = {term: terms[term] * share**2 for term, share in left.items()}
        unexplained = {file: max(chunks.scores(left).values(), default=0) for file, chunks in self._chunks.items()}
        return {"imported_by_leaders": imported, "unexplained": self._scaled(unexplained)}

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

    def _named_in_title(self) -> Signal:
        """The files whose whole name stands in the first line, as that of a rule, a command or a language may."""
        title = self._request.title.lower()
        said = [word.replace(b"_", b"") for word in words(title)[:40]]
        phrases = {b"".join(said[at : at + count]) for at in range(len(said)) for count in range(1, 7)}
        dashed = tuple(f"-{word.strip(_PUNCTUATION)}" for word in title.decode().split() if "-" in word.strip("-`"))
        found = {}
        for file, path in self.paths.items():
            folder, name = ["", *splitext(path)[0].lower().split("/")][-2:]
            name = folder if name in ("__init__", "index") and file in self._chunks else name
            in_words = b"".join(words(name.encode())).replace(b"_", b"") in phrases
            found[file] = 3 if f"-{name}".endswith(dashed) else int(in_words)  # dashes are no coincidence
        return found

    def _imported_by_tests(self, tests: list[int]) -> Signal:
        """Tests use the words of those who report faults, and point at the code by their imports."""
        imported = defaultdict[int, float](float)
        query = """SELECT id, (SELECT count(*) FROM edges WHERE target = path)
            FROM edges JOIN files ON path = target WHERE source = ?"""
        for place, test in enumerate(tests, 1):
            for file, importers in self._store.execute(query, (test,)):
                imported[file] += 1 / place / sqrt(importers)
        return imported

    def _importers(self) -> dict[int, set[int]]:
        """Of each candidate, among the candidates."""
        files, found = {path: file for file, path in self.paths.items()}, {file: set[int]() for file in self.paths}
        query = "SELECT source, target FROM edges WHERE source IN (SELECT value FROM json_each(?))"
        for source, target in self._store.execute(query, (str(list(self.paths)),)):
            if target in files:
                found[files[target]].add(source)
        return found


class _Chunks:
    """Where the terms stand in a source file, which is cut at its definitions."""

    def __init__(self, store: Store, file: int, terms: Terms) -> None:
        row = store.execute("SELECT chunks, chunk_terms, pairs FROM contents WHERE file = ?", (file,)).fetchone()
        chunks, entries = memoryview(row[0]).cast("I"), memoryview(row[1]).cast("Q")
        damping = [1.2 * (0.65 + 0.35 * length / _USUAL_CHUNK) for length in chunks[1::2]]
        self.lines, self._pairs = chunks[::2], memoryview(row[2]).cast("I")
        self.places: dict[int, dict[int, float]] = {}  # for each term, its worth in each chunk
        for term in terms:
            start = bisect_left(entries, term << 32)
            if start < len(entries) and entries[start] >> 32 == term:
                self.places[term] = {
                    (chunk := entry >> 8 & 0xFFFFFF): (entry & 255) / ((entry & 255) + damping[chunk])
                    for entry in entries[start : bisect_left(entries, term + 1 << 32, start)]
                }

    def has_pair(self, pair: int) -> bool:
        return (at := bisect_left(self._pairs, pair)) < len(self._pairs) and self._pairs[at] == pair

    def scores(self, terms: Terms) -> Mapping[int, float]:
        scores: defaultdict[int, float] = defaultdict(float)
        for term, places in self.places.items():
            if weight := terms.get(term):
                for chunk, worth in places.items():
                    scores[chunk] += weight * worth
        return scores
