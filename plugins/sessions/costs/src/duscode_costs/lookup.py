"""Asks genai-prices about one model, in a process of its own: the library takes 100 ms and 30 MiB to load.

Prices change with the date, the hour and the prompt's size. Rather than copy those rules, this samples the coming
days and prints the result, which is then kept on disk.
"""

import json
import sys
import time
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

_DAYS, _STEP_SECONDS = 30, 900


def schedule(vendor: str, url: str, name: str) -> dict[str, Any]:
    """`periods` holds the moment from which each of `tables` applies. A table has a row for each size of prompt."""
    start = int(time.time()) // _STEP_SECONDS * _STEP_SECONDS
    until = start + _DAYS * 86_400
    tables: list[Any] = []
    periods: list[tuple[int, int]] = []
    model, last = _find(vendor, url, name), None
    for moment in range(start, until, _STEP_SECONDS) if model else ():
        if (price := model.get_prices(datetime.fromtimestamp(moment, UTC))) is not last:
            last, table = price, _table(price)
            tables += [table] * (table not in tables)
            periods.append((moment, tables.index(table)))
    return {"until": until, "periods": periods, "tables": tables}


def _find(vendor: str, url: str, name: str) -> Any:
    from genai_prices.data_snapshot import get_snapshot

    with suppress(LookupError):
        return get_snapshot().find_provider_model(name, None, vendor or None, url or None)[1]
    return None


def _table(price: Any) -> list[list[float]]:
    """Rows of: above this many input tokens; input, output, cache read and cache write; a thousand searches."""
    stated = [price.input_mtok, price.output_mtok, price.cache_read_mtok, price.cache_write_mtok]
    if stated[0] is None:  # a free model has no price at all; one priced by other units cannot be counted here
        return [] if any(value is not None for value in vars(price).values()) else [[0] * 6]
    stated = [stated[0], stated[1] or 0, *(stated[0] if rate is None else rate for rate in stated[2:])]
    stated.append(price.web_searches_kcount or 0)

    def at(rate: Any, size: int) -> float:
        passed = [tier.price for tier in getattr(rate, "tiers", ()) if tier.start <= size]
        return float(passed[-1] if passed else getattr(rate, "base", rate))

    starts = sorted({-1, *(tier.start for rate in stated for tier in getattr(rate, "tiers", ()))})
    return [[start, *(at(rate, start) for rate in stated)] for start in starts]


if __name__ == "__main__":
    print(json.dumps(schedule(*sys.argv[1:])))
