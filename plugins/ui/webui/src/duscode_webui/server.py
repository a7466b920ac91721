"""The protocol over HTTP on loopback. Requests are posted; replies and events come back in one stream."""

import json
import mimetypes
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import anyio
import uvicorn
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, PlainTextResponse, Response, StreamingResponse
from starlette.types import Receive, Scope, Send

from duscode.api import Engine, UsageError
from duscode.protocol import MAX_LINE_BYTES
from duscode.storage import read_json, write_atomically
from duscode_webui.door import Door, started_by_dus
from duscode_webui.link import Link

PAGE = Path(__file__).with_name("page")
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types daemon",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-DNS-Prefetch-Control": "off",
    "Cache-Control": "no-store",
}


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # they are the daemon's


def _listen(memory: Path) -> socket.socket:
    """On the port of last time if that is free, because the browser keeps drafts by origin."""
    with suppress(UsageError, OSError, KeyError, TypeError, OverflowError):
        return socket.create_server(("127.0.0.1", read_json(memory)["port"]))
    listener = socket.create_server(("127.0.0.1", 0))
    with suppress(OSError):
        write_atomically(memory, b'{"version": 1, "port": %d}' % listener.getsockname()[1], private=True, sync=False)
    return listener


class Site:
    def __init__(self, engine: Engine) -> None:
        listener = _listen(engine.places.state / "window-port.json")
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._engine, self._port = engine, listener.getsockname()[1]
        self.door = Door(f"127.0.0.1:{self._port}")
        self.origin = f"http://{self.door.host}"
        self.env = dict(engine.env)  # for the page's tasks: that of whoever last asked for the address
        self._links: dict[str, Link] = {}
        self._files = {f"/{p.relative_to(PAGE)}": p.read_bytes() for p in PAGE.rglob("*") if p.is_file()}
        self._files["/locales.json"] = json.dumps([p.stem for p in PAGE.glob("locales/*.json")]).encode()
        engine.spawn(self._serve, listener)

    async def _serve(self, listener: socket.socket) -> None:
        config = uvicorn.Config(
            self, lifespan="off", ws="none", log_config=None, log_level="critical", access_log=False,
            proxy_headers=False, server_header=False, timeout_keep_alive=120, headers=list(HEADERS.items()),
        )  # fmt: skip
        server = _Server(config)
        try:
            await server.serve([listener])
        finally:
            for one in getattr(server, "servers", []):
                one.close()
            for connection in list(server.server_state.connections):
                connection.transport.abort()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with suppress(ClientDisconnect):
            await (await self._respond(Request(scope, receive)))(scope, receive, send)

    async def _respond(self, request: Request) -> Response:
        path = "/index.html" if request.scope["path"] == "/" else request.scope["path"]
        if self.door.is_foreign(request.headers):
            return PlainTextResponse(f"Only the page at {self.origin} may use this server.", 403)
        if request.method == "GET" and path in self._files:
            kind = "text/javascript" if path.endswith(".js") else mimetypes.guess_type(path)[0]
            return Response(self._files[path], media_type=kind)
        if path != "/enter" and not self.door.has_token(request.headers):
            return PlainTextResponse("This needs the window's token. Run `dus ui`.", 401)
        # A request counts only on a link, and a link is made only by its stream, so these two checks cover all.
        if path in ("/enter", "/events") and await self._is_from_dus(request):
            return PlainTextResponse("A process that Dus started may not use the window.", 403)
        match request.method, path:
            case "POST", "/enter":
                start = self.door.redeem(request.headers.get("x-ticket", ""))
                return JSONResponse(start) if start else PlainTextResponse("This address is used up.", 401)
            case "GET", "/events":
                return self._stream(request.query_params.get("link", ""), request.query_params.get("after", ""))
            case "POST", "/request":
                return await self._take(request)
        return PlainTextResponse("There is no such page.", 404)

    async def _is_from_dus(self, request: Request) -> bool:
        return not request.client or await anyio.to_thread.run_sync(started_by_dus, request.client.port, self._port)

    def _stream(self, id: str, after: str) -> Response:
        self._links = {key: link for key, link in self._links.items() if not link.closed}
        link, seen = self._links.get(id), int(after) if after.isdecimal() and len(after) < 16 else 0
        if not link or not link.resumes(seen):
            link, seen = Link(self._engine, lambda: self.env), 0
            self._links[link.id] = link
            self._engine.spawn(link.run)
        return StreamingResponse(link.stream(seen), media_type="text/event-stream", headers={"X-Link": link.id})

    async def _take(self, request: Request) -> Response:
        link, size = self._links.get(request.headers.get("x-link", "")), request.headers.get("content-length", "")
        if not link or link.closed:
            return PlainTextResponse("This link has ended. Open /events again.", 410)
        if not size.isdecimal() or int(size) > MAX_LINE_BYTES:
            return PlainTextResponse(f"A request may hold {MAX_LINE_BYTES >> 20} MiB at most.", 413)
        try:
            message = json.loads(await request.body())
        except (ValueError, RecursionError):
            message = None
        if not isinstance(message, dict) or not isinstance(message.get("params", {}), dict):
            return PlainTextResponse("A request is one JSON object, with its parameters by name.", 400)
        if message.get("method") == "window/leave":
            self.door.ticket({}, str(message.get("params", {}).get("ticket", "")))
            link.end()
        else:
            link.take(message)
        return Response(status_code=202)
