"""HTTP for providers: open connections, server-sent events, and failures that say what to do next."""

import json
import os
import re
import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

import anyio
import httpx

from duscode._kernel.transport import IDLE_SECONDS, Transport
from duscode.endpoints import without_credentials
from duscode.errors import UsageError
from duscode.http_patience import HOSTED_SECONDS, Silence
from duscode.providers import ProviderError

if TYPE_CHECKING:
    from duscode._kernel.session import Session

MAX_REPLY_BYTES = 128 * 2**20
_MOST_EVENT_LINES = 500_000
_AUTHORITY_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE")
_LINE_END = re.compile(rb"\r\n|\n|\r")


class ServerEvent(NamedTuple):
    name: str
    data: str


class Link(NamedTuple):
    """How to reach a server, where the environment's proxy and the usual certificate authorities will not do."""

    proxy: str = ""
    authorities: str = ""  # a PEM file


_USUAL_LINK = Link()


class _Connections:
    """Shared by an engine's sessions. A bare transport: a client's cookies and redirects only cost time."""

    def __init__(self) -> None:
        self._transports: dict[tuple[object, ...], httpx.AsyncBaseTransport] = {}
        self.parse = lru_cache(32)(httpx.URL)  # every step goes to the same address

    def to(self, url: httpx.URL, env: Mapping[str, str], link: Link) -> httpx.AsyncBaseTransport:
        proxy = link.proxy or proxy_for(url, env)
        key = (url.scheme, proxy, link.authorities, *map(env.get, _AUTHORITY_VARIABLES))
        if key not in self._transports:
            secure = url.scheme == "https" or (proxy or "").startswith("https:")
            tls = tls_context(env, link.authorities) if secure else None
            self._transports[key] = _through(proxy, tls) if proxy else Transport(tls)
        return self._transports[key]

    async def close(self) -> None:
        for transport in self._transports.values():
            await transport.aclose()


def tls_context(env: Mapping[str, str], further: str = "") -> ssl.SSLContext:
    """Trusts the usual authorities, those that the environment names, and those in a `further` file."""
    system = ssl.get_default_verify_paths().openssl_capath
    # A folder of hashed names is read on demand, which saves the 20 ms that parsing a bundle takes.
    if os.path.isdir(system) and sum(name.endswith(".0") for name in os.listdir(system)) > 50:
        tls = ssl.create_default_context(capath=system)
    else:
        tls = httpx.create_ssl_context(trust_env=False)
    for place in filter(None, [further, *map(env.get, _AUTHORITY_VARIABLES)]):
        try:
            if os.path.isdir(place):
                tls.load_verify_locations(capath=place)
            else:
                tls.load_verify_locations(cafile=place)
        except OSError as error:
            problem = "it holds no PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
            raise UsageError(f"Cannot read certificate authorities from {place}: {problem}.") from error
    return tls


def _through(address: str, tls: ssl.SSLContext | None) -> httpx.AsyncBaseTransport:
    if "://" in address and not address.startswith(("http://", "https://")):
        raise UsageError(f"A {address.partition(':')[0]} proxy cannot be used. Name an http:// or https:// one.")
    address = address if "://" in address else f"http://{address}"
    proxy = httpx.Proxy(address, ssl_context=tls if address.startswith("https:") else None)
    limits = httpx.Limits(max_connections=None, keepalive_expiry=IDLE_SECONDS)
    return httpx.AsyncHTTPTransport(verify=tls or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), proxy=proxy, limits=limits)


def proxy_for(url: httpx.URL, env: Mapping[str, str]) -> str | None:
    def variable(name: str) -> str:
        return env.get(name) or env.get(name.upper(), "")

    if not (proxy := variable(f"{url.scheme}_proxy") or variable("all_proxy")):
        return None
    exempt = ["localhost", "127.0.0.1", "::1", *variable("no_proxy").replace(",", " ").split()]
    if any(name == "*" or f".{url.host}".endswith(f".{name.lstrip('.')}") for name in exempt):
        return None
    return proxy


@asynccontextmanager
async def open_response(
    session: "Session",
    url: str,
    headers: Mapping[str, str],
    body: bytes | None = None,
    silence: float = HOSTED_SECONDS,
    link: Link = _USUAL_LINK,
) -> AsyncIterator[httpx.Response]:
    """POSTs a JSON `body`, or GETs without one. Every failure, also while reading, is a `ProviderError`."""

    def connections() -> _Connections:
        session.engine.on_close((made := _Connections()).close)
        return made

    timeout = {"connect": min(silence, 15), "read": silence, "write": silence, "pool": None}
    sent = {"user-agent": "duscode", "content-type": "application/json", **headers}
    try:
        shared = session.engine.state(_Connections, connections)
        request = httpx.Request(
            "POST" if body else "GET", shared.parse(url), headers=sent, content=body, extensions={"timeout": timeout}
        )
        transport = shared.to(request.url, session.env, link)
        response = await transport.handle_async_request(request)
        try:
            if response.status_code >= 300:
                from duscode.http_errors import failure

                said = ""
                with suppress(httpx.TransportError):  # a server that refuses a large request may hang up at once
                    said = await read_json(response)
                raise failure(response.status_code, said, response.headers)
            yield response
        finally:
            if not response.is_closed:
                with anyio.CancelScope(shield=True):
                    await response.aclose()
    except (httpx.InvalidURL, httpx.RequestError, UnicodeEncodeError) as error:
        raise _explained(error, without_credentials(url), silence) from error


def _explained(error: Exception, place: str, silence: float) -> ProviderError:
    match error:
        case httpx.InvalidURL() | httpx.UnsupportedProtocol() | httpx.LocalProtocolError() | UnicodeEncodeError():
            return ProviderError(f"Cannot send to '{place}'. Check its http:// or https://, and the key.")
        case httpx.ConnectError() | httpx.ConnectTimeout() | httpx.ProxyError():
            if "CERTIFICATE" in str(error):
                advice = "If a private authority signed it, name that one's PEM file in SSL_CERT_FILE or `caBundle`."
                return ProviderError(f"The certificate of {place} is not trusted ({error}). {advice}")
            advice = "Check the address, any proxy, and that the server is running."
            return ProviderError(f"Cannot reach {place} ({str(error) or 'timed out'}). {advice}", "unreachable")
        case httpx.TimeoutException():
            return Silence(f"{place} was silent for {silence:g} s.", "transient")
    return ProviderError(f"The connection to {place} broke: {str(error) or type(error).__name__}.", "transient")


async def get_json(
    session: "Session", url: str, headers: Mapping[str, str], seconds: float = 15, link: Link = _USUAL_LINK
) -> Any:
    async with open_response(session, url, headers, silence=seconds, link=link) as response:
        return await read_json(response)


async def read_json(response: httpx.Response) -> Any:
    """The body's JSON value; its text when it is not JSON."""
    body = b"".join([chunk async for chunk in _bounded(response)])
    try:
        return json.loads(body)
    except ValueError:
        return body.decode(errors="replace")


async def _bounded(response: httpx.Response) -> AsyncIterator[bytes]:
    size = 0
    async for chunk in response.aiter_bytes():
        if (size := size + len(chunk)) > MAX_REPLY_BYTES:
            raise ProviderError(f"The reply went past {MAX_REPLY_BYTES >> 20} MiB without ending. Set `maxOutput`.")
        yield chunk


async def server_events(response: httpx.Response) -> AsyncIterator[ServerEvent]:
    """More forgiving than the standard, as real servers need: `error:` is an event, and so is an unclosed last one."""
    name, data = "", list[str]()
    async for line in _lines(response):
        if len(data) > _MOST_EVENT_LINES:
            raise ProviderError(f"The server sent an event of over {_MOST_EVENT_LINES:,} lines. Check its base URL.")
        field, _, value = line.partition(":")
        if line == "{" or (data and data[0] == "{" and line and field != "data"):  # a JSON body laid out on lines
            data.append(line)
        elif field == "data":
            data.append(value.removeprefix(" "))
        elif field == "event":
            name = value.strip()
        elif field == "error":
            yield ServerEvent("error", value.strip())
        elif line.startswith("{"):  # a bare JSON body where a stream was promised
            yield ServerEvent("", line)
        elif not line:
            if any(data) or name == "error":
                yield ServerEvent(name, "\n".join(data))
            name, data = "", []


async def _lines(response: httpx.Response) -> AsyncIterator[str]:
    """Split on bytes, since text has further line breaks (U+2028) that are data here."""
    unfinished, after_cr = bytearray(), False
    async for chunk in _bounded(response):
        first, *rest = _LINE_END.split(chunk.removeprefix(b"\n") if after_cr else chunk)
        after_cr = chunk.endswith(b"\r")
        unfinished += first
        for piece in rest:
            yield unfinished.decode("utf-8-sig", "replace")
            unfinished = bytearray(piece)
    yield unfinished.decode("utf-8-sig", "replace")
    yield ""
