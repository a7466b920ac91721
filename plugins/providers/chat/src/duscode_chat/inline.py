"""Thinking that a server leaves in the content, as `<think>…</think>` ahead of the answer."""

from collections.abc import Callable

_TAGS = ("think", "thinking", "thought")
_LONGEST_START = 200  # of blank space, before it counts as the answer


class InlineThinking:
    """Parts a stream of content. Only a block at the very start is thinking: a later tag is the answer's own text."""

    def __init__(self, say: Callable[[str], None], think: Callable[[str], None]) -> None:
        self._say, self._think = say, think
        self._held, self._closing = "", ""
        self.add: Callable[[str], None] = self._at_start
        #: What stood before and after the thinking, so that the content can go back as it came.
        self.around: list[str] = []

    def end(self) -> None:
        held, self._held = self._held, ""
        (self._think if self.around else self._say)(held)

    def _at_start(self, piece: str) -> None:
        self._held += piece
        start = self._held.lstrip()
        if tag := next((tag for tag in _TAGS if start.startswith(f"<{tag}>")), None):
            blank, opening, rest = self._held.partition(f"<{tag}>")
            self._held, self._closing, self.around, self.add = "", f"</{tag}>", [blank + opening, ""], self._inside
            self.add(rest)
        elif len(self._held) > _LONGEST_START or not any(f"<{tag}>".startswith(start) for tag in _TAGS):
            self.add = self._say
            self.end()

    def _inside(self, piece: str) -> None:
        thought, closing, rest = (self._held + piece).partition(self._closing)
        cut = -1 if closing else thought.rfind("<")
        cut = cut if cut >= 0 and self._closing.startswith(thought[cut:]) else len(thought)
        self._held = thought[cut:]
        self._think(thought[:cut])
        if closing:
            self.around[1], self.add = closing, self._after
            self.add(rest)

    def _after(self, piece: str) -> None:
        answer = piece.lstrip()
        self.around[1] += piece[: len(piece) - len(answer)]
        if answer or len(self.around[1]) > _LONGEST_START:
            self.add = self._say
            self.add(answer)
