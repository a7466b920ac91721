"""The note that starts a task: the map, or an outline when the request is about nothing in the code."""

import os
import time

from duscode.api import Note, Session, Task
from duscode.contracts import Guards
from duscode_index import Owed, options
from duscode_index.keeper import Keeper
from duscode_index.ranking import Hit, rank
from duscode_index.store import Store

_BYTES_PER_TOKEN = 3
_NEW_SECONDS = 60  # of a worktree
_SWEEPING_WORDS = ("refactor", "renam", "migrat", "restructur", "reorganis", "reorganiz")
_CHECK_IMPACT = (
    "This looks like a refactor, rename or migration. Before the first edit, call `impact` on what will change, "
    "and plan from its dependents and tests."
)


class Map:
    def __init__(self, hits: list[Hit], shown: list[str], text: str) -> None:
        self.hits, self.text = hits, text
        self.shown = shown  # the paths that fit


def draw(session: Session, store: Store, request: str, tokens: int) -> Map:
    hits = rank(store, request)
    outline = str(store.fact("outline", ""))
    if not hits:
        recent = ", ".join(store.fact("recent", [])[:5])
        recent = outline and recent and f"\nChanged lately: {recent}"
        return Map([], [], (outline and f"The project: {outline}{recent}")[: tokens * _BYTES_PER_TOKEN // 2])
    lines = ["Files that the request is likely about, best first, with their closest definitions by line:"]
    lines += [] if store.fact("complete") else ["(Indexing is not finished, so some may be missing.)"]
    room, shown = tokens * _BYTES_PER_TOKEN - len("".join(lines)) - 20, []
    guards, recent = session.service(Guards), store.fact("recent", [])[:10]
    for place, hit in enumerate(hits):
        if guards and guards.is_secret(session.checkout.root / hit.path):  # the rule may be newer than the index
            continue
        entry = hit.path + " (changed lately)" * (hit.path in recent)
        # The further down, the less likely, so the more the room is worth for paths.
        count = 5 if place < 3 else 3 if place < 10 else 1 if place < 25 else 0
        query = "SELECT signature FROM definitions WHERE file = ? AND line = ?"
        for line in sorted(_lines(store, hit, count)):
            entry += f"\n {line}: {store.one(query, hit.id, line)}"
        entry = entry if len(entry.encode()) < room else hit.path
        if (room := room - len(entry.encode()) - 1) < 0:
            break
        lines.append(entry)
        shown.append(hit.path)
    return Map(hits, shown, "\n".join(lines))


def _lines(store: Store, hit: Hit, count: int) -> list[int]:
    """Those of its best definitions; where none matches, its first."""
    first = "SELECT line FROM definitions WHERE file = ? ORDER BY kind = 'constant', line LIMIT ?"
    return hit.lines[:count] or (store.column(first, hit.id, min(count, 3)) if count else [])


async def brief(task: Task) -> Note | None:
    session, request = task.session, task.message.text
    keeper = Keeper.of(session)
    if keeper.refused:
        session.notify(f"The repository is not indexed: {keeper.error}.", once=True)
        return None
    keeper.reread.clear()
    keeper.doubted = True
    keeper.request(scan=True)
    keeper.watch_soon()
    parts = [await _map(task, keeper)] if options(session).map else []
    if any(word in request[:2000].lower() for word in _SWEEPING_WORDS) and "impact" in session.tools.all():
        parts.append(_CHECK_IMPACT)
    return Note(text=text) if (text := "\n".join(filter(None, parts))) else None


async def _map(task: Task, keeper: Keeper) -> str:
    def drawn_if_current(store: Store) -> Map | None:
        found = None if keeper.behind(store) else _drawn(task, store)
        return None if not found or keeper.stale(store, found.shown) else found

    def borrowed(store: Store) -> Map | None:
        """A new worktree has the main folder's files, and its own index must first read them all to know that."""
        from filecmp import cmpfiles

        if time.time() - os.stat(f"{keeper.root}/.git").st_mtime > _NEW_SECONDS or keeper.behind(store, main):
            return None
        found = _drawn(task, store)
        same = found and cmpfiles(main, keeper.root, found.shown, shallow=False)[0] == found.shown
        return found if found and same and not keeper.stale(store, found.shown, main) else None

    main = str(task.session.project.root)
    found = await keeper.read(drawn_if_current)
    if not found and main != keeper.root and not await keeper.read(lambda store: store.fact("usable")):
        found = await keeper.read(borrowed, main=True)
    if found:
        return _once(task, keeper, found)
    await keeper.settle(options(task.session).wait, partly=True)
    return await map_if_ready(task)


async def map_if_ready(task: Task) -> str:
    """A map of some of the source files would mislead, so until all are in, it is owed to a later step."""
    keeper = Keeper.of(task.session)
    found = await keeper.read(lambda store: _drawn(task, store))
    task.state(Owed).map = not found and not keeper.error
    return _once(task, keeper, found) if found else ""


def _drawn(task: Task, store: Store) -> Map | None:
    tokens = min(options(task.session).map_tokens, task.model.window // 20)
    return draw(task.session, store, task.message.text, tokens) if store.fact("usable") else None


def _once(task: Task, keeper: Keeper, found: Map) -> str:
    if any(m.kind == "note" and m.text.startswith(found.text) for m in task.session.log.context.messages):
        return ""
    return found.text + reread_notice(keeper, found.shown)


def reread_notice(keeper: Keeper, paths: list[str]) -> str:
    reread = [path for path in dict.fromkeys(paths) if path in keeper.reread]
    names = ", ".join(reread[:5]) + f" and {len(reread) - 5} more" * (len(reread) > 5)
    return f"\n[Reread from disk, since the index was out of date: {names}]" if reread else ""
