"""The index as other plugins see it."""

import threading
from typing import TYPE_CHECKING

import anyio

from duscode.api import MASK, Session
from duscode.contracts import Definition, Guards
from duscode_index.keeper import Keeper
from duscode_index.store import Store

if TYPE_CHECKING:
    from duscode_index.relations import Relations


class _OnTheSpot:
    """Parses a single file in this process, for a caller who cannot wait for the indexer."""

    def __init__(self, session: Session) -> None:
        from duscode_index.indexer.reading import Reader

        languages = [language._asdict() for language in session.hooks.collect("languages")]
        self._reader, self._lock = Reader(str(session.checkout.root), languages, [], MASK), threading.Lock()

    def definitions(self, path: str) -> list[Definition]:
        with self._lock:
            found = self._reader.definitions(path)
        return [Definition(each.name, each.kind, path, each.line, each.end_line, each.signature) for each in found]


class RepositoryIndex:
    def __init__(self, session: Session) -> None:
        self._session = session

    @property
    def _keeper(self) -> Keeper:
        return Keeper.of(self._session)

    def _relations(self, store: Store) -> "Relations":
        from duscode_index.relations import Relations

        return Relations(store, self._keeper.root)

    async def ready(self, seconds: float) -> bool:
        if self._keeper.doubted:
            self._keeper.request(scan=True)
        return await self._keeper.settle(seconds)

    async def rank(self, request: str, limit: int = 10) -> list[str]:
        from duscode_index.ranking import rank

        return [hit.path for hit in (await self._keeper.read(lambda store: rank(store, request)) or [])[:limit]]

    async def outline(self) -> str:
        return await self._keeper.read(lambda store: str(store.fact("outline", ""))) or ""

    async def definitions(self, path: str) -> list[Definition]:
        """Of the file as it is now, also when the index lacks it or is behind."""
        session, keeper = self._session, self._keeper

        def indexed(store: Store) -> list[Definition] | None:
            query = """SELECT d.name, d.kind, path, line, end_line, signature
                FROM definitions d JOIN files ON id = file WHERE path = ? ORDER BY line"""
            return None if keeper.stale(store, [path]) else [Definition(*row) for row in store.execute(query, (path,))]

        if (found := await keeper.read(indexed)) is not None:
            return found
        if (guards := session.service(Guards)) and guards.is_secret(session.checkout.root / path):
            return []
        parser = session.checkout.state(_OnTheSpot, lambda: _OnTheSpot(session))
        return await anyio.to_thread.run_sync(parser.definitions, path)

    async def dependents(self, path: str) -> list[str]:
        return await self._keeper.read(lambda store: self._relations(store).dependents(path)) or []

    async def covering_tests(self, path: str) -> list[str]:
        return await self._keeper.read(lambda store: self._relations(store).covering_tests(path)) or []
