"""The repository index: a ranked map for each task, and look-ups by name."""

from typing import TYPE_CHECKING, Any

from duscode.api import Call, Command, Deferred, Health, Note, Service, Session, Settings, Task, Text, Tool, Write, hook
from duscode.contracts import Index, Language
from duscode.tools import Listing

if TYPE_CHECKING:
    from duscode_index.keeper import Keeper
    from duscode_index.settings import IndexOptions

_TOOLS: dict[str, Listing] = {
    "find_symbol": "everyday",
    "references": "everyday",
    "related_files": "by_name",
    "impact": "everyday",
}


class Defaults:
    """Of the settings, whose models are not built unless one is set."""

    map, map_tokens, wait = True, 2000, 1.5


class Owed:
    map = False  # the task began before a first index was usable


def _chosen(session: Session) -> "bool | IndexOptions":
    if "repoIndex" not in session.settings.values:
        return True
    from duscode_index.settings import IndexSettings

    return session.settings(IndexSettings).repo_index


def _enabled(session: Session) -> bool:
    return _chosen(session) is not False


def options(session: Session) -> "IndexOptions | Defaults":
    return Defaults() if isinstance(chosen := _chosen(session), bool) else chosen


def _keeper(session: Session) -> "Keeper":
    from duscode_index.keeper import Keeper

    return Keeper.of(session)


@hook
def settings_models() -> type[Settings]:
    from duscode_index.settings import IndexSettings

    return IndexSettings


@hook(trylast=True)
def languages() -> list[Language]:
    from duscode_index.standard import standard

    return standard()


@hook
def services() -> Service:
    def make(session: Session) -> Index | None:
        from duscode_index.service import RepositoryIndex

        return RepositoryIndex(session) if _enabled(session) else None

    return Service(Index, make)


@hook
def tools(session: Session) -> list[Tool[Any]]:
    offered = _TOOLS if _enabled(session) else {}
    return [Deferred(name, "duscode_index.lookup_tools", listing=listing) for name, listing in offered.items()]


@hook
def commands(session: Session) -> list[Command]:
    from duscode_index.showing import all_commands

    return all_commands(_enabled(session))


@hook
async def health(session: Session) -> Health:
    from duscode_index.showing import check

    return await check(session, _enabled(session))


@hook
def open_session(session: Session) -> None:
    """Somebody is about to type a request, which gives the index a head start."""

    async def start() -> None:
        import anyio

        await anyio.sleep(0.5)  # a single command is over by then
        _keeper(session).request(scan=True)
        _keeper(session).watch_soon()

    if session.attended and _enabled(session):
        session.spawn(start)


@hook
async def before_task(task: Task) -> Note | None:
    if not _enabled(task.session):
        return None
    from duscode_index.briefing import brief

    return await brief(task)


@hook
async def before_step(task: Task) -> Note | None:
    if not task.steps or not task.state(Owed).map:
        return None
    from duscode_index.briefing import map_if_ready

    return Note(text=text) if (text := await map_if_ready(task)) else None


@hook
async def before_approval(call: Call) -> list[Text]:
    paths = [effect.path for effect in call.effects if isinstance(effect, Write)]
    if not paths or not _enabled(call.session):
        return []
    from duscode_index.lookups import impact_lines

    return [Text(text=line) for line in await impact_lines(call.session, paths)]


@hook
def after_call(call: Call) -> None:
    if _enabled(call.session):
        _keeper(call.session).called(call)
