"""A server's tools and resources as our tools. What a server says of its own tools approves nothing."""

import base64
import hashlib
import json
import re
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from duscode.api import Act, Args, Call, DusError, Effect, Image, Result, Text, Tool, ToolError
from duscode_mcp.server import Server

_LONGEST_NAME = 64  # the strictest provider's limit


def prefix_of(server: str) -> str:
    return f"mcp__{re.sub(r'[^a-zA-Z0-9_-]', '_', server)[:24]}__"


class AnyArgs(BaseModel):
    """The server checks them against its own schema."""

    model_config = ConfigDict(defer_build=True, extra="allow")


class RemoteTool(Tool[AnyArgs]):
    args, listing = AnyArgs, "by_name"

    def __init__(self, server: Server, spec: dict[str, Any]) -> None:
        self.server, self.spec = server, spec
        self.group, self.description = f"the MCP server {server.name}", spec.get("description", "")[:2000]
        plain = f"mcp__{server.name}__{spec['name']}"
        self.name = prefix_of(server.name) + re.sub(r"[^a-zA-Z0-9_-]", "_", spec["name"])
        if self.name != plain or len(plain) > _LONGEST_NAME:  # the digest keeps altered names apart
            self.name = f"{self.name[: _LONGEST_NAME - 7]}_{hashlib.sha256(plain.encode()).hexdigest()[:6]}"

    def schema(self) -> dict[str, Any]:
        return dict(self.spec.get("inputSchema", {}))

    def title(self, args: AnyArgs) -> str:
        return json.dumps(args.model_extra, ensure_ascii=False)[:200]

    def effects(self, args: AnyArgs, call: Call) -> list[Effect]:
        return [Act("use an MCP tool", f"{self.server.name}/{self.spec['name']}")]

    async def preview(self, args: AnyArgs, call: Call) -> Text:
        return Text(text=json.dumps(call.args, indent=2, ensure_ascii=False), format="code", language="json")

    async def run(self, args: AnyArgs, call: Call) -> Result:
        answer = await self.server.request("call_tool", self.spec["name"], call.args)
        result = to_result(answer.get("content") or [{"text": json.dumps(answer.get("structuredContent", "Done."))}])
        result.status = "error" if answer.get("isError") else "ok"
        return result


class ResourceArgs(Args):
    server: str = ""
    uri: str = Field("", description="Leave out to list them")


class Resources(Tool[ResourceArgs]):
    name, args, listing = "mcp_resources", ResourceArgs, "by_name"
    description = "List the resources of the MCP servers, or read one."

    def __init__(self, servers: Mapping[str, Server]) -> None:
        self._servers = servers

    def effects(self, args: ResourceArgs, call: Call) -> list[Effect]:
        return [Act("use an MCP tool", f"{args.server}/resources")] if args.uri else []

    async def run(self, args: ResourceArgs, call: Call) -> Result | str:
        if not args.uri:
            servers = [server for name, server in self._servers.items() if args.server in ("", name)]
            lines = (f"{s.name} {r['uri']} {r.get('name', '')}" for s in servers for r in s.catalogue["resources"])
            return "\n".join(lines) or "There are none."
        if args.server not in self._servers:
            raise ToolError(f"`server` must be one of: {', '.join(self._servers)}.")
        return to_result((await self._servers[args.server].request("read_resource", args.uri))["contents"])


def to_result(blocks: list[dict[str, Any]]) -> Result:
    texts, images = [], []
    for block in (block.get("resource", block) for block in blocks):
        if "text" in block:
            texts.append(block["text"])
        elif image := _image(block.get("data") or block.get("blob") or ""):
            images.append(image)
        else:
            texts.append(f"[{block.get('type', 'data')} not shown: {block.get('uri', '')} {block.get('mimeType', '')}]")
    return Result(text="\n".join(texts) or "[An image.]" * bool(images), images=images)


def _image(encoded: str) -> Image | None:
    try:
        return Image.of(base64.b64decode(encoded))
    except (ValueError, DusError):
        return None
