"""Running workers side by side, each as a session that works for its owner, within its owner's rights."""

import os
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, Literal

import anyio

from duscode.api import (
    Call,
    Card,
    Checklist,
    Deny,
    DusError,
    Effect,
    Read,
    Record,
    Run,
    Session,
    Stop,
    Task,
    ToolError,
    Usage,
    User,
    Write,
)
from duscode.contracts import Modes, Prices, Worktrees
from duscode.effects import only_reads
from duscode.groups import task_group
from duscode.providers import Tier
from duscode_workers import Role
from duscode_workers.kinds import Kind
from duscode_workers.settings import WorkerSettings

FACT = "worker"


class Report(Record):
    """What a worker did. The last one of a name in the session's log is how it stands."""

    name: str
    kind: str
    task: str
    session: str = ""
    contest: str = ""  # shared by the attempts at one task
    model: str = ""
    outcome: str = "stopped"
    text: str = ""
    verdict: str = "unchanged"
    cost_usd: float | None = None
    tokens: int = 0
    files: list[str] = []  # noqa: RUF012
    added: int = 0
    removed: int = 0
    folder: str = ""  # its worktree, while that holds unmerged work
    fate: Literal["", "merged", "discarded"] = ""

    @property
    def cost(self) -> str:
        return f"{self.tokens:,} tokens" if self.cost_usd is None else f"${self.cost_usd:.4f}"

    @property
    def size(self) -> str:
        return f"{len(self.files)} file{'s' * (len(self.files) != 1)}, +{self.added} -{self.removed}"


def reports(session: Session) -> dict[str, Report]:
    return {data["name"]: Report.model_validate(data) for data in session.log.facts(FACT)}


def in_plan_mode(session: Session) -> bool:
    modes = session.service(Modes)
    return bool(modes and modes.current == "plan")


@dataclass(eq=False)
class Worker:
    owner: Session
    kind: Kind
    task: str
    tier: Tier | None = None
    budget: float | None = None
    contest: str = ""
    state: Literal["pending", "active", "done", "failed"] = "pending"
    used: dict[str, Usage] = field(default_factory=dict)  # by model

    def __post_init__(self) -> None:
        self.name = f"{'attempt' if self.contest else self.kind.name}-{os.urandom(2).hex()}"
        self.report = Report(name=self.name, kind=self.kind.name, task=self.task, contest=self.contest)
        self.budget = min(filter(None, (self.budget, self.kind.budget)), default=None)

    @property
    def briefing(self) -> str:
        where = (
            "You have a worktree of your own, with that session's files. Do not commit or merge; the session does."
            if self.kind.writes
            else "You only read; change nothing."
        )
        role = f"You are a worker, given one part of another session's task. {where}"
        report = "Your last message is all that it sees: make it a short, complete report, with paths and line numbers."
        return f"{role} {report}\n\n{self.kind.instructions}".strip()

    def judge(self, effect: Effect, call: Call) -> Deny | None:
        """On top of the rules that it shares with its owner."""
        reads, tools = only_reads([effect]), self.kind.tools
        if not reads and not self.kind.writes:
            return Deny(f"the worker {self.name} only reads")
        if call.origin != "model":
            return None
        elsewhere = isinstance(effect, Write) and not effect.path.is_relative_to(call.session.checkout.root)
        if elsewhere and any(map(effect.path.is_relative_to, self.owner.project.checkouts)):  # type: ignore[union-attr]
            return Deny(f"a worker changes only its own worktree, {call.session.checkout.root}")
        if tools is None:
            return None
        if call.name not in tools:
            return Deny(f"{call.name} is not among the tools of the kind '{self.kind.name}'")
        if isinstance(effect, Run):
            subject = " ".join(effect.argv)
        elif isinstance(effect, Read | Write) and call.name != "bash":
            subject = call.session.checkout.relative(effect.path)
        else:
            return None
        if any(fnmatchcase(subject, p) or subject == p.removesuffix(" *") for p in tools[call.name]):
            return None
        return Deny(f"the kind '{self.kind.name}' limits {call.name} to: {', '.join(tools[call.name])}")

    def limit_reached(self, task: Task) -> Stop | None:
        steps = self.owner.settings(WorkerSettings).worker_steps
        if task.steps >= (steps := min(steps, self.kind.steps or steps)):
            return Stop(f"Stopped at its limit of {steps} steps.")
        if self.budget and (spent := self._spent()) is None:
            self.owner.notify(
                f"{task.model.id} has no known price, so only steps limit a worker.", "warning", once=True
            )
        elif self.budget and (spent or 0) >= self.budget:
            return Stop(f"Stopped at its budget of ${self.budget:g}.")
        return None

    def _spent(self) -> float | None:
        prices = self.owner.service(Prices)
        costs = [prices and prices.cost(model, usage) for model, usage in self.used.items()]
        return None if None in costs else sum(cost or 0 for cost in costs)

    async def run(self) -> None:
        owner, report = self.owner, self.report
        trees = owner.service(Worktrees) if self.kind.writes else None
        try:
            folder = owner.folder
            if trees:
                root = await trees.fork(f"{self.name[-4:]} {self.kind.name}")
                report.folder, folder = str(root), root / folder.relative_to(owner.checkout.root)
            await self._work(folder if folder.is_dir() else Path(report.folder))
        except DusError as error:
            report.outcome, report.text = "error", str(error)
        finally:
            with anyio.CancelScope(shield=True):
                if trees and report.folder:
                    await self._measure(trees)
                self.state = "done" if report.outcome == "done" and report.verdict != "failed" else "failed"
                owner.remember(FACT, report.model_dump())

    async def _work(self, folder: Path) -> None:
        owner, report, tier = self.owner, self.report, self.tier or self.kind.tier
        own_model = owner.task.model if owner.task and owner.task.routed and not tier else None
        report.model = (own_model or await owner.models.for_tier(tier or "standard")).id
        session = await owner.engine.open(folder, settings=self.settings(), owner=owner)
        session.state(Role).worker, report.session = self, session.id

        def count(event: dict[str, Any]) -> None:
            if event["type"] == "request.ended":
                usage = Usage(**event["usage"])
                self.used[event["model"]] = self.used.get(event["model"], Usage()) + usage
                if owner.task:
                    owner.task.usage += usage

        session.listeners.append(count)
        session.remember("title", self.name)
        try:
            ended = await session.run(User(text=self.task))
            report.outcome, report.verdict = ended.outcome, ended.verdict
            report.text = "\n".join(filter(None, [ended.text, ended.reason]))
            if owner.task and ended.outcome == "refused":
                owner.task.refusals += 1
        finally:
            report.cost_usd = self._spent() if self.used else None
            report.tokens = sum(usage.input + usage.output for usage in self.used.values())
            with anyio.CancelScope(shield=True):
                await session.close()

    def settings(self) -> dict[str, Any]:
        """All of its owner's, whatever its worktree's files say."""
        values, kind = self.owner.settings.values, self.kind
        off = [n for n in self.owner.tools.all() if n in kind.without or (kind.tools and n not in kind.tools)]
        narrowed = {"model": self.report.model, "tools": values.get("tools", {}) | dict.fromkeys(off, False)}
        return values | narrowed

    async def _measure(self, trees: Worktrees) -> None:
        report = self.report
        changes = await trees.changes(Path(report.folder))
        report.files = [change.path for change in changes]
        report.added, report.removed = sum(c.added for c in changes), sum(c.removed for c in changes)
        if not changes and not await trees.remove(Path(report.folder)):
            report.folder = ""
        elif report.verdict == "unchanged":
            report.verdict = "unverified"


async def run_all(workers: list[Worker], call: Call) -> list[Report]:
    """Cancelling this, as Stop does, ends them all. What they wrote so far stays in their worktrees."""
    session = call.session
    if any(worker.kind.writes for worker in workers):
        if in_plan_mode(session):
            raise ToolError("Plan mode changes nothing, and neither do its workers. Use a kind that only reads.")
        if not session.service(Worktrees):
            raise ToolError("Workers that write need the plugin `worktrees`. Make the change yourself.")
    limiter = anyio.CapacityLimiter(session.settings(WorkerSettings).max_workers)

    def show() -> None:
        items: list[Any] = [
            (worker.state, f"{worker.name}: {' '.join(worker.task.split())[:80]}") for worker in workers
        ]
        session.show(Card(title="Workers", body=[Checklist(items=items)]), key=f"workers:{call.id}")

    async def run_one(worker: Worker) -> None:
        async with limiter:
            worker.state = "active"
            try:
                await worker.run()
            finally:
                show()

    for worker in workers[: int(limiter.total_tokens)]:
        worker.state = "active"
    show()
    async with task_group() as group:
        for worker in workers:
            group.start_soon(run_one, worker)
    return [worker.report for worker in workers]
