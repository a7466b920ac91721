"""How the window is shared out, and where the conversation is cut."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from duscode.api import Reply, Session, User, estimate_tokens
from duscode.messages import Message
from duscode_compaction import FULLEST, wanted_limit

BYTES_PER_TOKEN = 3  # as `estimate_tokens` counts
_MOST_BRIEF, _MOST_WORDS, _FRAME = 2500, 8000, 90


class Budget(NamedTuple):
    """In estimated tokens, except for `limit`, which is compared with the context's size."""

    limit: int
    room: int  # between the fixed prompt and the limit
    brief: int
    words: int  # the user's own
    kept: int  # for the last replies
    most_kept: int  # for the very last one, whose results the model may not have seen yet


def budget_for(session: Session, window: int) -> Budget:
    context = session.log.context
    # Dense text, such as hashes, takes more tokens than its length suggests.
    scale = min(max(context.tokens / max(context.estimate, 1), 1), 2)
    fixed = scale * context.fixed
    wanted = wanted_limit(session, window) or 0.6 * window
    # A fixed prompt that is past the threshold by itself must not make every step compact.
    limit = min(max(wanted, fixed + min(2000, 0.6 * (window - fixed))), FULLEST * window)
    room = max((limit - fixed) / scale, 0)
    brief, words = min(0.18 * room, _MOST_BRIEF), min(0.2 * room, _MOST_WORDS)
    most = (FULLEST * window - fixed) / scale - 1.25 * brief - words - _FRAME
    return Budget(*map(int, (limit, room, max(brief, 60), max(words, 100), room / 2, most)))


def cut(messages: Sequence[Message], replies: int, budget: Budget) -> int:
    """The index of the first message to keep: a reply or the user's, so no call is parted from its result."""
    tails = list(accumulate(map(estimate_tokens, reversed(messages)), initial=0))[::-1]
    starts = [n for n, message in enumerate(messages) if isinstance(message, Reply)]
    for start in starts[max(0, len(starts) - replies) :] if replies else ():
        if tails[start] <= (budget.most_kept if start == starts[-1] else budget.kept):
            return start
    asked = [n for n, message in enumerate(messages) if isinstance(message, User) and tails[n] <= budget.most_kept]
    unanswered = asked[bisect_left(asked, starts[-1]) :] if starts else asked
    return unanswered[0] if unanswered else len(messages)


def clipped(text: str, size: int) -> str:
    """At most about `size` bytes: its start and its end."""
    if len(content := text.encode()) <= size:
        return text
    half = max(size // 2 - 4, 1)
    return f"{content[:half].decode(errors='ignore')} […] {content[-half:].decode(errors='ignore')}"
