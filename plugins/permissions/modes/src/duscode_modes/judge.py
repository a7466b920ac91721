"""What the mode and the user's rules say of one effect."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from duscode.api import Act, Allow, Call, Confirm, Deny, Effect, Reach, Read, Run, Unknown, Verdict, Write
from duscode.contracts import Guards, Sandbox
from duscode.effects import Contain, only_reads
from duscode.programs import Deed
from duscode_modes.policy import Policies, Policy
from duscode_modes.rules import Pattern

_INSIDE = (Deed.DISCARD, Deed.CLEAN, Deed.CLEAN_IGNORED)  # the guards ask when these go beyond undo


class Judge:
    """A permission rule. It is made for one decision, so it may remember what it has worked out about the call."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._call: Call | None = None
        self._sandboxed = self._ruled = False

    async def __call__(self, effect: Effect, call: Call) -> Verdict | None:
        if call.origin == "user":
            return Allow("you ran it yourself")
        if call is not self._call:
            await self._take_up(call)
        for saved in self._policy.rules:
            if saved.kind == "deny" and _forbids(saved.pattern, effect, call):
                return Deny(f"your rule {saved.pattern.text} denies it")
        verdict = self._verdict(effect, call)
        if isinstance(verdict, Deny):
            return verdict
        for saved in self._policy.rules:
            if saved.kind == "ask" and _forbids(saved.pattern, effect, call):
                return Confirm(f"your rule {saved.pattern.text} asks for it")
        if verdict and not isinstance(effect, Read) and not call.session.service(Guards):
            return Confirm("the guards plugin is missing, so no change and no command runs unasked")
        return verdict

    async def _take_up(self, call: Call) -> None:
        self._call = call
        self._policy = policy = call.session.state(Policies).trials.get(call, self._policy)
        runs = _is_command(call)
        needed = policy.mode in ("plan", "workspace") or (policy.mode == "ask" and call.origin == "check")
        sandbox = call.session.service(Sandbox) if runs and needed else None
        self._sandboxed = bool(sandbox and not await sandbox.problem())
        self._ruled = False
        if runs and policy.mode == "workspace" and policy.rules:
            # What only a rule allows, such as an install, runs as it did when the user approved it: unwrapped.
            beyond = [e for e in call.effects if not self._by_workspace(e, call) and not self._by_place(e, call)]
            acting = [e for e in call.effects if _needs_containing(e)]
            self._ruled = bool(beyond) and all(self._by_rule(effect, call) for effect in beyond + acting)

    def _verdict(self, effect: Effect, call: Call) -> Verdict | None:
        mode = self._policy.mode
        if isinstance(effect, Reach) and effect.confined:
            allowed = self._by_place(effect, call)
            where = "a server on this computer" if effect.local else f"{effect.host}, which is not on its allowlist"
            return allowed or Confirm(f"a command in the sandbox is connecting to {where}")
        if mode == "auto":
            return Allow("auto mode")
        if call.origin == "check" and self._sandboxed and mode != "plan":
            return Contain("checks run unasked in the sandbox")
        if isinstance(effect, Read) and self._is_inside(effect.path, call, reading=True):
            return Allow("reading in the project is free")
        if mode == "plan":
            if isinstance(effect, Run) and effect.inspects and self._sandboxed:
                return Contain("it only looks, and cannot write in the sandbox")
            if not only_reads([effect]):
                return None if call.origin == "check" else Deny(_why_not_in_plan(effect))
            if isinstance(effect, Run) or (isinstance(effect, Unknown) and self._sandboxed):
                return (Contain if self._sandboxed else Allow)("it only reads")
        if mode == "workspace":
            if self._ruled:
                return self._by_rule(effect, call) or Allow("workspace mode")
            if verdict := self._by_workspace(effect, call):
                return verdict
            if self._sandboxed:  # a rule for one part must not take the others out of the sandbox
                return self._by_place(effect, call)
        return self._by_rule(effect, call)

    def _by_workspace(self, effect: Effect, call: Call) -> Verdict | None:
        match effect:
            case Read(path) | Write(path):
                allowed = self._is_inside(path, call, isinstance(effect, Read))
            case Run() | Unknown(hides="read" | "write") if self._sandboxed:
                return Contain("workspace mode, in the sandbox")
            case Run():
                # Git's changes run hooks and filters, which may be files of the project.
                allowed = effect.extent == "reads" or (effect.extent == "known" and not _is_git(effect))
            case Reach(port=int(port)) if effect.local and self._sandboxed:
                sandbox = call.session.service(Sandbox)
                allowed = bool(sandbox and sandbox.serves(port))
            case _:
                allowed = isinstance(effect, Act) and effect.name in _INSIDE
        return Allow("workspace mode") if allowed else None

    def _is_inside(self, path: Path, call: Call, reading: bool) -> bool:
        session = call.session
        readable = (session.project.root, session.output_folder) if reading else ()
        text = f"{path}/"
        return any(text.startswith(f"{f}/") for f in (session.checkout.root, *self._policy.folders, *readable))

    def _allowing(self) -> Iterator[Pattern]:
        return (saved.pattern for saved in self._policy.rules if saved.kind == "allow")

    def _by_place(self, effect: Effect, call: Call) -> Allow | None:
        """By a rule that names the file or the host, where the sandbox can honour it."""
        if isinstance(effect, Write) and self._sandboxed:
            return None
        return next((Allow(f"your rule {p.text}") for p in self._allowing() if _names(p, effect, call)), None)

    def _by_rule(self, effect: Effect, call: Call) -> Allow | None:
        for pattern in self._allowing():
            if _names(pattern, effect, call) or _is_whole_call(pattern, call) or self._covers(pattern, effect, call):
                return Allow(f"your rule {pattern.text}")
        if isinstance(effect, Act) and effect.name == Deed.UNSANDBOXED:  # as far as rules go, it always is
            runs = [e for e in call.effects if isinstance(e, Run)]
            return self._by_rule(runs[0], call) if all(self._by_rule(run, call) for run in runs) else None
        return None

    def _covers(self, pattern: Pattern, effect: Effect, call: Call) -> bool:
        """A rule for a command allows what its arguments do. With a wildcard, it does so only inside the project."""
        if pattern.kind != "bash":
            return False
        if isinstance(effect, Read | Write) and not pattern.is_exact:
            if not self._is_inside(effect.path, call, isinstance(effect, Read)):
                return False
            if pattern.inner == "*" and _is_command(call):
                return True
        return any(map(pattern.matches_run, runs_behind(effect)))


def runs_behind(effect: Effect) -> Iterator[Run]:
    """The part of a command that an effect comes from, and then the wrappers around it."""
    run = effect if isinstance(effect, Run) else effect.by
    while run:
        yield run
        run = run.by


def _is_git(run: Run) -> bool:
    return Path(run.argv[0]).name == "git"


def _needs_containing(effect: Effect) -> bool:
    """A computed path may name any file, and a repository that a confined command made can have git run anything."""
    return isinstance(effect, Unknown) or (isinstance(effect, Run) and (effect.extent != "reads" or _is_git(effect)))


def _is_whole_call(pattern: Pattern, call: Call) -> bool:
    if pattern.kind == "tool":
        return fnmatchcase(call.name, pattern.inner)
    line = str(call.args.get("command", "")).strip()
    return pattern.kind == "bash" and pattern.is_exact and pattern.inner == line and _is_command(call)


def _is_command(call: Call) -> bool:
    return any(isinstance(effect, Run) for effect in call.effects)


def _names(pattern: Pattern, effect: Effect, call: Call) -> bool:
    match effect, pattern.kind:
        case (Read(path), "read" | "edit") | (Write(path), "edit"):
            return pattern.matches_path(path, call.session.checkout.root, call.session.engine.places.user)
        case Reach() as reach, "host":
            return pattern.matches_host(reach)
    return False


def _forbids(pattern: Pattern, effect: Effect, call: Call) -> bool:
    root, home = call.session.checkout.root, call.session.engine.places.user
    match effect, pattern.kind:
        case Run(), "bash" if any(pattern.matches_run(run, loosely=True) for run in runs_behind(effect)):
            return True
        case Write(path) as write, "read" | "edit":  # what may not be read may not be changed
            return pattern.matches_path(path, root, home) or (write.tree and pattern.lies_below(path, root, home))
        case Read(), "edit":
            return False
    return _names(pattern, effect, call) or _is_whole_call(pattern, call)


def _why_not_in_plan(effect: Effect) -> str:
    if isinstance(effect, Run) and effect.extent == "anything":
        return f"plan mode runs only commands that are known just to read, and {effect.argv[0]} is not one"
    return "plan mode changes nothing"
