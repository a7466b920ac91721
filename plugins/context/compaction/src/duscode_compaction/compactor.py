"""Replaces the older turns with a summary, and stops the task when that no longer helps."""

from collections.abc import Sequence

from duscode.api import Card, DusError, Event, ProviderError, Reply, Session, Stop, Task, Text, User, estimate_tokens
from duscode.messages import Message, Summary
from duscode_compaction import FULLEST, wanted_limit
from duscode_compaction.brief import digest, write_brief
from duscode_compaction.budget import BYTES_PER_TOKEN, Budget, budget_for, cut
from duscode_compaction.carried import state_of_work, users_words
from duscode_compaction.settings import CompactionSettings

MOST_ATTEMPTS = 3
_ADVICE = "Use a model with a larger window, shorten the message or the instructions, or start a new session."


class Compacted(Event):
    type: str = "context.compacted"
    before: int
    after: int


class Compactor:
    def __init__(self) -> None:
        self._task = 0
        self._failures = self._futile = 0  # in a row, within one task
        self._overflowed_at = (0, 0)  # the task and step
        self._last = (0, 0)  # the latest summary's entry, and the provider's count before it

    async def when_full(self, task: Task) -> None:
        session, window = task.session, task.model.window
        context, budget = session.log.context, budget_for(session, window)
        if context.size <= budget.limit:
            return
        self._require_progress(task, budget)
        at = cut(context.messages, session.settings(CompactionSettings).compaction.keep_replies, budget)
        at = _sparing_request(context.messages, at)
        leaving = context.messages[:at]
        slight = context.estimate > budget.limit and sum(map(estimate_tokens, leaving)) < budget.room // 10
        urgent = context.size > FULLEST * window and any(message.id for message in leaving)
        if urgent or (not slight and any(isinstance(message, Reply) for message in leaving)):
            await self._compact(task, at, budget)
        if session.log.context.estimate * 3 > window * 4:  # too large even at four bytes a token
            raise Stop(_too_large(session, window), "error")

    async def after_overflow(self, task: Task, error: ProviderError) -> bool:
        session = task.session
        if not wanted_limit(session, task.model.window):
            raise Stop(f"{error} Compaction is switched off: run /compact, or start a new session.", "error")
        # The refusal outweighs our count. A second one in the same step halves the room again.
        again, self._overflowed_at = self._overflowed_at == (task.id, task.steps), (task.id, task.steps)
        context, window = session.log.context, task.model.window
        if again or context.size <= window:
            window = min(window, context.size)
            window = (window + context.fixed) // 2 if again else window
        budget, before = budget_for(session, window), context.estimate
        at = cut(context.messages, session.settings(CompactionSettings).compaction.keep_replies, budget)
        if not any(isinstance(message, Reply) for message in context.messages[:at]):
            at = cut(context.messages, 0, budget)
        at = _sparing_request(context.messages, at)
        if at:
            await self._compact(task, at, budget)
        if session.log.context.estimate >= before:
            raise Stop(f"{error} {_too_large(session, task.model.window)}", "error")
        return True

    def _require_progress(self, task: Task, budget: Budget) -> None:
        """By the provider's own count: the first request after a summary must be smaller than the one before it."""
        if self._task != task.id:
            self._task, self._failures, self._futile, self._last = task.id, 0, 0, (0, 0)
        entry, before = self._last
        replies = (m for m in task.session.log.context.messages if isinstance(m, Reply) and m.id > entry)
        if entry and (first := next(replies, None)):
            futile = first.usage.input > max(budget.limit, before - budget.room // 50)
            self._futile, self._last = self._futile + 1 if futile else 0, (0, 0)
        if self._futile >= MOST_ATTEMPTS:
            count = f"{task.session.log.context.size:,} of {task.model.window:,} tokens"
            raise Stop(f"Compacting freed no room {MOST_ATTEMPTS} times in a row ({count}). {_ADVICE}", "error")

    async def _compact(self, task: Task, at: int, budget: Budget) -> None:
        session, before = task.session, task.session.log.context.size
        try:
            await compact(session, at, budget)
            self._failures = 0
        except DusError as error:
            if (failures := self._failures + 1) >= MOST_ATTEMPTS:
                advice = "Check the fast model with `dus doctor`, then continue with -c."
                raise Stop(f"The summary failed {failures} times in a row: {error} {advice}", "error") from error
            self._failures = failures
            session.notify(f"The summary failed, so a list of the latest steps stands in: {error}", "warning")
            await compact(session, at, budget, with_model=False)
        self._last = (session.log.leaf, before)


def _sparing_request(messages: Sequence[Message], at: int) -> int:
    """A message that the model has not seen yet stays whole: a summary of it is not what was asked."""
    last = next((n for n in range(len(messages) - 1, -1, -1) if isinstance(messages[n], Reply | User)), at)
    return last if last < at and isinstance(messages[last], User) else at


def _too_large(session: Session, window: int) -> str:
    context, fixed = session.log.context, session.log.context.fixed
    parts = f"the prompt, tools and instructions take about {fixed:,}, and the messages {context.estimate - fixed:,}"
    return f"Compacting cannot fit this into {window:,} tokens: {parts}. {_ADVICE}"


async def compact(session: Session, at: int, budget: Budget, focus: str = "", with_model: bool = True) -> None:
    """Summarises the context's messages before the index `at`."""
    log, context = session.log, session.log.context
    before, earlier = context.size, (log.facts("brief") or [""])[-1]
    leaving = [message for message in context.messages[:at] if message.id]  # the last summary has no id
    first_kept = context.messages[at].id if at < len(context.messages) else log.leaf + 1
    if not leaving:
        brief = digest(earlier, [], budget.brief)
    elif with_model:
        session.set_status("activity", "compacting")
        try:
            brief = await write_brief(session, earlier, leaving, budget.brief, focus)
        finally:
            session.set_status("activity", "")
    else:
        brief = digest(earlier, leaving, budget.brief)
    past = [entry for entry in log.branch() if entry.id < first_kept]
    words = users_words(past, budget.words * BYTES_PER_TOKEN)
    parts = [
        "Older turns were summarised. Go on from here, and do not redo finished work. recall_session fetches details.",
        f"The user's own words, which still bind you:\n{words}" * bool(words),
        f"Session brief:\n{brief}",
        state_of_work(session, past, budget.brief * BYTES_PER_TOKEN // 4),
        "The last results did not fit. Ask for less at a time." * _cuts_results(session, at),
    ]
    session.remember("brief", brief)
    text = log.append(Summary(text="\n\n".join(filter(None, parts)), first_kept=first_kept)).text
    after = log.context.size
    title = f"Context compacted: {before:,} tokens became about {after:,}"
    shown = Text(text=text.partition("\n\n")[2], format="markdown")
    session.show(Card(title=title, body=[shown], folded=True, kind="summary"))
    session.emit(Compacted(before=before, after=after))


def _cuts_results(session: Session, at: int) -> bool:
    messages = session.log.context.messages
    last = next((message for message in reversed(messages) if message.kind != "note"), None)
    wanted = session.settings(CompactionSettings).compaction.keep_replies
    return bool(wanted and at == len(messages) and last and last.kind == "result")
