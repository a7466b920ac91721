"""A task: from the user's message to its report."""

from typing import TYPE_CHECKING

import anyio

from duscode._kernel.scopes import Scope
from duscode._kernel.settings import CoreSettings
from duscode.events import Finding, Outcome, TaskEnded
from duscode.messages import Usage, User
from duscode.providers import Model

if TYPE_CHECKING:
    from duscode._kernel.session import Session


class Task(Scope):
    #: Chosen before `before_task`. A task that failed sooner has `routed` false, and no model.
    model: Model

    def __init__(self, session: "Session", message: User) -> None:
        super().__init__(session._group, session._report)
        self.session, self.message = session, message
        self.routed = False
        self.steps = 0
        self.step_limit = session.settings(CoreSettings).max_turns  # 0 is off; a habit may move it
        self.carried_on = False
        self.files: set[str] = set()  # changed so far, relative to the checkout
        self.findings: list[Finding] = []  # of the last round of `before_finish`
        self.usage = Usage()
        self.cost_usd: float | None = None
        self.refusals = 0
        self.text = ""  # the model's last words
        self.outcome: Outcome = "done"
        self.reason = ""
        self.error_status = 1
        self._cancel = anyio.CancelScope()

    @property
    def id(self) -> int:
        """The log entry of its message."""
        return self.message.id

    def report(self) -> TaskEnded:
        """How things stand. The verdict comes from findings alone, never from what the model says."""
        refused = self.refusals and self.outcome in ("done", "limit")
        report = TaskEnded(
            outcome="refused" if refused else self.outcome,
            text=self.text,
            reason=self.reason,
            files=sorted(self.files),
            usage=self.usage,
            cost_usd=self.cost_usd,
            findings=self.findings,
        )
        statuses = {finding.status for finding in self.findings}
        proved = any(finding.proves and finding.status == "passed" for finding in self.findings)
        if "failed" in statuses:
            report.verdict = "failed"
        elif self.files:
            complete = self.outcome == "done" and "unknown" not in statuses
            report.verdict = "verified" if proved and complete else "unverified"
        by_outcome = {"done": 0, "error": self.error_status, "refused": 4, "limit": 5, "stopped": 130}
        failed = report.verdict == "failed" and report.outcome not in ("error", "stopped")
        report.status = 3 if failed else by_outcome[report.outcome]
        return report
