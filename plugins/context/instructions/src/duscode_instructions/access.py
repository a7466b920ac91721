"""Whether an import or a link may bring a file before the model."""

from pathlib import Path

from duscode.api import Asked, Call, Option, Read, Session, decide
from duscode.contracts import Guards
from duscode.storage import editing_json
from duscode_instructions.finding import Source
from duscode_instructions.settings import InstructionSettings

_PROSE = (".md", ".mdc", ".txt", ".rst")


class Answers(dict[Path, bool]):
    """What the user said in this session of files outside the project."""


async def objection(session: Session, source: Source, real: Path, own: bool) -> str:
    """Empty when it may. What the user's `own` file imports can lie anywhere, but is no secret either."""
    if not real.is_file():
        return ""
    guards = session.service(Guards)
    if ".git" in real.parts or (guards.is_secret(real) if guards else real.suffix not in _PROSE):
        return "it may hold secrets"
    call = Call(session, "instructions", "read_file", {"path": str(real)}, "plugin", effects=(Read(real),))
    if (decision := await decide(call)).verdict == "deny":
        return f"reading it is denied: {decision.reason}"
    if own or real.is_relative_to(session.checkout.root) or await _allowed(session, source, real):
        return ""
    return f"{real} is outside the project; run `dus instructions` on a terminal to allow it"


async def _allowed(session: Session, source: Source, real: Path) -> bool:
    answers, saved = session.state(Answers), session.settings(InstructionSettings).instructions
    if str(real) in (*saved.allow, *saved.deny):
        return str(real) not in saved.deny
    if real not in answers:
        how = source.why if source.importer else f"linked from {source.name}"
        labels = {"once": "Use it in this session", "allow": "Always use it", "no": "Not now", "deny": "Never"}
        options = [Option(id=id, label=label) for id, label in labels.items()]
        title = f"Send {real} to the model? It is outside the project, and {how}."
        if not (answer := await session.ask(Asked(title=title, options=options))):
            return False
        answers[real] = answer.option in ("once", "allow")
        if answer.option in ("allow", "deny"):
            with editing_json(session.settings.user_file) as data:
                data.setdefault("instructions", {}).setdefault(answer.option, []).append(str(real))
    return answers[real]
