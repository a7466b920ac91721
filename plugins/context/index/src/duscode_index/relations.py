"""What depends on what: importers, covering tests, and the risk of a change."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from posixpath import basename, commonpath, dirname, splitext
from typing import NamedTuple

from duscode_index.store import Kind, Store
from duscode_index.terms import Vocabulary, words

_MOST_READ = 2000  # files, for one answer


class Impact(NamedTuple):
    direct: list[str]
    indirect: list[str]
    tests: list[str]
    entries: list[str]

    @property
    def risk(self) -> tuple[str, str]:
        """The level, and why."""
        direct, reach = len(self.direct), len(self.direct) + len(self.indirect)
        if direct >= 10 or reach >= 50:
            return "high", "much depends on it"
        if not self.tests and (direct >= 3 or (direct and self.entries)):
            return "high", "others depend on it, and no test covers it"
        if direct >= 3 or reach >= 10:
            return "medium", "several files depend on it"
        if not self.tests and (direct or self.entries):
            return "medium", "no test covers it"
        return "low", "little depends on it"

    def line(self) -> str:
        counts = f"{counted(len(self.direct), 'dependent')}, {counted(len(self.tests), 'covering test file')}"
        return f"{counts}; {self.risk[0]} risk"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


class Relations:
    def __init__(self, store: Store, root: str) -> None:
        self._store, self._root = store, root

    def kind(self, path: str) -> int:
        return int(self._store.one("SELECT kind FROM files WHERE path = ?", path) or 0)

    def imports(self, path: str) -> list[str]:
        query = (
            "SELECT target FROM edges JOIN files t ON t.path = target JOIN files s ON s.id = source WHERE s.path = ?"
        )
        return self._store.column(query, path)

    def importers(self, path: str) -> list[str]:
        return self._store.column("SELECT path FROM edges JOIN files ON id = source WHERE target = ?", path)

    def dependents(self, path: str) -> list[str]:
        """Its importers, and the files that use its names where a language needs no import for that."""
        return sorted({*self.importers(path), *self._neighbours_using(path)})

    def _neighbours_using(self, path: str) -> list[str]:
        store = self._store
        file = store.execute("SELECT id, language, package FROM files WHERE path = ?", (path,)).fetchone()
        if not file or (visible := store.fact("visible", {}).get(file[1], "file")) == "file":
            return []
        id, language, package = file
        query = "SELECT DISTINCT name FROM definitions WHERE file = ? AND kind != 'module' AND (owner = '' OR ?"
        query += " OR kind = 'class') AND name NOT IN ('main', 'init', '_')"
        names = store.column(query, id, language == "Go")  # where methods are spread over a package's files
        seeing = """SELECT path FROM files WHERE language = :language AND (:all OR package IS :package
            OR instr(imports, '"' || :package || '"') OR substr(package, 1, length(:package) + 1) = :package || '.')"""
        able = set(store.column(seeing, language=language, all=visible == "project", package=package))
        candidates = sorted(able.intersection(self.holding(names)) - {path})
        pattern = word_pattern(names)
        return [other for other, text in self.texts(candidates) if pattern.search(text)]

    def holding(self, names: Iterable[str]) -> list[str]:
        """The files in which one of the names may stand, source first."""
        vocabulary, ids = Vocabulary(), set[int]()
        for name in names:
            terms = [vocabulary[word][-1] for word in words(name.encode(errors="replace")) if vocabulary[word]]
            if not terms:  # one letter is not indexed
                return self._store.column(
                    "SELECT path FROM files WHERE language != '' AND kind < 7 ORDER BY kind, path"
                )
            ids |= set.intersection(*({entry >> 8 for entry in self._store.postings(term)} for term in terms))
        query = "SELECT path FROM files WHERE id IN (SELECT value FROM json_each(?)) ORDER BY kind, path"
        return self._store.column(query, str(list(ids)))

    def texts(self, paths: list[str]) -> Iterator[tuple[str, str]]:
        for path in paths[:_MOST_READ]:
            with suppress(OSError), open(f"{self._root}/{path}", encoding="utf-8-sig", errors="replace") as file:
                yield path, file.read(2**20)

    def covering_tests(self, path: str, dependents: list[str] | None = None) -> list[str]:
        """Closest first: tests named after it, those that import it, and failing these, those of its dependents."""
        if self.kind(path) == Kind.TEST and _is_run(path):
            return [path]
        dependents = self.dependents(path) if dependents is None else dependents
        stem = splitext(basename(path))[0]
        direct = sorted(self._tests_among(dependents), key=lambda test: stem.lower() not in test.lower())
        found = list(dict.fromkeys(self._named_after(path, direct) + direct))
        return found or sorted({test for other in dependents for test in self._tests_among(self.importers(other))})

    def _tests_among(self, paths: list[str]) -> list[str]:
        return [path for path in paths if _is_run(path) and self.kind(path) == Kind.TEST]

    def _named_after(self, path: str, importing: list[str]) -> list[str]:
        stem, suffix = splitext(basename(path))
        forms = ("test_{}", "{}_test", "{}_spec", "{}.test", "{}.spec", "{}Test", "{}Tests", "{}Spec")
        suffixes = {suffix, suffix.rstrip("x"), f"{suffix}x"}
        query = f"SELECT path FROM files WHERE name = ? AND kind = {Kind.TEST}"
        tests = [t for form in forms for end in suffixes for t in self._store.column(query, form.format(stem) + end)]
        namesakes = self._store.column(f"SELECT path FROM files WHERE name = ? AND kind = {Kind.SOURCE}", stem + suffix)

        def closeness(test: str, source: str) -> tuple[int, int]:
            shared = set(dirname(test).split("/")) & set(dirname(source).split("/"))
            return len(shared), len(commonpath([test, source]))

        rivals = [other for other in namesakes if other != path]
        return [t for t in tests if t in importing or all(closeness(t, path) > closeness(t, other) for other in rivals)]

    def impact(self, paths: list[str], users: list[str] | None = None) -> Impact:
        """Of changing files, or with `users`, one definition in them."""
        dependents = {path: self.dependents(path) if users is None else users for path in paths}
        near = sorted({other for others in dependents.values() for other in others} - set(paths))
        direct = [path for path in near if self.kind(path) != Kind.TEST]
        reach = f"""WITH RECURSIVE reached(path) AS (SELECT value FROM json_each(?) UNION
            SELECT files.path FROM reached JOIN edges ON target = reached.path JOIN files ON id = source
            WHERE kind != {Kind.TEST}) SELECT path FROM reached"""
        indirect = [path for path in self._store.column(reach, json.dumps(direct)) if path not in paths]
        indirect = indirect[len(direct) :]
        tests = dict.fromkeys(test for path in paths for test in self.covering_tests(path, dependents[path]))
        query = """SELECT e.kind || ' ' || iif(text = '', path, text) FROM entries e JOIN files ON id = file
            WHERE path IN (SELECT value FROM json_each(?))"""
        return Impact(direct, indirect, list(tests), self._store.column(query, json.dumps(paths + direct)))


def _is_run(path: str) -> bool:
    """Whether a file among the tests is one, and not a helper or a fixture."""
    name = basename(path).lower()
    if name.endswith(".py"):
        return name.startswith("test") or name.endswith(("_test.py", "_tests.py"))
    return not re.search(
        r"(?i)(^|[/_.])(fixtures?|testdata|mocks?|helpers?|support|setup|utils?)([/_.])", path
    ) or bool(re.search(r"[._](test|spec)\.", name))


def word_pattern(names: Iterable[str]) -> re.Pattern[str]:
    return re.compile(rf"(?<![\w$])(?:{'|'.join(map(re.escape, names)) or '(?!)'})(?![\w$])")
