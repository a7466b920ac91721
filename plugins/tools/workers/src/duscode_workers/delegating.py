"""The tools: handing out parts of a task, trying one task several ways, and merging a worker's result."""

import os
from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from duscode.api import (
    Act,
    Action,
    Args,
    Call,
    Card,
    ChangeArgs,
    Effect,
    Result,
    Session,
    Table,
    Text,
    Tool,
    ToolError,
    Write,
    suggest,
)
from duscode.contracts import Worktrees
from duscode.providers import Tier
from duscode_workers import MERGE
from duscode_workers.kinds import Kind, load_kinds
from duscode_workers.running import FACT, Report, Worker, reports, run_all

MOST_WORKERS = 12
_VERDICTS = ("verified", "unverified", "failed", "unchanged")


class Part(Args):
    task: str = Field(min_length=1, description="All that the worker needs; it sees nothing of this conversation")
    kind: str = "explore"
    tier: Tier | None = None
    budget: float | None = Field(None, gt=0, description="US dollars")


class WorkersArgs(ChangeArgs):
    tasks: list[Part] = Field(min_length=1, max_length=MOST_WORKERS)


class Workers(Tool[WorkersArgs]):
    name, args = "workers", WorkersArgs

    def __init__(self, session: Session) -> None:
        kinds = "; ".join(f"{k.name}: {k.description[:200]}" for k in load_kinds(session)[0].values())
        self.description = f"Hand parts of the task to helpers that run side by side and report back. Kinds: {kinds}"

    def title(self, args: WorkersArgs) -> str:
        return ", ".join(part.kind for part in args.tasks)

    def effects(self, args: WorkersArgs, call: Call) -> list[Effect]:
        return []  # each of a worker's calls is judged

    async def run(self, args: WorkersArgs, call: Call) -> Result:
        session = call.session
        workers = [Worker(session, _kind(session, p.kind), p.task, p.tier, p.budget) for p in args.tasks]
        return _result(await run_all(workers, call), session, "Merge the work that you want with `merge_worker`.")


class AttemptsArgs(ChangeArgs):
    task: str = Field(min_length=1)
    count: int = Field(0, ge=0, le=MOST_WORKERS, description="By default one for each approach or tier, else 3")
    approaches: list[str] = Field([], max_length=MOST_WORKERS, description="A different hint for each attempt")
    tiers: list[Tier] = Field([], max_length=MOST_WORKERS)
    kind: str = "build"
    budget: float | None = Field(None, gt=0, description="US dollars for each")

    @model_validator(mode="after")
    def _at_least_two(self) -> Self:
        self.count = self.count or max(len(self.approaches), len(self.tiers)) or 3
        if self.count < 2:
            raise ValueError("it takes two or more attempts to compare")
        return self


class Attempts(Tool[AttemptsArgs]):
    name, args = "attempts", AttemptsArgs
    description = "Run one task several ways in parallel worktrees. Each is verified, and they come back ranked."

    def effects(self, args: AttemptsArgs, call: Call) -> list[Effect]:
        return []

    async def run(self, args: AttemptsArgs, call: Call) -> Result:
        session, contest, workers = call.session, os.urandom(3).hex(), []
        if not (kind := _kind(session, args.kind)).writes:
            raise ToolError(f"The kind '{kind.name}' only reads, and attempts are compared by their changes.")
        for n in range(args.count):
            way = f"\n\nTake this approach: {args.approaches[n % len(args.approaches)]}" if args.approaches else ""
            tier = args.tiers[n % len(args.tiers)] if args.tiers else None
            workers.append(Worker(session, kind, args.task + way, tier, args.budget, contest))
        ranked = sorted(await run_all(workers, call), key=rank)
        if call.origin == "model":
            session.show(overview("Attempts, best first", ranked))
        return _result(ranked, session, "They are ranked, best first. Merge one with `merge_worker`.")


def rank(report: Report) -> tuple[int, bool, int, float, int]:
    """By checks, then by having finished, then size of diff, then cost."""
    cost = float("inf") if report.cost_usd is None else report.cost_usd
    return _VERDICTS.index(report.verdict), report.outcome != "done", report.added + report.removed, cost, report.tokens


def overview(title: str, listed: list[Report]) -> Card:
    rows = [[r.name, r.fate or r.outcome, r.verdict, r.size if r.files else "", r.cost, r.model] for r in listed]
    actions = [
        Action(label=f"{verb.title()} {report.name}", command=f"workers {verb} {report.name}")
        for report in listed
        if report.folder
        for verb in ("diff", "merge")
    ]
    table = Table(columns=["Worker", "State", "Checks", "Changes", "Cost", "Model"], rows=rows)
    return Card(title=title, body=[table], actions=actions)


def _result(done: list[Report], session: Session, advice: str) -> Result:
    room, parts = session.result_limit // len(done) - 400, []
    for report in done:
        changed = f", {report.verdict}; {report.size}: {', '.join(report.files[:10])}" if report.files else ""
        text = report.text if len(report.text) <= room else f"{report.text[: max(room, 200)]}… [cut]"
        parts.append(f"{report.name}: {report.outcome}{changed} ({report.cost})\n{text}")
    parts += [advice] * any(report.folder for report in done)
    failed = all(report.outcome == "error" for report in done)
    data = {"workers": [report.model_dump() for report in done]}
    return Result(text="\n\n".join(parts), status="error" if failed else "ok", data=data)


def _kind(session: Session, name: str) -> Kind:
    kinds, problems = load_kinds(session)
    for problem in problems:
        session.notify(problem, "warning", once=True)
    if name not in kinds:
        raise ToolError(f"There is no kind '{name}'.{suggest(name, kinds)} The kinds are: {', '.join(kinds)}.")
    return kinds[name]


def unmerged(session: Session, name: str) -> tuple[Report, Worktrees]:
    waiting = {name: report for name, report in reports(session).items() if report.folder}
    if name not in waiting:
        others = f" Those that have: {', '.join(waiting)}." if waiting else ""
        raise ToolError(f"No worker '{name}' of this session has unmerged work.{others}")
    if not (trees := session.service(Worktrees)):
        raise ToolError("This needs the plugin `worktrees`.")
    return waiting[name], trees


async def discard(session: Session, name: str) -> None:
    report, trees = unmerged(session, name)
    if kept := await trees.remove(Path(report.folder), discard=True):
        raise ToolError(kept)
    session.remember(FACT, report.model_dump() | {"folder": "", "fate": report.fate or "discarded"})


class MergeArgs(ChangeArgs):
    worker: str = Field(description="Its name")


class MergeWorker(Tool[MergeArgs]):
    name, args = "merge_worker", MergeArgs
    description = "Merge a worker's or an attempt's changes into your files, uncommitted. Asks the user."

    def effects(self, args: MergeArgs, call: Call) -> list[Effect]:
        report, root = unmerged(call.session, args.worker)[0], call.session.checkout.root
        return [Act(MERGE, report.name), *(Write(call.path(str(root / path))) for path in report.files)]

    async def preview(self, args: MergeArgs, call: Call) -> Text:
        report, trees = unmerged(call.session, args.worker)
        changes, rivals = await trees.changes(Path(report.folder)), _rivals(call.session, report)
        if [change.path for change in changes] != report.files:  # somebody has worked there since
            call.session.remember(FACT, report.model_dump() | {"files": [change.path for change in changes]})
        head = f"{report.name} ({report.verdict})." + f" This discards {', '.join(rivals)}." * bool(rivals)
        return Text(text=f"{head}\n\n" + "".join(change.diff for change in changes), format="diff")

    async def run(self, args: MergeArgs, call: Call) -> Result:
        session = call.session
        report, trees = unmerged(session, args.worker)
        files, conflicts = await trees.take(Path(report.folder))
        call.changed += [session.checkout.root / path for path in files]
        session.remember(FACT, report.model_dump() | {"fate": "merged"})
        # Markers cannot hold every kind of conflict, so the worker's side stays until the user gives it up.
        for name in [] if conflicts else [report.name, *_rivals(session, report)]:
            await discard(session, name)
        text = f"Merged {report.name}. Read these again before editing them: {', '.join(files) or 'no file changed'}."
        if conflicts:
            text += f" Resolve the conflicts in: {', '.join(conflicts)}. The worker's versions are in {report.folder}."
        return Result(text=text, data={"files": files, "conflicts": conflicts})


def _rivals(session: Session, winner: Report) -> list[str]:
    rivals = (r for r in reports(session).values() if r.folder and r.contest and r.contest == winner.contest)
    return [rival.name for rival in rivals if rival.name != winner.name]
