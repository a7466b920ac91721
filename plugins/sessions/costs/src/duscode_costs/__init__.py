"""Prices, estimates, budgets and receipts, and a stop to loops."""

from typing import TYPE_CHECKING

from duscode.api import (
    Call,
    Command,
    Continue,
    Event,
    Flag,
    Health,
    Note,
    Request,
    Service,
    Session,
    Settings,
    Stop,
    Task,
    hook,
)
from duscode.contracts import Prices

if TYPE_CHECKING:
    from duscode_costs.account import Account
    from duscode_costs.prices import PriceList

_ACCOUNTED = ("request.ended", "step.ended", "web.searched")


@hook
def settings_models() -> type[Settings]:
    from duscode_costs.settings import CostSettings

    return CostSettings


@hook
def flags() -> Flag:
    return Flag(("--budget",), "budget", "US dollars that a task may cost", "USD")


@hook
def services() -> Service:
    return Service(Prices, _price_list)


@hook
def commands() -> list[Command]:
    from duscode_costs.commands import COMMANDS

    return COMMANDS


@hook
async def health(session: Session) -> list[Health]:
    from duscode_costs.commands import check

    return await check(session)


@hook
def open_session(session: Session) -> None:
    if session.log.kept and session.attended:
        _account(session).show_total()


@hook(trylast=True)  # after the notes of the others, which the first request pays for too
def before_task(task: Task) -> None:
    _account(task.session).begin(task)


@hook
async def before_request(session: Session, request: Request) -> Stop | None:
    account = _account(session)
    if not any("budget" in s.settings.values or "dailyBudget" in s.settings.values for s in account.chain):
        return None
    from duscode_costs.budget import admit

    return await admit(account, request)


@hook
def on_event(session: Session, event: Event) -> None:
    if event.type in _ACCOUNTED:
        _account(session).observe(event)


@hook
def after_call(call: Call) -> None:
    if call.origin == "model" and call.task:
        from duscode_costs.loops import Repeats

        call.task.state(Repeats).add(call)


@hook
async def before_step(task: Task) -> Note | Stop | None:
    if task.steps < 2:
        return None
    from duscode_costs.loops import Repeats

    return await task.state(Repeats).check(task)


@hook
async def before_finish(task: Task) -> Continue | Stop | None:
    if task.steps > 1:
        from duscode_costs.loops import Repeats

        task.state(Repeats).forget()  # a round that the gate asks for is no loop
    if task.outcome != "done" or not (account := _account(task.session)).cut_by_budget():
        return None
    from duscode_costs.budget import after_cut

    return await after_cut(account)


@hook(tryfirst=True)  # so that the others see the final cost
async def after_task(task: Task) -> None:
    await _account(task.session).end(task)


def _account(session: Session) -> "Account":
    from duscode_costs.account import Account

    return Account.of(session)


def _price_list(session: Session) -> "PriceList":
    return _account(session).prices
