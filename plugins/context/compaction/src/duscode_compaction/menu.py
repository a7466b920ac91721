"""`context`, `compact` and `fresh`."""

from collections import Counter
from typing import Annotated

from pydantic import Field

from duscode.api import Action, Args, Card, Command, DusError, Model, Output, Reply, Session, Table, Takes, Text, User
from duscode.api import estimate_tokens as estimate
from duscode_compaction import wanted_limit
from duscode_compaction.settings import CompactionSettings

_KERNEL_PROMPT = 900  # characters, roughly


class CompactArgs(Args):
    focus: Annotated[str, Takes.TEXT] = Field("", description="What the summary should give most room to")


async def _model(session: Session) -> Model:
    if session.task and session.task.routed:
        return session.task.model
    latest = next((m.model for m in reversed(session.log.context.messages) if isinstance(m, Reply)), "")
    return await session.models.get(
        session.settings.values.get("model") or latest or (await session.models.default())[0]
    )


async def _parts(session: Session, model: Model) -> Counter[str]:
    from duscode_compaction.budget import BYTES_PER_TOKEN

    context, parts = session.log.context, Counter[str]()
    if prompt := context.prompt:
        system, labelled, tools = len(prompt.system), list(prompt.parts.items()), prompt.tools
    else:  # it is built at the next step
        sections = await session.hooks.gather("prompt_sections")
        system, tools = _KERNEL_PROMPT + sum(len(section.text) for section in sections), session.tools.specs(model)
        labelled = [(section.label, len(section.text)) for section in sections if section.label]
    parts["System prompt"] = (system - sum(size for _, size in labelled)) // BYTES_PER_TOKEN
    parts["Tools"] = estimate("".join(tool.model_dump_json() for tool in tools))
    for label, size in labelled:
        parts[label] += size // BYTES_PER_TOKEN
    names = {
        "user": "Your messages",
        "reply": "Replies",
        "result": "Results of calls",
        "note": "Map and other notes",
    }
    for message in context.messages:
        attached = estimate(message) - estimate(message.text) if isinstance(message, User) else 0
        parts[names[message.kind] if message.id else "Session brief"] += estimate(message) - attached
        parts["Attachments"] += attached
    return +parts


async def _context(session: Session, args: Args) -> Output:
    from duscode_compaction.budget import budget_for

    model, context = await _model(session), session.log.context
    parts = await _parts(session, model)
    total = context.size if context.fixed else parts.total()
    # The provider counts the whole, and our estimates share it out.
    shares = {name: round(tokens * total / parts.total()) for name, tokens in parts.items()}
    limit = wanted_limit(session, model.window) and budget_for(session, model.window).limit
    rows = [[name, f"{tokens:,}", f"{tokens / model.window:.1%}"] for name, tokens in shares.items()]
    when = f"Older turns are summarised at {limit:,} tokens ({limit / model.window:.0%})." if limit else ""
    actions = [
        Action(label="Compact now", command="compact"),
        Action(label="Start fresh with a summary", command="fresh"),
    ]
    card = Card(
        title=f"Context: {total:,} of {model.window:,} tokens ({total / model.window:.0%}) in {model.id}",
        body=[Table(columns=["Part", "Tokens", "Of the window"], rows=rows), Text(text=when or "Compaction is off.")],
        actions=actions if context.messages and not session.task else [],
    )
    data = {"model": model.id, "window": model.window, "tokens": total, "compacts_at": limit or None, "parts": shares}
    return Output(view=card, data=data)


async def _summarise(session: Session, replies: int, focus: str) -> Output:
    from duscode_compaction.budget import budget_for, cut
    from duscode_compaction.compactor import compact

    if session.task:
        raise DusError("Dus is working, and compacts by itself when it needs to. Try again between tasks.")
    context = session.log.context
    before, budget = context.size, budget_for(session, (await _model(session)).window)
    at = cut(context.messages, replies, budget)
    if replies > 1 and not any(isinstance(message, Reply) for message in context.messages[:at]):
        at = cut(context.messages, 1, budget)
    if not any(message.id for message in context.messages[:at]):
        return Output(view=Text(text="There is nothing to summarise yet."), data={"before": before, "after": before})
    await compact(session, at, budget, focus)
    return Output(data={"before": before, "after": context.size, "brief": session.log.facts("brief")[-1]})


async def _compact(session: Session, args: CompactArgs) -> Output:
    return await _summarise(session, session.settings(CompactionSettings).compaction.keep_replies, args.focus)


async def _fresh(session: Session, args: CompactArgs) -> Output:
    return await _summarise(session, 1, args.focus)


COMMANDS = [
    Command("context", "Show what fills the model's window", _context, resumes=True),
    Command("compact", "Summarise the older turns now", _compact, CompactArgs, resumes=True),
    Command("fresh", "Start fresh with a summary: only the last reply stays", _fresh, CompactArgs, resumes=True),
]
