"""Calling git so that a repository's own configuration starts no program before `dus trust` has accepted it."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from duscode._kernel.process import Finished, Launch
from duscode._kernel.scopes import locate
from duscode.errors import DusError

if TYPE_CHECKING:
    from duscode._kernel.session import Session

_NEVER = {
    "core.fsmonitor": "false",
    "core.hooksPath": "/dev/null",
    "log.showSignature": "false",
    "submodule.recurse": "false",
    "safe.bareRepository": "explicit",  # a clone can hold a bare repository, and with it a configuration
}
_PLAIN = ("core.quotePath=false", "color.ui=false", "checkout.workers=0")  # the last: on all cores
#: Each key that names a program, with what stands in for it. git has no way to unset one.
_STAND_INS = {
    r"filter\..+\.(clean|smudge|process)": "",
    r"diff\..+\.textconv": "cat",
    r"diff\.external|diff\..+\.command": """sh -c 'diff -u "$2" "$5"; :' --""",
    r"merge\..+\.driver": "git merge-file %A %O %B",
    r"gpg(\.openpgp)?\.program": "gpg",
    r"gpg\.ssh\.program": "ssh-keygen",
    r"(gpg|trailer|tar|hook)\..+(program|command|cmd)|sequence\.editor|core\.alternaterefscommand"
    r"|gc\.recentobjectshook|lfs\.(extension|customtransfer)\..+\.(clean|smudge|path)": "false",
}
#: These cannot all be overridden, so with any of them git may reach no remote at all.
_TRANSPORT = r"core\.(sshcommand|gitproxy|askpass)|credential\..*helper|remote\..+\.(\w+pack|vcs)|protocol\..*allow"
_SUSPECT = (
    rb"(?i)filter|include|textconv|external|command|cmd|driver|program|editor|objectshook|lfs|proxy|askpass|helper"
    rb"|(upload|receive)pack|vcs|protocol"
)
_DIFFING = ("diff", "log", "show", "diff-tree", "diff-index", "diff-files")
_STORING = ("add", "commit", "stash", "hash-object")
_STARTS_NOTHING = ("rev-parse", "check-ignore", "check-attr", "init", "config", "update-ref", "symbolic-ref")
_STAYS_OUTSIDE_SUBMODULES = ("grep", "ls-files", "ls-tree", "cat-file", "log", "show", "merge-base", "write-tree")
_GITLINK = b"\0\0\xe0\0"  # its mode, as the index stores it


def git_launch(*args: str, folder: Path | None = None, env: Mapping[str, str] | None = None) -> Launch:
    settings = [*map("=".join, _NEVER.items()), *_PLAIN]
    start = 0
    while start < len(args) and args[start].startswith("-"):
        start += 2 if args[start] in ("-c", "-C", "--git-dir", "--work-tree") else 1
    verb = args[start] if start < len(args) else ""
    plain = ["--no-ext-diff", "--no-textconv"] if verb in _DIFFING else ["--no-textconv"] * (verb == "blame")
    argv = ["git", *(word for s in settings for word in ("-c", s)), *args[: start + 1], *plain, *args[start + 1 :]]

    async def prepare(session: "Session", launch: Launch) -> None:
        if verb not in _STARTS_NOTHING:
            place, named = launch.folder or session.folder, dict(launch.env)
            for option, value in re.findall(r"(-C|--git-dir)[\0=]([^\0]*)", "\0".join(args[:start])):
                place, named = (place / value, named) if option == "-C" else (place, named | {"GIT_DIR": value})
            launch.env = {**launch.env, **await disarming(session, place, named, verb)}

    quiet = {"GIT_OPTIONAL_LOCKS": "0", "LC_MESSAGES": "C", **(env or {})}
    return Launch(argv, folder, quiet, stderr="apart", sandbox="none", prepare=prepare)


async def git(
    session: "Session",
    *args: str,
    folder: Path | None = None,
    env: Mapping[str, str] | None = None,
    stdin: bytes = b"",
    check: bool = True,
) -> Finished:
    """Runs at the checkout's root unless given a `folder`."""
    launch = git_launch(*args, folder=folder or session.checkout.root, env=env)
    launch.stdin = bool(stdin)
    finished = await (await session.start(launch)).communicate(stdin)
    if check and finished.status:
        raise DusError(f"git {args[0]} failed: {finished.stderr.decode(errors='replace').strip()}")
    return finished


async def read_blobs(
    session: "Session", ids: Collection[str], env: Mapping[str, str] | None = None
) -> dict[str, bytes]:
    """By id, with one process. One that git does not have is left out."""
    if not ids:
        return {}
    output = (await git(session, "cat-file", "--batch", env=env, stdin="\n".join([*ids, ""]).encode())).stdout
    found, at = {}, 0
    while at < len(output):
        end = output.index(b"\n", at)
        id, _, *size = output[at:end].split()
        at = end + 1
        if size:
            found[id.decode()] = output[at : at + int(size[0])]
            at += int(size[0]) + 1
    return found


def names_programs(config: Path) -> bool:
    """Whether a repository's configuration may name a program, and so is worth trusting."""
    try:
        return bool(re.search(_SUSPECT, config.read_bytes()))
    except OSError:
        return False


async def disarming(session: "Session", folder: Path, env: Mapping[str, str], verb: str = "") -> dict[str, str]:
    """The variables that keep git, run in `folder`, from starting what an untrusted repository names."""
    env = {**session.env, **env}
    overrides, variables = dict(_NEVER), {"GIT_OPTIONAL_LOCKS": "0"}
    root, git_dir, shared = locate(folder.resolve(), Path())
    if env.get("GIT_DIR"):
        git_dir = folder / env["GIT_DIR"]
        pointer = git_dir / "commondir"
        shared = git_dir / os.fsdecode(pointer.read_bytes()).strip() if pointer.is_file() else git_dir
    repositories = [(root, git_dir, shared)] if git_dir and shared else []
    for root, git_dir, shared in repositories:
        users, own = await _settings(session, git_dir, shared)
        for key in own:
            if re.fullmatch(_TRANSPORT, key):
                variables["GIT_ALLOW_PROTOCOL"] = "none"
            elif key.startswith("filter.") and key.endswith(".required"):
                # Better to fail than to store a file that should have been encrypted.
                overrides |= {} if verb in _STORING else {key: users.get(key, "false")}
            elif (stand_in := next((v for k, v in _STAND_INS.items() if re.fullmatch(k, key)), None)) is not None:
                overrides[key] = users.get(key, stand_in)
        if verb in _STORING and any(key.startswith("filter.") and key not in users for key in own):
            session.notify(f"The filters of {shared / 'config'} do not run until you run `dus trust`.", "warning", True)
        if verb not in _STAYS_OUTSIDE_SUBMODULES:
            for path in await _submodules(session, root, git_dir):
                top, inner, inner_shared = locate((root / path).resolve(), Path())
                if inner and inner_shared and all(inner != known for _, known, _ in repositories):
                    repositories.append((top, inner, inner_shared))
    first = int(env.get("GIT_CONFIG_COUNT") or 0)
    for number, (key, value) in enumerate(overrides.items(), first):
        variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return variables | {"GIT_CONFIG_COUNT": str(first + len(overrides))}


async def _settings(session: "Session", git_dir: Path, shared: Path) -> tuple[dict[str, str], list[str]]:
    """The settings that the user made or trusted, and the keys that the repository sets beyond those."""
    config = shared / "config"
    if not names_programs(config) and not names_programs(git_dir / "config.worktree"):
        return {}, []
    trusted = config.is_file() and session.settings.trust.covers(config, config.read_bytes())
    words = [f"--git-dir={git_dir}", "config", "--list", "--includes", "--show-scope", "--show-origin", "-z"]
    fields = os.fsdecode((await git(session, *words, folder=Path("/"))).stdout).split("\0")
    users, own = {}, []
    for scope, origin, entry in zip(fields[::3], fields[1::3], fields[2::3], strict=False):
        key, _, value = entry.partition("\n")
        if scope not in ("local", "worktree") or (trusted and Path(origin[5:]).resolve() == config.resolve()):
            users[key] = value
        else:
            own.append(key)
    return users, own


async def _submodules(session: "Session", root: Path, git_dir: Path) -> Sequence[str]:
    """`git status` and its like run git in each of these, under that one's configuration."""
    try:
        if _GITLINK not in b"".join(index.read_bytes() for index in git_dir.glob("*index*") if index.is_file()):
            return []
    except OSError:  # such as a lock file that has just gone
        pass
    listed = await git(session, f"--git-dir={git_dir}", "ls-files", "--stage", "-z", folder=root, check=False)
    return [os.fsdecode(name) for name in re.findall(rb"(?:^|\0)160000 [^\t]*\t([^\0]*)", listed.stdout)]
