"""Answers to the look-up tools, each checked against the files as they are now."""

import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from duscode.api import Session, ToolError, suggest
from duscode.contracts import Guards, References
from duscode_index.briefing import reread_notice
from duscode_index.keeper import Keeper
from duscode_index.relations import Relations, counted, word_pattern
from duscode_index.store import Kind, Store
from duscode_index.terms import IN_NAME, Vocabulary

PATIENCE = 10.0  # seconds that a look-up waits for the index
_MOST_DEFINITIONS, _MOST_USES, _MOST_PER_FILE, _MOST_LISTED = 25, 80, 8, 30
_COMMENT = re.compile(r"\s*(#[ \t!]|//|/\*|\* |-- )")
Answer = tuple[str, list[str]]  # the text, and the files that it rests on
Uses = dict[str, list[tuple[int, str]]]  # the lines of each file


class Symbol(NamedTuple):
    path: str
    line: int
    end_line: int
    name: str
    owner: str
    kind: str
    signature: str

    def __str__(self) -> str:
        span = f"{self.line}-{self.end_line}" if self.end_line > self.line else self.line
        return f"{self.path}:{span} {self.signature}" + f"  (in {self.owner})" * bool(self.owner)


class LookUps:
    def __init__(self, session: Session) -> None:
        self._session, self._keeper = session, Keeper.of(session)
        self._guards = session.service(Guards)

    async def _answer(self, question: Callable[[Store], Answer]) -> str:
        keeper = self._keeper

        def ask(store: Store) -> tuple[Answer, bool, bool]:
            try:
                answer = question(store)
            except ToolError:
                if last:
                    raise
                answer = "", []
            return answer, bool(answer[1]) and not keeper.stale(store, answer[1]), bool(store.fact("complete"))

        for last in (False, True):
            scanned = keeper.doubted or last
            keeper.request(scan=scanned)
            settled = await keeper.settle(PATIENCE)
            found = await keeper.read(ask)
            if found and (found[1] or last or (not settled and found[0][0])):
                (text, paths), _, complete = found
                unfinished = "" if complete and settled else "\n[Indexing is not finished, so this may lack some.]"
                return text + reread_notice(keeper, paths) + unfinished
        raise ToolError(f"There is no index: {keeper.error or 'it is still being built'}. Use grep instead.")

    def _open(self, paths: Iterable[str]) -> list[str]:
        root = self._session.checkout.root
        return [path for path in paths if not (self._guards and self._guards.is_secret(root / path))]

    def _symbols(self, store: Store, written: str) -> list[Symbol]:
        """Source first. A qualifier, as in `Class.method` or `module.function`, narrows them."""
        *qualifiers, name = _parts(written)
        query = f"""SELECT path, line, end_line, d.name, owner, d.kind, signature
            FROM definitions d JOIN files f ON id = file WHERE d.name IN (?, ?)
            ORDER BY f.kind != {Kind.SOURCE}, d.kind IN ('prototype', 'section'), owner != '', path, line"""
        found = [Symbol(*row) for row in store.execute(query, (name, written.strip()))]
        found = [symbol for symbol in found if symbol.kind != "section"] or found
        found = [symbol for symbol in found if symbol.name in (name, written.strip())] or found
        for qualifier in reversed(qualifiers):
            owned = [symbol for symbol in found if symbol.owner == qualifier]
            found = owned or [symbol for symbol in found if qualifier in re.split(r"[/.]", symbol.path)] or found
        allowed = set(self._open({symbol.path for symbol in found}))
        return [symbol for symbol in found if symbol.path in allowed]

    async def find_symbol(self, name: str) -> str:
        def question(store: Store) -> Answer:
            if not (found := self._symbols(store, name)):
                return self._undefined(store, name), []
            lines = list(map(str, found[:_MOST_DEFINITIONS]))
            if len(found) > _MOST_DEFINITIONS:
                lines.append(f"[{len(found) - len(lines)} more. Name the class or module too, as in Owner.name.]")
            return "\n".join(lines), [symbol.path for symbol in found[:_MOST_DEFINITIONS]]

        return await self._answer(question)

    def _undefined(self, store: Store, written: str) -> str:
        """With the names that share the most with it."""
        from difflib import SequenceMatcher

        name, vocabulary = _parts(written)[-1], Vocabulary()
        holders = [store.postings(IN_NAME | term) for term in vocabulary.of(name.encode(errors="replace"))]
        ids = [entry >> 8 for entries in sorted(filter(None, holders), key=len)[:2] for entry in entries[:100]]
        query = """SELECT DISTINCT name FROM definitions WHERE kind != 'section'
            AND (file IN (SELECT value FROM json_each(?)) OR name BETWEEN ? AND ?) LIMIT 20000"""
        matcher, close = SequenceMatcher(b=name.lower()), {}
        for other in store.column(query, str(ids), name[:4], f"{name[:4]}zz"):
            matcher.set_seq1(other.lower())
            if name.lower() in other.lower() or (matcher.quick_ratio() > 0.7 and matcher.ratio() > 0.7):
                close[other] = matcher.ratio()
        nearest = ", ".join(sorted(close, key=close.__getitem__, reverse=True)[:8])
        return f"The index has no definition of {written}. " + (f"Similar: {nearest}" if close else "Try grep.")

    async def references(self, name: str) -> str:
        defined: list[Symbol] = []

        def by_name(store: Store) -> Answer:
            defined[:] = self._symbols(store, name)
            uses = self._uses(store, name, defined)
            several = f", which has {len(defined)} definitions" * (len(defined) > 1)
            return _listed_uses(f"by name{several}", name, defined, uses), [*uses, *(s.path for s in defined)]

        text = await self._answer(by_name)
        server = self._session.service(References)
        bodies = [symbol for symbol in defined if symbol.kind != "prototype"] or defined
        if not server or len(bodies) != 1:
            return text
        places = await server.references(bodies[0].path, bodies[0].line, bodies[0].name)
        if not places:  # a server misses uses outside the projects that it has loaded
            return text

        def exactly(store: Store) -> str:
            relations, wanted = Relations(store, self._keeper.root), set(places)
            paths = self._open(path for path in sorted({path for path, _ in places}) if 0 < relations.kind(path) < 7)
            uses: Uses = {}
            for path, content in relations.texts(paths):
                uses[path] = [(n, line) for n, line in enumerate(content.split("\n"), 1) if (path, n) in wanted]
            others = [path for path in self._uses(store, name, defined) if path not in uses]
            also = f"\nThe name also stands in: {_some(others)}" * bool(others)
            return _listed_uses("by the language server", name, defined, uses) + also

        return await self._keeper.read(exactly) or text

    def _uses(self, store: Store, written: str, defined: list[Symbol]) -> Uses:
        name = defined[0].name if defined else _parts(written)[-1]
        relations, pattern = Relations(store, self._keeper.root), word_pattern([name])
        definitions = {(symbol.path, symbol.line) for symbol in defined if symbol.kind != "section"}
        uses, to_line_end = Uses(), re.compile(f"{re.escape(name)}.*")
        for path, text in relations.texts(relations.holding([name])):
            if name in text and self._open([path]):
                prose, number, counted_to = relations.kind(path) == Kind.DOC, 1, 0
                for rest in to_line_end.finditer(text):
                    start = text.rfind("\n", 0, rest.start()) + 1
                    number, counted_to = number + text.count("\n", counted_to, start), start
                    found = pattern.search(line := text[start : rest.end()]) and (prose or not _COMMENT.match(line))
                    if found and (path, number) not in definitions:
                        uses.setdefault(path, []).append((number, line))
        return uses

    def _targets(self, store: Store, path: str, name: str) -> tuple[list[str], list[Symbol]]:
        """The files that are meant, and the definitions if a name was given."""
        if not path and not name:
            raise ToolError("Give `path` or `name`.")
        relative = self._session.checkout.relative(Path(os.path.realpath(self._session.folder / (path or name))))
        query = f"""SELECT path FROM files WHERE kind != {Kind.SECRET}
            AND (path IN (:path, :written) OR path BETWEEN :path || '/' AND :path || '0')"""
        files = store.column(query, path=relative, written=path or name)
        if name and (found := [s for s in self._symbols(store, name) if not path or s.path in files]):
            relations = Relations(store, self._keeper.root)
            found = [symbol for symbol in found if relations.kind(symbol.path) == Kind.SOURCE] or found
            return list(dict.fromkeys(symbol.path for symbol in found)), found
        if files and not (path and name):
            return files, []
        if name and (files or not path):
            raise ToolError(self._undefined(store, name))
        namesakes = store.column(f"SELECT path FROM files WHERE name = ? AND kind != {Kind.SECRET}", Path(path).name)
        if len(namesakes) == 1 and f"/{namesakes[0]}".endswith(f"/{path}"):
            return self._targets(store, str(self._session.checkout.root / namesakes[0]), name)
        top = path.partition("/")[0]
        hint = namesakes and f" Of that name: {_some(namesakes)}"
        hint = hint or suggest(path, store.column(query, path=top, written=top))
        raise ToolError(f"{path} is not in the index: it is missing, ignored or outside the project.{hint}")

    async def related_files(self, path: str, name: str) -> str:
        def question(store: Store) -> Answer:
            relations, lines, shown = Relations(store, self._keeper.root), [], []
            targets = self._targets(store, path, name)[0]
            for target in targets[:5]:
                dependents = relations.dependents(target)
                entries = "SELECT trim(e.kind || ' ' || text) FROM entries e JOIN files ON id = file WHERE path = ?"
                groups = {
                    "Imports": relations.imports(target),
                    "Used by": [other for other in dependents if relations.kind(other) != Kind.TEST],
                    "Tests": relations.covering_tests(target, dependents),
                }
                shown += [target, *(other for group in groups.values() for other in group[:_MOST_LISTED])]
                lines += [target, *(f" {title}: {_some(group)}" for title, group in groups.items())]
                lines += [f" Entry points: {_some(found)}"] if (found := store.column(entries, target)) else []
            return "\n".join(lines + [f"Also: {_some(targets[5:])}"] * (len(targets) > 5)), shown

        return await self._answer(question)

    async def impact(self, path: str, name: str) -> str:
        def question(store: Store) -> Answer:
            relations = Relations(store, self._keeper.root)
            targets, symbols = self._targets(store, path, name)
            users = list(self._uses(store, name, symbols)) if symbols else None
            if users and len(self._symbols(store, _parts(name)[-1])) > len(symbols):  # some mean a namesake
                reached = relations.impact(targets)
                near = {*targets, *reached.direct, *reached.indirect}
                users = [user for user in users if user in near or not near.isdisjoint(relations.imports(user))]
            impact = relations.impact(targets, users)
            lines = [
                f"Impact of changing {name or path}: {impact.risk[0]} risk, since {impact.risk[1]}.",
                *map(str, symbols[:5]),
                f"Direct dependents ({len(impact.direct)}): {_some(impact.direct)}",
                f"Indirect dependents ({len(impact.indirect)}): {_some(impact.indirect, 10)}",
                f"Covering tests ({len(impact.tests)}): {_some(impact.tests)}",
            ]
            lines += [f"Entry points reached: {_some(impact.entries, 10)}"] * bool(impact.entries)
            return "\n".join(lines), targets[:100] + impact.direct[:_MOST_LISTED]

        return await self._answer(question)


async def impact_lines(session: Session, paths: list[Path]) -> list[str]:
    """For an approval, which does not wait for the index."""
    keeper = Keeper.of(session)

    def lines(store: Store) -> list[str]:
        relations = Relations(store, keeper.root)
        names = [name for name in map(session.checkout.relative, paths) if name.isprintable()]
        code = [name for name in names if relations.kind(name) in (Kind.SOURCE, Kind.TEST, Kind.BUILT)]
        return [f"Impact: {relations.impact(code).line()}"] if code and store.fact("complete") else []

    return await keeper.read(lines) or []


def _parts(written: str) -> list[str]:
    """The words of a name as people write it, such as `def Shop::total()`."""
    bare = re.sub(r"(?<=\w)[(<].*", "", written.strip().strip("`'\""), flags=re.DOTALL)
    parts = [part for part in re.split(r"::|->|(?<=\w)#|[.:/\\]", (bare.split() or [""])[-1]) if part]
    if not parts or not written.strip().isprintable():
        raise ToolError("Give a name, such as `parse` or `Parser.parse`.")
    return parts


def _some(items: list[str], most: int = _MOST_LISTED) -> str:
    return (", ".join(items[:most]) or "none") + f" and {len(items) - most:,} more" * (len(items) > most)


def _listed_uses(how: str, name: str, defined: list[Symbol], uses: Uses) -> str:
    total = sum(map(len, uses.values()))
    lines = [f"{counted(total, 'use')} of {name} in {counted(len(uses), 'file')}, found {how}."]
    lines += [f"Defined at {symbol}" for symbol in defined[:3]]
    room, rest = _MOST_USES, []
    for path, places in uses.items():
        shown = places[: min(room, _MOST_PER_FILE if total > _MOST_USES else room)]
        room -= len(shown)
        lines += [f"{path}:{number}: {_cut(line.strip())}" for number, line in shown]
        rest += [f"{path} ({len(places) - len(shown)})"] * (len(places) > len(shown))
    return "\n".join(lines + [f"More in: {_some(rest)}"] * bool(rest))


def _cut(line: str) -> str:
    """At a space, since half a secret would not be masked."""
    return line if len(line) <= 160 else line[:160].rpartition(" ")[0] + " …"
