"""Budgets. A request goes out only if its prompt and a short reply fit, and its output is capped at what is left."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import anyio

from duscode.api import Asked, Continue, Option, Request, Session, Stop, Task, Usage, estimate_tokens
from duscode_costs.account import Account, Meter
from duscode_costs.ledger import Ledger
from duscode_costs.prices import NANO, dollars, round_dollars
from duscode_costs.settings import CostSettings

_SHORT_REPLY = 500  # tokens
_LONGEST_REPLY = 64_000  # assumed of a model whose ceiling is unknown


class _Budget(NamedTuple):
    name: str
    limit: int
    spent: int
    under_way: int  # what other sessions' requests are about to add
    raise_to: Callable[[int], None]
    advice: str

    @property
    def left(self) -> int:
        return self.limit - self.spent - self.under_way


class _Asking:
    """Several workers that meet one budget put one question."""

    def __init__(self) -> None:
        self.lock = anyio.Lock()


class _Declined(dict[tuple[str, int], Stop]):
    """The user's no to raising a budget, for the rest of a task."""


async def admit(account: Account, request: Request) -> Stop | None:
    session, model = account.session, request.model
    account.expected = 0
    if not _budgets(account):
        return None
    await account.prices.load(model.id)
    await account.settle()
    usage = _expected_input(account, request)
    if not (rates := account.prices.rates(model.id, usage.input)):
        advice = f'Give one in the settings: "prices": {{"{model.id}": {{"input": 0, "output": 0}}}}.'
        session.notify(f"The price of {model.id} is unknown, so budgets cannot count it. {advice}", "warning", True)
        return None
    prompt = rates.cost(usage)
    wanted = request.max_output or _SHORT_REPLY  # a step can go on after a cut; a summary must be whole
    least = prompt + rates.cost(Usage(output=min(wanted, _SHORT_REPLY) if request.purpose == "step" else wanted))
    if least and (stop := await _make_room(account, least)):
        for task in account.tasks:  # one that is stopped before its first request has a known cost too
            if not (meter := task.state(Meter)).unpriced:
                task.cost_usd = meter.spent / NANO
        return stop
    account.expected = least
    if rates.output:
        affordable = int((min(budget.left for budget in _budgets(account)) - prompt) / (rates.output * 1000))
        capped = affordable < (request.max_output or model.ceiling or _LONGEST_REPLY)
        request.max_output = affordable if capped else request.max_output
        account.capped = capped if request.purpose == "step" else account.capped
    return None


async def after_cut(account: Account) -> Continue | Stop | None:
    """The last reply ran into the cap, so it is not the end of the task."""
    left = min((budget.left for budget in _budgets(account)), default=0)
    if account.last and account.last.nano and left < account.last.nano:
        return await _make_room(account, account.last.nano) or Continue("Your reply was cut off. Go on from there.")
    return None


def _expected_input(account: Account, request: Request) -> Usage:
    """What the last step sent is taken to be cached, if this provider caches at all."""
    if request.purpose != "step":
        return Usage(input=sum(map(estimate_tokens, [request.system, *request.messages])))
    size, last = account.session.log.context.size, account.last
    caches = last and last.model == request.model.id and (last.usage.cache_read or last.usage.cache_write)
    cached = last.usage.input if last and caches and last.usage.input <= size else 0
    return Usage(input=size, cache_read=cached, cache_write=size - cached)


def _budgets(account: Account) -> list[_Budget]:
    others = [Account.of(session) for session in account.session.engine.sessions.values() if session.task]
    others = [other for other in others if other is not account and other.expected]
    budgets = []
    for task in account.tasks:
        amount, owner = task.session.settings(CostSettings).budget, task.session.owner
        if amount and not (owner and owner.task and owner.settings(CostSettings).budget == amount):  # not inherited
            budgets.append(_of_task(task, amount, sum(other.expected for other in others if task in other.tasks)))
    if amount := account.chain[-1].settings(CostSettings).daily_budget:
        budgets.append(_of_day(account.session, amount, sum(other.expected for other in others)))
    return budgets


def _of_task(task: Task, amount: float, under_way: int) -> _Budget:
    meter = task.state(Meter)
    limit, advice = max(round(amount * NANO), meter.raised), "Continue with -c, or raise --budget."
    spent = meter.spent + meter.assumed
    return _Budget("task's budget", limit, spent, under_way, lambda to: setattr(meter, "raised", to), advice)


def _of_day(session: Session, amount: float, under_way: int) -> _Budget:
    ledger = Ledger.of(session)
    spent, raised = ledger.today()
    limit, advice = max(round(amount * NANO), raised), "Raise `dailyBudget`, or continue tomorrow with -c."
    return _Budget("day's budget", limit, spent, under_way, lambda to: ledger.add({"raised": to}), advice)


async def _make_room(account: Account, needed: int) -> Stop | None:
    if all(budget.left >= needed for budget in _budgets(account)):
        return None
    payer = account.chain[-1]
    declined = payer.task.state(_Declined) if payer.task else _Declined()
    async with payer.state(_Asking).lock:
        while short := next((budget for budget in _budgets(account) if budget.left < needed), None):
            if (key := (short.name, short.limit)) in declined:
                return declined[key]
            facts = f"{dollars(short.spent)} is spent, and the next request needs about {dollars(needed)}"
            reached = f"the {short.name} of {round_dollars(short.limit)}: {facts}."
            if not (limit := await _ask(account.session, short, needed, f"Reached {reached}")):
                declined[key] = Stop(f"Stopped at {reached} {short.advice}")
                return declined[key]
            short.raise_to(limit)
    return None


async def _ask(session: Session, budget: _Budget, needed: int, title: str) -> int | None:
    """The new limit. Words that are no amount ask again."""
    cent = NANO // 100
    offer = math.ceil(max(2 * budget.limit, budget.spent + budget.under_way + 3 * needed) / cent) * cent
    options = [
        Option(id="raise", label=f"Raise it to {round_dollars(offer)}", detail="or type another amount"),
        Option(id="stop", label="Stop"),
    ]
    for _ in range(3):
        answer = await session.ask(Asked(title=title, options=options, free_text=True))
        if not answer or answer.option == "stop" or answer.text.strip().lower() in ("stop", "no", "n"):
            return None
        if answer.option or not answer.text.strip():
            return offer if answer.option else None
        with suppress(ValueError):
            if limit := round(CostSettings.model_validate({"budget": answer.text}).budget * NANO):
                return limit
        title = f"'{answer.text[:40]}' is not an amount of dollars, such as 2.50. Raise the {budget.name}?"
    return None
