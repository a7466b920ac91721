"""Attaches what a message names: `@file`, `@file:10-20`, `@folder/`, `@diff`, and images by their path."""

import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import anyio

from duscode.api import Attachment, Call, DusError, Image, Read, Session, User, decide
from duscode.contracts import Guards
from duscode.messages import MAX_IMAGE_BYTES
from duscode_prompts import IMAGE_ENDINGS
from duscode_prompts.finding import project_files
from duscode_prompts.review import changes

MOST_ATTACHED, MOST_LISTED = 30, 500
_MOST_TRIED, _MOST_BYTES = 500, 2**20

_CODE = re.compile(r"^ *```.*?(?:^ *```|\Z)|`[^`\n]+`", re.DOTALL | re.MULTILINE)
_MENTION = re.compile(r"""(?<![^\s(\[,"'“‘])@(?:["“]([^"”\n]{1,1000})["”](\S*)|((?:\\ |\S){1,1000}))""")
# As terminals write the path of a file that is dropped on them, or as a person types it.
_PATH = re.compile(r"""(?<![^\s(])(?:'([^'\n]{1,1000})'|"([^"\n]{1,1000})"|((?:\\ |\S){1,1000}))""")
_LINES = re.compile(r"(.*?)(?:[:#]L?(\d{1,9})(?:[-–]L?(\d{1,9}))?)?", re.DOTALL)
_FILE_NAME = re.compile(r".*\w\.[a-zA-Z]{1,5}")  # and not a handle or a decorator
_LONGEST_TYPED = 2000  # characters; more is pasted, and its stray marks earn no warning
_PUNCTUATION = ".,;:!?)]}\"'”’。，、"


class Named(NamedTuple):
    written: Path  # absolute, with links as they are
    first: int = 0
    last: int = 0


async def attach(session: Session, message: User) -> None:
    wanted = list(dict.fromkeys(named_in(session, message.text)))
    if len(wanted) > MOST_ATTACHED:
        session.notify(f"Only the first {MOST_ATTACHED} files are attached. Dus can read the others.", "warning")
    for named in wanted[:MOST_ATTACHED]:
        name = f"@{named}" if isinstance(named, str) else session.checkout.relative(named.written)
        try:
            attached = await _content(session, named, name)
        except (DusError, OSError) as error:
            session.notify(f"{name} is not attached: {getattr(error, 'strerror', None) or error}", "warning")
            continue
        if attached in (*message.images, *message.attachments):  # it was handed back, and is sent again
            continue
        if isinstance(attached, Image):
            message.images = [*message.images, attached]
        else:
            message.attachments = [*message.attachments, attached]


def named_in(session: Session, text: str) -> Iterator[Named | str]:
    """Files that exist; and as text, a diff or a file that does not."""
    text = _CODE.sub(" ", text)
    for mention in islice(_MENTION.finditer(text), _MOST_TRIED):
        word = mention[1] + mention[2].rstrip(_PUNCTUATION) if mention[1] else mention[3]
        bare = word.rstrip(_PUNCTUATION).removesuffix("'s").removesuffix("’s")
        if named := _locate(session, word) or _locate(session, bare):
            yield named
        elif bare.partition(":")[0] == "diff" or (_FILE_NAME.fullmatch(bare) and len(text) < _LONGEST_TYPED):
            yield bare
    words = ((found[1] or found[2] or found[3]).rstrip(_PUNCTUATION) for found in _PATH.finditer(text))
    for word in islice((word for word in words if word.lower().endswith(IMAGE_ENDINGS)), _MOST_TRIED):
        if named := _locate(session, unquote(word[7:]) if word.startswith("file://") else word):
            yield named


def _locate(session: Session, word: str) -> Named | None:
    lines = _LINES.fullmatch(word)
    assert lines
    first, last = sorted((int(lines[2] or 0), int(lines[3] or lines[2] or 0)))
    for spelt, span in ((word, ()), (lines[1], (first, last))):
        spelt = re.sub(r"\\([^\w/])", r"\1", spelt)
        spelt = f"{session.engine.places.user}{spelt[1:]}" if spelt.startswith("~/") else spelt
        for base in (session.folder, session.checkout.root) if spelt else ():
            if os.path.exists(path := os.path.normpath(base / spelt)):
                return Named(Path(path), *span)
    return None


async def withheld(session: Session, path: Path) -> str | None:
    """Why a file may not go to the model. That the user names it counts as their approval, but beats no guard."""
    real, root, guards = Path(os.path.realpath(path)), session.checkout.root, session.service(Guards)
    if guards and (guards.is_secret(path) or guards.is_secret(real)):
        return "it may hold secrets. If Dus needs it, it will ask to read it."
    if path.is_relative_to(root) and not real.is_relative_to(root):
        return f"it is a link that leaves the project. If you mean {real}, name that."
    decision = await decide(Call(session, "mention", "read_file", {"path": str(path)}, "user", effects=(Read(real),)))
    return f"{decision.reason}." if decision.verdict == "deny" else None


async def _content(session: Session, named: Named | str, name: str) -> Attachment | Image:
    if isinstance(named, str):
        kind, _, base = named.partition(":")
        if kind != "diff":
            raise DusError("there is no such file.")
        return Attachment(name=named, text=await changes(session, base))
    path = named.written
    if reason := await withheld(session, path):
        raise DusError(reason)
    if path.is_dir():
        return Attachment(name=f"{name}/", text=await _listing(session, path))
    if not path.is_file():
        raise DusError("it is not an ordinary file.")
    return await anyio.to_thread.run_sync(_read, named, name, abandon_on_cancel=True)


def _read(named: Named, name: str) -> Attachment | Image:
    with named.written.open("rb") as file:
        content = file.read(MAX_IMAGE_BYTES + 1)
        if image := Image.of(content):
            return image
        if b"\0" in content[:8000]:
            raise DusError("it is neither UTF-8 text nor a PNG, JPEG, GIF or WebP image.")
        if named.first:
            file.seek(0)
            lines = islice(iter(lambda: file.readline(_MOST_BYTES), b""), named.first - 1, named.last)
            name = f"{name}:{named.first}" + f"-{named.last}" * (named.last > named.first)
            content = _up_to_limit(lines)
            if not content:
                raise DusError(f"it has fewer than {named.first} lines.")
    text = content[:_MOST_BYTES].decode("utf-8-sig", "replace").replace("\r\n", "\n")
    if len(content) > _MOST_BYTES:  # cut at a line, so that no half of a secret escapes masking
        text = text.rpartition("\n")[0] + "\n[The file goes on.]"
    return Attachment(name=name, text=text)


def _up_to_limit(lines: Iterator[bytes]) -> bytes:
    content = bytearray()
    while len(content) <= _MOST_BYTES and (line := next(lines, b"")):
        content += line
    return bytes(content)


async def _listing(session: Session, folder: Path) -> str:
    root = session.checkout.root
    inside = "" if folder == root else f"{session.checkout.relative(folder)}/"
    names = [name for name in await project_files(session) if name.startswith(inside) and not name.endswith("/")]
    names = sorted(names or os.listdir(folder))
    more = [f"[and {len(names) - MOST_LISTED:,} more]"] * (len(names) > MOST_LISTED)
    return "\n".join(names[:MOST_LISTED] + more) or "[The folder is empty.]"
