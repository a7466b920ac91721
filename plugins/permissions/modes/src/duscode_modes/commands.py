"""`/mode` and `dus permissions`."""

import json
import shlex
from typing import Annotated, Any, get_args

from pydantic import Field, ValidationError

from duscode.api import (
    Action,
    Args,
    Call,
    Card,
    Command,
    Decision,
    DusError,
    Effect,
    Output,
    Session,
    Table,
    Takes,
    Text,
    UsageError,
    decide,
    suggest,
)
from duscode.effects import Act, Reach, Read, Run, Unknown, Write
from duscode.errors import describe
from duscode_modes.policy import Kind, Policies, Policy, forget, save
from duscode_modes.rules import LOCAL, Pattern
from duscode_modes.settings import MEANINGS, Mode, ModeSettings


class ModeArgs(Args):
    mode: Annotated[Mode | None, Takes.WORD] = Field(None, description="plan, ask, workspace or auto")


class RuleArgs(Args):
    rule: Annotated[str, Takes.TEXT] = Field(description="Such as 'bash(npm test)' or 'edit(docs/**)'")


class AddArgs(RuleArgs):
    ask: bool = Field(False, description="Always ask for what it matches")
    deny: bool = Field(False, description="Never run what it matches")
    everywhere: bool = Field(False, description="For all projects, not only this one")


class CheckArgs(Args):
    calls: Annotated[str, Takes.STDIN] = Field("", description='Lines of {"tool", "args", "mode", "rules"}')


class ExplainArgs(Args):
    command: Annotated[str, Takes.TEXT] = Field(description="A shell command, in quotes. It is not run")
    mode: Mode | None = Field(None, description="The mode to judge it in")


class Case(Args, extra="ignore"):
    tool: str
    args: dict[str, Any] = Field(default_factory=dict)
    mode: Mode | None = None
    rules: list[str] | None = None


async def _mode(session: Session, args: ModeArgs) -> Output:
    if args.mode:
        session.configure(mode=args.mode)
        return Output(view=Text(text=f"{args.mode}: {MEANINGS[args.mode]}."), data={"mode": args.mode})
    current = session.settings(ModeSettings).mode
    actions = [Action(label=mode, command=f"mode {mode}", detail=MEANINGS[mode]) for mode in get_args(Mode)]
    body = Text(text=f"{MEANINGS[current]}. Start in another with --mode, or save one with `dus config set mode`.")
    return Output(view=Card(title=f"The mode is {current}", body=[body], actions=actions), data={"mode": current})


async def _list(session: Session, args: Args) -> Output:
    rules = session.state(Policies).current(session).rules
    data = [{"rule": saved.pattern.text, "kind": saved.kind, "source": saved.source} for saved in rules]
    if not rules:
        return Output(view=Text(text="There are no rules. Add one: dus permissions add 'bash(npm test)'"), data=data)
    named = {LOCAL: f"Local connections for tests, {LOCAL}"}
    rows = [[saved.kind, named.get(saved.pattern.text, saved.pattern.text), saved.source] for saved in rules]
    return Output(view=Table(columns=["Kind", "Rule", "From"], rows=rows), data=data)


def _typed(rule: str) -> Pattern:
    """After a slash, no shell has taken the quotes off."""
    quoted = len(rule := rule.strip()) > 2 and rule[0] == rule[-1] and rule[0] in "'\""
    return Pattern(LOCAL if rule.lower() == "local connections for tests" else rule[1:-1] if quoted else rule)


async def _add(session: Session, args: AddArgs) -> Output:
    if args.ask and args.deny:
        raise UsageError("Give --ask or --deny, not both.")
    kind: Kind = "deny" if args.deny else "ask" if args.ask else "allow"
    pattern = _typed(args.rule)
    session.state(Policies).current(session)  # reports a broken file
    save(session, kind, [pattern.text], args.everywhere)
    text = f"Saved for {'every project' if args.everywhere else 'this project'}: {kind} {pattern.text}"
    if pattern.kind == "tool" and "*" not in pattern.inner and pattern.inner not in session.tools.all():
        text += f"\nNo tool has this name now. For a command, write bash({pattern.inner} *)."
    return Output(view=Text(text=text), data={"rule": pattern.text, "kind": kind})


async def _remove(session: Session, args: RuleArgs) -> Output:
    text, rules = _typed(args.rule).text, session.state(Policies).current(session).rules
    saved = [rule.pattern.text for rule in rules if rule.source in ("project", "everywhere")]
    if text not in saved:
        elsewhere = " It comes from the settings or a flag." * any(rule.pattern.text == text for rule in rules)
        raise UsageError(f"No saved rule is {text}.{elsewhere or suggest(text, saved)} See `dus permissions list`.")
    forget(session, text)
    return Output(view=Text(text=f"Removed {text}"), data={"rule": text})


async def judge_case(session: Session, case: Case) -> Decision:
    """Decides as the gate would, and runs nothing."""
    policies = session.state(Policies)
    policy: Policy = policies.current(session).allowing(*case.rules or ())
    call = Call(session, "trial", case.tool, case.args)
    policies.trials[call] = policy._replace(mode=case.mode or policy.mode)
    try:
        tool = await session.tools.find(case.tool)
        texts = {name: "" for name, f in tool.args.model_fields.items() if f.is_required() and f.annotation is str}
        if missing := {"command", "path", "url"} & texts.keys() - case.args.keys():
            raise UsageError(f"{case.tool} needs `{missing.pop()}`.")
        call.effects = tuple(tool.effects(tool.args.model_validate(texts | case.args), call))
        return await decide(call)
    except ValidationError as error:
        return Decision("deny", f"wrong arguments: {describe(error)}")
    except DusError as error:
        return Decision("deny", str(error))
    finally:
        del policies.trials[call]


async def _check(session: Session, args: CheckArgs) -> Output:
    answers = []
    for number, line in enumerate(args.calls.removeprefix("\ufeff").split("\n"), 1):
        if line.strip():
            try:
                decision = await judge_case(session, Case.model_validate(json.loads(line)))
            except (ValueError, RecursionError, UsageError) as error:
                problem = describe(error) if isinstance(error, ValidationError) else error
                raise UsageError(f"Line {number}: {problem}") from error
            answers.append({"verdict": decision.verdict, "reason": decision.reason or "it has no effects"})
    table = Table(columns=["Verdict", "Reason"], rows=[[*answer.values()] for answer in answers])
    return Output(view=table, data=answers, lines=True)


async def _explain(session: Session, args: ExplainArgs) -> Output:
    decision = await judge_case(session, Case(tool="bash", args={"command": args.command}, mode=args.mode))
    words = {"Allow": "allow", "Contain": "allow", "Confirm": "ask", "Deny": "deny", "NoneType": "ask"}
    rows = [
        [words[type(verdict).__name__], _spelt(effect, session), verdict.reason if verdict else "nothing allows it"]
        for effect, verdict, _ in decision.rulings
    ]
    table = Table(columns=["Verdict", "Effect", "Why"], rows=rows)
    data = {"verdict": decision.verdict, "reason": decision.reason, "effects": rows}
    return Output(view=Card(title=f"{decision.verdict}: {decision.reason}", body=[table] * bool(rows)), data=data)


def _spelt(effect: Effect, session: Session) -> str:
    match effect:
        case Read(path):
            return f"read {session.checkout.relative(path)}"
        case Write(path):
            return f"{'delete' if effect.deletes else 'write'} {session.checkout.relative(path)}"
        case Run(argv):
            return f"run {shlex.join(argv)[:80]}"
        case Reach(text) | Act(text) | Unknown(text):
            return f"reach {text}" if isinstance(effect, Reach) else str(text)


COMMANDS = [
    Command("mode", "Show or change how much runs without asking", _mode, ModeArgs),
    Command("permissions", "List the rules", _list),
    Command("permissions list", "List the rules", _list),
    Command("permissions add", "Save a rule", _add, AddArgs),
    Command("permissions remove", "Remove a saved rule", _remove, RuleArgs),
    Command("permissions check", "Judge calls from standard input, without running them", _check, CheckArgs),
    Command("permissions explain", "Show how a command is understood, without running it", _explain, ExplainArgs),
]
