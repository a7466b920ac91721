"""The plugin's settings."""

from pydantic import ConfigDict, Field

from duscode.api import Settings


class ServerSettings(Settings):
    """An entry as `.mcp.json` spells it. Other tools' further keys are ignored."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    command: str = Field("", description="The program of a local server")
    args: list[str] = Field([])
    env: dict[str, str] = Field({})
    cwd: str = Field("", description="Where it runs, from the checkout's root")
    url: str = Field("", description="The address of a remote server")
    type: str = Field("", description="sse for the older HTTP transport")
    headers: dict[str, str] = Field({})
    disabled: bool = False


class McpSettings(Settings):
    mcp_servers: dict[str, ServerSettings] = Field({}, description="MCP servers, by name")
