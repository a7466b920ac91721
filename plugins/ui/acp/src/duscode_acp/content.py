"""Between ACP's content and ours: prompts and servers coming in, views and diffs going out."""

import base64
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from acp import schema

from duscode.api import Image, UsageError
from duscode.protocol import Json
from duscode.views import plain


def message(blocks: Iterable[Any]) -> Json:
    """The parameters of `session/send`. A linked file is only named: reading it is a call, which the gate judges."""
    words, attachments, images = [], [], []
    for block in blocks:
        match block:
            case schema.TextContentBlock():
                words.append(block.text)
            case schema.ResourceContentBlock():
                words.append(f"`{_place(block.uri)}`")
            case schema.EmbeddedResourceContentBlock(resource=schema.TextResourceContents() as resource):
                words.append(f"`{_place(resource.uri)}`")
                attachments.append({"name": _place(resource.uri), "text": resource.text})
            case schema.EmbeddedResourceContentBlock(resource=schema.BlobResourceContents(blob=data)):
                images.append(_image(data))
            case schema.ImageContentBlock():
                images.append(_image(block.data))
            case _:
                raise UsageError(f"Dus cannot read {block.type} content.")
    text = ""
    for part in words:
        text += " " * bool(text[-1:].strip() and part[:1].strip()) + part
    return {"text": text, "attachments": attachments, "images": images}


def _place(uri: str) -> str:
    parts = urlsplit(uri)
    return unquote(parts.path) + f"#{parts.fragment}" * bool(parts.fragment) if parts.scheme == "file" else uri


def _image(data: str) -> Json:
    try:
        image = Image.of(base64.b64decode(data))
    except ValueError:
        image = None
    if not image:
        raise UsageError("An attachment is not text, or a PNG, JPEG, GIF or WebP image. Name its file instead.")
    return image.model_dump()


def servers(given: Iterable[Any]) -> Json:
    """The editor's MCP servers, in the shape of `.mcp.json`."""
    found: Json = {}
    for server in given:
        if isinstance(server, schema.McpServerStdio):
            env = {variable.name: variable.value for variable in server.env}
            found[server.name] = {"command": server.command, "args": server.args, "env": env}
        elif isinstance(server, schema.HttpMcpServer):
            headers = {header.name: header.value for header in server.headers}
            found[server.name] = {"type": "http", "url": server.url, "headers": headers}
        else:
            raise UsageError(f"The MCP server '{server.name}' uses {server.type}; Dus speaks stdio and HTTP.")
    return found


def fenced(text: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def literal(text: str) -> str:
    """Markdown that shows as this very text."""
    return re.sub(r"[\\`*_\[\]<>#|~]", r"\\\g<0>", text).replace("\n", "  \n")


def markdown(view: Json) -> str:
    match view:
        case {"view": "card"}:
            parts = [] if view["folded"] else [*map(markdown, view["body"])]
            parts += [f"{literal(action['label'])}: {literal('/' + action['command'])}" for action in view["actions"]]
            return "\n\n".join([f"**{literal(view['title'])}**", *parts])
        case {"format": "markdown"}:
            return str(view["text"])
        case {"format": "plain"}:
            return literal(view["text"])
    return fenced(plain(view), "diff" if view.get("format") == "diff" else view.get("language", ""))


def of_text(text: str) -> schema.ContentToolCallContent:
    return schema.ContentToolCallContent(content=schema.TextContentBlock(text=text))


def of_views(views: Iterable[Json], root: Path) -> list[Any]:
    shown: list[Any] = []
    for view in views:
        changes = edits(view["text"], root) if view.get("format") == "diff" else []
        shown += changes or [of_text(markdown(view))]
    return shown


def edits(diff: str, root: Path) -> list[Any]:
    """A unified diff as old and new text, one pair for each hunk."""
    found, source, target, lines = [], "", "", iter(diff.split("\n"))
    hunk: list[str] = []
    hunks: list[tuple[str, str, list[str]]] = []
    left = 0  # of the hunk's lines, on both sides together
    for line in lines:
        if line.startswith("\\") and hunk:
            hunk[-1] = hunk[-1].removesuffix("\n")
        elif left > 0 and line[:1] in (" ", "-", "+"):
            hunk.append(f"{line}\n")
            left -= 2 if line[0] == " " else 1
        elif line.startswith("--- "):
            source, target = line[4:], next(lines, "")[4:]
        elif sizes := re.match(r"@@ -\d+(?:,(\d+))? \+\d+(?:,(\d+))? @@", line):
            left = int(sizes[1] or 1) + int(sizes[2] or 1)
            hunks.append((source, target, hunk := []))
    for source, target, hunk in hunks:
        old, new = ("".join(line[1:] for line in hunk if line[0] != other) for other in "+-")
        path = root / (source if target == "/dev/null" else target)[2:]
        before = None if source == "/dev/null" else old
        found.append(schema.FileEditToolCallContent(path=str(path), old_text=before, new_text=new))
    return found
