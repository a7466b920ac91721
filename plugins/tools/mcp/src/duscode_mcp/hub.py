"""One session's view of its MCP servers. The servers themselves are shared by the sessions of a checkout."""

import re
from typing import Any

import anyio
from pydantic import ValidationError

from duscode.api import Attachment, DusError, Note, Option, Secret, Session, Tool, UsageError, User
from duscode.errors import describe
from duscode.storage import parse_json
from duscode_mcp import McpSettings, ServerSettings, trusted_files
from duscode_mcp.remote import RemoteTool, Resources, prefix_of, to_result
from duscode_mcp.server import Server

_PATIENCE = 5  # seconds since their start that a search waits for servers
_SENSITIVE = re.compile(r"(?i)key|token|secret|password|authorization")
_MOST_NAMED = 25


class _Running(dict[str, Server]):
    """A checkout's servers, by their whole configuration."""


class Hub:
    def __init__(self, session: Session) -> None:
        self._session = session
        self.entries: dict[str, ServerSettings] = {}  # as written, switched off or not
        self.servers: dict[str, Server] = {}
        self._told: dict[str, object] = {}

    def configure(self) -> None:
        session = self._session
        self.entries = self._project_entries()
        for name, own in session.settings(McpSettings).mcp_servers.items():
            switch_only = name in self.entries and not own.command and not own.url
            self.entries[name] = (
                self.entries[name].model_copy(update={"disabled": own.disabled}) if switch_only else own
            )
        running, before = session.checkout.state(_Running), self.servers
        self.servers = {}
        for name, entry in self.entries.items():
            if not entry.disabled and (entry.command or entry.url):
                server = Server(session, name, entry)
                self.servers[name] = running.setdefault(server.key, server)
        for server in before.values():
            if server not in self.servers.values():
                server.stop()

    def _project_entries(self) -> dict[str, ServerSettings]:
        session, file = self._session, trusted_files(self._session)
        if not file.is_file():
            return {}
        if not session.settings.trust.covers(file, content := file.read_bytes()):
            session.notify("This project's .mcp.json is not used until you run `dus trust`.", "warning", once=True)
            return {}
        try:
            return McpSettings.model_validate(parse_json(content, file)).mcp_servers
        except (UsageError, ValidationError) as error:
            problem = f"{file}: {describe(error)}" if isinstance(error, ValidationError) else str(error)
            session.notify(problem, "warning", once=True)
            return {}

    def secrets(self) -> list[Secret]:
        settings = [server.settings for server in self.servers.values()]
        named = (item for one in settings for item in (one.env | one.headers).items())
        return [
            Secret(value.removeprefix("Bearer "), withhold=False) for name, value in named if _SENSITIVE.search(name)
        ]

    def start(self) -> None:
        for server in self.servers.values():
            server.start()

    async def wait_for(self, tool: str) -> None:
        """A call waits for its own server alone. A search waits for all, but briefly."""
        self.start()
        for name, server in self.servers.items():
            if tool.startswith(prefix_of(name)):
                await server.settled.wait()
            elif not tool:
                with anyio.CancelScope(deadline=server.started + _PATIENCE):
                    await server.settled.wait()

    def tools(self) -> list[Tool[Any]]:
        remote = [RemoteTool(server, spec) for server in self.servers.values() for spec in server.catalogue["tools"]]
        return [*remote, Resources(self.servers)] if self.servers else []

    def news(self) -> Note | None:
        """What changed since the model was last told. The frozen list of tools cannot say it."""
        lines = []
        for name, server in self.servers.items():
            if server.state == "failed":
                self._session.notify(f"The MCP server '{name}' {server.summary}", "warning", once=True)
            specs = server.catalogue["tools"]
            if self._told.setdefault(name, self._known_at_start(server)) != (names := [spec["name"] for spec in specs]):
                self._told[name] = names
                self._session.tools.forget()
                listed = [RemoteTool(server, spec).name for spec in specs] if len(specs) <= _MOST_NAMED else []
                lines.append(f"The MCP server {name} has {len(specs)} tools now: {', '.join(listed) or '…'}")
        return Note(text="\n".join([*lines, "describe_tools finds and describes them."])) if lines else None

    def _known_at_start(self, server: Server) -> list[str]:
        tools = self._session.tools.all().values() if server.name not in self._told else ()
        return [tool.spec["name"] for tool in tools if isinstance(tool, RemoteTool) and tool.server is server]

    def complete(self, word: str) -> list[Option]:
        self.start()
        return [
            Option(id=mention, label=mention, detail=resource.get("name", ""))
            for name, server in self.servers.items()
            for resource in server.catalogue["resources"]
            if word[1:].lower() in (mention := f"@{name}:{resource['uri']}").lower()
        ][:20]

    async def attach_resources(self, message: User) -> None:
        for name, uri in dict.fromkeys(re.findall(r"(?<!\S)@([^\s:]+):(\S*[^\s.,;?!)])", message.text)):
            if server := self.servers.get(name):
                try:
                    result = to_result((await server.request("read_resource", uri))["contents"])
                except DusError as error:
                    self._session.notify(f"@{name}:{uri} is not attached: {error}", "warning")
                    continue
                message.attachments.append(Attachment(name=f"{name}:{uri}", text=result.text))
                message.images += result.images
