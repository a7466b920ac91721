"""The memories' file, and the rule that only the user's own words become standing instructions."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, TypedDict

from duscode.api import Action, Card, Session, UsageError, User
from duscode.storage import editing_json, read_json

Kind = Literal["instruction", "lesson", "decision"]
LONGEST, MOST_INSTRUCTIONS, _MOST_OTHERS = 500, 100, 200
_TITLES = {"instruction": "I'll remember", "lesson": "Lesson for this project", "decision": "Decided"}
_EVERYWHERE = r"(?i)\b(in|for|across) (all|every|any) (of )?(my )?(projects?|repos?|repositor(y|ies))\b"
_QUOTED = (
    r"(?ms)^ *(```|~~~).*?(^ *\1|\Z)|^( *>| {4}|\t)[^\n]*|^<(\w+)[^>\n]*>.*?(</\4>|\Z)"
    r"|\"[^\"]{0,2000}\"|“[^”]{0,2000}”"
)


class Memory(TypedDict):
    id: str
    kind: Kind
    text: str
    project: str  # empty: it holds in every project
    date: str


class Store:
    def __init__(self, session: Session) -> None:
        self._session, self.project = session, str(session.project.root)
        self.file = session.engine.places.data / "memories.json"

    def all(self) -> list[Memory]:
        return self._checked(read_json(self.file).get("memories", []))

    def _checked(self, memories: object) -> list[Memory]:
        if isinstance(memories, list) and all(
            isinstance(one, dict) and all(isinstance(one.get(key), str) for key in Memory.__annotations__)
            for one in memories
        ):
            return memories
        raise UsageError(f"In {self.file}, each memory needs the texts {', '.join(Memory.__annotations__)}. Mend it.")

    def here(self) -> list[Memory]:
        return [memory for memory in self.all() if memory["project"] in ("", self.project)]

    def texts(self, kind: Kind) -> list[str]:
        return [memory["text"] for memory in self.here() if memory["kind"] == kind]

    @contextmanager
    def editing(self) -> Iterator[list[Memory]]:
        with editing_json(self.file) as data:
            yield self._checked(data.setdefault("memories", []))

    def add(self, kind: Kind, text: str) -> bool:
        if kind == "instruction" and not (text := self.as_the_user_said(text)):
            return False
        try:
            memory = self.put(kind, text, everywhere=kind == "instruction" and bool(re.search(_EVERYWHERE, text)))
        except UsageError as error:
            self._session.notify(f"Not remembered. {error}", "warning")
            return False
        if memory:
            undo = Action(label="Undo", command=f"memory remove {memory['id']}")
            self._session.show(Card(title=f"{_TITLES[kind]}: {memory['text']}", actions=[undo]))
        return bool(memory)

    def put(self, kind: Kind, text: str, *, everywhere: bool = False) -> Memory | None:
        """None when it is known already."""
        text, project = self.tidied(text), "" if everywhere else self.project
        with self.editing() as memories:
            alike = [one for one in memories if one["kind"] == kind and one["project"] in ("", project)]
            if any(_words(one["text"]) == _words(text) for one in alike):
                return None
            if kind == "instruction" and len(alike) >= MOST_INSTRUCTIONS:
                raise UsageError(f"There are {len(alike)} standing instructions. Remove some with `dus memory remove`.")
            if len(alike) >= _MOST_OTHERS:
                memories.remove(alike[0])
            date = time.strftime("%Y-%m-%d")
            memories.append(memory := Memory(id=os.urandom(3).hex(), kind=kind, text=text, project=project, date=date))
        return memory

    def tidied(self, text: str) -> str:
        if not (text := self._session.redactor(" ".join(text.split()))) or len(text) > LONGEST:
            raise UsageError(f"A memory has 1 to {LONGEST} characters. Put longer instructions in DUSCODE.md.")
        return text

    def as_the_user_said(self, text: str) -> str:
        """The whole sentences in which the user typed these words, so that no "never" is cut off. Else empty."""
        session, wanted = self._session, _words(text)
        if session.owner or not session.task or not wanted:  # a worker's messages are a model's words
            return ""
        for message in reversed(session.log.context.messages):
            if isinstance(message, User) and message.id >= session.task.id and not message.composed:
                sentences = _own_sentences(message.text)
                spans = (" ".join(sentences[n : n + size]) for size in (1, 2, 3) for n in range(len(sentences)))
                if found := next((span for span in spans if f" {wanted} " in f" {_words(span)} "), None):
                    return found
        return ""


def _words(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.casefold()))


def _own_sentences(text: str) -> list[str]:
    """Those that do not start inside a quotation or a block of code."""
    quoted = bytearray(len(text) + 1)
    for span in re.finditer(_QUOTED, text):
        quoted[span.start() : span.end()] = b"\1" * len(span[0])
    sentences = []
    for found in re.finditer(r"[^\s*•-](?:e\.g\.|i\.e\.|[^.!?\n]|[.!?](?!\s|$))*[.!?]?", text):
        # Nor may most of it be quoted, as in: The page says "always do this".
        if not quoted[found.start()] and sum(quoted[found.start() : found.end()]) * 2 < len(found[0]):
            sentences.append(found[0].strip())
    return sentences
