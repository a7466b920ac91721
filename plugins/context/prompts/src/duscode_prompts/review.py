"""`/review`, and the changes that `@diff` attaches."""

import os
from typing import Annotated

from pydantic import Field

from duscode.api import Args, Command, DusError, Output, Session, Takes
from duscode.git import git

_MOST_FILES, _MOST_NEW_BYTES = 400, 200_000
_DIFF = ("--literal-pathspecs", "diff", "--no-ext-diff", "--no-textconv")
_REQUEST = """\
Review {mention} as a careful colleague would, and change nothing.

Look for what would make you hold it back: wrong behaviour, lost data, security holes, callers left broken, and \
behaviour that no test covers. Read the code around a change before you judge it, and leave out matters of taste. \
List the findings with the gravest first, each with its file and line, the input that makes it go wrong, and the \
fix. If there are none, say so."""


class ReviewArgs(Args):
    what: Annotated[str, Takes.TEXT] = Field(
        "", description="A branch or commit to compare with, or a range A..B; then what to look at closely"
    )


async def _review(session: Session, args: ReviewArgs) -> Output | str:
    first, _, rest = args.what.strip().partition(" ")
    _need_git(session)
    base, focus = (first, rest) if first and await _resolves(session, first) else ("", args.what)
    if not base and not any(await _changed(session, "")):
        for usual in ("origin/HEAD", "main", "master"):
            base = base or usual * await _resolves(session, usual)
    if not any(await _changed(session, base)):
        return "There are no changes to review. To review the last commit: /review HEAD~1"
    request = _REQUEST.format(mention=f"@diff:{base}" if base else "@diff")
    return Output(send=request + f"\n\nLook closely at this: {focus.strip()}" * bool(focus.strip()))


COMMAND = Command("review", "Review the uncommitted changes, or those since a branch", _review, ReviewArgs)


def _need_git(session: Session) -> None:
    if not session.checkout.git_dir:
        raise DusError("This folder is in no git repository, so there is nothing to compare with.")


async def _resolves(session: Session, revisions: str) -> bool:
    for name in revisions.replace("...", "..").split("..", 1):
        verify = ("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name or 'HEAD'}^{{commit}}")
        if name.startswith("-") or (await git(session, *verify, check=False)).status:
            return False
    return True


async def _against(session: Session, base: str) -> str:
    if base and not await _resolves(session, base):
        raise DusError(f"'{base}' is no branch, commit or range here.")
    if ".." in base:
        return base
    found = await git(session, "merge-base", base or "HEAD", "HEAD", check=False)
    if found.status:  # no commit yet, or none in common
        return base or (await git(session, "hash-object", "-t", "tree", os.devnull)).stdout.decode().strip()
    return found.stdout.decode().strip()


async def _changed(session: Session, base: str) -> tuple[list[str], list[str]]:
    """The tracked files that differ, and the untracked ones."""
    tracked = await git(session, *_DIFF, "--name-only", "--no-renames", "-z", await _against(session, base), "--")
    new = b"" if ".." in base else (await git(session, "ls-files", "-zo", "--exclude-standard")).stdout
    return os.fsdecode(tracked.stdout).split("\0")[:-1], os.fsdecode(new).split("\0")[:-1]


async def changes(session: Session, base: str) -> str:
    """A diff of the working files against where they left `base`, without the files that may not be shown."""
    from duscode.diffs import unified_diff
    from duscode_prompts.mentions import withheld

    _need_git(session)
    root, (tracked, new) = session.checkout.root, await _changed(session, base)
    shown = {name for name in [*tracked, *new][:_MOST_FILES] if not await withheld(session, root / name)}
    parts = []
    if names := [name for name in tracked if name in shown]:
        parts.append(
            (await git(session, *_DIFF, await _against(session, base), "--", *names)).stdout.decode(errors="replace")
        )
    for name in (name for name in new if name in shown):
        path = root / name
        content = path.read_bytes() if path.is_file() and path.stat().st_size <= _MOST_NEW_BYTES else b"\0"
        if b"\0" in content:
            shown.remove(name)
        else:
            parts.append(unified_diff(name, None, content.decode(errors="replace")))
    if left := [name for name in (*tracked, *new) if name not in shown]:
        parts.append(f"[Also changed, and not shown: {', '.join(left[:100])}{' and more' * (len(left) > 100)}]")
    return "".join(parts) or "[There are no changes.]"
