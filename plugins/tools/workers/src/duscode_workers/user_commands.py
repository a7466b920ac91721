"""`dus workers` and `dus attempts`."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from duscode.api import Args, Card, Checklist, Command, DusError, Output, Result, Session, Table, Takes, Text, View
from duscode.contracts import Checks
from duscode_workers.delegating import discard, overview, unmerged
from duscode_workers.kinds import load_kinds
from duscode_workers.running import Report, reports


class Which(Args):
    worker: Annotated[str, Takes.WORD, Field(description="Its name, as `dus workers` lists it")]


class Trying(Args):
    task: Annotated[str, Takes.TEXT, Field(description="What each attempt is to do")]
    count: int = Field(0, description="How many; 3 by default")
    approach: list[str] = Field([], description="A hint for one attempt; repeat it")
    budget: float | None = Field(None, description="US dollars for each")


async def _list(session: Session, args: Args) -> Output:
    listed = list(reports(session).values())
    view = overview("Workers", listed) if listed else Text(text="This session has had no workers.")
    return Output(view=view, data=[report.model_dump() for report in listed])


async def _kinds(session: Session, args: Args) -> Output:
    kinds, problems = load_kinds(session)
    fields = ("name", "writes", "tier", "budget", "description", "source")
    data = [{name: getattr(kind, name) for name in fields} for kind in kinds.values()]
    rows = [
        [k.name, "writes" if k.writes else "reads", k.tier or "", k.description[:60], k.source] for k in kinds.values()
    ]
    body: list[View] = [Table(columns=["Kind", "Rights", "Tier", "Does", "From"], rows=rows)]
    body += [Text(text=problem) for problem in problems]
    return Output(view=Card(title="Kinds of worker", body=body), data={"kinds": data, "problems": problems})


async def _diff(session: Session, args: Which) -> Text:
    report, trees = unmerged(session, args.worker)
    return Text(text="".join(change.diff for change in await trees.changes(Path(report.folder))), format="diff")


async def _discard(session: Session, args: Which) -> str:
    await discard(session, args.worker)
    return f"Discarded the work of {args.worker}."


async def _for_the_user(session: Session, tool: str, args: dict[str, Any]) -> Result:
    result = (await session.call(tool, args, "user")).result
    assert result
    if result.status != "ok":
        error = DusError(result.text)
        error.status = 4 if result.status == "refused" else 1
        raise error
    session.note(f"The user ran {tool}:\n{result.text}")
    return result


async def _merge(session: Session, args: Which) -> Output:
    if session.task:
        raise DusError("A task is running. Wait until it ends, or stop it.")
    result, checks = await _for_the_user(session, "merge_worker", {"worker": args.worker}), session.service(Checks)
    conflicts = result.data["conflicts"]
    findings = await checks.verify() if checks and not conflicts else []
    body: list[View] = [Text(text="\n".join(f + " (conflict)" * (f in conflicts) for f in result.data["files"]))]
    marks: dict[str, Any] = {"passed": "done", "failed": "failed"}
    body += [Checklist(items=[(marks.get(f.status, "unknown"), f.title) for f in findings])] * bool(findings)
    failed = conflicts or any(finding.status == "failed" for finding in findings)
    return Output(view=Card(title=f"Merged {args.worker}", body=body), data=result.data, status=3 if failed else 0)


async def _attempts(session: Session, args: Trying) -> Output:
    given = {"task": args.task, "count": args.count, "approaches": args.approach, "budget": args.budget}
    if not session.log.kept:
        session.remember("title", f"Attempts: {args.task[:60]}")
    session.log.keep()  # so that `dus workers merge` finds the session
    ranked = (await _for_the_user(session, "attempts", given)).data["workers"]
    return Output(view=overview("Attempts, best first", [Report.model_validate(one) for one in ranked]), data=ranked)


COMMANDS = [
    Command("attempts", "Run one task several ways in worktrees, and rank the results", _attempts, Trying),
    Command("workers", "List this session's workers and attempts", _list, resumes=True),
    Command("workers kinds", "List the kinds of worker", _kinds),
    Command("workers diff", "Show a worker's changes", _diff, Which, resumes=True),
    Command("workers merge", "Merge a worker's changes into this session's files", _merge, Which, resumes=True),
    Command("workers discard", "Give up a worker's changes", _discard, Which, resumes=True),
]
