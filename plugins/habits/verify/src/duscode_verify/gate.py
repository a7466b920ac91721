"""Judges a change. Findings come from what checks did, and from nothing that the model says."""

import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import anyio

from duscode.api import Finding, Session
from duscode.contracts import CheckRun, Explanation, FailedCheck, FileChange
from duscode.git import git
from duscode_verify.baseline import run_elsewhere
from duscode_verify.choosing import Plan, choose, files_at, files_now
from duscode_verify.dependencies import edited_by_hand
from duscode_verify.detection import Check
from duscode_verify.files import counted, holds_dependencies, language, listed
from duscode_verify.leaks import Leak, scan
from duscode_verify.reports import WHOLE_CHECK
from duscode_verify.running import Job, Runner, forget_bytecode
from duscode_verify.settings import VerifySettings
from duscode_verify.start import Start
from duscode_verify.tampering import Audit, edited_definitions, judges_the_work

SECRET_SCAN, NOT_CHECKED = "Secret scan", "Not checked"
_SUSPECT = "suspect"  # not shown to be the task's failure, but worth the model's look
_LABELS = {"preexisting": "Failed before this change", "flaky": "Flaky", "environment": "Blocked by the environment"}
_MOST_TOLD, _MOST_ERROR_LINES = 8, 12


@dataclass
class Outcome:
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # what the model has to mend
    failures: list[str] = field(default_factory=list)
    excused: list[str] = field(default_factory=list)  # what it should leave alone

    @property
    def failed(self) -> bool:
        return any(finding.status == "failed" for finding in self.findings)

    def add(self, other: "Outcome") -> None:
        for name, items in vars(other).items():
            getattr(self, name).extend(items)


class Gate:
    def __init__(self, session: Session, start: Start, settings: VerifySettings) -> None:
        self._session, self.start, self.settings = session, start, settings
        self._root, self._runner = session.checkout.root, Runner(session, settings.check_timeout)
        self.changes: list[FileChange] = []
        self.told: list[str] = []  # failures that went back to the model
        self.outputs: set[str] = set()  # files that the checks write, such as logs and reports
        self.rounds = self._commands = 0
        self.started_jobs = False
        self._baselines: dict[tuple[Check, int], _Once] = {}
        self.last: tuple[object, Outcome] | None = None  # with the state of the files that it holds for

    async def judge(self, commands: int = 0, written: Sequence[str] = ()) -> Outcome:
        """`commands` counts those that may have changed what no snapshot shows. `written` has ignored files too."""
        outcome, self._commands = Outcome(), commands
        if not self.changes:
            return outcome
        paths = [change.path for change in self.changes]
        before = await files_at(self._session, self.start, self.changes)
        plan = await choose(self._session, before, paths, self.settings.checks)
        if runnable := [check for check in plan.checks if not check.missing]:
            forget_bytecode(self._root, paths)
            await self._runner.ask_once(runnable)
            outcome.findings += await self._unseen_edits(written)
            await self._run_all(plan, runnable, outcome)
        request = self._session.task.message.text if self._session.task else ""
        outcome.findings += await Audit(self._root, self.start, self.told, request).findings(self.changes)
        outcome.findings += _gaps(plan, self.settings.checks is not None)
        if outside := [path for path in written if os.path.isabs(path)]:
            detail = f"{listed(outside)}: outside the project"
            outcome.findings.append(Finding(title=NOT_CHECKED, status="noted", detail=detail))
        outcome.add(await self._scan_for_secrets())
        return outcome

    async def _run_all(self, plan: Plan, checks: list[Check], outcome: Outcome) -> None:
        results: dict[Check, Outcome] = {}
        for check in checks:
            part = next((done for done in results if done.targets and replace(done, targets=()) == check), None)
            if part and results[part].failed:
                why = f"{check.title}, since the tests nearest to the change failed"
                results[check] = Outcome([Finding(title=NOT_CHECKED, status="noted", detail=why)])
                continue
            results[check] = await self._judge_with_definition(check, check in plan.added)
            if part and not any("did not finish" in finding.detail for finding in results[check].findings):
                flakes = [finding for finding in results.pop(part).findings if finding.title == _LABELS["flaky"]]
                results[check].findings += [flake for flake in flakes if flake not in results[check].findings]
        only_quick = self.settings.checks is not None and all(check.kind == "quick" for check in checks)
        for check, result in results.items():
            for finding in result.findings:
                finding.proves &= check not in plan.added and (check.kind == "tests" or only_quick)
            outcome.add(result)

    async def _judge_with_definition(self, check: Check, added: bool) -> Outcome:
        """A check that the change redefined proves nothing, so it is also run as it was."""
        pinned = [] if added else edited_definitions(files_now(self._session), check, self.changes)

        async def run(label: str = "") -> CheckRun:
            return await self._runner.run(Job(check, self._root, self._runner.seconds, label=label))

        async def run_as_it_was(label: str = "") -> CheckRun:
            found = await run_elsewhere(self._session, self._runner, self.start, self.changes, check, pinned=pinned)
            return found or CheckRun(None, "", {}, doubt="it could not be run as it was")

        if not pinned:
            return await self._judge_check(check, run)
        if not set(pinned).intersection(check.defined_in):
            outcome, detail = (
                await self._judge_check(check, run),
                f"{listed(pinned)} did not define the check at the start",
            )
            outcome.findings.append(Finding(title="Edited the checks", status="unknown", detail=detail))
            return outcome
        outcome = await self._judge_check(check, run_as_it_was)
        held = all(finding.status == "passed" for finding in outcome.findings)
        detail = f"{listed(pinned)}; `{check.command}` was run as it was before"
        outcome.findings.append(
            Finding(title="Edited the checks", status="noted" if held else "unknown", detail=detail)
        )
        if outcome.failed:
            outcome.notes.append(
                f"That is the check as it was at the start. Editing {listed(pinned)} does not change it."
            )
        elif (edited := await self._judge_check(check, run)).failed:
            return Outcome([*edited.findings, outcome.findings[-1]], edited.notes, edited.failures)
        return outcome

    async def _judge_check(self, check: Check, run_it: Callable[[str], Awaitable[CheckRun]]) -> Outcome:
        async def earlier(seconds: float = 0) -> CheckRun | None:
            old = await run_elsewhere(self._session, self._runner, self.start, self.changes, check, seconds=seconds)
            served = "a background job of the task's may have served it the new code" * self.started_jobs
            return old and old._replace(doubt=old.doubt or served)

        run, title = await run_it(""), check.title
        if not run.failures:
            return Outcome([_clean(title, run)])
        if run.exit_code is None:
            old = await earlier(self._runner.seconds / 2)
            if not old or old.exit_code is None:
                return Outcome([Finding(title=title, status="unknown", detail=f"{run.doubt}; see `checkTimeout`")])
            return self._failed(check, {WHOLE_CHECK: f"It hangs: {run.doubt}.\n{run.failures[WHOLE_CHECK]}"})
        if check.targets and check.kind == "tests" and not run.named:
            return Outcome()  # the runner may not take these files; the whole suite will tell
        rerun, baseline = (
            _Once(lambda: run_it("  # once more")),
            self._baselines.setdefault((check, self._commands), _Once(earlier)),
        )
        failure = FailedCheck(check.line, check.kind, run, run.failures, self.changes, rerun, baseline)
        explanations, remaining = await self._explain(failure)
        kinds = {explanation.kind for explanation in explanations}
        if remaining:
            outcome = self._failed(check, remaining)
        elif "flaky" in kinds and rerun.value and not rerun.value.failures:
            outcome = Outcome([_clean(title, rerun.value)])
        elif run.doubt:
            outcome = Outcome([Finding(title=title, status="unknown", detail=f"it failed, and {run.doubt}")])
        elif run.tests_passed:
            outcome = Outcome([_passed(title, f"{counted(run.tests_passed, 'other test')} passed")])
        else:
            outcome = Outcome([Finding(title=title, status="noted", detail="it failed")])
        for kind, detail, covers in explanations:
            status: Any = "noted" if kind in ("preexisting", "flaky") else "unknown"
            label = "Unknown" if kind == _SUSPECT else _LABELS.get(kind, kind.capitalize())
            outcome.findings.append(Finding(title=label, status=status, detail=detail))
            if kind == _SUSPECT:
                told = self._failed(check, {n: e for n, e in run.failures.items() if covers is None or n in covers})
                outcome.notes += [f"{note}\n{detail}. Fix it if it is part of the task." for note in told.notes]
                outcome.failures += told.failures
            outcome.excused += [f"{_LABELS[kind]}: {detail}"] if kind in _LABELS else []
        return outcome

    async def _explain(self, failure: FailedCheck) -> tuple[list[Explanation], dict[str, str]]:
        explanations, remaining = [], dict(failure.failures)
        while remaining:
            asked = failure._replace(failures=remaining)
            answer: Explanation | None = await self._session.hooks.first("explain_failure", failure=asked)
            rest = {
                n: e for n, e in remaining.items() if answer and answer.covers is not None and n not in answer.covers
            }
            if not answer or len(rest) == len(remaining):
                break
            explanations.append(answer)
            remaining = rest
        return explanations, remaining

    def _failed(self, check: Check, failures: Mapping[str, str]) -> Outcome:
        lines = [f"`{check.title}` failed:"]
        for name, error in list(failures.items())[:_MOST_TOLD]:
            parts = [line[:300] for line in error.split("\n")]
            if name != WHOLE_CHECK:
                places = [line for line in parts if line.startswith("at ")]
                parts = [line for line in parts if line not in places][:_MOST_ERROR_LINES] + places[:3]
            lines += parts if name == WHOLE_CHECK else [f"- {name}", *(f"    {line}" for line in parts)]
        lines += [f"…and {len(failures) - _MOST_TOLD:,} more."] * (len(failures) > _MOST_TOLD)
        if file := self._runner.output_files.get(check):
            lines.append(f"The whole output is in {file}")
        detail = failures[WHOLE_CHECK].rpartition("\n")[2][:200] if WHOLE_CHECK in failures else listed(failures)
        finding = Finding(title=check.title, status="failed", detail=detail)
        return Outcome([finding], ["\n".join(lines)], [f"{name}\n{error}" for name, error in failures.items()])

    async def _unseen_edits(self, written: Sequence[str]) -> list[Finding]:
        """Snapshots leave out what git ignores, which is where a test runner lives."""
        seen = {change.path for change in self.changes}
        if not self._commands and seen.issuperset(written):
            return []
        words = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
        ignored = os.fsdecode((await git(self._session, *words, check=False)).stdout).split("\0")[:-1]

        def look() -> list[str]:
            found: list[str | None] = []
            for path in (self._root / name for name in ignored if name not in seen):
                if holds_dependencies(path):
                    found.append(edited_by_hand(path, self.start.time))
                elif judges_the_work(str(path)) and path.exists() and path.stat().st_ctime >= self.start.time:
                    found.append(str(path))
            return [os.path.relpath(path, self._root) for path in found if path]

        found = await anyio.to_thread.run_sync(look)
        title = "Edited ignored files that the checks run"
        return [Finding(title=title, status="unknown", detail=listed(found))] if found else []

    async def _scan_for_secrets(self) -> Outcome:
        leaks: list[Leak] = []
        for change in self.changes:
            leaks += await scan(self._root, self.start, change, self._session.redactor)
            await anyio.lowlevel.checkpoint()
        outcome = Outcome()
        if certain := [f"{leak.what} at {leak.place}" for leak in leaks if leak.certain]:
            outcome.findings.append(Finding(title=SECRET_SCAN, status="unknown", detail=listed(certain)))
            outcome.notes.append(f"The change adds {listed(certain)}. Take it out, or say why it is no secret.")
        if unsure := {leak.place: leak.what for leak in leaks if not leak.certain}:
            run = CheckRun(1, "", unsure, named=True)

            async def same() -> CheckRun:
                return run

            failure = FailedCheck(SECRET_SCAN, "secrets", run, unsure, self.changes, same, same)
            explanations, remaining = await self._explain(failure)
            details = [explanation.detail for explanation in explanations]
            details += [f"may be a secret: {listed(remaining)}"] * bool(remaining)
            outcome.findings += [Finding(title=SECRET_SCAN, status="noted", detail=detail) for detail in details]
        if not leaks:
            outcome.findings.append(
                Finding(title=SECRET_SCAN, status="passed", detail="nothing found in the added lines")
            )
        return outcome


class _Once:
    """However many habits ask, the check runs once."""

    def __init__(self, run: Callable[[], Awaitable[Any]]) -> None:
        self._run, self._done = run, False
        self.value: Any = None

    async def __call__(self) -> Any:
        if not self._done:
            self.value, self._done = await self._run(), True
        return self.value


def _passed(title: str, detail: str) -> Finding:
    return Finding(title=title, status="passed", detail=detail, proves=True)


def _clean(title: str, run: CheckRun) -> Finding:
    if run.doubt:
        return Finding(title=title, status="unknown", detail=run.doubt)
    return _passed(title, f"{counted(run.tests_passed, 'test')} passed" if run.tests_passed else "passed")


def _gaps(plan: Plan, configured: bool) -> list[Finding]:
    code = [path for path in plan.uncovered if language(path)]
    gaps: list[tuple[object, Any, str]] = [
        (configured and not plan.checks, "noted", "anything, since `checks` is empty"),
        (plan.prose, "noted", f"{listed(plan.prose)}: documents, which no check reads"),
        (plan.uncovered, "unknown" if code else "noted", f"{listed(plan.uncovered)}: found no tests; set `checks`"),
        *((True, "noted", f"{c.title}, since {c.missing} is not installed") for c in plan.checks if c.missing),
    ]
    findings = [Finding(title=NOT_CHECKED, status=status, detail=detail) for applies, status, detail in gaps if applies]
    if plan.added:
        detail = f"{listed(check.title for check in plan.added)}; it counts from the next task on"
        findings.append(Finding(title="Added the only tests that check it", status="unknown", detail=detail))
    return findings
