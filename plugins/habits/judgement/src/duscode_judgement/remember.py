"""A standing instruction in the user's own words is kept, and applied in every later task."""

import re

from duscode.api import Event, Session, hook
from duscode.contracts import Memories
from duscode.events import MessageAdded

_HINTS = ("from now", "always", "never", "let me know", "remember", "going forward", "future", "henceforth")
_OPENING = r"(?i)(?:(?:and|also|oh|ok|okay|btw|please|pls)[, ]+)*"
_EXPLICIT = (
    rf"{_OPENING}(?:from now on|going forward|henceforth|in(?: the)? future,|remember(?: that|:))\W+\w"
    r"|.*\w,? (?:from now on|going forward)\W*$"
)
_IMPERATIVE = rf"{_OPENING}(?:(?:you should |you must )?(?:always|never) (\w+) \S|let me know (?:if|when|whenever) \w)"
_NO_ORDER = r"(?i)mind|been|seen|the|an?|on|have|had|got|\w*[^su]s|\w{2,}[^e]ed|\w{3,}ing|true|false|null|none|empty"
_ONLY_NOW = (
    r"(?i)\b(this (task|time|change)|for now|you(['’]re| are) (done|finished)|you (need|have any)|it['’]s done)\b"
)
_LONGEST_TYPED = 1500  # in a longer text, which is most likely pasted, "always" and "never" describe the code


@hook
def on_event(session: Session, event: Event) -> None:
    if isinstance(event, MessageAdded):
        _notice_instructions(session, event)


def _notice_instructions(session: Session, message: MessageAdded) -> None:
    lowered = message.text.lower()
    if session.owner or not any(hint in lowered for hint in _HINTS) or not (memories := session.service(Memories)):
        return
    # The store takes only what the user said outside quotations and code.
    for sentence in (
        part.strip(" \t-*•") for part in re.split(r"(?<=[.!?])(?<!e\.g\.)(?<!i\.e\.)\s+|\n", message.text)
    ):
        imperative = len(message.text) <= _LONGEST_TYPED and re.match(_IMPERATIVE, sentence)
        is_order = imperative and not re.fullmatch(_NO_ORDER, imperative[1] or "")
        if (
            (is_order or re.match(_EXPLICIT, sentence))
            and not sentence.endswith("?")
            and not re.search(_ONLY_NOW, sentence)
        ):
            memories.add("instruction", sentence)
