"""A session's servers: finding them on the machine, starting them when needed, and ending them when idle."""

import json
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import anyio

from duscode.api import DusError, Health, Launch, Session
from duscode.contracts import Index, LanguageServer, Sandbox
from duscode.git import git
from duscode_lsp import files
from duscode_lsp.problems import NotChecked, lines_of

if TYPE_CHECKING:
    from duscode_lsp.client import Client

IDLE = 600  # seconds
MOST_FILES = 100_000
_PROJECT_PROGRAMS = ("node_modules/.bin", ".venv/bin", "venv/bin")
_REFERENCES_PATIENCE, _MOST_OPENED = 10, 40


class Absent(NotChecked):
    """There is no working server here, which is nothing that the task did."""


class _Running(NamedTuple):
    client: "Client"
    life: anyio.CancelScope


class Pool:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._running: dict[tuple[str, Path], _Running] = {}
        self._oversized: dict[tuple[str, Path], bool] = {}

    @staticmethod
    def of(session: Session) -> "Pool":
        return session.state(Pool, lambda: Pool(session))

    async def _confined(self) -> bool:
        sandbox = self._session.service(Sandbox)
        return sandbox is not None and not await sandbox.problem()

    def _search_path(self, root: Path, confined: bool) -> str:
        """The project's own programs are its code, so they count only in the sandbox."""
        own = [str(root / folder) for folder in _PROJECT_PROGRAMS if confined and (root / folder).is_dir()]
        given = filter(os.path.isabs, self._session.env.get("PATH", os.defpath).split(os.pathsep))
        return os.pathsep.join([*own, *given, os.path.dirname(sys.executable)])

    def _installed(self, server: LanguageServer, path: str) -> list[list[str]]:
        return [[found, *rest] for name, *rest in server.commands if (found := shutil.which(name, path=path))]

    async def commands(self, server: LanguageServer, root: Path) -> list[list[str]]:
        """Those that could start it. Raises `Absent` rather than give none."""
        if not self._installed(server, self._search_path(root, True)):
            raise Absent(f"is not installed (looked for {', '.join(command[0] for command in server.commands)})")
        confined = await self._confined()
        commands = self._installed(server, self._search_path(root, confined))
        if not commands or (server.needs_sandbox and not confined):
            raise Absent("would run the project's code, and there is no sandbox")
        return commands

    async def client(self, server: LanguageServer, root: Path) -> "Client":
        """It knows of every change on disk up to now."""
        base = self._session.checkout.root
        await self.check_size(server, root)
        stamps = await anyio.to_thread.run_sync(files.stamps, server, base, root, abandon_on_cancel=True)
        running = self._running.get((server.name, root))
        if not running or running.client.transport.ended:
            running = self._running[server.name, root] = await self._start_any(server, root)
        running.life.deadline = anyio.current_time() + IDLE
        running.client.tell_of(stamps)
        return running.client

    def stop(self, server: LanguageServer, root: Path) -> None:
        if running := self._running.pop((server.name, root), None):
            running.life.cancel()

    async def check_size(self, server: LanguageServer, root: Path) -> None:
        if (server.name, root) not in self._oversized:
            self._oversized[server.name, root] = await self._too_large(server, root)
        if self._oversized[server.name, root]:
            raise Absent(f"is not started for a project with over {MOST_FILES:,} files in its language")

    async def _too_large(self, server: LanguageServer, root: Path) -> bool:
        """A server keeps a record of every file, which takes gigabytes and minutes past the limit."""
        git_dir = self._session.checkout.git_dir
        if not git_dir or not (git_dir / "index").exists() or (git_dir / "index").stat().st_size < 62 * MOST_FILES:
            return False  # an entry of git's index takes at least 62 bytes
        listed = await git(self._session, "ls-files", "-z", folder=root, check=False)
        return sum(listed.stdout.count(f"{suffix}\0".encode()) for suffix in server.languages) > MOST_FILES

    async def _start_any(self, server: LanguageServer, root: Path) -> _Running:
        failures = []
        for command in await self.commands(server, root):
            try:
                return await self._start(server, root, command)
            except (NotChecked, DusError) as error:
                failures.append(f"{os.path.basename(command[0])} {error}")
        raise Absent(f"did not start: {failures[0]}")

    async def _start(self, server: LanguageServer, root: Path, command: list[str]) -> _Running:
        await anyio.to_thread.run_sync(import_module, "duscode_lsp.client")  # multilspy is slow to load
        from duscode_lsp.client import Client
        from duscode_lsp.transport import Transport

        session, confined = self._session, await self._confined()
        scratch = Path(tempfile.mkdtemp(prefix="dus-lsp-"))
        (backing := scratch / "confined").mkdir()  # a folder shown at its own place would be read-only

        def filled(value: Any) -> Any:
            return json.loads(json.dumps(value).replace("{scratch}", json.dumps(str(scratch))[1:-1]))

        launch = Launch(
            filled(command),
            root,
            {"PATH": self._search_path(root, confined), "TMPDIR": str(scratch), **filled(dict(server.env))},
            stdin=True,
            stderr="apart",
            sandbox="required" if confined or server.needs_sandbox else "wanted",
            network=False,
            mounts=[(backing, scratch)] * confined,
            on_end=[lambda: shutil.rmtree(scratch, ignore_errors=True)],
        )
        transport = Transport(await session.start(launch))
        client = Client(server, transport, session.checkout.root, root)
        life = session.spawn(transport.run)
        try:
            await client.start(filled(dict(server.options)))
        except BaseException:
            life.cancel()
            raise
        return _Running(client, life)

    async def references(self, path: str, line: int, name: str) -> list[tuple[str, int]] | None:
        """Only a server that is running already is asked, since the index answers sooner than one starts."""
        base, suffix = self._session.checkout.root, os.path.splitext(path)[1]
        for (_, root), (client, _) in list(self._running.items()):
            serves = suffix in client.server.languages and client.base == base and (base / path).is_relative_to(root)
            if serves and not client.transport.ended:
                index = self._session.service(Index)
                users = (await index.dependents(path))[:_MOST_OPENED] if index else []
                paths = [path, *(user for user in users if os.path.splitext(user)[1] in client.server.languages)]
                texts = await anyio.to_thread.run_sync(files.read, base, paths)
                at = re.search(
                    rf"(?<!\w){re.escape(name)}(?!\w)", "".join(lines_of(texts.get(path, ""))[line - 1 : line])
                )
                try:
                    with anyio.move_on_after(_REFERENCES_PATIENCE):
                        async with client.lock:
                            await self.client(client.server, root)
                            return at and await client.references(texts, path, line, at.start())
                except NotChecked:
                    break
        return None

    async def health(self, servers: Iterable[LanguageServer]) -> list[Health]:
        found = []
        for name, server in sorted({server.name: server for server in servers}.items()):
            try:
                program = (await self.commands(server, self._session.checkout.root))[0][0]
                found.append(Health(f"Language server: {name}", True, program, "tools"))
            except Absent as reason:
                found.append(Health(f"Language server: {name}", None, f"It {reason}.", "tools"))
        return found or [Health("Language servers", None, "Switched off in the settings.", "tools")]
