"""Merging a worktree back, and bringing its base in. The base moves only to a result that was shown and checked."""

from dataclasses import dataclass
from os import fsdecode
from pathlib import Path
from typing import Any

import anyio
from pydantic import Field

from duscode.api import (
    Act,
    Asked,
    Call,
    ChangeArgs,
    Checklist,
    Finding,
    Launch,
    Option,
    Result,
    Text,
    Tool,
    ToolError,
)
from duscode.contracts import Checks
from duscode.diffs import MAX_DIFF_LINES
from duscode_worktrees import MERGE, UPDATE
from duscode_worktrees.plumbing import Repo
from duscode_worktrees.trees import Tree, WorktreeEvent

_UNFINISHED = ("rebase-merge", "rebase-apply", "CHERRY_PICK_HEAD", "REVERT_HEAD")


class MergeArgs(ChangeArgs):
    message: str = Field("", description="The commit message for changes that are not yet committed")
    worktree: str = Field("", description="Another worktree than the session's own")


@dataclass
class Outcome:
    """What merging would give, at one moment."""

    base: str  # the commit
    merged: str  # the tree


class Shown(dict[str, str]):
    """The merged tree that each call's approval showed."""


class Merge(Tool[MergeArgs]):
    name, args = "merge", MergeArgs
    description = "Commit this worktree's work, verify it merged with its base branch, and merge it. Asks the user."

    def title(self, args: MergeArgs) -> str:
        return args.worktree

    def effects(self, args: MergeArgs, call: Call) -> list[Act]:
        return [Act(MERGE, args.worktree or call.session.checkout.branch or "")]

    async def preview(self, args: MergeArgs, call: Call) -> Text:
        tree = await _tree(call, args.worktree)
        # Until its index is written again, git may reread files that were checked out in the same second, each time.
        await tree.git("update-index", "-q", "--unmerged", "--refresh", check=False)
        outcome = await _work_out(tree)
        if not (changes := await tree.git.changes(outcome.base, outcome.merged)):
            raise ToolError(f"There is nothing to merge: {tree.base} has all that is in {tree.label}.")
        call.session.state(Shown)[call.id] = outcome.merged
        lines = "".join(change.diff for change in changes).split("\n")
        if len(lines) > MAX_DIFF_LINES:
            lines[MAX_DIFF_LINES:] = [f"[{len(lines) - MAX_DIFF_LINES:,} more lines]"]
        counts = [f"{change.path}  +{change.added} -{change.removed}" for change in changes]
        head = f"Commit, check and merge {tree.label} into {tree.base}:"
        return Text(text="\n".join([head, *counts, "", *lines]), format="diff")

    async def run(self, args: MergeArgs, call: Call) -> Result:
        session, tree = call.session, await _tree(call, args.worktree)
        shown = session.state(Shown).pop(call.id, None)
        if (await _work_out(tree)).merged != shown:
            raise ToolError("The work or its base changed since the diff was shown. Nothing was merged; merge again.")
        await _commit_pending(tree, args.message or call.reason)
        if (outcome := await _work_out(tree)).merged != shown:
            raise ToolError("A commit hook changed the files. Nothing was merged; merge again to see the new diff.")
        result = await tree.git.resolve("HEAD")
        if await tree.parted_at() != outcome.base:
            result = await tree.git.commit(outcome.merged, f"Merge branch '{tree.label}'", outcome.base, result)
            call.changed += await _fast_forward(tree.git, result)
        files = await tree.git.differing(outcome.base, outcome.merged)
        verdict, findings = await _verify(tree, outcome.base)
        if verdict == "failed" and not await _merge_anyway(call, findings):
            failed = "\n".join(f"{f.title}\n{f.detail}".strip() for f in findings if f.status == "failed")
            text = f"Not merged: the merged result fails its checks. It is in {tree.folder}, to be fixed.\n{failed}"
            return Result(status="error", text=text, data={"verdict": verdict})
        with anyio.CancelScope(shield=True):
            call.changed += await _move_base(tree, outcome.base, result)
        call.changed = [path for path in call.changed if path.is_relative_to(session.checkout.root)]
        merged: dict[str, Any] = {"folder": str(tree.folder), "branch": tree.branch, "into": tree.base}
        session.emit(WorktreeEvent(type="worktree.merged", files=files, **merged))
        said = {"verified": "its checks pass", "failed": "its checks FAIL", "unverified": "no check could verify it"}
        text = f"Merged {tree.label} into {tree.base} ({len(files)} file{'s' * (len(files) != 1)}); {said[verdict]}."
        return Result(text=text, data={**merged, "files": files, "commit": result, "verdict": verdict})


class UpdateBranch(Tool[MergeArgs]):
    name, args = "update_branch", MergeArgs
    description = "Bring the base branch into this worktree. Uncommitted changes are committed first."

    def title(self, args: MergeArgs) -> str:
        return args.worktree

    def effects(self, args: MergeArgs, call: Call) -> list[Act]:
        return [Act(UPDATE, args.worktree or call.session.checkout.branch or "")]

    async def run(self, args: MergeArgs, call: Call) -> Result | str:
        tree = await _tree(call, args.worktree)
        base = f"refs/heads/{tree.base}"
        if await tree.parted_at() == await tree.git.resolve(base):
            return f"{tree.label} already has all of {tree.base}."
        await _commit_pending(tree, args.message or call.reason)
        before = await tree.git.resolve("HEAD")
        merged, conflicts = await tree.git.merged_tree(before, base)
        merge = ("merge", "--no-edit", "--ff", "--no-overwrite-ignore", "-m", f"Merge branch '{tree.base}'", base)
        with anyio.CancelScope(shield=True):
            await tree.git(*merge, env=await tree.git.identity(), check=not conflicts)
        files = await tree.git.differing(before, merged)
        call.changed += [tree.folder / path for path in files if tree.checkout is call.session.checkout]
        if conflicts:
            advice = "Resolve the marked places, keeping what both sides meant. `merge` then commits the result."
            return Result(status="error", text=f"Conflicts with {tree.base} in: {', '.join(conflicts)}. {advice}")
        return f"Brought {tree.base} in. Read these again before editing them: {', '.join(files[:40])}"


async def _tree(call: Call, name: str) -> Tree:
    tree = await Tree.named(call.session, name)
    if tree.is_fork:
        raise ToolError(f"{tree.label} is a worker's. Merge it from its session, with `dus workers merge`.")
    if not await tree.git.resolve(f"refs/heads/{tree.base}") or tree.base == tree.branch:
        raise ToolError(f"{tree.label} has no base branch to merge with. Check one out in the main folder, or use git.")
    if any((tree.git_dir / mark).exists() for mark in _UNFINISHED):
        raise ToolError(f"A rebase, cherry-pick or revert is unfinished in {tree.folder}. Finish or abort it first.")
    asking = call.session if call.origin == "model" else None
    if any(s.task and s.checkout is tree.checkout and s is not asking for s in call.session.engine.sessions.values()):
        raise ToolError(f"A session is working in {tree.label}. Wait until its task ends, or stop it.")
    unresolved = (line.partition("\t")[2] for line in (await tree.git("ls-files", "--unmerged", "-z")).split("\0"))
    if marked := sorted({name for name in unresolved if name and _has_markers(tree.folder / name)}):
        raise ToolError(f"Conflict markers remain in {', '.join(marked)}. Resolve them first.")
    return tree


def _has_markers(path: Path) -> bool:
    return path.is_file() and b"\n<<<<<<< " in b"\n" + path.read_bytes()


async def _work_out(tree: Tree) -> Outcome:
    base, ours = await tree.git.resolve(f"refs/heads/{tree.base}"), await tree.git.snapshot()
    if incoming := await tree.git.resolve("MERGE_HEAD"):  # its conflicts are resolved, and not yet committed
        ours = await tree.git.commit(f"{ours}^{{tree}}", "Resolved", ours, incoming)
    merged, conflicts = await tree.git.merged_tree(base, ours)
    if conflicts:
        advice = "Bring the base in (`update_branch`, or `dus worktrees update`), resolve them, and merge again."
        raise ToolError(f"{tree.label} conflicts with {tree.base} in: {', '.join(conflicts)}. {advice}")
    return Outcome(base, merged)


async def _commit_pending(tree: Tree, message: str) -> None:
    """With the user's commit hooks, and so as a command of that worktree, confined as its commands are."""
    if not await tree.git("status", "--porcelain", "-unormal") and not await tree.git.resolve("MERGE_HEAD"):
        return
    await tree.git("add", "--all")
    message = tree.session.redactor(message or f"Work on {tree.label}")
    inside = await tree.visit()
    try:
        launch = Launch(["git", "commit", "--quiet", "-m", message], env=await tree.git.identity())
        finished = await (await inside.start(launch)).communicate()
    finally:
        await inside.close()
    if finished.status:
        raise ToolError(f"Committing in {tree.label} failed, so nothing was merged:\n{fsdecode(finished.stdout)}")


async def _fast_forward(git: Repo, commit: str) -> list[Path]:
    names = await git.differing("HEAD", commit)
    # Without autostash, git refuses rather than touch a file that has uncommitted changes.
    await git("merge", "--quiet", "--ff-only", "--no-autostash", "--no-overwrite-ignore", commit)
    return [git.folder / name for name in names]


async def _verify(tree: Tree, base: str) -> tuple[str, list[Finding]]:
    inside = await tree.visit()
    try:
        checks = inside.service(Checks)
        if checks:
            tree.session.notify("Checking the merged result.")
        findings = await checks.verify(base) if checks else []
    finally:
        await inside.close()
    statuses = {finding.status for finding in findings}
    proved = "unknown" not in statuses and any(f.proves and f.status == "passed" for f in findings)
    return "failed" if "failed" in statuses else "verified" if proved else "unverified", findings


async def _merge_anyway(call: Call, findings: list[Finding]) -> bool:
    failed = [finding for finding in findings if finding.status == "failed"]
    answer = await call.session.ask(
        Asked(
            title="The merged result fails its checks.",
            body=[Checklist(items=[("failed", f.title) for f in failed]), Text(text=failed[0].detail, format="code")],
            options=[Option(id="stop", label="Do not merge", recommended=True), Option(id="go", label="Merge anyway")],
        )
    )
    return bool(answer and answer.option == "go")


async def _move_base(tree: Tree, old: str, new: str) -> list[Path]:
    ref = f"refs/heads/{tree.base}"
    if await tree.git.resolve(ref) != old:
        raise ToolError(f"{tree.base} moved while the checks ran. Nothing was merged; merge again.")
    for folder, branch in (await tree.git.worktrees()).items():
        if branch == tree.base:
            return await _fast_forward(Repo(tree.session, folder), new)
    await tree.git("update-ref", "-m", f"merge {tree.label}", ref, new, old)
    return []
