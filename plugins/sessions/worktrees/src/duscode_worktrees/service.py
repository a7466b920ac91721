"""The `Worktrees` contract: forks for workers."""

from pathlib import Path

import anyio

from duscode.api import DusError, Session
from duscode.contracts import FileChange
from duscode_worktrees.plumbing import Repo
from duscode_worktrees.trees import Tree, WorktreeEvent, slug


class SessionWorktrees:
    def __init__(self, session: Session) -> None:
        self._session = session

    async def fork(self, name: str) -> Path:
        session = self._session
        here = Repo(session, session.checkout.root)
        if not session.checkout.git_dir or not await here.resolve("HEAD"):
            raise DusError("A worktree needs a git repository with at least one commit.")
        start, into = await here.snapshot(), str(session.checkout.root)
        tree = await Tree.create(session, f"worker-{slug(name)}", start, into=into)
        try:
            await tree.set_up()
            if (prepared := await tree.git.snapshot()) != start:  # what set-up wrote is not the worker's work
                tree.keep(start=prepared)
        except BaseException:
            with anyio.CancelScope(shield=True):
                await tree.remove(discard=True)
            raise
        return tree.folder

    async def changes(self, folder: Path) -> list[FileChange]:
        return await Tree(self._session, folder).changes()

    async def take(self, folder: Path) -> tuple[list[str], list[str]]:
        session, tree = self._session, Tree(self._session, folder)
        here, start = Repo(session, session.checkout.root), await tree.parted_at()
        async with here.staged_aside() as aside:
            # Both sides are made children of the fork's start, which may never have been committed.
            mine = await here("write-tree", env=aside)
            ours = await here.commit(mine, "The session's files", start)
            theirs = await here.commit(f"{await tree.git.snapshot()}^{{tree}}", "The worker's files", start)
            merged, conflicts = await here.merged_tree(ours, theirs)
            changes = await here.changes(mine, merged)
            # read-tree would overwrite an ignored file without a word.
            if hidden := [c.path for c in changes if c.status == "added" and (here.folder / c.path).is_file()]:
                raise DusError(f"Merging would overwrite ignored files: {', '.join(hidden)}. Move them away first.")
            with anyio.CancelScope(shield=True):
                await here("read-tree", "-m", "-u", mine, merged, env=aside)
        files, into = [change.path for change in changes], session.checkout.branch or ""
        session.emit(
            WorktreeEvent(type="worktree.merged", folder=str(folder), branch=tree.branch, into=into, files=files)
        )
        return files, conflicts

    async def remove(self, folder: Path, *, discard: bool = False) -> str | None:
        checkout = self._session.engine.checkout(folder) if folder.is_dir() else None
        if checkout is None or checkout.git_dir == checkout.project.git_dir:
            return None
        return await Tree(self._session, checkout.root).remove(discard=discard)
