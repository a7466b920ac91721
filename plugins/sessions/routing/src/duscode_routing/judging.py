"""How hard a request looks, from its words and from the index. No model is asked."""

import re

import anyio

from duscode.api import Session, User
from duscode.contracts import Index
from duscode.providers import Tier

_READ = 4000  # characters
_INDEX_SECONDS = 0.15
_MANY_DEPENDENTS = 15
_HARD = {
    "design or restructuring": r"architect|re-?design|rewrite|re-?implement|overhaul|\bdesign (a|an|the)\b|from scratch"
    r"|\bport (the|this|it|our) .{0,80}(from|to (?!\d))|migrate .{0,80}(from|to)\b"
    r"|\bsplit .{0,80} into (\w+ )?(packages|services)",
    "concurrency": r"race condition|data race|deadlock|concurren|thread.?safe|\blivelock",
    "security": r"security|vulnerab|\bexploit|injection|\bxss\b|\bcsrf\b|cryptograph",
    "an elusive fault": r"memory leak|intermittent|\bflaky\b|segfault|corrupt|root cause|only (fails|happens)",
    "the whole project": r"(across|throughout) the (whole |entire )?(code ?base|project|repo)",
}
_ASKS_FOR_CARE = r"think (hard|deeply|carefully)|ultrathink"
_CHANGE = (
    r"\b(fix|add|implement|change|update|remove|delete|rename|refactor|write|create|make|build|move|replace|convert"
    r"|support|upgrade|optimi[sz]e|improve|debug|handle|migrate|rewrite|solve|resolve|review|audit)\b"
)
_QUESTION = (
    r"(please |can you |could you )?(what|where|which|who|when|how (many|much)|is|are|does|do we|list|show|find)\b"
)
_NEEDS_THOUGHT = r"\b(why|wrong|bugs?|fail\w*|broken|crash\w*|errors?|best|should|cause\w*|slow)\b"
_SMALL_EDIT = r"\b(typos?|spelling|misspel\w+|docstring|(a|the) comment|bump the version|whitespace|copyright year)\b"
_FOLLOW_UP = r"(yes|yeah|yep|ok(ay)?|sure|no|go (on|ahead)|continue|proceed|carry on|do (it|that)|try again|retry)\b"


async def judge(session: Session, message: User, earlier: Tier | None) -> tuple[Tier, str]:
    """The tier, and the reason as words that follow "as". In doubt it is the standard one."""
    text = " ".join(message.text[:_READ].lower().split())
    words, changes = len(text.split()), bool(re.search(_CHANGE, text))
    if earlier and words <= 12 and re.match(_FOLLOW_UP, text):
        return earlier, "this goes on from the last task"
    if re.search(_ASKS_FOR_CARE, text):
        return "strong", "you asked for careful thought"
    plain = words <= 30 and not message.attachments and not message.images
    if plain and re.match(_QUESTION, text) and not changes and not re.search(_NEEDS_THOUGHT, text):
        return "fast", "this is a short question"
    if plain and re.search(_SMALL_EDIT, text) and not re.search(r"\b(and|then|also)\b", text):
        return "fast", "this is a small edit"
    prose = re.sub(r"\S*[/_]\S*|\S+\.\w{1,4}\b|`[^`]*`", "", text)  # a file's name says nothing of the work
    if topic := next((topic for topic, pattern in _HARD.items() if re.search(pattern, prose)), None):
        return "strong", f"this is about {topic}"
    if len(re.findall(r"(?m)^[ \t]*(\d+[.)]|[-*]) ", message.text[:_READ])) >= 6 and changes:
        return "strong", "this has many parts"
    if changes and (reach := await _wide_reach(session, message.text[:_READ], text)):
        return "strong", reach
    return "standard", "this is an ordinary change" if changes else "nothing marks this as easy or hard"


async def _wide_reach(session: Session, request: str, text: str) -> str:
    """Reshaping a file is risky in proportion to what stands on it."""
    reshapes = re.search(r"\b(refactor|rename|move|remove|replace|split|merge|signature|interface|api)\b", text)
    if reshapes and (index := session.service(Index)):
        with anyio.move_on_after(_INDEX_SECONDS):
            for path in await index.rank(request, 1):
                if (count := len(await index.dependents(path))) >= _MANY_DEPENDENTS:
                    return f"{count} files depend on {path}"
    return ""
