"""The gate. The strictest answer for the strictest effect decides, so the order of plugins cannot matter."""

from inspect import isawaitable
from typing import Any

from pydantic import BaseModel

from duscode.effects import (
    Act,
    Allow,
    Confirm,
    Decision,
    Deny,
    Effect,
    Reach,
    Read,
    Ruling,
    Run,
    Unknown,
    Write,
)
from duscode.events import Asked, Option
from duscode.hooks import Hold, Offer
from duscode.messages import Result
from duscode.tools import Call, Tool

_MOST_REASONS = 6
_ANSWERS = (Allow, Confirm, Deny, type(None))


async def decide(call: Call) -> Decision:
    """Judges `call.effects`. It runs nothing and asks nobody."""
    session = call.session
    rules = session.hooks.attributed("permission_rules")
    rulings: list[Ruling] = []
    for effect in call.effects:
        answered = len(rulings)
        for plugin, rule in rules:
            try:
                if (verdict := rule(effect, call)) is None:
                    continue
                verdict = await verdict if isawaitable(verdict) else verdict
                if not isinstance(verdict, _ANSWERS):
                    raise TypeError(f"a rule answered {verdict!r}")
            except Exception as error:
                session.hooks.crashed(plugin, error)
                verdict = Deny(f"a permission rule of '{plugin}' failed")
            if verdict:
                rulings.append(Ruling(effect, verdict, plugin))
        if len(rulings) == answered:
            rulings.append(Ruling(effect, None, ""))

    def reasons(kind: type) -> str:
        matching = (ruling for ruling in rulings if isinstance(ruling.verdict, kind))
        distinct = list(dict.fromkeys(_reason(ruling, call) for ruling in matching))
        rest = [f"and {len(distinct) - _MOST_REASONS} more"] * (len(distinct) > _MOST_REASONS)
        text = "; ".join(distinct[:_MOST_REASONS] + rest)
        return text if kind is not type(None) else "it " + text.replace("; ", ", ")

    kinds, plugins = {type(ruling.verdict) for ruling in rulings}, session.engine.plugins
    if Deny in kinds:
        return Decision("deny", reasons(Deny), tuple(rulings))
    if Confirm in kinds or type(None) in kinds:
        return Decision("ask", reasons(Confirm if Confirm in kinds else type(None)), tuple(rulings))
    if call.effects and (broken := [name for name in plugins.failed if plugins.is_essential(name)]):
        return Decision("ask", f"the essential plugin '{broken[0]}' did not load", tuple(rulings))
    return Decision("allow", reasons(Allow), tuple(rulings))


def _reason(ruling: Ruling, call: Call) -> str:
    return ruling.verdict.reason if ruling.verdict else _spoken(ruling.effect, call)


def _spoken(effect: Effect, call: Call) -> str:
    match effect:
        case Read(path):
            return f"reads {call.session.checkout.relative(path)}"
        case Write(path):
            return f"changes {call.session.checkout.relative(path)}"
        case Run(argv):
            return f"runs {argv[0]}" if argv else "runs a command"
        case Reach(host):
            return f"reaches {host}"
        case Act(name):
            return f"would {name}"
        case Unknown(why):
            return f"cannot be understood: {why}"


async def admit(call: Call, tool: Tool[Any], args: BaseModel) -> Result | None:
    """Judges, and asks if need be. None when the call may run; otherwise the result that it gets instead."""
    decision = call.decision = await decide(call)
    if decision.verdict == "allow":
        return None
    if decision.verdict == "deny":
        return Result(status="denied", text=f"Denied: {decision.reason}. Do not try another way to do the same.")
    preview = await tool.preview(args, call)
    extras = await call.session.hooks.gather("before_approval", call=call)
    if hold := next((extra for extra in extras if isinstance(extra, Hold)), None):
        return Result(status="held", text=hold.reason)
    offers = {f"offer-{n}": extra for n, extra in enumerate(e for e in extras if isinstance(e, Offer))}
    answer = await call.session.ask(
        Asked(
            type="approval.asked",
            title=f"{call.name} {call.title}",
            call=call.id,
            reason=call.reason,
            why=decision.reason,
            body=[view for view in (preview, *extras) if view and not isinstance(view, Offer)],
            options=[
                Option(id="approve", label="Approve"),
                *(Option(id=id, label=offer.label, detail=offer.detail) for id, offer in offers.items()),
                Option(id="reject", label="Reject"),
            ],
        )
    )
    if answer is None:
        if call.task and call.origin == "model":
            call.task.refusals += 1
        text = f"Refused: this needs approval ({decision.reason}), and nobody is here to give it."
        return Result(status="refused", text=text, data={"hints": [o.hint for o in offers.values() if o.hint]})
    if answer.option in offers:
        offers[answer.option].accept()
    elif answer.option != "approve":
        comment = f" They said: {answer.text}" if answer.text else ""
        return Result(status="rejected", text=f"The user rejected this call.{comment}")
    call.approved = True
    return None
