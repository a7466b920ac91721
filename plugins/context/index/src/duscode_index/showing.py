"""`dus map`, `dus index`, and the line in `dus doctor`."""

import math
import os
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from duscode.api import Args, Command, DusError, Health, Output, Session, Table, Takes, Text
from duscode_index import options

if TYPE_CHECKING:
    from duscode_index.keeper import Keeper
    from duscode_index.store import Store

_OFF = 'The index is switched off by "repoIndex": false in the settings.'


class MapArgs(Args):
    request: Annotated[str, Takes.TEXT] = Field("", description="What to rank the files for; - reads standard input")


class IndexArgs(Args):
    rebuild: bool = Field(False, description="Start again from nothing")


def all_commands(enabled: bool) -> list[Command]:
    async def refuse(session: Session, args: object) -> None:
        raise DusError(_OFF)

    return [
        Command("map", "Rank the project's files for a request", _map if enabled else refuse, MapArgs),
        Command("index", "Update the repository index, and show its state", _index if enabled else refuse, IndexArgs),
    ]


async def _current(session: Session, rebuild: bool = False) -> "Keeper":
    from duscode_index.keeper import Keeper

    keeper = Keeper.of(session)
    keeper.request(scan=True, rebuild=rebuild)
    if not await keeper.settle(2) and not keeper.error:
        session.notify(f"Waiting for the index: {session.status.get('index') or 'starting'}…")
        await keeper.settle(math.inf)
    if keeper.error:
        raise DusError(f"The repository is not indexed: {keeper.error}.")
    return keeper


async def _map(session: Session, args: MapArgs) -> Output:
    from duscode_index.briefing import draw

    def output(store: "Store") -> Output:
        drawn = draw(session, store, args.request, options(session).map_tokens)
        files = [{"path": hit.path, "score": round(hit.score, 2), "lines": hit.lines[:5]} for hit in drawn.hits]
        return Output(view=Text(text=drawn.text), data={"files": files, "map": drawn.text})

    for _ in range(2):  # damage may show only when it is read
        if found := await (await _current(session)).read(output):
            return found
    raise DusError("The index cannot be read. Delete .duscode/index and try again.")


def _state(store: "Store") -> dict[str, Any]:
    tables = {"files": "files", "definitions": "definitions", "imports": "edges", "entryPoints": "entries"}
    counts = {name: store.one(f"SELECT count(*) FROM {table}") for name, table in tables.items()}
    file = store.execute("PRAGMA database_list").fetchone()[2]
    return counts | {"complete": bool(store.fact("complete")), "file": file, "bytes": os.path.getsize(file)}


async def _index(session: Session, args: IndexArgs) -> Output:
    from duscode_index.keeper import Keeper

    await _current(session, args.rebuild)
    if not (state := await Keeper.of(session).read(_state)):
        raise DusError("The index cannot be read. Run `dus index --rebuild`.")
    titles = {"files": "Files", "definitions": "Definitions", "imports": "Imports", "entryPoints": "Entry points"}
    rows = [[title, f"{state[key]:,}"] for key, title in titles.items()]
    rows.append(["Kept in", f"{state['file']} ({state['bytes'] / 1e6:.1f} MB)"])
    return Output(view=Table(columns=["", ""], rows=rows), data=state)


async def check(session: Session, enabled: bool) -> Health:
    from duscode_index.keeper import Keeper

    title, keeper = "Repository index", Keeper.of(session)
    if not enabled or keeper.refused:
        return Health(title, None, f"None: {keeper.error}." if enabled else _OFF)
    if keeper.error:
        return Health(title, False, f"{keeper.error}.")
    if not (state := await keeper.read(_state)):
        return Health(title, None, "Not built yet. The first task or `dus index` builds it.")
    unfinished = "" if state["complete"] else ", so far"
    return Health(title, True, f"{state['files']:,} files and {state['definitions']:,} definitions{unfinished}")
