"""What a request says, as terms to search for."""

import re
from collections import Counter
from itertools import pairwise
from math import log

from duscode_index.store import Kind
from duscode_index.terms import Vocabulary, runs, words

LONGEST = 20_000  # characters; half from each end, since a traceback ends with what matters
_MOST_TERMS = 200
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
_COMMON = frozenset(_COMMON_WORDS.split())
_SMALL_TALK = (
    b"go ahead carry continue tell explain write give show help today good great project repo repository codebase code"
)
#: In a request about tests or docs, they say which kind of file is wanted and not which file.
_ERRAND = rb"(?i)\b(?:add|write|update|improve|extend|unit|tests?|docs?|documentation|document)\b"
_WORDS_FOR = {
    Kind.TEST: b"test tests testing spec specs unittests coverage",
    Kind.DOC: b"doc docs documentation document readme changelog tutorial guide manual",
    Kind.EXAMPLE: b"examples demo demos sample samples benchmark benchmarks story stories",
    Kind.CONFIG: b"css scss html stylesheet styles yaml yml toml json dockerfile makefile workflow ci dependency "
    b"dependencies configuration config template templates",
}
_SHORT = 300  # bytes; a longer request is a report, whose title may merely mention tests or docs
_ASKS_FOR = (
    rb"(?i)^\W*(?:(?:docs?|tests?)\W*[:\]]|(?:please )?(?:add|write|fix|update|improve|extend|rewrite|remove) "
    rb"(?:(?:a|an|the|some|more|all|missing|unit|new|failing|flaky|broken) )*"
    rb"(?:tests|test for|docs|documentation|readme))|\b(?:flaky|failing) tests?\b|\btypo in\b"
)
Terms = dict[int, float]


class Request:
    def __init__(self, text: str) -> None:
        if len(text) > LONGEST:
            text = f"{text[: LONGEST // 2]}\n{text[-LONGEST // 2 :]}"
        self.text = _without_boilerplate(text.encode(errors="replace").decode().lstrip("\ufeff").strip()).strip()
        self.vocabulary = Vocabulary()
        self._encoded = encoded = _without_links(self.text).encode().strip()
        self._title = encoded.partition(b"\n")[0]
        self.short = len(encoded) <= _SHORT
        self.wanted = self._kinds_wanted()
        subject = self._weighed(re.sub(_ERRAND, b"", self._title)) if self.wanted else {}
        self.title = self.whole = self.prose = subject or self._weighed(self._title)
        if self._title != encoded:
            self.whole, self.prose = self._weighed(encoded), self._weighed(self._title + _prose(encoded))
        #: People say what they mean first, and paste details after.
        self.early = {term: weight / (1 + place / 15) for place, (term, weight) in enumerate(self.whole.items())}

    def _weighed(self, text: bytes) -> Terms:
        """Earlier terms first. A repeated term counts for more, but ever less."""
        parts = (part for word in words(text) if word.lower() not in _COMMON for part in self.vocabulary.parts(word))
        counts = Counter(self.vocabulary.term(part) for part in parts if part not in _COMMON)
        return {term: 1 + log(count) for term, count in list(counts.items())[:_MOST_TERMS]}

    def key_words(self) -> list[tuple[int, ...]]:
        """The terms of each word that says something."""
        idle = _COMMON.union(_SMALL_TALK.split())
        distinct = dict.fromkeys(word for word in words(self._encoded) if word.lower() not in idle)
        return [terms for word in list(distinct)[:_MOST_TERMS] if (terms := self.vocabulary[word])]

    def joined(self, text: bytes = b"") -> Terms:
        """Neighbouring words as one, since "bulk update" may mean `bulk_update`."""
        plain = [word.lower() for word in words(text or self._encoded)[:_MOST_TERMS] if word.isalpha()]
        plain = [word for word in plain if word not in (b"a", b"an", b"the")]
        return {self.vocabulary.term(first + second): 1.0 for first, second in pairwise(plain)}

    def compounds(self) -> set[int]:
        """Of the first line."""
        written = (self.vocabulary[word] for word in words(self._title)[:_MOST_TERMS])
        return {terms[-1] for terms in written if len(terms) > 2} | set(self.joined(self._title))

    def runs(self) -> set[int]:
        return set(runs(self._encoded))

    def _kinds_wanted(self) -> set[Kind]:
        """The kinds of file, other than source, that it is about."""
        said = {word.lower().partition(b"_")[0] for word in words(self._title)}
        kinds = {kind for kind, signs in _WORDS_FOR.items() if not said.isdisjoint(signs.split())}
        return kinds if not kinds or self.short or re.search(_ASKS_FOR, self._title) else set()

    def paths(self) -> list[str]:
        """Whatever looks like a file's name, in order."""
        if "." not in self.text:
            return []
        found = re.findall(r"(?<![\w./@+-])[\w./@+-]+\.[A-Za-z]\w{0,5}\b", self.text.replace("\\", "/"))
        return list(dict.fromkeys(found))[:100]

    def frames(self) -> list[str]:
        """The files of a traceback, innermost first."""
        if "\n" not in self.text:
            return []
        outermost_first = re.findall(r'(?m)File "([^"\n]+)", line|^(\S+\.py)(?::\d+:| in )', self.text)
        innermost_first = re.findall(r"(?m)^[ \t]{1,16}(?:at (?:[^(\n]*\()?)?([^\s():]+\.\w+):\d+", self.text)
        frames = ["".join(frame) for frame in reversed(outermost_first)] + innermost_first
        return [frame.replace("\\", "/") for frame in frames[:100]]


def _prose(text: bytes) -> bytes:
    """The sentences after the first line, without code and output."""
    lines = re.sub(rb"(?ms)^```.*?^```", b"", text).split(b"\n")[1:]
    code = (b" ", b"\t", b">>>", b"In [", b"Out[", b"from ", b"import ")
    return b"".join(b"\n" + line for line in lines if not line.startswith(code) and len(line.split()) > 5)


def _without_links(text: str) -> str:
    """Also without the paths in a traceback, most of which lead outside the project."""
    links = r'!\[[^\]\n]{0,200}\]|https?://[^\s)]+|File "[^"\n]{1,300}", line'
    return re.sub(links, " ", text) if "://" in text or "\n" in text else text


def _without_boilerplate(text: str) -> str:
    """Drops an issue template's comments and headings, and listings of versions."""
    if "\n" not in text:
        return text
    first, *rest = text.split("<!--")
    title, _, body = (first + "".join(part.split("-->", 1)[-1] for part in rest)).strip().partition("\n")
    noise = (
        r"[-*| \t]{0,8}[\w. ()-]{1,30}(?::|==|[ \t])[ \t]{0,40}(?:v?\d+\.\d+\S{0,40}|None)",
        r"(?:#{2,4} |\*\*|__)[A-Z][\w /,?()-]{0,40}:?(?:\*\*|__)?:?",
        r"[-* ]{0,4}(?:OS|Browser|Platform|Device|Operating [Ss]ystem)\b.{0,80}",
        r"A clear and concise description .*",
    )
    return title + "\n" + re.sub(rf"(?m)^(?:{'|'.join(noise)})[ \t\r]*$", "", body)
