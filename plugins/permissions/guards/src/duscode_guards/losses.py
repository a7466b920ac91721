"""Whether `git reset --hard`, `git clean` and the like would destroy something that undo cannot bring back."""

import os
from pathlib import Path

from duscode.api import Act, Call, Confirm, Read, Verdict
from duscode.contracts import Guards, Snapshots
from duscode.git import git
from duscode.programs import Deed

_MOST_NAMED = 3


async def loss(effect: Act, call: Call) -> Verdict | None:
    session = call.session
    folder = effect.by.folder if effect.by and effect.by.folder.is_dir() else session.folder
    named = [e.path for e in call.effects if isinstance(e, Read) and e.by is effect.by and e.path != folder]
    if not effect.by or any("…" in word for word in effect.by.argv):
        named = []
    discards = effect.name == Deed.DISCARD
    options = ["--untracked-files=no"] if discards else ["--untracked-files=normal"]
    options += ["--ignored"] * (effect.name == Deed.CLEAN_IGNORED)
    scope = named or ([] if discards else [folder])
    command = ["status", "--porcelain", "-z", "--no-renames", *options, "--", *map(str, scope)]
    listed = await git(session, *command, folder=folder, check=False)
    if listed.status:
        return Confirm(f"it would {effect.name}, and git cannot say which") if session.checkout.git_dir else None
    top = await git(session, "rev-parse", "--show-toplevel", folder=folder) if folder != session.checkout.root else None
    root = Path(os.fsdecode(top.stdout.rstrip(b"\n"))) if top else session.checkout.root
    states = {root / os.fsdecode(record[3:]): record[:2].decode() for record in listed.stdout.split(b"\0") if record}
    at_risk = {path: state for path, state in states.items() if (state in ("??", "!!")) != discards}
    guards, snapshots = session.service(Guards), session.service(Snapshots)
    # Undo keeps neither ignored files nor the index, where a version differs from both the commit and the file.
    lost = [path for path, state in at_risk.items() if state in ("!!", "MM", "AM", "AD", "MD")]
    lost += [path for path in at_risk if guards and guards.is_secret(path)]
    if not snapshots or root != session.checkout.root or (not call.task and call.origin != "model"):
        lost += [path for path, state in at_risk.items() if "D" not in state]
    elif call.task and at_risk and not lost:
        lost += [root / name for name in await snapshots.unprotected(call.task, list(at_risk))]
    if not (names := list(dict.fromkeys(map(session.checkout.relative, lost)))):
        return None
    more = f" and {len(names) - _MOST_NAMED} more" * (len(names) > _MOST_NAMED)
    return Confirm(f"it would destroy what undo cannot bring back: {', '.join(names[:_MOST_NAMED])}{more}")
