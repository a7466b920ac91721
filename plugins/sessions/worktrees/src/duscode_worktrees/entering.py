"""A session's way into a worktree, new or adopted, and what its model is told there."""

import os
import time
from contextlib import suppress

import anyio

from duscode.api import Action, Asked, Card, DusError, Note, Option, Session, UsageError
from duscode_worktrees import PREFIX, is_isolated
from duscode_worktrees.plumbing import Repo
from duscode_worktrees.trees import Presence, Tree, slug

QUIET_SECONDS = 120
_BRIEFED, _ADOPTED = "worktree.briefed", "worktree.adopted"
_MOST_LINES = 30


async def enter(session: Session, wanted: bool) -> None:
    """Marks the session as present in its worktree, after making one if that is wanted and it has none."""
    reopened = bool(session.log.entries)
    if wanted and not session.owner and not (reopened and is_isolated(session)):
        await _move_to_new(session)
    presence = session.state(Presence)
    if is_isolated(session) and session.checkout.git_dir:
        presence.enter(session.checkout.git_dir)
        session.on_close(presence.leave)


async def _move_to_new(session: Session) -> None:
    checkout, here = session.checkout, Repo(session, session.checkout.root)
    if not checkout.git_dir:
        raise UsageError(f"A worktree needs a git repository, and {session.folder} is in none. Run `git init` first.")
    if not (head := await here.resolve("HEAD")):
        raise UsageError("A worktree starts from a commit, and this repository has none yet. Commit first.")
    name = f"session-{os.urandom(3).hex()}"
    try:
        tree = await Tree.create(session, name, head, base=checkout.branch or "", state="new")
    except (DusError, OSError) as error:  # as a mere crash, the session would go on in the user's own files
        raise UsageError(f"No worktree could be made: {error}") from error
    inside = tree.folder / session.folder.relative_to(checkout.root)
    session.move(inside if inside.is_dir() else tree.folder)
    dirty = await here("status", "--porcelain")
    left = f" Uncommitted changes stay behind in {checkout.root}." if dirty else ""
    session.notify(f"Working in a new worktree, {tree.folder}.{left}")

    async def remove_if_unused() -> None:
        if not session.log.kept:
            with suppress(DusError):
                await Tree(session, tree.folder).remove()

    session.on_close(remove_if_unused)


async def prepare(session: Session, request: str) -> None:
    """The first request names the branch and starts the set-up command."""
    first = not session.log.context.messages
    if first and not is_isolated(session) and await Repo(session, session.checkout.root).resolve("HEAD"):
        await enter(session, wanted=True)
    if not is_isolated(session):
        return
    tree = Tree(session, session.checkout.root)
    if tree.record.get("state") != "new":
        return
    if tree.branch == PREFIX + tree.folder.name and (words := slug(session.redactor(request))):
        await tree.git("branch", "--move", f"{PREFIX}{words}-{tree.folder.name[-4:]}", check=False)
    if problem := await tree.set_up():
        session.note(problem)
    tree.keep(state="ready")


async def briefing(session: Session) -> Note | None:
    """Once for each worktree, and only where Duscode put the session."""
    root = str(session.checkout.root)
    if root in session.log.facts(_BRIEFED):
        return None
    tree = Tree(session, session.checkout.root)
    if not tree.record and not session.log.facts(_ADOPTED):
        return None
    session.remember(_BRIEFED, root)
    text = f"You work in the worktree {root}, on {tree.label}. `merge` takes it to {tree.base} when the user wants."
    if not session.log.facts(_ADOPTED):
        return Note(text=text)
    since = await tree.parted_at()
    parts = {
        "Its commits, newest first": await tree.git("log", "--format=%h %s (%ar)", f"{since}..HEAD"),
        "What they changed": await tree.git("diff-tree", "-r", "--stat", since, "HEAD"),
        "Not yet committed": await tree.git("status", "--short"),
    }
    listed = [f"{title}:\n" + "\n".join(found.split("\n")[:_MOST_LINES]) for title, found in parts.items() if found]
    return Note(text="\n".join([f"{text} You continue work that was started here; pick up where it stopped.", *listed]))


async def offer_merge(session: Session) -> None:
    tree = Tree(session, session.checkout.root)
    if tree.base and (tree.record or session.log.facts(_ADOPTED)) and await _is_ahead(tree):
        action = Action(label=f"Merge into {tree.base}", command=f"merge {tree.label}")
        session.show(Card(title=f"The work is on {tree.label}", actions=[action]), key="worktree")


async def _is_ahead(tree: Tree) -> bool:
    return bool(await tree.git("status", "--porcelain")) or await tree.parted_at() != await tree.git.resolve("HEAD")


async def adopt(tree: Tree, confirmed: bool) -> str | None:
    """Starts a session in a worktree and changes nothing there. Returns its id; None if the user thinks better."""
    session = tree.session
    _refuse_if_in_use(tree)
    if not confirmed and (recent := await _recently_changed(tree)):
        title = f"{recent} changed there in the last two minutes, so another tool may still be writing."
        options = [Option(id="cancel", label="Not now", recommended=True), Option(id="go", label="Continue anyway")]
        if not (answer := await session.ask(Asked(title=title, options=options))):
            raise DusError(f"{title} Wait, or add --yes.")
        if answer.option != "go":
            return None
        _refuse_if_in_use(tree)
    settings = {key: value for key, value in session.settings.overrides.items() if key != "worktree"}
    started = await session.engine.open(tree.folder, session.env, settings)
    try:
        started.remember(_ADOPTED, True)
        started.log.keep()
    finally:
        await started.close()
    return started.id


def _refuse_if_in_use(tree: Tree) -> None:
    if tree.in_use:
        raise DusError(f"Another Duscode session or window works in {tree.folder}. Use that one, or close it first.")


async def _recently_changed(tree: Tree) -> str | None:
    names = (await tree.git("ls-files", "-z", "--cached", "--others", "--exclude-standard")).split("\0")

    def changed_at(name: str) -> float:
        path = tree.folder / name
        while not os.path.lexists(path):  # a deletion shows in its folder's time
            path = path.parent
        return path.lstat().st_mtime

    since = time.time() - QUIET_SECONDS
    return await anyio.to_thread.run_sync(lambda: next((n for n in names if n and changed_at(n) > since), None))
