"""The always-ask list and the blocked list. No mode and no rule overrides them."""

import os
import re
import sys
from collections.abc import Awaitable
from pathlib import Path

from duscode.api import Act, Call, Confirm, Deny, Effect, Read, Run, Session, Unknown, Verdict, Write
from duscode.contracts import Guards
from duscode.programs import Deed

BLOCKED = frozenset((Deed.SUPERUSER, Deed.FORMAT, Deed.POWER, Deed.PIPE_TO_SHELL, Deed.FORK_BOMB, Deed.FORCE_PUSH))
_BY_MODE = frozenset((Deed.INSTALL, Deed.OUTSIDE, Deed.UNSANDBOXED))
_BY_LOSS = frozenset((Deed.DISCARD, Deed.CLEAN, Deed.CLEAN_IGNORED))
ALWAYS_ASK = frozenset(Deed) - BLOCKED - _BY_MODE - _BY_LOSS
_DISK = re.compile(
    r"/dev/([shv]d[a-z]|xvd|nvme\d|mmcblk|r?disk|loop\d|md\d|dm-|mapper/|vg\w*/|[nr]bd\d|root$|mem$|kmem$).*"
)
_PROTECTED = {".git": "git's own folder", ".duscode": "Duscode's own settings"}

Answer = Verdict | Awaitable[Verdict | None] | None


def guard(effect: Effect, call: Call) -> Answer:
    match effect:
        case Act(name) if name in BLOCKED:
            return Deny(f"it would {name}, which is blocked")
        case Act(Deed.GRAVE_SCRIPT, subject):
            return Confirm(subject)
        case Act(name) if name in ALWAYS_ASK:
            return Confirm(f"it would {name}")
        case Act(name) if name in _BY_LOSS:
            from duscode_guards.losses import loss

            return loss(effect, call)
        case Unknown(why, "command"):
            return Confirm(f"{why}, so it could be anything")
        case Write():
            return _write(effect, call)
        case Read():
            return _read(effect, call)
        case Run(extent="anything") if what := _protected(effect.folder, call.session):
            return Confirm(f"it runs a program in {what}")
    return None


def _is_secret(path: Path, call: Call) -> bool:
    guards = call.session.service(Guards)
    return bool(guards and guards.is_secret(path))


def _read(effect: Read, call: Call) -> Answer:
    path, session = effect.path, call.session
    if effect.depth == "name":
        return None
    if _is_secret(path, call):
        return Confirm(f"it reads {session.checkout.relative(path)}, which may hold secrets")
    if effect.depth == "tree" and session.state(_Own, lambda: _Own(session)).home.is_relative_to(path):
        return Confirm(f"it reads everything in {path}, credentials included")
    if path.parts[-2:] in ((".git", "config"), (".duscode", "config.json")):
        return Confirm(f"it reads {session.checkout.relative(path)}, which may hold tokens")
    # What an unknown program does with a file is unknown too.
    handed = effect.by and effect.by.extent == "anything" and not path.is_relative_to(session.output_folder)
    if handed and "skills" not in path.parts and (what := _protected(path, session)):
        return Confirm(f"it may change {what}")
    beyond = effect.depth == "tree" and not path.is_relative_to(session.checkout.root)
    return _secrets_below(path, call, "reads") if beyond else None


def _write(effect: Write, call: Call) -> Answer:
    path, session = effect.path, call.session
    home = session.state(_Own, lambda: _Own(session)).home
    # `~/*` is as bad as `~`.
    place = path.parent if not effect.exact and re.fullmatch(r"[.*?\[\]!^]+", path.name) else path
    if path.parts[1:2] == ("dev",) and (_DISK.fullmatch(str(path)) or path.is_block_device()):
        return Deny(f"it would {Deed.FORMAT}, which is blocked")
    if str(place) == "/" or (effect.deletes and effect.tree and home.is_relative_to(place)):
        return Deny(f"it would {'delete' if effect.deletes else 'change'} all of {place}, which is blocked")
    if str(path) == "/proc/sysrq-trigger":
        return Deny(f"it would {Deed.POWER}, which is blocked")
    if what := _protected(path, session, changing=True):
        return Confirm(f"it changes {what}")
    if _is_secret(path, call):
        return Confirm(f"it changes {session.checkout.relative(path)}, which may hold secrets")
    if not effect.tree and not (effect.deletes and place != path):
        return None
    if home.is_relative_to(place) or (len(place.parts) == 2 and not place.is_relative_to(session.checkout.root)):
        return Confirm(f"it changes everything in {place}")
    if (
        effect.tree
        and effect.deletes
        and (session.checkout.root.is_relative_to(path) or os.path.lexists(path / ".git"))
    ):
        return Confirm(f"it deletes {session.checkout.relative(path)} with its history")
    return _secrets_below(path, call, "removes") if effect.deletes and path.is_dir() else None


async def _secrets_below(folder: Path, call: Call, verb: str) -> Verdict | None:
    guards = call.session.service(Guards)
    below = [path for path in await guards.secret_places() if folder in path.parents] if guards else []
    return Confirm(f"it {verb} {call.session.checkout.relative(below[0])}, which may hold secrets") if below else None


class _Own:
    """Where Duscode itself lives."""

    def __init__(self, session: Session) -> None:
        places = session.engine.places
        self.home = places.user.resolve()
        folders = (places.home, places.data, places.state, places.cache, places.socket, Path(sys.prefix))
        self.folders = [f"{folder.resolve()}/" for folder in folders[: None if sys.prefix != sys.base_prefix else -1]]


def _protected(path: Path, session: Session, changing: bool = False) -> str | None:
    text, root = f"{path}/", f"{session.checkout.root}/"
    inside = text.startswith(root)
    for folder in session.state(_Own, lambda: _Own(session)).folders:
        # A worktree may lie in our data folder, and our own environment in the project.
        shared = root.startswith(folder) or (folder == f"{sys.prefix}/" and not changing)
        if text.startswith(folder) and not (inside and shared):
            return "Duscode's own files"
    if session.project.git_dir and text.startswith(f"{session.project.git_dir}/") and not inside:
        return _PROTECTED[".git"]
    parts = (text[len(root) :] if inside else text).lower().split("/")
    return next((_PROTECTED[part] for part in parts if part in _PROTECTED), None)
