"""Finds the files that `@letters` may mean."""

import heapq
import os
import re
import time
from contextlib import suppress
from pathlib import Path

import anyio

from duscode.api import Option, Session
from duscode.contracts import Guards
from duscode.git import git

MOST_OPTIONS = 30
_FRESH_SECONDS, _MOST_WALKED = 3, 20_000


class _Listing:
    def __init__(self) -> None:
        self.names: list[str] = []
        self.until = 0.0
        self.lock = anyio.Lock()


async def project_files(session: Session) -> list[str]:
    """Files that git does not ignore, and their folders with a closing slash, from the checkout's root."""
    listing = session.checkout.state(_Listing)
    async with listing.lock:
        if time.monotonic() > listing.until:
            if session.checkout.git_dir:
                listed = await git(session, "ls-files", "-zco", "--exclude-standard", check=False)
                files = listed.stdout.decode(errors="replace").split("\0")[:-1]
            else:
                files = await anyio.to_thread.run_sync(_walk, session.checkout.root, abandon_on_cancel=True)
            parents = {name.rpartition("/")[0] + "/" for name in files if "/" in name}
            folders = {parent[: end.end()] for parent in parents for end in re.finditer("/", parent)}
            listing.names, listing.until = list({*files, *folders}), time.monotonic() + _FRESH_SECONDS
    return listing.names


def _walk(root: Path) -> list[str]:
    found: list[str] = []
    for visited, (folder, folders, files) in enumerate(os.walk(root)):
        folders[:] = [name for name in folders if name[0] != "." and name not in ("node_modules", "__pycache__")]
        inside = f"{folder}/".removeprefix(f"{root}/")
        found += [inside + name for name in files]
        if len(found) + visited > _MOST_WALKED:
            break
    return found


async def options(session: Session, word: str) -> list[Option]:
    query, root, guards = word[1:].removeprefix('"'), session.checkout.root, session.service(Guards)
    if query.startswith(("/", "~/", "./", "../")):
        folder, _, start = query.rpartition("/")
        place = session.engine.places.user / folder[2:] if folder[:1] == "~" else session.folder / f"{folder}/"
        found = [(f"{folder}/{name}", place / name) for name in _entries(place, start)]
    else:
        names = await anyio.to_thread.run_sync(ranked, await project_files(session), query, abandon_on_cancel=True)
        # From a subfolder, the same path may name another file.
        shadowed = {name for name in names if session.folder != root and (session.folder / name).exists()}
        found = [(str(root / name) if name in shadowed else name, root / name) for name in names]
    offered = [
        Option(id=f'@"{name}"' if " " in name else f"@{name}", label=name)
        for name, path in found
        if os.path.exists(path) and name.isprintable() and not (guards and guards.is_secret(path))
    ]
    if query and "diff".startswith(query) and session.checkout.git_dir:
        offered.insert(0 if query == "diff" else 3, Option(id="@diff", label="diff", detail="the uncommitted changes"))
    return offered


def _entries(folder: Path, start: str) -> list[str]:
    with suppress(OSError, ValueError), os.scandir(folder) as entries:
        named = (e for e in entries if e.name.lower().startswith(start.lower()) and (start or e.name[0] != "."))
        return sorted(entry.name + "/" * entry.is_dir() for entry in named)[:MOST_OPTIONS]
    return []


def ranked(names: list[str], query: str) -> list[str]:
    """The names that hold the query's letters in order. Whole matches in a file's own name come first."""
    query = query.lower()
    in_order = re.compile("".join(f"[^{letter}]*+{letter}" for letter in map(re.escape, query))).match

    def rank(name: str) -> tuple[object, ...]:
        lower = name.lower()
        own = lower.rstrip("/").rpartition("/")[2]
        matches = (
            lower == query,
            lower.startswith(query) and "/" in query,
            bool(query) and query in (own, own.partition(".")[0]),
            own.startswith(query),
            query in own,
            query in lower,
            bool(in_order(own)),
        )
        return (
            matches.index(True) if any(matches) else len(matches),
            name[0] == ".",
            name.count("/", 0, -1),
            len(name),
            name,
        )

    matching = (name for name in names if in_order(name.lower()) and not (name == query and query.endswith("/")))
    return heapq.nsmallest(MOST_OPTIONS, matching, key=rank)
