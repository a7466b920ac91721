"""A session's charges: each goes to the ledger, to its task and to the tasks that this one works for."""

from typing import Any

from duscode.api import Event, Reply, Session, Task
from duscode.events import RequestEnded, StepEnded
from duscode_costs.ledger import Ledger
from duscode_costs.prices import NANO, PriceList, dollars


class Charge:
    def __init__(self, request: RequestEnded, searches: int) -> None:
        self.model, self.purpose, self.usage, self.searches = request.model, request.purpose, request.usage, searches
        self.nano: int | None = None  # None while the price is unknown
        self.saved = 0
        self.assumed = 0  # what budgets count for a request whose server reported no usage
        self.step: StepEnded | None = None  # of a step's request that gave a usable reply


class Meter:
    """One task's charges."""

    def __init__(self) -> None:
        self.own: list[Charge] = []
        self.helpers: list[Charge] = []  # of its workers
        self.spent = self.assumed = 0
        self.unpriced: set[str] = set()
        self.raised = 0  # the budget, where the user raised it for this task
        self.context = 0  # tokens at its start
        self.estimate: tuple[int, int] | None = None


class Account:
    def __init__(self, session: Session) -> None:
        self.session, self.prices = session, PriceList(session)
        self.chain: list[Session] = [session, *(Account.of(session.owner).chain if session.owner else ())]
        self.last: Charge | None = None  # of a step
        self.expected = 0  # what the request under way should cost, when a budget is watching
        self.capped = False  # its output was limited to what the budget leaves
        self._searches = 0
        self._waiting: list[tuple[Charge, list[Task]]] = []  # for their price
        # From the ledger, since neither a rewind nor a task that was killed before its receipt gives money back.
        replied = any(entry.kind == "reply" for entry in session.log.entries.values())
        earlier = Ledger.of(session).charges(session.id, session.log.header.created) if replied else []
        self._spent: int = sum(filter(None, earlier))
        self._unpriced = None in earlier
        session.on_close(self.settle)

    @classmethod
    def of(cls, session: Session) -> "Account":
        return session.state(cls, lambda: cls(session))

    @property
    def tasks(self) -> list[Task]:
        """Those that pay for what this session does now."""
        return [session.task for session in self.chain if session.task]

    def begin(self, task: Task) -> None:
        task.state(Meter).context = self.session.log.context.size
        if self.prices.loaded(task.model.id):
            self._quote(task)
        else:  # the first request does not wait for the price list
            self.session.spawn(self._quote_later, task)

    async def _quote_later(self, task: Task) -> None:
        await self.prices.load(task.model.id)
        if self.session.task is task:
            self._quote(task)

    def _quote(self, task: Task) -> None:
        if not self.session.owner and (rates := self.prices.rates(task.model.id, task.state(Meter).context)):
            from duscode_costs.estimate import quote

            quote(task, rates)

    def observe(self, event: Event) -> None:
        if isinstance(event, RequestEnded):
            charge = Charge(event, self._searches)
            charge.assumed = 0 if event.usage.input or event.usage.output else self.expected
            self._searches = self.expected = 0
            self.last = charge if event.purpose == "step" else self.last
            for task in (tasks := self.tasks):
                meter = task.state(Meter)
                (meter.own if task.session is self.session else meter.helpers).append(charge)
            if self.prices.loaded(charge.model):
                self._book(charge, tasks)
            else:
                self._waiting.append((charge, tasks))
                self.session.spawn(self.settle)
        elif isinstance(event, StepEnded):
            self.expected = 0
            if self.last and not self.last.step and event.usage == self.last.usage and not event.error:
                self.last.step = event
        else:
            self._searches += getattr(event, "searches", 0)

    async def settle(self) -> None:
        """Books what waited for its price."""
        while self._waiting:
            await self.prices.load(self._waiting[0][0].model)
            while self._waiting and self.prices.loaded(self._waiting[0][0].model):
                self._book(*self._waiting.pop(0))

    def _book(self, charge: Charge, tasks: list[Task]) -> None:
        usage = charge.usage
        rates = self.prices.rates(charge.model, usage.input)
        if rates and (usage.input or usage.output or not any(rates)):
            charge.nano, charge.saved = rates.cost(usage, charge.searches), rates.saving(usage)
        for task in tasks:
            meter = task.state(Meter)
            meter.spent, meter.assumed = meter.spent + (charge.nano or 0), meter.assumed + charge.assumed
            meter.unpriced.update([charge.model] * (charge.nano is None))
            task.cost_usd = None if meter.unpriced else meter.spent / NANO
        for session in self.chain:
            Account.of(session)._add_to_total(charge)
        payer = self.chain[-1]
        row: dict[str, Any] = {"project": self.session.redactor(str(payer.project.root)), "session": payer.id}
        row |= {"model": charge.model, "purpose": charge.purpose, **vars(usage), "nano": charge.nano}
        Ledger.of(payer).add(row | {"saved": charge.saved} | ({"assumed": charge.assumed} if charge.assumed else {}))

    def _add_to_total(self, charge: Charge) -> None:
        self._spent += charge.nano or 0
        self._unpriced |= charge.nano is None
        self.show_total()

    def show_total(self) -> None:
        known = dollars(self._spent, 2 if self._spent >= NANO else 4)
        self.session.set_status(
            "cost", known if not self._unpriced else f"{known} + unknown" if self._spent else "cost unknown"
        )

    def cut_by_budget(self) -> bool:
        last = self.session.log.context.messages[-1:]
        return self.capped and bool(last) and isinstance(last[0], Reply) and last[0].cut

    async def end(self, task: Task) -> None:
        self.expected = 0
        for session in list(self.session.engine.sessions.values()):
            if session is self.session or (session.owner and self.session in Account.of(session).chain):
                await Account.of(session).settle()
        if (meter := task.state(Meter)).own or meter.helpers:
            from duscode_costs.receipt import close

            close(task, meter)
