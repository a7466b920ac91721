"""The recall_session tool: any detail of the conversation, also from before a summary."""

import json

from pydantic import Field

from duscode.api import Args, Call, Effect, Note, Reply, Result, Tool, ToolError, User
from duscode.messages import Entry

_MOST_HITS, _AROUND = 8, 200


class RecallArgs(Args):
    query: str = Field("", description="Words to look for")
    entry: int | None = Field(None, description="An entry's number, to read it whole")
    offset: int = Field(0, ge=0, description="Hits to skip, or characters of the entry")


class RecallSession(Tool[RecallArgs]):
    name, args, concurrent = "recall_session", RecallArgs, True
    description = "Search this session's full log, including the turns that were summarised, or read one entry."

    def effects(self, args: RecallArgs, call: Call) -> list[Effect]:
        return []

    def title(self, args: RecallArgs) -> str:
        return args.query or f"entry {args.entry}"

    async def run(self, args: RecallArgs, call: Call) -> str:
        entries, room = call.session.log.branch(), call.session.result_limit // 2
        if args.entry is not None:
            if not (text := next((_text(entry) for entry in entries if entry.id == args.entry), "")):
                raise ToolError(f"Entry {args.entry} is no message of this conversation. Search with `query`.")
            end = args.offset + room
            return text[args.offset : end] + f"\n[More from offset {end}.]" * (end < len(text))
        if not (words := args.query.lower().split()):
            raise ToolError("Give `query` or `entry`.")
        hits = _search(entries, words)
        count = max(1, min(_MOST_HITS, room // (2 * _AROUND + 40)))
        shown = [
            f"[{entry.id}] {_label(entry)}: {_excerpt(_text(entry), words)}" for entry in hits[args.offset :][:count]
        ]
        if (rest := len(hits) - args.offset - count) > 0:
            shown.append(f"[{rest} more from offset {args.offset + count}.]")
        return "\n\n".join(shown) or f"Nothing in the log matches '{args.query}'."


def _search(entries: list[Entry], words: list[str]) -> list[Entry]:
    """Rare words count most; among equals, the user's words and then the newest come first."""
    texts = [(entry, _text(entry).lower()) for entry in entries if not _is_own(entry)]
    weights = {word: 1 / max(1, sum(word in text for _, text in texts)) for word in words}
    phrase = " ".join(words)
    scored = [
        (sum(weight for word, weight in weights.items() if word in text), phrase in text, e.kind == "user", e.id, e)
        for e, text in texts
    ]
    return [hit[-1] for hit in sorted((hit for hit in scored if hit[0]), key=lambda hit: hit[:4], reverse=True)]


def _is_own(entry: Entry) -> bool:
    if isinstance(entry, Reply):
        return any(RecallSession.name in (call.name, call.args.get("name")) for call in entry.calls)
    return isinstance(entry, Result) and entry.name == RecallSession.name


def _text(entry: Entry) -> str:
    match entry:
        case User():
            return entry.for_model()
        case Reply():
            calls = (f"{call.name} {json.dumps(call.args, ensure_ascii=False)}" for call in entry.calls)
            return "\n".join([entry.text, *calls]).strip()
        case Result() | Note():
            return entry.text
    return ""


def _label(entry: Entry) -> str:
    return f"{entry.name} {entry.title[:80]}" if isinstance(entry, Result) else entry.kind


def _excerpt(text: str, words: list[str]) -> str:
    lowered = text.lower()
    found = [word for word in (" ".join(words), *words) if word in lowered]
    start = max(0, lowered.find(min(found, key=lowered.count)) - _AROUND)
    return "…" * bool(start) + text[start : start + 2 * _AROUND] + "…" * (start + 2 * _AROUND < len(text))
