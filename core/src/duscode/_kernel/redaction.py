"""Masks secret values in text, and mends text that could not be stored."""

import json
import re
from collections.abc import Iterable
from typing import Any, TypeVar

from pydantic import BaseModel
from pydantic_core import PydanticSerializationError

MASK = "[redacted by Duscode]"
SHORTEST_SECRET = 8  # local servers take keys such as "none", and masking those would ruin ordinary text

R = TypeVar("R", bound=BaseModel)


class Redactor:
    def __init__(self) -> None:
        self._values: list[str] = []
        self._in_json: list[bytes] = []

    def add(self, values: Iterable[str]) -> None:
        """A value stays secret for the rest of the session."""
        usable = {value for value in map(_whole, values) if len(value) >= SHORTEST_SECRET}
        self._values = sorted(usable.union(self._values), key=len, reverse=True)
        self._in_json = [json.dumps(value, ensure_ascii=False)[1:-1].encode() for value in self._values]

    def __call__(self, text: str) -> str:
        if found := [value for value in self._values if value in text]:
            return re.sub("|".join(map(re.escape, found)), MASK, text)
        return text

    def seal(self, record: R) -> tuple[R, bytes]:
        """The record as it may be stored or shown, and its JSON."""
        try:
            encoded = record.__pydantic_serializer__.to_json(record)
            if not any(value in encoded for value in self._in_json):
                return record, encoded
        except PydanticSerializationError:  # half a surrogate pair
            pass
        record = self._mend(record)
        return record, record.__pydantic_serializer__.to_json(record)

    def _mend(self, node: Any) -> Any:
        if isinstance(node, str):
            return self(_whole(node))
        if isinstance(node, BaseModel):
            return node.model_copy(update={name: self._mend(value) for name, value in vars(node).items()})
        if isinstance(node, dict):
            return {self._mend(key): self._mend(value) for key, value in node.items()}
        return type(node)(map(self._mend, node)) if isinstance(node, list | tuple) else node

    def unfinished(self, text: str) -> int:
        """Where a secret that the next piece might complete begins; `len(text)` if nowhere."""
        earliest = len(text)
        for value in self._values:
            start = text.find(value[0], max(0, len(text) - len(value) + 1), earliest)
            while start >= 0 and not value.startswith(text[start:]):
                start = text.find(value[0], start + 1, earliest)
            earliest = start if start >= 0 else earliest
        return earliest


class RedactedStream:
    """Masks text that arrives in pieces, also when a secret is split between two."""

    def __init__(self, redactor: Redactor) -> None:
        self._redactor, self._held = redactor, ""

    def feed(self, piece: str) -> str:
        text = self._redactor(_whole(self._held + piece, keep_open_pair=True))
        cut = self._redactor.unfinished(text)
        if cut == len(text) and "\ud800" <= text[-1:] <= "\udbff":
            cut -= 1
        self._held = text[cut:]
        return text[:cut]

    def finish(self) -> str:
        held, self._held = self._held, ""
        return _whole(held)


def _whole(text: str, keep_open_pair: bool = False) -> str:
    """Joins surrogate pairs and replaces lone halves."""
    if text.isascii():
        return text
    if keep_open_pair and "\ud800" <= text[-1] <= "\udbff":
        return _whole(text[:-1]) + text[-1]
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
