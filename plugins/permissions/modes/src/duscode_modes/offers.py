"""The further ways to approve a call. Each is tried out first, so that it is offered only if it would work."""

import re
import shlex
from collections.abc import Callable
from functools import partial

from duscode.api import Allow, Call, Confirm, Effect, Offer, Reach, Read, Run, UsageError, Write
from duscode.programs import is_harmless_variable
from duscode_modes.judge import Judge, runs_behind
from duscode_modes.policy import Policies, Policy, save
from duscode_modes.rules import LOCAL

_LONGEST_RULE = 300
_ALLOW_LOCAL = "Allow local connections for tests in this project"
_WITH_SUBCOMMANDS = ("git", "gh", "npm", "pnpm", "yarn", "pip", "uv", "go", "docker", "kubectl", "systemctl")
#: Followed by a wildcard, these would allow anything at all.
_TOO_WIDE = re.compile(
    r"(.*/)?(python[\d.]*|node|deno|bun|ruby|perl|php|(ba|z|da)?sh|source|\.|rm|mv|chmod|chown|find|awk|npx|uvx|ssh|curl"
    r"|wget|git|docker|npm|pnpm|yarn|uv|\S+ (run|exec|x|dlx))"
)


async def offers(call: Call) -> list[Offer]:
    assert call.decision
    session, rulings = call.session, call.decision.rulings
    if any(isinstance(ruling.verdict, Confirm) and ruling.plugin != "modes" for ruling in rulings):
        return []
    policy = session.state(Policies).current(session)
    others = {id(r.effect) for r in rulings if r.plugin != "modes" and isinstance(r.verdict, Allow)}
    wanting = [r.effect for r in rulings if not isinstance(r.verdict, Allow) and id(r.effect) not in others]

    async def works(trial: Policy) -> bool:
        judge = Judge(trial)
        return all([isinstance(await judge(e, call), Allow) for e in call.effects if id(e) not in others])

    found: list[Offer] = []
    for label, candidates in _candidates(call, wanting):
        for rules in candidates:
            rules = list(dict.fromkeys(rules))
            try:
                usable = rules and all(_can_be_saved(rule, call) for rule in rules)
                usable = usable and await works(policy.allowing(*rules))
            except UsageError:
                continue
            if usable and ", ".join(rules) not in [offer.detail for offer in found]:
                hint = "" if found else " ".join(f"--allow {shlex.quote(rule)}" for rule in rules)
                found.append(Offer(label, ", ".join(rules), partial(save, session, "allow", rules), hint))
            if usable:
                break
    hosts = {_place_rule(effect, call) for effect in wanting if isinstance(effect, Reach)}
    if hosts == {LOCAL} and LOCAL not in [offer.detail for offer in found]:  # though the command itself will still ask
        found.append(Offer(_ALLOW_LOCAL, LOCAL, partial(save, session, "allow", [LOCAL]), ""))
    for mode in {"ask": ("workspace", "auto"), "workspace": ("auto",)}.get(policy.mode, ()):
        if await works(policy._replace(mode=mode)):  # type: ignore[arg-type]
            switch = partial(session.configure, mode=mode)
            return [*found, Offer(f"Approve, and switch to {mode}", "For this session", switch, f"--mode {mode}")]
    return found


def _candidates(call: Call, wanting: list[Effect]) -> list[tuple[str, list[list[str]]]]:
    """Each label with the sets of rules that might serve it, the best first."""
    places = [rule for effect in wanting if (rule := _place_rule(effect, call))]
    if not any(isinstance(effect, Run) for effect in call.effects):
        if places == [LOCAL]:
            return [(_ALLOW_LOCAL, [places])]
        kinds = {type(effect) for effect in wanting}
        what = {Write: "edits to this file", Read: "reading this", Reach: "this host"}.get(
            kinds.pop() if kinds else int
        )
        return [(f"Always allow {what}", [places])] if what and places else [("Always allow this tool", [[call.name]])]
    parts = {id(run): run for effect in wanting for run in _outermost(effect, call)}.values()
    redirections = [rule for effect in wanting if not effect.by and (rule := _place_rule(effect, call))]
    line = str(call.args.get("command", "")).strip()

    def each(rule: Callable[[Run], str]) -> list[str]:
        return [*map(rule, parts), *redirections]

    hosts = [rule for rule in places if rule.startswith("host(")]
    local = _ALLOW_LOCAL if LOCAL in hosts else "Always allow this host"
    return [
        (local, [hosts]),
        ("Always allow this command", [each(_exact), [f"bash({line})"] * ("*" not in line)]),
        ("Always allow it with any arguments", [each(_wide)]),
    ]


def _outermost(effect: Effect, call: Call) -> list[Run]:
    return [run for run in runs_behind(effect) if any(run is part for part in call.effects)][-1:]


def _exact(run: Run) -> str:
    return _rule(run, shlex.join(run.argv))


def _wide(run: Run) -> str:
    words = [run.argv[0]]
    if run.extent == "anything" or words[0] in _WITH_SUBCOMMANDS:
        for word in run.argv[1:3]:
            follows = len(words) == 1 or words[1] in ("run", "exec", "-m", "compose", "pip") or words[0] == "gh"
            if not follows or not re.fullmatch(r"-m|[a-z][\w:-]*", word):
                break
            words.append(word)
    prefix = shlex.join(words)
    return _exact(run) if _TOO_WIDE.fullmatch(prefix) or words[-1] == "-m" else _rule(run, f"{prefix} *")


def _rule(run: Run, command: str) -> str:
    variables = [f"{n}={shlex.quote(v)} " for n, v in run.variables.items() if not is_harmless_variable(n, v)]
    return f"bash({''.join(variables)}{command})"


def _place_rule(effect: Effect, call: Call) -> str:
    if isinstance(effect, Reach):
        return LOCAL if effect.local else f"host({effect.host})" if re.fullmatch(r"[\w.:-]+", effect.host) else ""
    if isinstance(effect, Read | Write):
        glob = re.sub(r"([*?\[\\])", r"\\\1", call.session.checkout.relative(effect.path))
        return f"{'read' if isinstance(effect, Read) else 'edit'}({glob}{'/**' * effect.path.is_dir()})"
    return ""


def _can_be_saved(rule: str, call: Call) -> bool:
    """Not with a part that is computed anew each time, nor with what a variable or a secret held."""
    typed = str(call.args)
    values = [value for name, value in call.session.env.items() if len(value) >= 8 and not value.startswith("/")]
    leaks = call.session.redactor(rule) != rule or any(value in rule and value not in typed for value in values)
    return len(rule) <= _LONGEST_RULE and "…" not in rule and not leaks
