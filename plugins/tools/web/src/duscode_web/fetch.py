"""The web_fetch tool. Every host on the way passes the gate, and is reached at the address that was judged."""

import ipaddress
import socket
from dataclasses import replace
from typing import NamedTuple

import anyio
import httpx
from pydantic import Field

from duscode.api import Act, Args, Call, Effect, Image, Reach, Result, Tool, ToolError, admit
from duscode.http import proxy_for, tls_context
from duscode_web import MATERIAL, PRIVATE

MAX_BYTES = 10 * 2**20
SECONDS = 30
MOST_REDIRECTS = 8
_PAGE_LINES = 1900
_HEADERS = {"user-agent": "Duscode", "accept-encoding": "gzip", "accept": "text/markdown, text/html;q=0.9, */*;q=0.5"}


class FetchArgs(Args):
    url: str
    offset: int = Field(0, ge=0, description="Where to go on in a long page")


class _Body(NamedTuple):
    content: bytes
    type: str
    encoding: str


class _LastPage:
    """Kept so that paging neither fetches again nor meets a page that has changed."""

    url = text = ""


class WebFetch(Tool[FetchArgs]):
    name, args, concurrent = "web_fetch", FetchArgs, True
    description = "Fetch a web page as Markdown, or other text, or an image."

    def effects(self, args: FetchArgs, call: Call) -> list[Effect]:
        url = _parsed(args.url)
        if call.session.redactor(args.url) != args.url:
            raise ToolError("The address holds a secret, so it is not fetched.")
        return _effects(url, [url.host])

    async def run(self, args: FetchArgs, call: Call) -> Result | str:
        last = call.session.state(_LastPage)
        if not args.offset or last.url != args.url:
            fetched = await _follow(_parsed(args.url), args, call)
            if isinstance(fetched, Result):
                return fetched
            url, body = fetched
            if image := Image.of(body.content):
                return Result(text=f"{MATERIAL}\nThe image {url}.", images=[image])
            text = await anyio.to_thread.run_sync(_readable, url, body, abandon_on_cancel=True)
            last.url, last.text = args.url, call.session.redactor(text)
        piece = last.text[args.offset :].encode()[: call.session.result_limit - 400].decode(errors="ignore")
        piece = "\n".join(piece.split("\n")[:_PAGE_LINES])
        end = args.offset + len(piece)
        more = f"\n[{len(last.text) - end:,} more characters: continue at offset {end}.]" * (end < len(last.text))
        return f"{MATERIAL}\n{piece or '[No text.]'}{more}"


def _parsed(text: str) -> httpx.URL:
    try:
        url = httpx.URL(text.strip() if ":/" in text else f"https://{text.strip()}")
    except httpx.InvalidURL as error:
        raise ToolError(f"'{text}' is not a web address: {error}") from error
    if url.scheme not in ("http", "https") or not url.host:
        raise ToolError(f"Only http and https addresses are fetched, not '{text}'.")
    return url


def _port(url: httpx.URL) -> int:
    return url.port or (443 if url.scheme == "https" else 80)


def _effects(url: httpx.URL, addresses: list[str]) -> list[Effect]:
    private = [Act(PRIVATE, f"{url.host}:{_port(url)}")] * any(map(_is_private, addresses))
    return [Reach(url.host, _port(url)), *private]


def _is_private(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return f".{host}".endswith(".localhost")
    return not (getattr(address, "ipv4_mapped", None) or address).is_global


async def _follow(url: httpx.URL, args: FetchArgs, call: Call) -> tuple[httpx.URL, _Body] | Result:
    admitted = set(call.effects)
    for _ in range(MOST_REDIRECTS + 1):
        proxy, addresses = proxy_for(url, call.session.env), [url.host]
        # The name is judged before it is looked up, since a look-up alone carries it out.
        for look_up in (False, True):
            if look_up and not proxy:
                addresses = await _addresses(url)
            if new := tuple(effect for effect in _effects(url, addresses) if effect not in admitted):
                if refusal := await admit(replace(call, title=str(url), effects=new), WebFetch(), args):
                    return refusal
                admitted.update(new)
        answer = await _get(url, addresses, proxy, call)
        if isinstance(answer, _Body):
            return url, answer
        url = _parsed(answer)
    raise ToolError(f"The address redirects more than {MOST_REDIRECTS} times.")


async def _addresses(url: httpx.URL) -> list[str]:
    try:
        found = await anyio.getaddrinfo(url.raw_host, _port(url), type=socket.SOCK_STREAM)
    except OSError as error:
        raise ToolError(f"Cannot find the host {url.host}: {error.strerror}") from error
    return list(dict.fromkeys(place[4][0] for place in found))


async def _get(url: httpx.URL, addresses: list[str], proxy: str | None, call: Call) -> _Body | str:
    """The body, or where the server redirects to."""
    tls = tls_context(call.session.env) if url.scheme == "https" else False
    headers, named = {**_HEADERS, "host": url.netloc.decode()}, {"sni_hostname": url.raw_host.decode()}
    problem = f"it took over {SECONDS} s"
    with anyio.move_on_after(SECONDS):
        async with httpx.AsyncClient(
            verify=tls, proxy=proxy, trust_env=False, timeout=httpx.Timeout(None, connect=8)
        ) as client:
            for address in addresses:
                try:
                    async with client.stream(
                        "GET", url.copy_with(host=address), headers=headers, extensions=named
                    ) as response:
                        return await _receive(url, response)
                except (httpx.HTTPError, httpx.InvalidURL) as error:
                    problem = str(error) or type(error).__name__
    raise ToolError(f"Cannot fetch {url}: {problem}.")


async def _receive(url: httpx.URL, response: httpx.Response) -> _Body | str:
    if response.has_redirect_location:
        return str(url.join(response.headers["location"]))
    if response.is_error:
        raise ToolError(f"{url} answered {response.status_code} {httpx.codes.get_reason_phrase(response.status_code)}.")
    # One piece of gzip unpacks to 64 MB at most. Stacked or newer packings have no such bound.
    if (packing := response.headers.get("content-encoding", "").lower()) in ("br", "zstd") or "," in packing:
        raise ToolError(f"{url} is packed as '{packing}', which was not asked for. Download it with a command instead.")
    content = bytearray()
    async for chunk in response.aiter_bytes():
        content += chunk
        if len(content) > MAX_BYTES:
            raise ToolError(f"{url} is over {MAX_BYTES >> 20} MiB. Download it with a command instead.")
    return _Body(bytes(content), response.headers.get("content-type", ""), response.encoding or "utf-8")


def _readable(url: httpx.URL, body: _Body) -> str:
    from w3lib.encoding import html_to_unicode

    html = "html" in body.type  # which may name its encoding itself
    text = html_to_unicode(body.type, body.content)[1] if html else body.content.decode(body.encoding, "replace")
    if "\0" in text[:8000] or "pdf" in body.type:
        raise ToolError(f"{url} is not text ({body.type}). Download it with a command instead.")
    if not html:
        return text
    from html_to_markdown import ConversionOptions, convert

    options = ConversionOptions(base_url=str(url), extract_metadata=False, inline_data_media="alt_text_only")
    return convert(text, options).content or ""
