"""Adds the ledger up. Each day's sums are cached, so only the lines that are new are parsed."""

import json
from contextlib import suppress
from pathlib import Path
from zlib import crc32

from duscode.storage import write_atomically
from duscode_costs.ledger import rows

_CACHE_VERSION = 1
_SUMMED = ("input", "output", "cache_read", "cache_write", "nano", "saved")
Totals = dict[str, int]
Cells = dict[tuple[str, str], Totals]  # by project and model


def no_totals() -> Totals:
    return dict.fromkeys(("requests", "unpriced", *_SUMMED), 0)


def grouped(ledger: Path, cache: Path, first_day: str, project: str | None) -> dict[str, dict[str, Totals]]:
    groups: dict[str, dict[str, Totals]] = {"day": {}, "project": {}, "model": {}, "total": {}}
    for day in (day for day in ledger.glob("????-??-??.jsonl") if day.stem >= first_day):
        for keys, cell in _summed(day.read_bytes(), cache / f"{day.stem}.json").items():
            for group, name in zip(groups.values(), (day.stem, *keys, ""), strict=True):
                if project in (None, keys[0]):
                    group[name] = {field: count + cell[field] for field, count in group.get(name, no_totals()).items()}
    return groups


def _summed(content: bytes, cache: Path) -> Cells:
    """The cache holds while the day still starts with the bytes that it has summed."""
    cells, done, whole = Cells(), 0, max(0, content.rfind(b"\n"))  # the last line may not be whole yet
    with suppress(OSError, ValueError, TypeError):
        version, size, checksum, kept = json.loads(cache.read_bytes())
        if (version, checksum) == (_CACHE_VERSION, crc32(memoryview(content)[:size])):
            cells, done = {(project, model): cell for project, model, cell in kept}, size
    if whole > done:
        kept = [(*key, cell) for key, cell in _add(cells, content[done:whole]).items()]
        text = json.dumps([_CACHE_VERSION, whole, crc32(memoryview(content)[:whole]), kept])
        with suppress(OSError):
            write_atomically(cache, text.encode(), private=True, sync=False)
    return _add(cells, content[max(whole, done) :])


def _add(cells: Cells, lines: bytes) -> Cells:
    for row in rows(lines):
        if "model" in row:
            key = (str(row.get("project")), str(row["model"]))
            cell = cells.get(key) or cells.setdefault(key, no_totals())
            cell["requests"] += 1
            cell["unpriced"] += row.get("nano") is None
            for name in _SUMMED:
                cell[name] += row.get(name) or 0
    return cells
