"""The only module that imports the MCP SDK: its transports, the catalogue and OAuth."""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

import anyio
import httpx2
from mcp import Client, MCPError, types
from mcp.client.oauth import (
    AuthorizationRequiredError,
    OAuthApp,
    OAuthError,
    UserAuth,
    authorize_in_browser,
)
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.client.subscriptions import ListenNotSupportedError, SubscriptionLost
from mcp.shared.message import SessionMessage

from duscode.api import DusError, Process, Session
from duscode_mcp.logins import Store
from duscode_mcp.server import Server
from duscode_mcp.settings import ServerSettings

START_SECONDS = 30
MAX_MESSAGE_BYTES = 32 * 2**20
MOST_ITEMS = 10_000

logging.getLogger("mcp").addHandler(logging.NullHandler())  # or Python prints the SDK's warnings over the UI


class _Ended(Exception):
    pass


async def serve(server: Server, process: Process | None) -> str:
    """Keeps one connection until it ends, and says why it did."""
    complaints = bytearray()
    try:
        with anyio.fail_after(START_SECONDS) as starting:
            await _converse(server, _stdio(process, complaints) if process else _http(server), starting)
    except Exception as error:
        said = server.session.redactor(complaints.decode(errors="replace")).strip()[-400:]  # masked before the cut
        return _explained(error, server) + server.unset + f" It said: {said}" * bool(said)
    return "it ended."


async def _converse(server: Server, transport: Any, starting: anyio.CancelScope) -> None:
    changed, changes = anyio.create_memory_object_stream[None](1)

    async def notice(message: object) -> None:
        if str(getattr(message, "method", "")).endswith("/list_changed"):
            with suppress(anyio.WouldBlock):
                changed.send_nowait(None)

    async def subscribe() -> None:
        """Servers of the current revision report changes only when asked to."""
        with suppress(ListenNotSupportedError, SubscriptionLost, MCPError):
            async with client.listen(
                tools_list_changed=True, prompts_list_changed=True, resources_list_changed=True
            ) as news:
                async for _ in news:
                    with suppress(anyio.WouldBlock):
                        changed.send_nowait(None)

    us = types.Implementation(name="duscode", version="1")
    async with (
        changed,
        changes,
        Client(transport, message_handler=notice, client_info=us, cache=None, validate_tool_results=False) as client,
        anyio.create_task_group() as group,
    ):
        group.start_soon(subscribe)
        server.client = client
        while True:
            server.offers({kind: await _listed(client, kind) for kind in ("tools", "prompts", "resources")})
            starting.deadline = float("inf")
            await changes.receive()
            await anyio.sleep(0.05)  # changes come in bursts


async def _listed(client: Client, kind: str) -> list[dict[str, Any]]:
    items: list[dict[str, Any]] = []
    cursor = None
    for _ in range(MOST_ITEMS if getattr(client.server_capabilities, kind) is not None else 0):
        try:
            page = await getattr(client, f"list_{kind}")(cursor=cursor)
        except MCPError:
            if kind == "tools":
                raise
            break
        items += [item.model_dump(mode="json", by_alias=True, exclude_none=True) for item in getattr(page, kind)]
        if (cursor := page.next_cursor) is None or len(items) >= MOST_ITEMS:  # an empty cursor is a cursor
            break
    return items


@asynccontextmanager
async def _stdio(process: Process, complaints: bytearray) -> AsyncIterator[Any]:
    received, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
    outgoing, to_send = anyio.create_memory_object_stream[SessionMessage]()

    async def read() -> None:
        unfinished = bytearray()
        async for chunk in process.read():
            first, *rest = chunk.split(b"\n")
            unfinished += first
            for piece in rest:
                if unfinished.startswith(b"{"):  # many servers log to standard output
                    with suppress(ValueError):
                        await received.send(
                            SessionMessage(types.jsonrpc_message_adapter.validate_json(unfinished, by_name=False))
                        )
                unfinished = bytearray(piece)
            if len(unfinished) > MAX_MESSAGE_BYTES:
                raise _Ended(f"it sent a message of over {MAX_MESSAGE_BYTES >> 20} MiB.")
            await anyio.sleep(len(rest) / 100_000)  # a server that babbles gets a bounded share of the time
        status = await process.wait()
        await received.aclose()
        await anyio.sleep(0.05)  # lets waiting calls learn of it, and its last words arrive
        raise _Ended(f"it exited with status {status}.")

    async def write() -> None:
        async for message in to_send:
            with suppress(BrokenPipeError):
                await process.write(message.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")

    async def keep_last_words() -> None:
        async for chunk in process.read(stderr=True):
            complaints[:] = (complaints + chunk)[-8000:]
            await anyio.sleep(0.005)

    async with received, to_send, anyio.create_task_group() as group:
        for work in (read, write, keep_last_words):
            group.start_soon(work)
        yield incoming, outgoing
        group.cancel_scope.cancel()


@asynccontextmanager
async def _http(server: Server) -> AsyncIterator[Any]:
    settings = server.settings
    auth = None if "authorization" in map(str.lower, settings.headers) else _oauth(server)
    async with AsyncExitStack() as stack:
        if settings.type == "sse":
            yield await stack.enter_async_context(sse_client(settings.url, settings.headers, auth=auth))
            return
        client = httpx2.AsyncClient(headers=settings.headers, auth=auth, timeout=httpx2.Timeout(30, read=None))
        await stack.enter_async_context(client)
        yield await stack.enter_async_context(streamable_http_client(settings.url, http_client=client))


def _oauth(server: Server) -> UserAuth:
    """With no handler, a server that wants a login fails instead of opening a browser unasked."""
    return OAuthApp("Duscode", store=Store(server.session.engine)).auth(server.settings.url, user_id="local")


async def log_in(server: Server, open_url: Callable[[str], Awaitable[object]]) -> None:
    try:
        await authorize_in_browser(_oauth(server), open_url=open_url)
    except OAuthError as error:
        raise DusError(f"The login to '{server.name}' failed: {error}") from error


async def log_out(session: Session, entry: ServerSettings) -> None:
    with suppress(OAuthError, ValueError):
        await _oauth(Server(session, "", entry)).delete_tokens(revoke=False)


def _explained(error: BaseException, server: Server) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[-1]
    if isinstance(error, AuthorizationRequiredError):
        return f"it needs a login. Run `dus mcp login {server.name}`."
    if isinstance(error, TimeoutError):
        return f"it did not answer within {START_SECONDS} s."
    return str(error) if isinstance(error, _Ended) else f"{str(error).rstrip('.') or type(error).__name__}."
