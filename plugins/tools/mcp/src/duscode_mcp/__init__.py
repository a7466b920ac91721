"""Tools, resources and prompts from MCP servers."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from duscode.api import Command, Health, Note, Option, Secret, Session, Settings, Task, Tool, User, hook

if TYPE_CHECKING:
    from duscode_mcp.hub import Hub


class _Current:
    hub: "Hub | None" = None


def hub_of(session: Session) -> "Hub":
    from duscode_mcp.hub import Hub

    current = session.state(_Current)
    current.hub = current.hub or Hub(session)
    return current.hub


def _configured(session: Session) -> "Hub | None":
    """Reads the configuration again. Without any, nothing more of this plugin is imported."""
    if session.settings.values.get("mcpServers") or os.path.isfile(trusted_files(session)):
        hub_of(session).configure()
    elif hub := session.state(_Current).hub:
        hub.configure()  # which ends the servers that it had
    return session.state(_Current).hub


@hook
def settings_models() -> type[Settings]:
    from duscode_mcp.settings import McpSettings

    return McpSettings


@hook
def trusted_files(session: Session) -> Path:
    return session.checkout.root / ".mcp.json"


@hook
def secrets(session: Session) -> list[Secret]:
    hub = _configured(session)  # asked whenever settings may have changed
    return hub.secrets() if hub else []


@hook
def tools(session: Session) -> list[Tool[Any]]:
    hub = session.state(_Current).hub
    return hub.tools() if hub else []


@hook
async def load_tools(session: Session, name: str) -> None:
    if hub := session.state(_Current).hub:
        await hub.wait_for(name)


@hook
async def before_message(session: Session, message: User) -> None:
    if hub := session.state(_Current).hub:
        hub.start()
        await hub.attach_resources(message)


@hook
def before_step(task: Task) -> Note | None:
    hub = task.session.state(_Current).hub
    return hub.news() if hub else None


@hook
def completions(session: Session, word: str) -> list[Option]:
    hub = session.state(_Current).hub
    return hub.complete(word) if hub and word.startswith("@") else []


@hook
def commands(session: Session) -> list[Command]:
    from duscode_mcp.managing import COMMANDS, prompt_commands

    hub = session.state(_Current).hub
    return [*COMMANDS, *(prompt_commands(hub) if hub else [])]


@hook
async def health(session: Session) -> list[Health]:
    if not (hub := session.state(_Current).hub):
        return []
    await hub.wait_for("")
    return [
        Health(f"MCP server {name}", server.state == "ready", server.summary) for name, server in hub.servers.items()
    ]
