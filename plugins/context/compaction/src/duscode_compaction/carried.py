"""What the engine carries over a compaction by itself, so that no summary can lose it."""

import re
from collections.abc import Sequence

from duscode.api import Result, Session, User
from duscode.contracts import Plan
from duscode.messages import Entry
from duscode.views import MARKS
from duscode_compaction.budget import clipped

_SENTENCE = re.compile(r"(?<=[.!?;])[ \t]+|(?<=[。！？\n])")
_CONSTRAINT = re.compile(
    r"(?i)\b(?:never|always|must|only|not|no|without|avoid|keep|leave|unless|instead|prefer\w*|stick|remember|"
    r"important|constraint|rule|requir\w+|ensure|should\w*|dont|make sure|from now on|at (?:most|least)|"
    r"nie|niemals|nicht|kein\w*|immer|nur|jamais|toujours|pas|nunca|siempre|sempre|não|non|mai|не|всегда|только)\b"
    r"|n['’]t\b|不要|不能|禁止|必须|始终|必ず|ないで"
)
_LONGEST_SENTENCE = 400


def users_words(entries: Sequence[Entry], size: int) -> str:
    """All that the user said, while it fits in `size` bytes; after that, what binds the model most.

    First come the sentences that read like constraints, those of the first message and of the present task ahead of
    the others. Then the rest of the present task, of the first message, and of the others from the newest back.
    """
    said = [(entry, text) for entry in entries if (text := _said(entry))]
    if not said:
        return ""
    present = max((n for n, (e, _) in enumerate(said) if isinstance(e, User) and not e.steer), default=0)
    sentences = [
        (n, place, piece.strip())
        for n, (_, text) in enumerate(said)
        for place, piece in enumerate(_SENTENCE.split(text))
        if piece.strip()
    ]

    def rank(sentence: tuple[int, int, str]) -> tuple[int, int, int]:
        n, place, text = sentence
        binds, near = bool(_CONSTRAINT.search(text)), n == 0 or n >= present
        if near and (place == 0 or binds):
            return 0, place, -n
        return (1 if binds else 2 if n >= present else 3 if near else 4), -n, place

    whole = [f"[{entry.id}] {text}" for entry, text in said]
    if sum(len(text.encode()) + 1 for text in whole) <= size:
        return "\n".join(whole)
    chosen: dict[int, dict[int, str]] = {}
    seen: set[str] = set()
    for n, place, text in sorted(sentences, key=rank):
        text = _around_constraint(text)
        if text not in seen and (cost := len(text.encode()) + 5 + 8 * (n not in chosen)) <= size:
            size -= cost
            seen.add(text)
            chosen.setdefault(n, {})[place] = text
    return "\n".join(f"[{said[n][0].id}] {_joined(chosen[n])}" for n in sorted(chosen))


def _said(entry: Entry) -> str:
    if isinstance(entry, User):
        return entry.text.strip() + "".join(f"\n(attached: {attachment.name})" for attachment in entry.attachments)
    if isinstance(entry, Result) and entry.status == "rejected":
        return f"{entry.name} {clipped(entry.title, 80)}: {entry.text}"
    if isinstance(entry, Result) and entry.name == "ask_user" and entry.status == "ok":
        return f"Asked: {clipped(entry.title, 160)} {entry.text}"
    return ""


def _around_constraint(text: str) -> str:
    if len(text) <= _LONGEST_SENTENCE:
        return text
    start = max(0, found.start() - _LONGEST_SENTENCE // 4) if (found := _CONSTRAINT.search(text)) else 0
    return "… " * bool(start) + text[start : start + _LONGEST_SENTENCE] + " …"


def _joined(sentences: dict[int, str]) -> str:
    places = sorted(sentences)
    return " ".join("… " * (place > 0 and place - 1 not in sentences) + sentences[place] for place in places)


def state_of_work(session: Session, entries: Sequence[Entry], size: int) -> str:
    """The plan and the files that tools changed, which the log knows better than a summary does."""
    plan = session.service(Plan)
    steps = "\n".join(f"{MARKS[state]} {text}" for state, text in (plan.steps() if plan else ()))
    files = dict.fromkeys(e.title for e in entries if isinstance(e, Result) and e.diff and e.status == "ok")
    parts = [f"Plan:\n{steps}" * bool(steps), f"Files edited: {', '.join(files)}" * bool(files)]
    return "\n".join(clipped(part, size // 2) for part in parts if part)
