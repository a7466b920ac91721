"""Calling git so that a repository's own configuration starts no program."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from duscode._kernel.process import Finished, Launch
from duscode.errors import DusError

if TYPE_CHECKING:
    from duscode._kernel.session import Session

_SAFE = ("core.fsmonitor=false", "core.hooksPath=/dev/null", "core.quotePath=false", "color.ui=false")


def git_launch(*args: str, folder: Path | None = None, env: Mapping[str, str] | None = None) -> Launch:
    options = [word for setting in _SAFE for word in ("-c", setting)]
    quiet = {"GIT_OPTIONAL_LOCKS": "0", "LC_MESSAGES": "C", **(env or {})}
    return Launch(["git", *options, *args], folder, quiet, stderr="apart", sandbox="none")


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
