"""Entry points: package scripts, mains, pages and API routes."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress

from duscode_index.indexer.parsing import Found

Entry = tuple[int, str, str]  # line, kind, text

_VERBS = rb"get|post|put|patch|delete"
_ROUTE = re.compile(
    rb"(?i)(?:(?:@\w+\.|\b(?:app|api|server|mux|http|fastify|\w*router|r|e|g)\.(?:map)?|Route::|#\[|\[Http|@|^[ \t]*)"
    rb"(?P<verb>" + _VERBS + rb"|route|request|handle(?:func)?)(?:Mapping)?|^[ \t]*\.route)"
    rb"""[( ]\s*(?:(?:value|path) ?= ?)?["'`](?P<route>(?:[A-Z]+ )?/[^"'`\s]*)["'`]""",
    re.MULTILINE,
)
_URL_PATTERN = re.compile(rb"""\b(?P<verb>(?:re_)?path)\(\s*r?["'](?P<route>[^"'\n]*)["']""")
_MAYBE_ROUTE = re.compile(rb"""/(?:(?<=["'`]/)|(?<=[A-Z] /)).*""")  # it starts with a literal, so the search is quick
_PAGE = re.compile(
    r"(?:^|/)(?:pages/(?P<whole>[^_].*?)(?:/?index)?\.(?:[jt]sx?|vue|astro)"
    r"|(?:app|routes)/(?P<folder>(?:.*/)?)\+?(?P<role>page|route|server)\.(?:[jt]sx?|svelte))$"
)
_SCRIPT_GUARD = re.compile(rb"\nif __name__ == .__main__.")


def in_source(path: str, content: bytes, definitions: list[Found]) -> Iterator[Entry]:
    for found in definitions:
        if found.name in ("main", "Main") and found.kind in ("function", "method") and not path.endswith(".py"):
            yield found.line, "main", ""
    if guard := _SCRIPT_GUARD.search(content):
        yield content.count(b"\n", 0, guard.end()) + 1, "main", ""
    elif path.endswith("__main__.py"):
        yield 1, "main", ""
    if page := _PAGE.search(path):
        address = "/" + re.sub(r"\([^/]*\)/|^index$", "", page["whole"] or page["folder"]).rstrip("/")
        yield 1, "route" if address.startswith("/api/") or page["role"] in ("route", "server") else "page", address
    line, counted = 1, 0
    for route in _URL_PATTERN.finditer(content) if path.endswith("urls.py") else _routes(content):
        line, counted = line + content.count(b"\n", counted, route.start()), route.start()
        verb = route["verb"].upper() + b" " if re.fullmatch(_VERBS, (route["verb"] or b"").lower()) else b""
        yield line, "route", (verb + (route["route"] or b"/")).decode(errors="replace")


def _routes(content: bytes) -> Iterator[re.Match[bytes]]:
    """The pattern is slow, so it is tried only just before what looks like an address."""
    searched = 0
    for address in _MAYBE_ROUTE.finditer(content):
        for route in _ROUTE.finditer(content, max(searched, address.start() - 200), address.end()):
            searched = route.end()
            yield route


def in_manifest(name: str, content: bytes) -> list[Entry]:
    scripts: dict[str, object] = {}
    with suppress(ValueError, AttributeError, TypeError):  # a manifest that is being edited has none for now
        if name in ("package.json", "composer.json"):
            package = json.loads(content)
            programs = package.get("bin", {})
            scripts = package.get("scripts", {}) | (programs if isinstance(programs, dict) else {"bin": programs})
            scripts |= {"main": package["main"]} if "main" in package else {}
        elif name == "pyproject.toml":
            import tomllib

            project = tomllib.loads(content.decode("utf-8-sig"))
            poetry = project.get("tool", {}).get("poetry", {})
            scripts = project.get("project", {}).get("scripts", {}) | poetry.get("scripts", {})
        elif name in ("Makefile", "justfile"):
            scripts = {target.decode(): "" for target in re.findall(rb"(?m)^([a-z][\w-]*):(?!=)", content)}
    return [(0, "script", f"{key}: {value}" if value else key) for key, value in scripts.items()]
