"""`checks` and `verify`, and the `Checks` contract."""

from typing import Any

import anyio
from pydantic import Field

from duscode.api import Args, Command, Finding, Health, Output, Session, Table, Task, Text, User
from duscode.contracts import CheckRun
from duscode_verify.choosing import files_now, finder
from duscode_verify.detection import Check, from_command
from duscode_verify.files import is_no_project, language, listed, walk
from duscode_verify.gate import Gate
from duscode_verify.proof import proof_card
from duscode_verify.running import Job, Runner, approval_key
from duscode_verify.settings import VerifySettings
from duscode_verify.start import RevisionStart


class SessionChecks:
    def __init__(self, session: Session) -> None:
        self._session = session

    async def verify(self, since: str = "HEAD") -> list[Finding]:
        return (await _judge(self._session, since))[1]

    async def run(self, command: str) -> CheckRun:
        runner, check = _runner(self._session), Check(command, kind="quick")
        await runner.ask_once([check])
        return await runner.run(Job(check, runner.root, runner.seconds))


def _runner(session: Session) -> Runner:
    return Runner(session, session.settings(VerifySettings).check_timeout)


async def _judge(session: Session, since: str) -> tuple[Gate, list[Finding]]:
    gate = Gate(session, RevisionStart(session, since), session.settings(VerifySettings))
    gate.changes = await gate.start.changes()
    return gate, (await gate.judge()).findings


class VerifyArgs(Args):
    since: str = Field("HEAD", description="The git revision to compare with")
    require_verified: bool = Field(False, description="Exit 3 if the changes could not be verified")


async def _verify(session: Session, args: VerifyArgs) -> Output:
    gate, findings = await _judge(session, args.since)
    task = Task(session, User(text=""))  # never run: the kernel alone turns findings into a verdict
    task.files, task.findings = {change.path for change in gate.changes}, findings
    report = task.report()
    data = report.model_dump(include={"verdict", "files", "findings"})
    if not gate.changes:
        return Output(view=Text(text=f"Nothing has changed since {args.since}."), data=data)
    status = 3 if args.require_verified and report.verdict == "unverified" else report.status
    return Output(view=proof_card(report.verdict, gate.changes, findings), data=data, status=status)


async def all_checks(session: Session) -> list[Check]:
    files = files_now(session)
    if (configured := session.settings(VerifySettings).checks) is not None:
        return [from_command(files, command) for command in configured if command.strip()]
    if is_no_project(session):
        return []

    def detect() -> list[Check]:
        samples = {(path.rpartition("/")[0], language(path)): path for path in walk(files.root)}
        bearing_on = finder(files)
        return list(dict.fromkeys(check for path in sorted(samples.values()) for check in bearing_on(path)))

    return sorted(await anyio.to_thread.run_sync(detect), key=lambda check: (check.folder, check.kind))


async def _list(session: Session, args: Args) -> Output:
    approved = _runner(session).approved()
    data: list[dict[str, Any]] = [
        {"command": c.command, "folder": c.folder or ".", "kind": c.kind, "approved": approval_key(c) in approved}
        for c in await all_checks(session)
    ]
    rows = [[{True: "yes", False: "no"}.get(value, str(value)) for value in row.values()] for row in data]
    none = Text(text='Found no checks. Name yours in .duscode/config.json, as in {"checks": ["make test"]}.')
    return Output(view=Table(columns=["Check", "Folder", "Kind", "Approved"], rows=rows) if rows else none, data=data)


async def _approve(session: Session, args: Args) -> str:
    keys = [approval_key(check) for check in await all_checks(session)]
    _runner(session).save_approval(lambda known: known + keys)
    return "\n  ".join(["These run after changes in this project, unasked:", *keys]) if keys else "Found no checks."


async def _revoke(session: Session, args: Args) -> str:
    _runner(session).save_approval(lambda known: [])
    return "Outside a sandbox and auto mode, this project's checks ask again."


async def report_health(session: Session) -> Health:
    if checks := await all_checks(session):
        return Health("Checks", True, listed(check.title for check in checks))
    return Health("Checks", None, "None found here, so changes stay unverified. Set `checks`.")


COMMANDS = [
    Command("verify", "Check the uncommitted changes, and show the Proof of Work", _verify, VerifyArgs),
    Command("checks", "List this project's checks", _list),
    Command("checks approve", "Let this project's checks run unasked outside a sandbox", _approve),
    Command("checks revoke", "Withdraw that approval", _revoke),
]
