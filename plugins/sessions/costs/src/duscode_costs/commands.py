"""`dus cost`, `dus receipt`, and what `dus doctor` says of prices."""

from datetime import date, timedelta
from typing import Any, Literal

import anyio
from pydantic import Field

from duscode.api import Args, Card, Command, DusError, Health, Output, Session, Table, Text, View
from duscode_costs.account import Account
from duscode_costs.ledger import Ledger
from duscode_costs.prices import NANO, dollars, round_dollars
from duscode_costs.receipt import amount, as_data, card, shown_amounts
from duscode_costs.settings import CostSettings
from duscode_costs.totals import Totals, grouped, no_totals


class CostArgs(Args):
    days: int = Field(30, ge=1, le=36_500, description="How many days back, today included")
    by: Literal["day", "project", "model"] | None = Field(None, description="Show only this table")
    here: bool = Field(False, description="Count only this project")


async def _cost(session: Session, args: CostArgs) -> Output:
    first_day = (date.today() - timedelta(args.days - 1)).isoformat()
    project = str(session.project.root) if args.here else None
    folders = Ledger.of(session).folder, session.engine.places.cache / "costs"
    groups = await anyio.to_thread.run_sync(grouped, *folders, first_day, project, abandon_on_cancel=True)
    total = groups["total"].get("", no_totals())
    data: dict[str, Any] = {"since": first_day, **_as_data(total)}
    body: list[View] = []
    for kind in [args.by] if args.by else ["day", "project", "model"]:
        rows = sorted(groups[kind].items(), key=lambda item: item[0] if kind == "day" else (-item[1]["nano"], item[0]))
        data[f"{kind}s"] = [{kind: key, **_as_data(row)} for key, row in rows]
        lines = [
            [
                key,
                *(f"{row[n]:,}" for n in ("requests", "input", "output")),
                amount(shown, row["nano"], row["unpriced"] > 0),
            ]
            for (key, row), shown in zip(rows, shown_amounts([row["nano"] for _, row in rows]), strict=True)
        ]
        body.append(Table(columns=[kind.title(), "Requests", "In", "Out", "Cost"], rows=lines))
    if total["saved"] > 0:
        body.append(Text(text=f"Caching saved {dollars(total['saved'])}."))
    if limit := round(session.settings(CostSettings).daily_budget * NANO):
        spent, raised = Ledger.of(session).today()
        body.append(Text(text=f"Today: {dollars(spent)} of a budget of {round_dollars(max(limit, raised))}."))
    if not total["requests"]:
        return Output(view=Text(text=f"No model was used since {first_day}."), data=data)
    title = f"Since {first_day}: {amount(shown_amounts([total['nano']])[0], total['nano'], total['unpriced'] > 0)}"
    return Output(view=Card(title=title, body=body), data=data)


def _as_data(row: Totals) -> dict[str, Any]:
    known = row["nano"] / NANO
    return row | {"cost_usd": None if row["unpriced"] else known, "known_usd": known}


async def _receipt(session: Session, args: Args) -> Output:
    if not (receipts := session.log.facts("receipt")):
        raise DusError("No task of this session has used a model yet. `dus cost` shows the other sessions.")
    return Output(view=card(receipts[-1]), data=as_data(receipts[-1]))


async def check(session: Session) -> list[Health]:
    try:
        model = (await session.models.default()).model
    except DusError:
        return []
    prices = Account.of(session).prices
    await prices.load(model)
    if rates := prices.rates(model):
        return [Health("Prices", True, f"{model}: ${rates.input:g} in, ${rates.output:g} out, per million tokens")]
    settings = session.settings(CostSettings)
    ok = False if settings.budget or settings.daily_budget else None
    return [Health("Prices", ok, f"unknown for {model}, so budgets cannot count it; set one under `prices`")]


COMMANDS = [
    Command("cost", "What was spent, by day, project and model", _cost, CostArgs),
    Command("receipt", "What the last task's money went on", _receipt, resumes=True),
]
