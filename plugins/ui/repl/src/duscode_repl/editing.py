"""How text looks while it is being typed."""

import re
from bisect import bisect_right

from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.layout.processors import Processor, Transformation, TransformationInput
from prompt_toolkit.layout.utils import explode_text_fragments

from duscode_repl.box import TOKEN
from duscode_repl.text import ACCENT, cells, clean

_WORD = re.compile(r"[^ ]+ ?| ")


def _text(given: TransformationInput) -> str:
    return "".join(fragment[1] for fragment in given.fragments)


class Typed(Processor):
    """Sets off folded pastes and images, and shows tabs and control characters without obeying them."""

    def apply_transformation(self, given: TransformationInput) -> Transformation:
        text = _text(given)
        if not text.isprintable():
            text = "".join(" " if one == "\t" else one if clean(one) == one else "�" for one in text)
        pieces: StyleAndTextTuples = []
        end = 0
        for token in TOKEN.finditer(text):
            pieces += [("", text[end : token.start()]), (ACCENT, token[0])]
            end = token.end()
        return Transformation([*pieces, ("", text[end:])])


class WordWrap(Processor):
    """prompt_toolkit breaks a line at the edge, so this pads each row to make the edge fall between words."""

    def __init__(self, margin: int) -> None:
        self._margin = margin

    def apply_transformation(self, given: TransformationInput) -> Transformation:
        text, room = _text(given), max(2, given.width - self._margin)
        if cells(text) < room:
            return Transformation(given.fragments)
        characters = explode_text_fragments(given.fragments)
        pieces: StyleAndTextTuples = []
        places: list[int] = []  # of each character among the pieces
        used = 0
        for word in _WORD.finditer(text):
            if used + cells(word[0]) > room >= cells(word[0]):
                pieces += [("", " ")] * (room - used)
                used = 0
            for index in range(*word.span()):
                places.append(len(pieces))
                pieces.append(characters[index])
                used = cells(text[index]) + (used if used + cells(text[index]) <= room else 0)
        places.append(len(pieces))
        return Transformation(
            pieces, lambda index: places[min(index, len(text))], lambda place: bisect_right(places, place) - 1
        )
