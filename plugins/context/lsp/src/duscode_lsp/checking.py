"""Finds the errors that a task introduced, by showing a server the files as they are and as they were."""

import os
import re
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePosixPath

import anyio

from duscode.api import Task
from duscode.contracts import Guards, Index, LanguageServer, Snapshots
from duscode_lsp import Watch, files
from duscode_lsp.packages import uninstalled
from duscode_lsp.pool import Absent, Pool
from duscode_lsp.problems import NotChecked, Problem, introduced, lines_of

MOST_IMPORTERS = 60
_INDEX_PATIENCE = 10  # seconds
_HEADERS = (".h", ".hh", ".hpp", ".hxx")
_MISSING_HEADER = "pp_file_not_found"


@dataclass
class Outcome:
    problems: list[Problem] = field(default_factory=list)
    texts: dict[str, str] = field(default_factory=dict)  # of the files that were checked
    failures: list[str] = field(default_factory=list)  # a server that should have answered did not
    gaps: list[str] = field(default_factory=list)  # what could not be checked here anyway


class Check:
    """Of the task's work as it stands."""

    def __init__(self, task: Task, watch: Watch, *, afresh: bool = False) -> None:
        self._task, self._watch, self._afresh = task, watch, afresh
        self._session, self._base = task.session, task.session.checkout.root
        self._pool = Pool.of(task.session)
        self._outcome = Outcome()

    async def run(self) -> Outcome:
        servers = {server.name: server for path in self._task.files if (server := self._watch.server_for(path))}
        async with anyio.create_task_group() as group:
            for server in servers.values():
                group.start_soon(self._with, server)
        self._outcome.problems.sort()
        return self._outcome

    async def _with(self, server: LanguageServer) -> None:
        changed = sorted(filter(lambda path: self._is_for(server, path), self._task.files))
        seconds, outcome = self._watch.options.timeout, self._outcome
        try:
            with anyio.fail_after(seconds):
                await self._check(server, changed)
        except Absent as reason:
            outcome.gaps.append(f"the {server.name} server {reason}")
        except NotChecked as reason:
            outcome.failures.append(f"the {server.name} server {reason}")
        except TimeoutError:
            outcome.failures.append(f"the {server.name} server gave no answer in {seconds:g} s")
        except (KeyError, TypeError, AttributeError) as error:
            outcome.failures.append(f"the {server.name} server's answer cannot be read ({error!r})")

    def _is_for(self, server: LanguageServer, path: str) -> bool:
        guards = self._session.service(Guards)
        return self._watch.server_for(path) is server and not (guards and guards.is_secret(self._base / path))

    def _root(self, server: LanguageServer, path: str) -> Path:
        return files.root_for(server, self._base, path) or self._base

    async def _read(self, paths: list[str]) -> dict[str, str]:
        return await anyio.to_thread.run_sync(files.read, self._base, paths, abandon_on_cancel=True)

    async def _check(self, server: LanguageServer, changed: list[str]) -> None:
        if not changed:
            return
        if self._session.engine.places.user.resolve().is_relative_to(self._base):
            raise Absent("is not started on a whole home folder")
        root = self._root(server, changed[0])
        await self._pool.commands(server, root)
        await self._pool.check_size(server, root)  # before the search for importers, which may read every file
        now, before = await self._read(changed), await self._originals(changed)
        if unread := [path for path in changed if path not in now and os.path.isfile(self._base / path)]:
            self._outcome.gaps.append(f"{unread[0]} is a link, or too large")
        changed = [path for path in changed if now.get(path) != before.get(path) and path not in unread]
        now, before = ({path: texts[path] for path in changed if path in texts} for texts in (now, before))
        texts = now | await self._importers(server, changed, before, now) if changed else {}
        roots = {path: self._root(server, path) for path in texts}
        for root in sorted(set(roots.values())):
            if self._afresh:
                self._pool.stop(server, root)
            await self._compare(server, root, [path for path in texts if roots[path] == root], texts, before, changed)

    async def _originals(self, paths: list[str]) -> dict[str, str]:
        snapshots = self._session.service(Snapshots)
        found = {
            p: await snapshots.original(self._task, p) if snapshots else self._watch.originals.get(p) for p in paths
        }
        return {path: files.decode(content) for path, content in found.items() if content is not None}

    async def _importers(
        self, server: LanguageServer, changed: list[str], before: dict[str, str], now: dict[str, str]
    ) -> dict[str, str]:
        index, found = self._session.service(Index), set[str]()
        # The index may never have seen a file that is gone.
        if index and before.keys() <= now.keys() and await index.ready(_INDEX_PATIENCE):
            queue = list(changed)
            for path in queue:
                new = set(await index.dependents(path)) - found
                found |= new
                queue += [p for p in new if p.endswith(_HEADERS) or PurePosixPath(p).stem in files.BARRELS]
        else:
            search = partial(files.mentioning, server, self._base, changed)
            found = set(await anyio.to_thread.run_sync(search, abandon_on_cancel=True))
        texts = await self._read([path for path in sorted(found - set(changed)) if self._is_for(server, path)])
        if len(texts) <= MOST_IMPORTERS:
            return texts
        self._outcome.gaps.append(f"{len(texts) - MOST_IMPORTERS} of {len(texts)} importers, the least likely to break")
        order = await anyio.to_thread.run_sync(files.likeliest_broken, texts, before, now, abandon_on_cancel=True)
        return {path: texts[path] for path in order[:MOST_IMPORTERS]}

    async def _compare(
        self,
        server: LanguageServer,
        root: Path,
        paths: list[str],
        texts: dict[str, str],
        originals: dict[str, str],
        changed: list[str],
    ) -> None:
        client = await self._pool.client(server, root)
        async with client.lock:
            after, before = await client.errors({path: texts[path] for path in paths}, paths), []
            # A new file cannot be hidden from a server, but it can be shown empty.
            old_texts = {path: originals.get(path, "") for path in changed}
            old_texts |= {path: texts[path] for path in paths if path not in changed}
            faulty = {problem.path for problem in after}
            # Old errors of changed files count too, since their code may have moved to another.
            if asked := [p for p in old_texts if (p in originals and faulty) or (p in faulty and p not in changed)]:
                before = await client.errors(old_texts, asked)
        gone = [path for path in originals if path not in texts]
        before = [problem for problem in before if not _is_about(problem, gone, old_texts)]
        unconfigured = not files.root_for(server, self._base, paths[0])
        doubtful = before + [p for p in after if unconfigured and p.path in changed and p.path not in originals]
        if blind := {problem.path for problem in doubtful if problem.code == _MISSING_HEADER}:
            self._outcome.gaps.append(f"{min(blind)} has headers that are not found; it needs compile_commands.json")
        after = [problem for problem in after if problem.path not in blind]
        new = await anyio.to_thread.run_sync(introduced, before, after, old_texts, texts)
        if missing := await anyio.to_thread.run_sync(uninstalled, new, server, self._base, root, changed):
            names = ", ".join(sorted(set(missing.values())))
            self._outcome.gaps.append(f"uses of {names}, which the {server.name} server does not find installed")
        self._outcome.problems += [problem for problem in new if problem not in missing]
        self._outcome.texts |= {path: texts[path] for path in paths if path not in blind}


def _is_about(problem: Problem, deleted: list[str], texts: dict[str, str]) -> bool:
    """Servers look for imports on disk, so they miss a deleted file even while they are shown its old text."""
    line = "".join(lines_of(texts[problem.path])[problem.line - 1 : problem.line])
    words = {*re.findall(r"[\w-]+", f"{line} {problem.message}")}
    return any(files.imported_as(path).partition(".")[0] in words for path in deleted)
