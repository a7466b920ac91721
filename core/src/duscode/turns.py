"""Lays a conversation out in the turns that every wire sends, and encodes each once."""

import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any

from pydantic_core import to_json

from duscode.messages import Image, Message, Reply, Result, ToolCall
from duscode.providers import Model, Request

Json = dict[str, Any]
_NAME = re.compile(r"[a-zA-Z_][a-zA-Z0-9_-]{0,63}")


@lru_cache(1024)
def tool_name(name: str) -> str:
    """A name that every provider takes."""
    if _NAME.fullmatch(name):
        return name
    return f"_{re.sub(r'[^a-zA-Z0-9_-]', '_', name)[:54]}_{zlib.crc32(name.encode(errors='replace')):08x}"


def data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{image.data}"


class Turn:
    """A reply, and all that follows it until the next. A conversation's first turn has no reply."""

    def __init__(self) -> None:
        self.reply: Reply | None = None
        self.opaque: Json = {}  # the reply's, if this model wrote it
        self.calls: list[ToolCall] = []  # with ids and names that any provider takes
        self.results: list[Result] = []  # one for each call
        self.texts: list[str] = []  # the user's words, and notes
        self.images: list[Image] = []  # the user's
        self.prefix = 0  # a checksum of all that stands before the reply
        self.recent = False  # among the wire's `live_turns`, which may carry its cache marks

    @property
    def text(self) -> str:
        """One text, since many chat templates demand that the roles alternate."""
        return "\n\n".join(self.texts)


def _turns(messages: Sequence[Message], start: int, model: Model) -> Iterator[tuple[int, Turn]]:
    """The turns from `start` on, each with the index at which it ends."""
    while start < len(messages):
        end = next((at for at in range(start + 1, len(messages)) if isinstance(messages[at], Reply)), len(messages))
        turn, results = Turn(), {}
        for message in messages[start:end]:
            if isinstance(message, Reply):
                turn.reply = message
            elif not isinstance(message, Result):
                turn.texts.append(message.for_model())
                turn.images += vars(message).get("images", ())
            elif turn.reply:
                results[message.call] = message
            else:
                turn.texts.append(message.text)
        if reply := turn.reply:
            own = reply.model == model.id
            turn.opaque = reply.opaque if own else {}
            for number, call in enumerate(reply.calls):
                # Another provider's ids may be too long, repeat across replies or hold signs that this one refuses.
                id = call.id if own else f"call_{reply.id}_{number}"
                same = (id, name := tool_name(call.name)) == (call.id, call.name)
                turn.calls.append(call if same else ToolCall(id=id, name=name, args=call.args))
                turn.results.append(results.get(call.id) or Result(text="No result was kept."))
        yield end, turn
        start = end


class History:
    """Encodes each turn once it is settled, so that a step costs the same however long the conversation is."""

    def __init__(self, encode: Callable[[Turn, Model], Sequence[Json]], live_turns: int = 1) -> None:
        self._encode, self._live_turns = encode, live_turns
        self._source: Sequence[Message] | None = None
        self._head: tuple[str, int] = ("", 0)
        self._count = self._checksum = 0
        self._settled = bytearray()
        self._opening: tuple[Json | None, bytes] = None, b""
        self.prefix = 0  # the checksum of the whole, which is the next reply's `Turn.prefix`

    def body(self, request: Request, head: Json, key: str, fixed: object = None, last: Sequence[Json] = ()) -> bytes:
        """`head`, with the conversation and `last` added to its list `key`. `fixed` goes into the checksums."""
        messages, start = request.messages, (request.model.id, zlib.crc32(to_json(fixed)))
        # A session only appends to its list of messages, and makes a new list for any other change.
        if messages is not self._source or start != self._head:
            self._source, self._head = messages, start
            self._count, self._checksum, self._settled = 0, start[1], bytearray()
        turns, live = list(_turns(messages, self._count, request.model)), bytearray()
        self.prefix, begin = self._checksum, self._count
        for left, (end, turn) in zip(range(len(turns), 0, -1), turns, strict=True):
            turn.prefix, turn.recent = self.prefix, left <= self._live_turns
            sizes = [(m.id, len(m.text), len(vars(m).get("images", ()))) for m in messages[begin:end]]
            self.prefix, begin = zlib.crc32(repr(sizes).encode(), self.prefix), end
            encoded = b"".join(b"," + to_json(item) for item in self._encode(turn, request.model))
            if turn.recent:
                live += encoded
            else:
                self._settled += encoded
                self._count, self._checksum = end, self.prefix
        first = head.get(key, [])
        if head != self._opening[0]:
            self._opening = head, to_json({name: head[name] for name in head if name != key} | {key: first})[:-2]
        live += b"".join(b"," + to_json(item) for item in last)
        parts = [memoryview(part) for part in (self._settled, live) if part]
        if parts and not first:
            parts[0] = parts[0][1:]
        return b"".join([self._opening[1], *parts, b"]}"])
