"""Language servers: hear of a type error as soon as an edit makes it."""

import os
from typing import TYPE_CHECKING

from duscode.api import Call, Continue, Finding, Health, Note, Service, Session, Task, Write, hook
from duscode.contracts import LanguageServer, References, Snapshots
from duscode.effects import only_reads

if TYPE_CHECKING:
    from duscode_lsp.reporting import Reporter
    from duscode_lsp.settings import LspSettings


class Defaults:
    """Of the settings, whose models are not built unless one is set."""

    timeout, wait = 60.0, 0.0


class Watch:
    """What is known of a task before any server is needed."""

    def __init__(self, session: Session) -> None:
        # Read at the start, so that a task cannot switch its own check off.
        chosen = "lsp" not in session.settings.values or session.settings(settings_models()).lsp
        self.options = Defaults() if isinstance(chosen, bool) else chosen
        switches = {} if isinstance(chosen, bool) else chosen.servers
        offered: list[LanguageServer] = session.hooks.collect("language_servers") if chosen else []
        wanted = [server for server in offered if switches.get(server.name, True)]
        self.servers = {suffix: server for server in reversed(wanted) for suffix in server.languages}
        self.originals: dict[str, bytes | None] = {}  # kept only where no plugin keeps snapshots
        self.seen: set[str] = set()
        self.reporter: Reporter | None = None

    @staticmethod
    def of(task: Task) -> "Watch":
        return task.state(Watch, lambda: Watch(task.session))

    def server_for(self, path: str) -> LanguageServer | None:
        return None if os.path.isabs(path) else self.servers.get(os.path.splitext(path)[1])


@hook
def settings_models() -> "type[LspSettings]":
    from duscode_lsp.settings import LspSettings

    return LspSettings


@hook(trylast=True)
def language_servers() -> list[LanguageServer]:
    from duscode_lsp.standard import SERVERS

    return list(SERVERS)


@hook
def services() -> Service:
    def make(session: Session) -> References:
        from duscode_lsp.pool import Pool

        return Pool.of(session)

    return Service(References, make)


@hook
async def health(session: Session) -> list[Health]:
    from duscode_lsp.pool import Pool

    return await Pool.of(session).health(Watch(session).servers.values())


@hook
def before_call(call: Call) -> None:
    if not call.task:
        return
    watch = Watch.of(call.task)
    for path in (effect.path for effect in call.effects if isinstance(effect, Write)):
        name = call.session.checkout.relative(path)
        if watch.server_for(name) and name not in watch.originals and not call.session.service(Snapshots):
            watch.originals[name] = path.read_bytes() if path.is_file() else None


@hook
def after_call(call: Call) -> None:
    if not (task := call.task) or call.origin == "check" or only_reads(call.effects):
        return
    watch = Watch.of(task)
    if not watch.reporter and len(task.files) != len(watch.seen):
        new, watch.seen = task.files - watch.seen, set(task.files)
        if any(map(watch.server_for, new)):
            _reporter(task)
    if watch.reporter:
        watch.reporter.changed(by_command=not call.changed)


@hook
async def before_step(task: Task) -> Note | None:
    reporter = Watch.of(task).reporter if task.steps else None
    return await reporter.news() if reporter else None


@hook
async def before_finish(task: Task) -> list[Finding | Continue]:
    relevant = task.files and any(map(Watch.of(task).server_for, task.files))
    if not relevant:
        return []
    task.session.set_status("activity", "checking types")
    try:
        return await _reporter(task).finish()
    finally:
        task.session.set_status("activity", "")


def _reporter(task: Task) -> "Reporter":
    from duscode_lsp.reporting import Reporter

    watch = Watch.of(task)
    watch.reporter = watch.reporter or Reporter(task, watch)
    return watch.reporter
