"""What a model costs: the user's own price, or genai-prices' through a cache on disk. Money is whole nanodollars."""

import hashlib
import json
import os
import sys
import time
from bisect import bisect_right
from contextlib import suppress
from fnmatch import fnmatchcase
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import anyio

from duscode.api import DusError, Launch, Session, Usage
from duscode.endpoints import Endpoint
from duscode.storage import write_atomically

NANO = 10**9
_VERSION = 1
_VENDORS = {"xai": "x-ai", "gemini": "google"}  # where the library's name differs from ours


class Rates(NamedTuple):
    """Dollars for a million tokens, and for a thousand searches."""

    input: float
    output: float
    cache_read: float
    cache_write: float
    search: float = 0

    def cost(self, usage: Usage, searches: int = 0) -> int:
        """Each token is priced once: `input` includes the cached ones, and `output` the reasoning."""
        fresh = max(0, usage.input - usage.cache_read - usage.cache_write)
        counts = (fresh, usage.output, usage.cache_read, usage.cache_write, searches * 1000)
        return sum(round(count * rate * 1000) for count, rate in zip(counts, self, strict=True))

    def saving(self, usage: Usage) -> int:
        """Less than nothing while the cache is only being written."""
        read, written = self.input - self.cache_read, self.input - self.cache_write
        return round((usage.cache_read * read + usage.cache_write * written) * 1000)


def dollars(nano: int | None, places: int = 4) -> str:
    if nano is None:
        return "unknown"
    if 0 < nano < NANO / 10**places / 2:
        return f"<${10**-places:.{places}f}"
    return f"{'-' * (nano < 0)}${abs(nano) / NANO:,.{places}f}"


def round_dollars(nano: int) -> str:
    """For budgets and estimates: cents, or more places where those would hide the amount."""
    return dollars(nano, 2 if nano >= NANO // 10 or nano % (NANO // 100) == 0 else 3 if nano >= NANO // 100 else 4)


class _Source(NamedTuple):
    vendor: str
    url: str
    name: str


class _Schedules(dict[_Source, dict[str, Any]]):
    def __init__(self) -> None:
        self.lock = anyio.Lock()


class PriceList:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._schedules = session.engine.state(_Schedules)

    def cost(self, model: str, usage: Usage) -> float | None:
        rates = self.rates(model, usage.input)
        return None if rates is None else rates.cost(usage) / NANO

    def rates(self, model: str, size: int = 0) -> Rates | None:
        """For a prompt of `size` tokens, now. None when the price is unknown, or has not been loaded."""
        source = self._source(model)
        if not isinstance(source, _Source):
            return source
        if not (schedule := self._cached(source)) or not schedule["periods"]:
            return None
        period = max(0, bisect_right(schedule["periods"], time.time(), key=lambda period: period[0]) - 1)
        rows = schedule["tables"][schedule["periods"][period][1]]
        return next((Rates(*row[1:]) for row in reversed(rows) if row[0] < max(size, 1)), None)

    def loaded(self, model: str) -> bool:
        return not isinstance(source := self._source(model), _Source) or self._cached(source) is not None

    async def load(self, model: str) -> None:
        if self.loaded(model):
            return
        async with self._schedules.lock:
            if isinstance(source := self._source(model), _Source) and not self._cached(source):
                self._schedules[source] = await self._look_up(source)

    def _own_price(self, model: str) -> Rates | str | None:
        """The user's rates, or the model whose price they said it has."""
        from duscode_costs.settings import CostSettings, OwnPrice

        prices = self._session.settings(CostSettings).prices
        own = prices.get(model) or next((prices[key] for key in prices if fnmatchcase(model, key)), None)
        if not isinstance(own, OwnPrice):
            return own
        read, write = (own.input if rate is None else rate for rate in (own.cache_read, own.cache_write))
        return Rates(own.input, own.output, read, write)

    def _source(self, model: str) -> Rates | _Source | None:
        own = self._own_price(model) if "prices" in self._session.settings.values else None
        if isinstance(own, Rates):
            return own
        provider, _, name = (own or model).partition("/")
        endpoint = self._session.models.providers().get(provider)
        if own or (isinstance(endpoint, Endpoint) and endpoint.vendor.base):
            return _Source(_VENDORS.get(provider, provider), "", name)
        # A model's name does not tell what a gateway or a machine of the user's own charges; a known address does.
        if isinstance(endpoint, Endpoint) and not endpoint.local and "@" not in endpoint.base:
            return _Source("", endpoint.base.partition("?")[0], name) if endpoint.base else None
        return None

    def _file(self, source: _Source) -> Path:
        library = find_spec("genai_prices")
        release = library and library.origin and os.stat(library.origin).st_mtime_ns  # an update voids the cache
        digest = hashlib.sha256(ascii((_VERSION, release, *source)).encode()).hexdigest()[:16]
        return self._session.engine.places.cache / "prices" / f"{digest}.json"

    def _cached(self, source: _Source) -> dict[str, Any] | None:
        if source not in self._schedules:
            with suppress(OSError, ValueError, AttributeError):
                if (stored := json.loads(self._file(source).read_bytes())).keys() == {"until", "periods", "tables"}:
                    self._schedules[source] = stored
        schedule = self._schedules.get(source)
        return schedule if schedule and time.time() < schedule["until"] else None

    async def _look_up(self, source: _Source) -> dict[str, Any]:
        script = str(Path(__file__).with_name("lookup.py"))
        launch = Launch([sys.executable, "-P", script, *source], Path("/"), stderr="apart", sandbox="none")
        done = await (await self._session.start(launch)).communicate()
        if done.status:
            raise DusError(f"Prices could not be looked up: {done.stderr.decode(errors='replace').strip()[-200:]}")
        with suppress(OSError):
            write_atomically(self._file(source), done.stdout, sync=False)
        schedule: dict[str, Any] = json.loads(done.stdout)
        return schedule
