"""The range quoted before a task: the project's past tasks, priced as if they ran now, on this model and context."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from duscode.api import Task, Usage
from duscode_costs import ledger
from duscode_costs.account import Meter
from duscode_costs.prices import Rates, round_dollars

_REMEMBERED, _ENOUGH = 40, 5  # tasks
_TAIL_BYTES = 32_768


class Shape(NamedTuple):
    """What a task used, less the context that it started with and had to read at every step."""

    steps: int
    input: int
    fresh: int  # of that input, what was not read from the cache
    output: int
    cached: bool = True  # whether the provider's cache served it


#: Guesses, from a short answer to a long change, that give way one by one to the project's own tasks.
_USUAL = (
    Shape(2, 1500, 1500, 400),
    Shape(30, 750_000, 50_000, 12_000),
    Shape(8, 45_000, 12_000, 2500),
    Shape(4, 8000, 4500, 1000),
    Shape(16, 220_000, 28_000, 6000),
)


def quote(task: Task, rates: Rates) -> None:
    meter = task.state(Meter)
    past = _past(task)
    shapes = [*past, *_USUAL[: max(0, _ENOUGH - len(past))]]
    costs = sorted(_cost(shape, meter.context, rates) for shape in shapes)
    trimmed = len(costs) // 10
    low, high = costs[trimmed], costs[-1 - trimmed]
    widening = 1 + 1 / len(costs)  # a few tasks show less than the whole spread
    meter.estimate = int(low / widening), int(high * widening)
    if high:
        basis = (
            f"from {len(past)} past task{'s' * (len(past) > 1)} here" if past else "a guess, until there are past tasks"
        )
        basis += ", and guesses" * (0 < len(past) < _ENOUGH)
        task.session.notify("Estimate: {} to {} ({}).".format(*map(round_dollars, meter.estimate), basis))


def _cost(shape: Shape, context: int, rates: Rates) -> int:
    total = shape.input + shape.steps * context
    fresh = min(total, shape.fresh + context) if shape.cached else total
    return rates.cost(
        Usage(input=total, output=shape.output, cache_read=total - fresh, cache_write=fresh * shape.cached)
    )


def learn(task: Task, meter: Meter) -> None:
    usage = sum((charge.usage for charge in (*meter.own, *meter.helpers)), Usage())
    steps = sum(charge.purpose == "step" for charge in meter.own)
    fresh = max(0, usage.input - usage.cache_read - meter.context)
    cached = bool(usage.cache_read or usage.cache_write)
    shape = Shape(steps, max(0, usage.input - steps * meter.context), fresh, usage.output, cached)
    ledger.append(_file(task), {"model": task.model.id, "shape": shape})


def _past(task: Task) -> list[Shape]:
    """Those on the same model where there are enough, since routing gives each model its own kind of task."""
    found: list[tuple[str, Shape]] = []
    with suppress(FileNotFoundError), _file(task).open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
        for row in ledger.rows(file.read()):
            with suppress(LookupError, TypeError, ValueError):
                found.append((row["model"], Shape(*map(int, row["shape"]))))  # type: ignore[arg-type]
    alike = [shape for model, shape in found if model == task.model.id]
    return (alike if len(alike) >= _ENOUGH else [shape for _, shape in found])[-_REMEMBERED:]


def _file(task: Task) -> Path:
    project = hashlib.sha256(os.fsencode(task.session.project.root)).hexdigest()[:16]
    return ledger.Ledger.of(task.session).folder / "tasks" / f"{project}.jsonl"
