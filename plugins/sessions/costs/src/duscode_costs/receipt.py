"""A task's receipt. Its parts add up to its total exactly, both as stored and as shown."""

from collections.abc import Sequence
from typing import Any

from duscode.api import Action, Card, Result, Table, Task, Text, Usage, View
from duscode_costs.account import Meter
from duscode_costs.activities import ACTIVITIES, shares
from duscode_costs.prices import NANO, dollars, round_dollars

Receipt = dict[str, Any]
_SHOWN_UNIT = NANO // 10_000


def close(task: Task, meter: Meter) -> None:
    session, receipt = task.session, _drawn_up(task, meter)
    session.remember("receipt", receipt)
    if session.owner:
        return
    if meter.spent:
        session.show(card(receipt, folded=True), f"receipt:{task.id}")
    if task.outcome in ("done", "limit") and len(meter.unpriced) < len(receipt["models"]):
        from duscode_costs.estimate import learn

        learn(task, meter)


def _drawn_up(task: Task, meter: Meter) -> Receipt:
    entries = task.session.log.entries
    logged = (entries.get(id) for id in range(task.id, task.session.log.leaf + 1))
    failed = {entry.call for entry in logged if isinstance(entry, Result) and entry.status == "error"}
    activities = {name: {"nano": 0, "tokens": 0} for name in ACTIVITIES}
    models: dict[str, dict[str, int]] = {}
    for charge, names in shares(meter, failed):
        amounts = {"nano": charge.nano or 0, "tokens": charge.usage.input + charge.usage.output}
        for place, name in enumerate(names):
            for key, amount in amounts.items():
                activities[name][key] += amount // len(names) + (place < amount % len(names))
        row = models.setdefault(charge.model, {"nano": 0, "saved": 0, "requests": 0, **vars(Usage())})
        for key, amount in {
            "nano": amounts["nano"],
            "saved": charge.saved,
            "requests": 1,
            **vars(charge.usage),
        }.items():
            row[key] += amount
    totals = {"nano": sum(row["nano"] for row in models.values()), "unpriced": sorted(meter.unpriced)}
    return {
        "version": 1,
        "task": task.id,
        **totals,
        "estimate": meter.estimate,
        "activities": activities,
        "models": models,
    }


def shown_amounts(parts: Sequence[int]) -> list[str]:
    """Rounded so that they add up to the rounded total: the largest remainders are rounded up."""
    units = [part // _SHOWN_UNIT for part in parts]
    missing = (sum(parts) + _SHOWN_UNIT // 2) // _SHOWN_UNIT - sum(units)
    for at in sorted(range(len(parts)), key=lambda at: -(parts[at] % _SHOWN_UNIT))[:missing]:
        units[at] += 1
    return [dollars(count * _SHOWN_UNIT if count else min(part, 1)) for count, part in zip(units, parts, strict=True)]


def amount(shown: str, nano: int, unpriced: bool) -> str:
    return shown if not unpriced else f"{shown} + unknown" if nano else "unknown"


def card(receipt: Receipt, folded: bool = False) -> Card:
    total, unpriced, models = receipt["nano"], receipt["unpriced"], receipt["models"]
    used = {name: row for name, row in receipt["activities"].items() if row["tokens"] or row["nano"]}
    by_activity = [
        [name, f"{row['tokens']:,}", "unknown" if unpriced and not row["nano"] else shown]
        for (name, row), shown in zip(used.items(), shown_amounts([r["nano"] for r in used.values()]), strict=True)
    ]
    by_model = [
        [
            id,
            *(f"{row[key]:,}" for key in ("requests", "input", "cache_read", "output")),
            amount(shown, row["nano"], id in unpriced),
        ]
        for (id, row), shown in zip(models.items(), shown_amounts([r["nano"] for r in models.values()]), strict=True)
    ]
    remarks = []
    if saved := sum(row["saved"] for row in models.values()):
        first = f"Writing the cache cost {dollars(-saved)} more than it has saved so far."
        remarks.append(f"Caching saved {dollars(saved)}." if saved > 0 else first)
    if receipt["estimate"]:
        remarks.append("The estimate was {} to {}.".format(*map(round_dollars, receipt["estimate"])))
    if unpriced:
        remarks.append(f"No price or no token count is known for {', '.join(unpriced)}. `prices` sets a price.")
    body: list[View] = [
        Table(columns=["Activity", "Tokens", "Cost"], rows=by_activity),
        Table(columns=["Model", "Requests", "In", "Of that cached", "Out", "Cost"], rows=by_model),
        *(Text(text=remark) for remark in remarks),
    ]
    title = f"Cost: {amount(shown_amounts([total])[0], total, bool(unpriced))}"
    return Card(title=title, body=body, actions=[Action(label="All costs", command="cost")], folded=folded)


def as_data(receipt: Receipt) -> dict[str, Any]:
    """With dollars beside the nanodollars, which are the ones that add up exactly."""
    unpriced = receipt["unpriced"]

    def priced(row: dict[str, Any], unknown: bool) -> dict[str, Any]:
        return row | {"cost_usd": None if unknown else row["nano"] / NANO}

    return priced(receipt, bool(unpriced)) | {
        "activities": {n: priced(row, bool(unpriced and row["tokens"])) for n, row in receipt["activities"].items()},
        "models": {id: priced(row, id in unpriced) for id, row in receipt["models"].items()},
        "cache_saved_usd": sum(row["saved"] for row in receipt["models"].values()) / NANO,
    }
