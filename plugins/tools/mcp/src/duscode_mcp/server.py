"""One MCP server: started in the background, restarted when it dies, and failing alone."""

import hashlib
import json
import re
from collections.abc import Mapping
from contextlib import AsyncExitStack, suppress
from importlib import import_module
from pathlib import Path
from typing import Any, Literal
from urllib.parse import parse_qsl

import anyio

from duscode.api import DusError, Launch, Session, ToolError
from duscode.storage import write_atomically
from duscode_mcp.settings import ServerSettings

MOST_RESTARTS = 3
CALL_SECONDS = 600
_SENSITIVE = re.compile(r"(?i)(key|token|secret|password|authorization|cookie)(?!s$|.*(file|path|dir)$)")


class Server:
    def __init__(self, session: Session, name: str, entry: ServerSettings) -> None:
        self.session, self.name, self._entry = session, name, entry.model_dump()
        self._checkout = session.checkout
        identity = f"{session.checkout.project.root} {name} {_expanded(self._entry, session.env)}"
        self.key = hashlib.sha256(identity.encode()).hexdigest()[:24]
        self.state: Literal["idle", "starting", "ready", "failed"] = "idle"
        self.problem, self.started = "", 0.0
        self.settled = anyio.Event()  # set while it is ready or has failed
        self.client: Any = None
        self.users: set[Session] = set()  # the open sessions that have it in their settings
        self._calls: set[anyio.CancelScope] = set()
        self._job: anyio.CancelScope | None = None
        self._cache = session.engine.places.cache / "mcp" / f"{self.key}.1.json"
        self._catalogue: dict[str, list[dict[str, Any]]] | None = None

    @property
    def settings(self) -> ServerSettings:
        """Filled in at each use: when the server is made, the session has yet to learn which values are keys."""
        return ServerSettings.model_validate(_expanded(self._entry, self.session.process_env))

    @property
    def folder(self) -> Path:
        return self._checkout.root / self.settings.cwd

    @property
    def unset(self) -> str:
        """A sentence on the variables that its entry names in vain, if any."""
        named = re.findall(r"\$\{(\w+)\}", json.dumps(self._entry))
        unset = sorted({name for name in named if not self.session.process_env.get(name)})
        return f" Not set, or withheld as a provider's key: {', '.join(unset)}." * bool(unset)

    def secrets(self) -> list[str]:
        settings, written = self.settings, json.dumps(self._entry)
        named = [*settings.env.items(), *settings.headers.items(), *parse_qsl(settings.url.partition("?")[2])]
        named += [(name, self.session.env.get(name, "")) for name in re.findall(r"\$\{(\w+)", written)]
        options = " ".join(settings.args)
        named += re.findall(r"(?<!\S)--([\w-]+)[= ]([^\s-]\S*)", options)
        values = [re.sub(r"^(Bearer|Basic) ", "", value) for name, value in named if _SENSITIVE.search(name)]
        return values + re.findall(
            r"://[^\s/:@]*:([^\s/@]+)@", f"{settings.url} {options} {' '.join(settings.env.values())}"
        )

    @property
    def catalogue(self) -> dict[str, list[dict[str, Any]]]:
        """Its tools, prompts and resources. Until it answers, those of its last run, so no task waits for it."""
        if self._catalogue is None:
            self._catalogue = {"tools": [], "prompts": [], "resources": []}
            with suppress(OSError, ValueError):
                self._catalogue = json.loads(self._cache.read_bytes())
        return self._catalogue

    def offers(self, catalogue: dict[str, list[dict[str, Any]]]) -> None:
        if catalogue != self.catalogue:
            self._catalogue = catalogue
            with suppress(OSError):
                write_atomically(
                    self._cache, self.session.redactor(json.dumps(catalogue)).encode(), private=True, sync=False
                )
        self.state, self.problem = "ready", ""
        self.settled.set()

    @property
    def summary(self) -> str:
        if self.state == "ready":
            return (
                ", ".join(f"{len(items)} {kind}" for kind, items in self.catalogue.items() if items) or "offers nothing"
            )
        return f"failed: {self.problem}" if self.state == "failed" else "has not answered yet"

    def start(self) -> None:
        if self.state == "idle":
            self._unsettle()
            self._job = self._checkout.spawn(self._keep_running)

    def stop(self) -> None:
        if self._job:
            self._job.cancel()
        for call in self._calls:
            call.cancel()
        self.state, self.client, self.problem = "idle", None, "it was stopped"
        self.settled.set()

    def _unsettle(self) -> None:
        self.state, self.started = "starting", anyio.current_time()
        self.settled = anyio.Event() if self.settled.is_set() else self.settled

    async def _run_once(self) -> str:
        """Says why it ended. The SDK's own transport would start the process past the kernel's removal of keys."""
        settings, process = self.settings, None
        async with AsyncExitStack() as stack:
            if settings.command:
                argv = [settings.command, *settings.args]
                launch = Launch(argv, self.folder, settings.env, stdin=True, stderr="apart", sandbox="none")
                try:
                    process = await stack.enter_async_context(await self.session.start(launch))
                except DusError as error:
                    return f"{str(error).rstrip('.')}.{self.unset}"
            # The SDK is slow to import, so that happens while the server starts, and holds up no step.
            sdk = await anyio.to_thread.run_sync(import_module, "duscode_mcp.connection", abandon_on_cancel=True)
            return str(await sdk.serve(self, process))

    async def _keep_running(self) -> None:
        failures = 0
        while failures <= MOST_RESTARTS:
            self._unsettle()
            self.problem = await self._run_once()
            worked, self.state, self.client = self.state == "ready", "failed", None
            self.settled.set()
            if not worked:
                return
            failures = 0 if anyio.current_time() - self.started > 60 else failures + 1
            await anyio.sleep(0.1 * 2**failures)

    async def request(self, method: str, *args: Any) -> dict[str, Any]:
        """Calls a method of the SDK's client, and returns its result as JSON. A failed server gets a new start."""
        if self.state == "failed":
            self.stop()
        self.start()
        await self.settled.wait()
        if self.state != "ready":
            raise ToolError(f"The MCP server '{self.name}' failed: {self.problem}")
        with anyio.move_on_after(CALL_SECONDS) as call:
            self._calls.add(call)
            try:
                result = await getattr(self.client, method)(*args)
            except Exception as error:  # the SDK has no common base for what a server can cause
                raise ToolError(f"The MCP server '{self.name}' answered: {str(error) or repr(error)}") from error
            finally:
                self._calls.discard(call)
            return dict(result.model_dump(mode="json", by_alias=True, exclude_none=True))
        why = f"did not answer within {CALL_SECONDS} s" if anyio.current_time() >= call.deadline else "was stopped"
        raise ToolError(f"The MCP server '{self.name}' {why}. The call may have taken effect.")


def _expanded(node: Any, env: Mapping[str, str]) -> Any:
    """Fills in `${NAME}` and `${NAME:-default}`."""
    if isinstance(node, dict):
        return {key: _expanded(value, env) for key, value in node.items()}
    if isinstance(node, list):
        return [_expanded(item, env) for item in node]
    if not isinstance(node, str):
        return node
    return re.sub(r"\$\{(\w+)(?::-([^}]*))?\}", lambda found: env.get(found[1]) or found[2] or "", node)
