"""Diffs for people to read."""

from collections.abc import Iterator

_CONTEXT = 3
_MOST_COMPARED = 4000  # lines; difflib takes quadratic time
MAX_DIFF_LINES = 4000


def unified_diff(name: str, before: str | None, after: str | None) -> str:
    """None stands for a file that does not exist. Quick for a small change in a large file."""
    old, new = _lines(before), _lines(after)
    start = next((n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new)))
    ends = zip(reversed(old[start:]), reversed(new[start:]), strict=False)
    same_end = next((n for n, (a, b) in enumerate(ends) if a != b), min(len(old), len(new)) - start)
    start, same_end = max(0, start - _CONTEXT), max(0, same_end - _CONTEXT)
    lines = list(_hunks(old[start : len(old) - same_end], new[start : len(new) - same_end], start))
    if len(lines) > MAX_DIFF_LINES:
        lines[MAX_DIFF_LINES:] = [f"[{len(lines) - MAX_DIFF_LINES:,} more lines]"]
    head = [
        "--- " + ("/dev/null" if before is None else f"a/{name}"),
        "+++ " + ("/dev/null" if after is None else f"b/{name}"),
    ]
    return "" if before == after else "\n".join([*head, *(line[:2000] for line in lines)]) + "\n"


def _hunks(old: list[str], new: list[str], offset: int) -> Iterator[str]:
    from difflib import SequenceMatcher

    if len(old) + len(new) > _MOST_COMPARED * 10:
        groups = [[("replace", 0, len(old), 0, len(new))]]
    else:
        matcher = SequenceMatcher(None, old, new, autojunk=len(old) + len(new) > _MOST_COMPARED)
        groups = list(matcher.get_grouped_opcodes(_CONTEXT))

    def span(first: int, last: int) -> str:
        return f"{offset + first + (last > first)},{last - first}"

    for group in groups:
        yield f"@@ -{span(group[0][1], group[-1][2])} +{span(group[0][3], group[-1][4])} @@"
        for tag, old_start, old_end, new_start, new_end in group:
            yield from ((" " if tag == "equal" else "-") + line for line in old[old_start:old_end])
            yield from ("+" + line for line in new[new_start:new_end] if tag != "equal")


def _lines(text: str | None) -> list[str]:
    *lines, last = (text or "").split("\n")
    return [*lines, last + "\n\\ No newline at end of file"] if last else lines
