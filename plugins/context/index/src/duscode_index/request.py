"""What a request says, as terms to search for."""

import re
from itertools import islice, pairwise

from duscode_index.store import Kind
from duscode_index.terms import COMMON, Vocabulary, runs, words

LONGEST = 20_000  # characters; half from each end, since a traceback ends with what matters
_MOST_TERMS = 200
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
#: What multiplies the weight of a term. Fitted with the weights in `ranking`.
_IN_TITLE, _CALLED, _DOTTED, _QUOTED = 1.8, 1.45, 1.3, 1.35
Terms = dict[int, float]


class Request:
    def __init__(self, text: str) -> None:
        if len(text) > LONGEST:
            text = f"{text[: LONGEST // 2]}\n{text[-LONGEST // 2 :]}"
        self.text = _without_boilerplate(text.encode(errors="replace").decode().lstrip("\ufeff").strip()).strip()
        self.vocabulary = Vocabulary()
        spelt_out = _without_links(self.text).replace("C++", "cpp").replace("C#", "csharp")  # as in names of files
        self._encoded = encoded = spelt_out.encode().strip()
        self.title = encoded.partition(b"\n")[0]
        self.short = len(encoded) <= _SHORT
        self.wanted = self._kinds_wanted()
        subject = self.wanted and self._weighed(re.sub(_ERRAND, b"", self.title) + encoded[len(self.title) :])
        self.terms = subject or self._weighed(encoded)
        self.in_title = {*self.vocabulary.of(self.title), *self._joined(self.title)}
        self.in_title.update(map(self.vocabulary.whole, words(self.title)))
        for term in self.in_title.intersection(self.terms):
            self.terms[term] *= _IN_TITLE

    def _weighed(self, text: bytes) -> Terms:
        """People say what they mean first and paste details after, and they write the names that matter as code."""
        vocabulary, counts = self.vocabulary, dict[int, int]()
        called = {words(piece[-60:])[-1] for piece in text.split(b"(")[:-1] if piece[-1:].isalnum()}
        dotted = {words(piece[:60])[0] for piece in text.split(b".")[1:] if piece[:1].isalpha()}
        spans = [span for line in text.split(b"\n") for span in line.replace(b"``", b"`").split(b"`")[1:-1:2]]
        quoted = {word for span in spans if len(span) <= 60 for word in words(span)}
        for word in words(text):
            if word in called or word in quoted:
                parts = vocabulary.parts(word) or [word] * word.isupper()  # such as `Q`
            else:
                parts = [] if word.lower() in COMMON else vocabulary.parts(word)
            for part in parts:
                if part not in COMMON or len(parts) == 1:
                    term = vocabulary.term(part)
                    counts[term] = counts.get(term, 0) + 1
        terms = {term: n**0.2 / (1 + place / 15) ** 0.55 for place, (term, n) in enumerate(counts.items())}
        terms = dict(islice(terms.items(), _MOST_TERMS))
        for marked, factor in (
            (set(map(vocabulary.whole, called)), _CALLED),
            (set(map(vocabulary.whole, dotted)), _DOTTED),
            ({*vocabulary.of(b" ".join(quoted)), *map(vocabulary.whole, quoted)}, _QUOTED),
        ):
            for term in marked.intersection(terms):
                terms[term] *= factor
        return dict.fromkeys(self._joined(text), 0.55) | terms if terms else {}

    def _joined(self, text: bytes) -> list[int]:
        """Neighbouring words as one, since "bulk update" may mean `bulk_update`."""
        plain = [word.lower() for word in words(text)[:_MOST_TERMS] if word.isalpha()]
        plain = [word for word in plain if word not in (b"a", b"an", b"the")]
        return [self.vocabulary.term(first + second) for first, second in pairwise(plain)]

    def key_words(self) -> list[tuple[int, ...]]:
        """The terms of each word that says something."""
        idle = COMMON.union(_SMALL_TALK.split())
        distinct = dict.fromkeys(word for word in words(self._encoded) if word.lower() not in idle)
        return [terms for word in list(distinct)[:_MOST_TERMS] if (terms := self.vocabulary[word])]

    def pairs(self) -> list[tuple[int, int]]:
        return list(pairwise(self.vocabulary.telling(self._encoded)))

    def runs(self) -> set[int]:
        return set(runs(self._encoded))

    def _kinds_wanted(self) -> set[Kind]:
        """The kinds of file, other than source, that it is about."""
        said = {word.lower().partition(b"_")[0] for word in words(self.title)}
        kinds = {kind for kind, signs in _WORDS_FOR.items() if not said.isdisjoint(signs.split())}
        return kinds if not kinds or self.short or re.search(_ASKS_FOR, self.title) else set()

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
