"""Tables that fit the window."""

from collections.abc import Collection
from itertools import zip_longest

from duscode_repl.text import BOLD, DIM, INDENT, Line, clean, width_of, wrap

_GAP, _NARROWEST = 2, 8


def table_lines(head: list[Line], body: list[list[Line]], width: int, right: Collection[int] = ()) -> list[Line]:
    head = [[(f"{style} {BOLD}", text) for style, text in cell] for cell in head]
    count = max(map(len, (head, *body)))
    head, *body = (
        [[(style, clean(text)) for style, text in cell] for cell in row] + [[]] * (count - len(row))
        for row in (head, *body)
    )
    wanted = [max(map(width_of, column)) for column in zip(head, *body, strict=True)]
    room = width - _GAP * (count - 1)
    if sum(min(size, _NARROWEST) for size in wanted) > room:
        return _as_records(head, body, width)
    widths = list(wanted)
    for done, column in enumerate(sorted(range(count), key=wanted.__getitem__)):  # narrow columns stay whole
        widths[column] = min(wanted[column], room // (count - done))
        room -= widths[column]
    lines: list[Line] = []
    if any(map(width_of, head)):
        lines = [*_row(head, widths, right), [(DIM, (" " * _GAP).join("─" * size for size in widths))]]
    return lines + [line for row in body for line in _row(row, widths, right)]


def _row(row: list[Line], widths: list[int], right: Collection[int]) -> list[Line]:
    lines: list[Line] = []
    for parts in zip_longest(*map(wrap, row, widths)):
        line: Line = []
        for column, (part, size) in enumerate(zip(parts, widths, strict=True)):
            padding = [("", " " * (size - width_of(part or [])))]
            line += [*padding, *(part or [])] if column in right else [*(part or []), *padding]
            line.append(("", " " * _GAP))
        while line and not line[-1][1].strip():
            line.pop()
        lines.append(line)
    return lines


def _as_records(head: list[Line], body: list[list[Line]], width: int) -> list[Line]:
    lines: list[Line] = []
    for row in body:
        lines += [[]] * bool(lines)
        for name, cell in zip(head, row, strict=True):
            label = [*name, ("", ": ")] if width_of(name) else []
            lines += wrap(label + cell, width - 2, rest=INDENT) if width_of(cell) else []
    return lines
