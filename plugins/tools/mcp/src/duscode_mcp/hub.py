"""One session's view of its MCP servers. The servers themselves are shared by the sessions of a checkout."""

import re
from typing import Any

import anyio
from pydantic import ValidationError

from duscode.api import Attachment, DusError, Note, Option, Secret, Session, Tool, UsageError, User
from duscode.errors import describe
from duscode.storage import parse_json
from duscode_mcp import trusted_files
from duscode_mcp.logins import tokens
from duscode_mcp.remote import RemoteTool, Resources, prefix_of, to_result
from duscode_mcp.server import Server
from duscode_mcp.settings import McpSettings, ServerSettings

_PATIENCE = 5  # seconds since their start that a search waits for servers
_MOST_NAMED = 25


class _Running(dict[str, Server]):
    """A checkout's servers, by their whole configuration."""


class Hub:
    def __init__(self, session: Session) -> None:
        self._session = session
        self.entries: dict[str, ServerSettings] = {}  # as written, switched off or not
        self.servers: dict[str, Server] = {}
        self._told: dict[str, object] = {}
        session.on_close(self._leave)

    def configure(self) -> None:
        session = self._session
        self.entries = self._project_entries()
        for name, own in session.settings(McpSettings).mcp_servers.items():
            if own.command or own.url:
                self.entries[name] = own
            elif name in self.entries:  # only a switch for the project's
                self.entries[name] = self.entries[name].model_copy(update={"disabled": own.disabled})
            elif "disabled" not in own.model_fields_set:
                self._warn(f"The MCP server '{name}' in your settings has neither `command` nor `url`.")
        running, before = session.checkout.state(_Running), set(self.servers.values())
        self.servers.clear()
        for name, entry in self.entries.items():
            if not entry.disabled:
                server = Server(session, name, entry)
                self.servers[name] = server = running.setdefault(server.key, server)
                server.users.add(session)
                if server.session.id not in session.engine.sessions:
                    server.session = session
        for server in before.difference(self.servers.values()):
            server.users.discard(session)
            if not server.users:
                server.stop()

    def _leave(self) -> None:
        """The servers stay up for the checkout's next session."""
        for server in self.servers.values():
            server.users.discard(self._session)
            server.session = next(iter(server.users), server.session)

    def _warn(self, problem: str) -> None:
        self._session.notify(problem, "warning", once=True)

    def _project_entries(self) -> dict[str, ServerSettings]:
        file = trusted_files(self._session)
        if not file.is_file():
            return {}
        if not self._session.settings.trust.covers(file, content := file.read_bytes()):
            self._warn("This project's .mcp.json is not used until you run `dus trust`.")
            return {}
        try:
            data = parse_json(content, file, version=None)
        except UsageError as error:
            self._warn(str(error))
            return {}
        written, entries = data.get("mcpServers", data.get("servers")), {}
        if not isinstance(written, dict):
            self._warn(f'{file} names no servers. They belong in {{"mcpServers": {{"NAME": …}}}}.')
            return {}
        for name, fields in written.items():  # one by one, so that a wrong entry fails alone
            try:
                entry = ServerSettings.model_validate(fields)
            except ValidationError as error:
                self._warn(f"{file}: '{name}' is left out: {describe(error)}")
                continue
            if entry.command or entry.url:
                entries[name] = entry
            else:
                self._warn(f"{file}: '{name}' is left out: it has neither `command` nor `url`.")
        return entries

    def secrets(self) -> list[Secret]:
        values = [value for server in self.servers.values() for value in server.secrets()]
        return [Secret(value, withhold=False) for value in (*values, *tokens(self._session.engine))]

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
        lines, room = [], _MOST_NAMED
        for name, server in self.servers.items():
            if server.state == "failed":
                self._session.notify(f"The MCP server '{name}' {server.summary}", "warning", once=True)
            specs = server.catalogue["tools"]
            if server.state == "starting" and not specs and name not in self._told:
                lines.append(f"The MCP server {name} is starting, with tools that are not listed yet.")
            if self._told.setdefault(name, self._known_at_start(server)) != (names := [spec["name"] for spec in specs]):
                self._told[name] = names
                self._session.tools.forget()
                listed = [RemoteTool(server, spec).name for spec in specs] if len(specs) <= room else []
                room -= len(listed)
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
