"""A server on the official SDK. With a port it serves HTTP behind OAuth, and approves every login."""

import os
import secrets
import sys
import time
from pathlib import Path

import anyio
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import AccessToken, AuthorizationCode, construct_redirect_uri
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions
from mcp.server.mcpserver import Context, MCPServer
from mcp.shared.auth import OAuthToken


class Authority:
    def __init__(self):
        self.clients, self.codes, self.tokens = {}, {}, {}

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client):
        self.clients[client.client_id] = client

    async def authorize(self, client, params):
        code = secrets.token_hex()
        given = params.model_dump(exclude={"state", "scopes"})
        self.codes[code] = AuthorizationCode(
            code=code, client_id=client.client_id, scopes=[], expires_at=time.time() + 300, **given
        )
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client, code):
        return self.codes.pop(code, None)

    async def exchange_authorization_code(self, client, code):
        token = secrets.token_hex()
        self.tokens[token] = AccessToken(token=token, client_id=client.client_id, scopes=[], resource=code.resource)
        return OAuthToken(access_token=token, expires_in=3600)

    async def load_access_token(self, token):
        return self.tokens.get(token)


port = int(sys.argv[1]) if sys.argv[1:] else None
options = {}
if port:
    url, registration = f"http://127.0.0.1:{port}", ClientRegistrationOptions(enabled=True)
    auth = AuthSettings(issuer_url=url, resource_server_url=f"{url}/mcp", client_registration_options=registration)
    options = {"auth": auth, "auth_server_provider": Authority()}
server = MCPServer("sdk", **options)


@server.tool()
def variable(name: str) -> str:
    return os.environ.get(name, "unset")


@server.tool()
async def grow(context: Context) -> str:
    server.add_tool(lambda: "fresh", name="sprout")
    await context.notify_tools_changed()
    return "grown"


@server.tool()
def pid() -> int:
    return os.getpid()


@server.tool()
async def stall(mark: str) -> None:
    Path(mark).touch()
    try:
        await anyio.sleep(300)
    finally:
        Path(mark).unlink()


@server.tool()
def my_token() -> str:
    return get_access_token().token


server.run("streamable-http", port=port) if port else server.run()
