"""Runs one check as a call, through the gate, and says what the run shows."""

import os
import re
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import anyio

from duscode.api import (
    Args,
    Asked,
    Call,
    Capture,
    Confirm,
    Effect,
    Launch,
    Option,
    Result,
    Run,
    Session,
    Text,
    Tool,
    ToolError,
    decide,
)
from duscode.contracts import CheckRun, Commands
from duscode.events import Streamed
from duscode.storage import editing_json, read_json
from duscode_verify import TOOL, Jobs
from duscode_verify.detection import Check
from duscode_verify.files import read_text
from duscode_verify.reports import WHOLE_CHECK, cleaned, read_diagnostics, read_tests

_MOST_OUTPUT = 32 * 2**20
_LIVE_SECONDS, _NOTICE_SECONDS = 0.5, 30
# Every test by name, and no stopping at the first failure, behind which a new one could hide.
_PYTEST_OPTIONS = "-rfEp --maxfail=0 --continue-on-collection-errors"
_RUNNER = re.compile(
    r"(?m)(?:^|[;&|@/)]|\s-m|\brun|\bnpx|\bexec|=\S*)\s*"
    r"(pytest|unittest|jest|vitest|mocha|cargo test|go test|node\b.* --test)(?=\s|$)"
)


@dataclass
class Job:
    check: Check
    root: Path
    seconds: float
    approved: bool = False
    #: How a run on other files than the checkout's differs.
    mounts: Sequence[tuple[Path, ...]] = ()
    relocated: Path | None = None
    env: Mapping[str, str] = field(default_factory=dict)
    label: str = ""
    #: What came of it.
    pieces: list[str] = field(default_factory=list)
    size: int = 0
    started: bool = False
    exit_code: int | None = None
    output_file: Path | None = None

    def effects(self, session: Session) -> list[Effect]:
        line, folder, commands = self.check.line, self.root / self.check.folder, session.service(Commands)
        return commands.effects(line, folder) if commands else [Run(("bash", "-c", line), folder)]

    def _launch(self, call: Call) -> Launch:
        inherited, place = call.session.process_env, self.relocated or self.root
        env = {"PYTHONDONTWRITEBYTECODE": "1", **dict(self.check.env), **self.env}
        env["PYTEST_ADDOPTS"] = f"{inherited.get('PYTEST_ADDOPTS', '')} {_PYTEST_OPTIONS}".strip()
        own = dict(self.check.env).get("PYTHONPATH", "").split(":")
        if self.root != call.session.project.root:  # an editable install leads to the main folder's code
            own += [path for path in ("src", ".") if (place / self.check.folder / path).is_dir()][:1]
        paths = [self.env.get("PYTHONPATH"), *(str(place / self.check.folder / path) for path in own if path)]
        if any(paths):
            env["PYTHONPATH"] = ":".join(filter(None, [*paths, inherited.get("PYTHONPATH")]))
        line = self.check.line
        if re.fullmatch(r"[^;&|<>\n]*\bpytest\b[^;&|<>\n]* (-[a-z]*[xr]|--exitfirst|--maxfail)[^;&|<>\n]*", line):
            line += f" {_PYTEST_OPTIONS}"  # the last word on an option counts
        if self.relocated:
            line = re.sub(re.escape(str(self.root)) + r"(?![\w.-])", lambda _: str(place), line)
        return Launch(["bash", "-c", line], place / self.check.folder, env, call, mounts=self.mounts)

    async def run(self, call: Call) -> Result:
        capture = Capture(call.session, listener=self._keep)
        async with await call.session.start(self._launch(call)) as process, anyio.create_task_group() as group:
            self.started = True
            group.start_soon(self._show_progress, call)
            with anyio.move_on_after(self.seconds) as process.launch.limit:
                async for chunk in process.read():
                    capture.write(chunk)
                self.exit_code = await process.wait()
            group.cancel_scope.cancel()
        capture.flush()
        self.output_file = capture.path
        text = re.sub(r"(?m)^PASSED .*\n", "", capture.take()).rstrip()
        if self.label:  # the first run has shown the details
            text = text.rpartition("\n")[2]
        text += f"\n[Ended after {self.seconds:g} s.]" * (self.exit_code is None)
        data = {"exit_code": self.exit_code, "output_file": self.output_file and str(self.output_file)}
        return Result(text=text or "[No output.]", status="ok" if self.exit_code == 0 else "error", data=data)

    def _keep(self, text: str) -> None:
        self.size += len(text)
        if self.size <= _MOST_OUTPUT:
            self.pieces.append(text)

    async def _show_progress(self, call: Call) -> None:
        began, shown, noticed = time.monotonic(), 0, 0
        while True:
            await anyio.sleep(_LIVE_SECONDS)
            if fresh := "".join(self.pieces[shown:])[-4000:]:
                call.session.emit(Streamed(type="call.streamed", call=call.id, text=fresh))
            shown, seconds = len(self.pieces), int(time.monotonic() - began)
            if seconds // _NOTICE_SECONDS > noticed:
                noticed += 1
                last = "".join(self.pieces[-50:]).strip().rpartition("\n")[2][-80:]
                call.session.notify(f"Still checking, {seconds} of {self.seconds:g} s: {self.check.title}  {last}")


class CheckArgs(Args):
    command: str
    job: str


class CheckTool(Tool[CheckArgs]):
    name, args, description = TOOL, CheckArgs, "Used by Duscode alone."

    def effects(self, args: CheckArgs, call: Call) -> list[Effect]:
        if call.origin != "check" or args.job not in call.session.state(Jobs):
            raise ToolError("Only Duscode runs this tool, when you finish. Use a command to run tests yourself.")
        return call.session.state(Jobs)[args.job].effects(call.session)

    async def run(self, args: CheckArgs, call: Call) -> Result:
        return await call.session.state(Jobs)[args.job].run(call)


class Runner:
    def __init__(self, session: Session, seconds: float) -> None:
        self._session, self.seconds, self.root = session, seconds, session.checkout.root
        self._file, self._project = session.engine.places.home / "checks.json", str(session.project.root)
        self._withheld: dict[str, str] = {}
        self.output_files: dict[Check, Path | None] = {}

    def approved(self) -> list[str]:
        return list(read_json(self._file).get("projects", {}).get(self._project, []))

    def save_approval(self, change: Callable[[list[str]], list[str]]) -> None:
        with editing_json(self._file) as data:
            projects = data.setdefault("projects", {})
            projects[self._project] = sorted(set(change(projects.get(self._project, []))))

    async def ask_once(self, checks: Sequence[Check]) -> None:
        """One question for the whole list, where neither the mode nor a sandbox lets it run unasked."""
        settled, wanted = {*self.approved(), *self._withheld}, []
        for check in checks:
            if approval_key(check) not in settled:
                settled.add(approval_key(check))
                call = Call(self._session, "", TOOL, {"command": check.line}, "check", check.line)
                call.effects = tuple(Job(check, self.root, 0).effects(self._session))
                decision = await decide(call)
                if decision.verdict == "ask" and not any(isinstance(r.verdict, Confirm) for r in decision.rulings):
                    wanted.append(approval_key(check))
        if not wanted:
            return
        answer = await self._session.ask(
            Asked(
                type="approval.asked",
                title="Run this project's checks, now and after later changes?",
                reason="To verify the changes",
                why="they run the project's code outside a sandbox",
                body=[Text(text="\n".join(wanted), format="code", language="bash")],
                options=[Option(id="approve", label="Approve for this project"), Option(id="reject", label="Reject")],
            )
        )
        if answer and answer.option == "approve":
            self.save_approval(lambda keys: keys + wanted)
        else:
            why = "you rejected it" if answer else "it needs your approval, once: run `dus checks approve`"
            self._withheld |= dict.fromkeys(wanted, why)

    async def run(self, job: Job) -> CheckRun:
        session, check, id = self._session, job.check, os.urandom(8).hex()
        if why := self._withheld.get(approval_key(check)):
            return CheckRun(None, "", {}, doubt=why)
        job.approved = approval_key(check) in self.approved()
        session.state(Jobs)[id] = job
        session.set_status("checks", f"checking: {check.command[:40]}")
        try:
            call = await session.call(TOOL, {"command": check.title + job.label, "job": id}, "check")
        finally:
            del session.state(Jobs)[id]
            session.set_status("checks", "")
        if not job.started:
            return CheckRun(None, "", {}, doubt=f"it was not run. {call.result and call.result.text}")
        if not job.label:
            self.output_files[check] = job.output_file
        return await anyio.to_thread.run_sync(_interpret, job)


def approval_key(check: Check) -> str:
    return f"cd {check.folder} && {check.command}" if check.folder else check.command


def forget_bytecode(root: Path, paths: Sequence[str]) -> None:
    """Python trusts compiled code whose source has the same size and the same second, as a quick edit can leave it."""
    for source in (root / path for path in paths if path.endswith(".py")):
        with suppress(OSError):
            if not (cache := source.parent / "__pycache__").is_symlink():
                for name in os.listdir(cache):
                    if name.startswith(f"{source.stem}.") and name.endswith(".pyc"):
                        os.unlink(cache / name)


def _interpret(job: Job) -> CheckRun:
    check, place = job.check, job.relocated or job.root
    output = cleaned("".join(job.pieces)).replace(f"file://{place}/", f"{place}/")
    output = output.replace(f"{place / check.folder}/", "").replace(str(place), str(job.root))
    tail = "\n".join([line for line in output.split("\n") if line.strip()][-40:])
    if job.exit_code is None:
        return CheckRun(None, output, {WHOLE_CHECK: tail}, doubt=f"it did not finish in {job.seconds:g} s")
    tests, commands = read_tests(output), f"{check.command}\n{check.script}"
    report = tests or read_diagnostics(output if job.exit_code else "")
    runner = _RUNNER.search(commands)
    no_tests = job.exit_code == 5 and tests and not tests.tests_failed  # pytest's and unittest's status for that
    failures = report.failures if (job.exit_code and not no_tests) or report.tests_failed else {}
    named = bool(failures) and (bool(tests) or check.kind == "quick")
    if not named and ((job.exit_code and not no_tests) or report.tests_failed):
        failures = {WHOLE_CHECK: tail or f"Exit status {job.exit_code}, with no output."}
    doubt = report.doubt
    if job.size > _MOST_OUTPUT and failures:
        doubt = "its output was too long to read whole"
    elif failures:
        if named and len(failures) < report.tests_failed:
            doubt = "it did not name every failure"
        doubt = doubt or _what_failure_hides(check)
    elif tests and not tests.tests_passed:
        doubt = "no test ran"
    elif runner and not tests and job.size <= _MOST_OUTPUT and not re.search(r">|reporter|--silent", commands):
        doubt = f"{runner[1]} ended without reporting on its tests"
    elif silent := [name for name in report.passed if _left_early(place / check.folder, name)]:
        doubt = f"{silent[0]} ended without reporting on its tests"
    count = tests.tests_passed if tests else None
    return CheckRun(job.exit_code, output, failures, frozenset(report.passed), count, named, doubt)


def _left_early(folder: Path, name: str) -> bool:
    """Node counts a file that exits before its tests have run as one test that passed."""
    if not re.fullmatch(r"\S+\.[cm]?[jt]s", name):
        return False
    return bool(re.search(r"(?s)node:test.*\b(test|it)\(", read_text(folder / name)))


def _what_failure_hides(check: Check) -> str:
    text = "\n".join(filter(None, [check.command, check.script]))
    if re.search(r"--(bail|fail-?fast)\b(?<!no-fail-fast)", text) or (
        "cargo test" in text and "no-fail-fast" not in text
    ):
        return "it stops at the first failure"
    steps = [step.strip() for step in re.split(r"&&|\n", text.replace("\\\n", " "))]
    idle = r"$|#|@?(cd|echo|set|export|source|\.|fi|done|exit)( |$)|(npm|pnpm|yarn|bun|make|just)\b|(\./|sh |bash )\S+$"
    steps = [step for step in steps if not re.match(idle, step)]
    first = next((n for n, step in enumerate(steps) if _RUNNER.search(step)), 0)
    return f"its failure kept `{steps[first + 1][:60]}` from running" if steps[first + 1 :] else ""
