"""Whether a request asks for what some work in flight is already doing, told from words alone."""

import math
import re
from collections import Counter
from collections.abc import Sequence

from Stemmer import Stemmer  # type: ignore[import-not-found]

from duscode_team.flight import Work

THRESHOLD = 0.55
BONUS = 0.1  # for a third shared word, and for a fourth
LONG = 25  # words; so long a text shares a few with anything
MOST_READ = 3000  # characters of a request
# Grammar, and the words that any change could be described with.
_EMPTY = """
a about after again all also an and any anything are as at be because been before being both but by can could did do
does doing don done each either else etc even every few for from get gets getting give go going got had has have having
he her here him his how i if in instead into is isn it its just let lets like ll m may me might more most much must my
need needs no not now of off on once one only or other our out over own per please rather re really s same see she
should so some something still such t than thanks that the their them then there these they this those through to too
under until up us use used uses using ve very via want wanted wants was way we were what when where whether which while
who why will with within without would yet you your able ability currently properly correctly right possible
add added adding adds allow allows build change changed changes chore create creates draft enable ensure feat feature
features finish first fix fixed fixes fixing bug bugfix hotfix implement implemented implementation improve initial
introduce issue make makes making new part put refactor review set start support supports try update updated updates wip
work working worktree agent claude codex cursor copilot dus session branch code file files function src lib app index
main init py js ts tsx jsx md go rs json test tests spec show shows write
"""


class Words:
    def __init__(self) -> None:
        self._stemmer, self._empty = Stemmer("english"), frozenset(_EMPTY.split())

    def of(self, text: str) -> list[str]:
        """The stems that say something, in order. camelCase and snake_case come apart."""
        text = re.sub(r"\b(?=[a-f]*\d)[0-9a-f]{4,}\b", " ", re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", text).lower())
        words = [word for word in re.findall(r"[^\W_]+", text) if word not in self._empty and not word.isdigit()]
        return self._stemmer.stemWords([word for word in words if len(word) > 1])  # type: ignore[no-any-return]


def best_matches(request: str, works: Sequence[Work]) -> list[tuple[float, Work]]:
    """Those above the threshold, best first."""
    words, request = Words(), request[:MOST_READ]
    sentences = [set(words.of(sentence)) for sentence in re.split(r"(?<=[.!?;])\s+|\n", request)[:12]]
    whole = set(words.of(request))
    asked = [terms for terms in (whole, *(s for s in sentences if len(s) > 1)) if terms]
    said = [[set(words.of(line)) for line in (*work.headlines, _topic(work.branch))] for work in works]
    counts = Counter(term for lines in said for term in set().union(*lines))

    def weight(terms: set[str]) -> float:
        """A word that much of the work shares, such as the product's name, says little."""
        return sum(1 / (1 + 0.25 * math.log(counts.get(term, 1))) for term in terms)

    found = []
    for work, lines in zip(works, said, strict=True):
        spoken = set().union(*lines)
        if work.headlines and not spoken & whole:
            continue
        named = [set(words.of(path.rpartition("/")[2])) for path in work.files[:50]]
        lines = [line for line in (lines if work.headlines else lines + named) if line]
        spoken, placed = set().union(*lines), set(words.of(" ".join(work.files[:50])))
        score = 0.0
        for terms in asked:
            of_request = (weight(terms & spoken) + weight(terms & placed - spoken) / 2) / weight(terms)
            for line in lines:
                if len(terms & line) > 1 or (line <= terms and (len(terms) < 3 or len(terms & spoken) > 1)):
                    shared = weight(terms & line)
                    beyond_chance = BONUS * min(max(shared - 2, 0), 2) if len(terms) < LONG else 0
                    score = max(score, math.sqrt(of_request * shared / weight(line)) + beyond_chance)
        found += [(score, work)] * (score >= THRESHOLD)
    return sorted(found, key=lambda match: -match[0])


def _topic(branch: str) -> str:
    """Without the owner or kind that it starts with."""
    return branch.rpartition("/")[2]
