"""The message box: its text, folded pastes, images and the menu of completions."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.document import Document
from prompt_toolkit.history import History

from duscode.protocol import Json
from duscode_repl.text import counted

TOKEN = re.compile(r"\[(?:Paste|Image|Attachment) #\d+[^\]\n]*\]")
_WORD = re.compile(r'@"[^"\n]*$|\S*$')
_FOLD_LINES, _FOLD_CHARACTERS, _LONGEST_EDITED = 8, 1000, 20_000


class Message(NamedTuple):
    text: str
    images: list[Json]
    attachments: Sequence[Json] = ()


class _Recalling(Buffer):
    """Has its history at once, where prompt_toolkit loads it a frame later: too late for keys typed ahead."""

    def reset(self, document: Document | None = None, append_to_history: bool = False) -> None:
        super().reset(document, append_to_history)
        self._working_lines.extendleft(reversed(self.history.get_strings()))
        self.working_index = len(self._working_lines) - 1
        self.cursor_position = document.cursor_position if document else 0

    def load_history_if_not_yet_loaded(self) -> None:
        pass

    @property
    def recalling(self) -> bool:
        """Whether Up has brought an earlier message, and so must go on doing that."""
        return self.working_index != len(self._working_lines) - 1


class Box:
    def __init__(self, history: History) -> None:
        self.buffer = _Recalling(history=history, multiline=True, name="message")
        self.menu: list[Json] = []  # options whose id replaces the word before the cursor
        self.chosen = 0
        self.menu_for = ""  # the text before the cursor that the menu answers
        self._pastes: dict[str, str] = {}
        self._images: dict[str, Json] = {}
        self._attachments: dict[str, Json] = {}

    @property
    def before(self) -> str:
        return self.buffer.document.text_before_cursor

    @property
    def word(self) -> str:
        """What a completion replaces: a command may be several words."""
        if self.before.startswith("/") and "@" not in self.before and "\n" not in self.before:
            return self.before
        found = _WORD.search(self.before[-300:])
        return found[0] if found else ""

    @property
    def menu_open(self) -> bool:
        return bool(self.menu) and self.menu_for == self.before

    def move(self, step: int) -> None:
        self.chosen = (self.chosen + step) % len(self.menu)

    def offer(self, before: str, options: list[Json]) -> None:
        if before == self.before:
            self.menu, self.menu_for, self.chosen = options, before, 0

    def accept(self) -> None:
        word, self.menu = self.menu[self.chosen]["id"], []
        self.buffer.delete_before_cursor(len(self.word))
        self.buffer.insert_text(word if word.endswith("/") else f"{word} ")

    def paste(self, text: str) -> None:
        self.buffer.insert_text(self._folded(text.replace("\r\n", "\n").replace("\r", "\n")))

    def _folded(self, text: str) -> str:
        lines = text.rstrip("\n").count("\n") + 1
        if lines <= _FOLD_LINES and len(text) <= _FOLD_CHARACTERS:
            return text
        size = counted(lines, "line") if lines > 1 else counted(len(text), "character")
        self._pastes[token := f"[Paste #{len(self._pastes) + 1}: {size}]"] = text
        return token

    def attach(self, image: Json) -> None:
        self._images[token := f"[Image #{len(self._images) + 1}]"] = image
        self.buffer.insert_text(f"{token} ")

    def token_before_cursor(self) -> str:
        tokens = (*self._pastes, *self._images, *self._attachments)
        return next((token for token in tokens if self.before.endswith(token)), "")

    def unfolded(self) -> str:
        return TOKEN.sub(lambda token: self._pastes.get(token[0], token[0]), self.buffer.text)

    def take(self) -> Message:
        images, attachments = (
            [one for token, one in held.items() if token in self.buffer.text]
            for held in (self._images, self._attachments)
        )
        message = Message(self.unfolded(), images, attachments)
        self.buffer.reset(append_to_history=True)
        self.menu = []
        return message

    def give_back(self, *texts: str, images: Sequence[Json] = (), attachments: Sequence[Json] = ()) -> None:
        """Puts text before whatever is being typed, with a token for each thing that came with it."""
        text = "\n".join(filter(None, texts))
        if images or attachments:  # a token from another terminal must not stand for something of ours
            text = TOKEN.sub(lambda token: token[0] * self._stands_for(token[0], [*images, *attachments]), text)
        for kind, held, things in (("Image", self._images, images), ("Attachment", self._attachments, attachments)):
            for thing in things:
                token = next((t for t in held if self._stands_for(t, [thing])), f"[{kind} #{len(held) + 1}]")
                held.setdefault(token, thing)
                text = text if token in text else f"{text.rstrip()} {token}".lstrip()
        for token, pasted in self._pastes.items():
            text = text.replace(pasted, token)
        text = self._folded(text) if len(text) > _LONGEST_EDITED else text
        self.buffer.document = Document("\n".join(filter(None, [text, self.buffer.text])))

    def _stands_for(self, token: str, things: Sequence[Json]) -> bool:
        own = self._images.get(token) or self._attachments.get(token)
        return own is not None and any(own.items() <= thing.items() for thing in things)
