"""Whether there can be work in flight at all, told from a few folder listings so that most tasks run no git."""

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

from duscode.api import Session


def may_have_work_in_flight(session: Session) -> bool:
    return bool(roadmaps(session.project.root)) or has_other_branches(session) or uses_gh(session)


def roadmaps(root: Path) -> list[Path]:
    found = []
    for folder in (root, root / "docs", root / "doc"):
        with suppress(OSError), os.scandir(folder) as entries:
            named = (entry for entry in entries if entry.name.lower().partition(".")[0] == "roadmap")
            found += [Path(entry) for entry in named if entry.is_file(follow_symlinks=False)]
    return sorted(found)


def has_other_branches(session: Session) -> bool:
    if not (git_dir := session.project.git_dir):
        return False
    if os.path.isdir(git_dir / "worktrees") or os.path.isdir(git_dir / "reftable"):
        return True
    own = {session.checkout.branch or "", "HEAD"}
    for kind in ("heads", "remotes"):
        for _, _, names in os.walk(git_dir / "refs" / kind):
            if not own.issuperset(names):
                return True
    with suppress(FileNotFoundError):
        packed = (git_dir / "packed-refs").read_text(errors="replace")
        return any(name[1] not in own for name in re.finditer(r" refs/(?:heads|remotes/[^/]+)/(.+)", packed))
    return False


def uses_gh(session: Session) -> bool:
    with suppress(FileNotFoundError):
        if (git_dir := session.project.git_dir) and b"[remote " in (git_dir / "config").read_bytes():
            from duscode_team.settings import TeamSettings

            return (
                bool(shutil.which("gh", path=session.env.get("PATH"))) and session.settings(TeamSettings).pull_requests
            )
    return False
