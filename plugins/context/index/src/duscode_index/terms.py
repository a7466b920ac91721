"""Words as search terms. A term is the checksum of a stem, so the index holds no text of a file's body."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cache, reduce
from operator import iadd
from zlib import crc32

from Stemmer import Stemmer  # type: ignore[import-not-found]

#: Added to a term, to say where in a file it stands. Terms of the body have no mark.
IN_PATH, IN_NAME, IN_MESSAGE, TOP_LEVEL = 1 << 32, 2 << 32, 3 << 32, 4 << 32
RUN = 4  # words in a row that identify a message
_LONGEST_WORD = 60  # longer ones are checksums and encoded data
_SPACES = bytes(byte if chr(byte).isalnum() or byte == ord("_") or byte > 127 else 32 for byte in range(256))
_LETTERS = bytes(byte | 32 if chr(byte).isalpha() and byte < 128 else 32 for byte in range(256))
_PARTS = re.compile(rb"[A-Z]{2,}s?(?![a-z])|[A-Z]?[a-z\x80-\xff]+|[A-Z]")
_COMMON_WORDS = b"""
a able about above actual additional after again all also am an and any anymore anyone are aren as at be because been
before behavior behaviour being below between both broken bug but by can cannot cause causes causing correct correctly
could couldn crash crashes currently describe description did didn do does doesn doing don down during each either else
environment etc even ever example expected fail failing fails few fine fix following for from further had happen happens
has hasn have haven having he hello her here hey hi him his how however if in incorrect incorrectly instead into is isn
issue it its itself just know let lets like ll longer look looks make makes may maybe me might more most much must my
need needs no nor not now of off ok okay on once one only or other our out outcome over own please possible problem
properly quite rather re really reproduce reproduction same screenshot screenshots see seem seems she should shouldn
since so some something sorry steps still such summary sure than thank thanks that the their them then there these they
thing things think this those though through to too tried try trying under unexpected unexpectedly until up upon us use
used uses using ve version versions very via want was wasn way we well were what when where whether which while who why
will with within without won work worked working works would wouldn wrong wrongly yes yet you your
"""
COMMON = frozenset(_COMMON_WORDS.split())


def words(text: bytes) -> list[bytes]:
    return text.translate(_SPACES).split()


def runs(text: bytes) -> Iterable[int]:
    """The terms by which a quoted message is recognised."""
    plain = text.translate(_LETTERS).split()
    return (IN_MESSAGE | crc32(b" ".join(plain[at : at + RUN])) for at in range(len(plain) - RUN + 1))


class Vocabulary(dict[bytes, tuple[int, ...]]):
    """Gives a word's terms: one for each of its parts, and last, one for the whole of a compound."""

    def __init__(self) -> None:
        stem = Stemmer("english", 0).stemWord
        self.term: Callable[[bytes], int] = cache(lambda part: crc32(stem(part) if part.isascii() else part))
        self._telling: Callable[[bytes], list[int]] = cache(self._telling_terms)

    def __missing__(self, word: bytes) -> tuple[int, ...]:
        self[word] = found = tuple(map(self.term, self.parts(word)))
        return found

    def parts(self, word: bytes) -> list[bytes]:
        if len(word) > _LONGEST_WORD or word[:1].isdigit():
            return []
        whole = word.replace(b"_", b"")
        if whole.isalpha() and word.islower():  # most words, and they need no pattern
            parts = [part for part in word.split(b"_") if len(part) > 1]
        else:
            parts, whole = [part.lower() for part in _PARTS.findall(word) if len(part) > 1], whole.lower()
        return parts if parts == [whole] or len(whole) < 2 else [*parts, whole]

    def of(self, text: bytes) -> list[int]:
        return reduce(iadd, map(self.__getitem__, words(text)), [])  # twice as quick as `chain`

    def telling(self, text: bytes) -> list[int]:
        """In order, without common words and whole compounds: `bulk_update` reads as "bulk update" does."""
        return reduce(iadd, map(self._telling, words(text)), [])

    def _telling_terms(self, word: bytes) -> list[int]:
        if word.isalpha() and len(terms := self[word]) == 1:  # most words
            return [] if word.lower() in COMMON else [*terms]
        parts = self.parts(word)
        return [self.term(part) for part in (parts[:-1] if len(parts) > 2 else parts) if part not in COMMON]

    def whole(self, name: bytes) -> int:
        """The one term for all of a name, even if that is a single letter."""
        return (self[name] or (crc32(name),))[-1]

    def counted(self, text: bytes) -> dict[int, int]:
        """As `Counter(self.of(text))`, but a word that is repeated is looked up once."""
        counts: dict[int, int] = {}
        so_far = counts.get
        for word, count in Counter(words(text)).items():
            for term in self[word]:
                counts[term] = so_far(term, 0) + count
        return counts
