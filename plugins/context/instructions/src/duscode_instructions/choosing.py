"""Decides what of each file the model gets: all, a part, a line in a list, or nothing."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from duscode_instructions.finding import Source

LIMIT = 32 * 1024
_SMALLEST_PART = 200


class Choice(NamedTuple):
    source: Source
    state: Literal["loaded", "cut", "listed", "duplicate", "left out"]
    why: str
    text: str = ""  # as the model gets it


def choose(sources: Sequence[Source], touched: Iterable[Path], limit: int) -> list[Choice]:
    """`sources` come lowest precedence first, and so does the answer. The room goes to the highest first."""
    choices: list[Choice] = []
    holders: dict[str, Source] = {}
    room, over = limit, f"over the limit of {limit:,} bytes"
    for source in reversed(sources):
        rule, scope = source.rule, source.importer or source
        match = next((path for path in touched if matches(scope, path)), None)
        if not rule.text and not rule.listing:
            choices.append(Choice(source, "left out", source.problem or "it is empty"))
            continue
        if scope.rule.always or match:
            if holder := holders.get(rule.text):
                choices.append(Choice(source, "duplicate", f"the same text as {holder.name}"))
                continue
            holders[rule.text] = source
            why = f"Dus touched {match.relative_to(source.folder)}" if match and not scope.rule.always else source.why
            choice = Choice(source, "loaded", why, f"Instructions from {source.name}:\n{rule.text}")
        else:
            globs = ", ".join(scope.rule.globs)
            when = "; ".join(filter(None, [scope.rule.listing, globs and f"for {globs}"]))
            choice = Choice(source, "listed", when, f"- {source.name}: {when}" if scope is source else "")
        content = choice.text.encode()
        if len(content) <= room:
            room -= len(content) + 2
        elif choice.state == "loaded" and room >= _SMALLEST_PART:
            part = content[: room - 40].decode(errors="ignore")
            lines = part.rpartition("\n")[0]
            part = lines if len(lines) > len(part) // 2 else part
            why = f"{len(content) - len(part.encode()):,} bytes at its end are {over}"
            choice, room = Choice(source, "cut", why, f"{part}\n[The rest is left out.]"), 0
        else:
            choice, room = Choice(source, "left out", over), 0
        choices.append(choice)
    return choices[::-1]


def matches(source: Source, path: Path) -> bool:
    if not source.rule.globs or not path.is_relative_to(source.folder):
        return False
    if source.matcher is None:
        from pathspec import GitIgnoreSpec

        patterns = [one.removeprefix("./") for glob in source.rule.globs for one in _expanded(glob)]
        try:
            source.matcher = GitIgnoreSpec.from_lines(patterns).match_file
        except (ValueError, re.error):
            source.matcher, source.problem = lambda path: False, "one of its globs is not valid"
    return source.matcher(path.relative_to(source.folder))


def _expanded(glob: str) -> Iterator[str]:
    """`*.{ts,tsx}` stands for two patterns."""
    pending, count = [glob], 0
    while pending and (count := count + 1) < 1000:
        if found := re.search(r"\{([^{}]*)\}", glob := pending.pop()):
            pending += [glob[: found.start()] + part.strip() + glob[found.end() :] for part in found[1].split(",")]
        else:
            yield glob


def render(choices: Iterable[Choice]) -> str:
    choices = list(choices)
    parts = [choice.text for choice in choices if choice.state in ("loaded", "cut")]
    if listed := [choice.text for choice in choices if choice.state == "listed" and choice.text]:
        parts.append("\n".join(["Further rules; read one when it fits the work:", *listed]))
    if missing := [c.source.name for c in choices if c.state == "left out" and c.source.rule.text]:
        more = f" and {len(missing) - 8} more" * (len(missing) > 8)
        parts.append(f"Left out for want of room: {', '.join(missing[:8])}{more}")
    return "\n\n".join(parts)
