"""When a task's edits are checked, and how the model and the gate hear of it."""

from collections import Counter

import anyio

from duscode.api import Continue, Finding, Note, Task
from duscode_lsp import Watch, files
from duscode_lsp.checking import Check, Outcome
from duscode_lsp.problems import Problem

QUIET = 0.2  # seconds after an edit before its check, so that a burst of edits is checked once
ROUNDS = 3  # how often a task that is finishing is sent back
_MOST_SHOWN = 20


class Reporter:
    def __init__(self, task: Task, watch: Watch) -> None:
        self._task, self._watch = task, watch
        self._edits, self._checked = 1, 0  # a count of changes, and its value when the last check began
        self._outcome = Outcome()
        self._idle: anyio.Event | None = None
        self._hurry = anyio.Event()
        self._told = Counter[tuple[str, str]]()
        self._sent_back: list[list[Problem]] = []
        self._commands_ran = False

    def changed(self, by_command: bool) -> None:
        self._edits += 1
        self._commands_ran |= by_command
        self._begin()

    def _begin(self) -> None:
        if not self._idle and self._checked != self._edits:
            self._idle, self._hurry = anyio.Event(), anyio.Event()
            self._task.spawn(self._work, self._idle)

    async def _work(self, idle: anyio.Event) -> None:
        try:
            with anyio.move_on_after(QUIET):
                await self._hurry.wait()
            while self._checked != (edits := self._edits):
                self._outcome, self._checked = await Check(self._task, self._watch).run(), edits
        except Exception:
            self._outcome = Outcome(failures=["the check crashed"])
            raise
        finally:
            self._idle = None
            idle.set()

    async def _settle(self) -> None:
        self._begin()
        if self._idle:
            self._hurry.set()
            await self._idle.wait()

    async def news(self) -> Note | None:
        """The errors that have come to light since the model was last told."""
        if self._watch.options.wait:
            with anyio.move_on_after(self._watch.options.wait):
                await self._settle()
        outcome = self._outcome
        if not (new := _kinds(outcome.problems) - self._told):
            self._told &= _kinds(outcome.problems)  # so that an error which comes back is told again
            return None
        problems = [problem for problem in outcome.problems if (problem.path, problem.message) in new]
        if behind := self._checked != self._edits:
            now = files.read(self._task.session.checkout.root, {problem.path for problem in problems[:_MOST_SHOWN]})
            problems = [problem for problem in problems if now.get(problem.path) == outcome.texts[problem.path]]
        self._told |= _kinds(problems)
        when = " (found before your latest change)" * behind
        return Note(text=f"Your edits introduced these errors{when}:\n{self._listed(problems)}") if problems else None

    async def finish(self) -> list[Finding | Continue]:
        await self._settle()
        if self._outcome.problems and self._commands_ran:
            # A command may have installed what a running server still takes to be missing.
            self._outcome, self._commands_ran = await Check(self._task, self._watch, afresh=True).run(), False
        outcome, problems = self._outcome, self._outcome.problems
        answers: list[Finding | Continue] = []
        title = f"Type errors introduced: {len(problems)}"
        if problems:
            answers.append(Finding(title=title, status="failed", detail=self._listed(problems)))
        elif outcome.texts and not outcome.failures:
            answers.append(Finding(title=title, status="passed"))
        answers += [Finding(title="Type errors not checked", status="unknown", detail=why) for why in outcome.failures]
        answers += [Finding(title="Type errors not checked", status="noted", detail=why) for why in outcome.gaps]
        if problems and problems not in self._sent_back and len(self._sent_back) < ROUNDS:
            self._sent_back.append(problems)
            self._told = _kinds(problems)
            advice = "Fix their causes, without silencing them. If one is mistaken, say why."
            answers.append(Continue(f"{title}. {advice}\n{self._listed(problems)}"))
        return answers

    def _listed(self, problems: list[Problem]) -> str:
        most = _MOST_SHOWN // 4 if self._task.model.small else _MOST_SHOWN
        mask = self._task.session.redactor  # before a long message is cut, which could leave half a secret
        lines = [str(problem._replace(message=mask(problem.message))) for problem in problems[:most]]
        return "\n".join(lines + [f"and {len(problems) - most} more"] * (len(problems) > most))


def _kinds(problems: list[Problem]) -> Counter[tuple[str, str]]:
    return Counter((problem.path, problem.message) for problem in problems)
