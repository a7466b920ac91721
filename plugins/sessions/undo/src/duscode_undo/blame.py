"""Whether what changed while a command ran is the command's doing. The system does not say who wrote a file."""

import re
import stat
from collections.abc import Iterable, Iterator

from duscode.api import Act, Call, Run, Unknown, Write
from duscode.effects import only_reads
from duscode_undo.records import Step
from duscode_undo.store import mode_of

# People go on typing while tests run, and tests seldom change a file that git follows.
_CHECKER = (
    r"(?:\S*/)?(?:(?:uv|poetry|pipenv|pdm) run |npx |python[\d.]* -m )*"
    r"(?:pytest|unittest|tox|nox|jest|vitest|mocha|rspec|phpunit|mypy|pyright|(?:npm|pnpm|yarn|bun|go|cargo|make|mvn|"
    r"gradlew?|dotnet|swift)(?: run)? (?:test|check|vet))(?: |$)"
)
_UPDATES = r" -u\b|--?(?:\w+-)*(?:update|fix|write|accept|bless|regen)"


def is_open_ended(call: Call) -> bool:
    """Whether it can change files that it does not name, or change them after it has returned."""
    rest = [e for e in call.effects if not (isinstance(e, Write) and e.exact and not e.tree and not e.path.is_dir())]
    return bool(call.args.get("background")) or not only_reads(rest)


def judged(steps: Iterable[Step], call: Call) -> Iterator[Step]:
    """A command is trusted with what it names. One that could do anything has the session's folder too."""
    root = call.session.checkout.root
    writes = [effect for effect in call.effects if isinstance(effect, Write)]
    runs = [effect for effect in call.effects if isinstance(effect, Run) and effect.extent == "anything"]
    hidden = any(isinstance(effect, Act | Unknown) for effect in call.effects)
    checks = call.origin == "check" or (bool(runs) and not hidden and all(map(_only_checks, runs)))
    understood = bool(writes) and not runs and not hidden
    places = [str(write.path) if write.exact else re.split(r"[*?\[{…]", str(write.path))[0] for write in writes]
    folders = [f"{folder}/" for folder in (call.session.folder, *(run.folder for run in runs))]
    doubt = "it lies outside the task's folder"
    doubt = "it changed while checks ran" if checks else "the command did not name it" if understood else doubt
    for step in steps:
        place = f"{root}/{step.path}"
        # Effects name what a link points to, so they cannot speak for the link itself.
        link = any(stat.S_ISLNK(mode_of(version)) for version in (step.before, step.after))
        vague = link or "__pycache__" in step.path or not (understood or checks)
        own = place.startswith((*places, *folders * vague)) or any(p.startswith(f"{place}/") for p in places)
        yield step if own else step._replace(doubt=doubt)


def _only_checks(run: Run) -> bool:
    line = " ".join(run.argv)
    return bool(re.match(_CHECKER, line)) and not re.search(_UPDATES, line)
