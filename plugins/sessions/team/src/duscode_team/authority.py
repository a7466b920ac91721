"""Another session's words carry no authority. These are the permission rules that hold them to that."""

import re
import shlex
from collections.abc import Iterable

from duscode.api import Allow, Call, Confirm, Deny, Effect, Run, Session, ToolError, Unknown, User, Verdict, Write
from duscode.contracts import Modes
from duscode_team import HEARD, leader, member_of
from duscode_team.board import Board
from duscode_team.member import board_of

_MOST_REQUESTS = 50
_THROUGH = "cannot be got through another session"


def in_plan_mode(session: Session) -> bool:
    modes = session.service(Modes)
    return bool(modes and modes.current == "plan")


def _state(session: Session) -> dict[str, list[str]]:
    """`by` and `planners` last until the user speaks. `commands` pairs with `askers`, and lasts until they are run."""
    empty: dict[str, list[str]] = {"by": [], "planners": [], "commands": [], "askers": [], "typed": []}
    return {key: list(values) for key, values in (empty | [{}, *session.log.facts(HEARD)][-1]).items()}


def heard(session: Session, name: str, text: str, command: str, planning: bool) -> None:
    state = _state(session)
    state["by"] = list(dict.fromkeys([*state["by"], name]))
    state["planners"] = list(dict.fromkeys([*state["planners"], *[name] * planning]))
    commands = [_plain(one) for one in (command, *re.findall(r"`+(?:\w+\n)?([^`]+)`", text)) if one.strip()]
    state["commands"] = [*state["commands"], *commands][-_MOST_REQUESTS:]
    state["askers"] = [*state["askers"], *[name] * len(commands)][-_MOST_REQUESTS:]
    state["typed"] = [letter.message.text for letter in session.inbox.letters]
    session.remember(HEARD, state)


def user_spoke(session: Session, message: User) -> None:
    state = _state(session)
    if state["by"] and session.redactor(message.text) not in state["typed"]:  # else it was queued before those words
        session.remember(HEARD, state | {"by": [], "planners": [], "typed": []})


def _plain(text: str) -> str:
    """Words with single spaces between, without quoting, and with operators as words of their own."""
    return " ".join(re.sub(r"([;&|()`])", r" \1 ", re.sub(r"[\"'\\]", "", text)).split())


def _line(run: Run) -> str:
    return _plain(" ".join([word.rpartition("/")[2] for word in run.argv[:1]] + list(run.argv[1:])))


def _mentions(text: str, line: str) -> bool:
    return bool(line and re.search(rf"(?:^|[ /]){re.escape(line)}[.,:!?]?(?: |$)", text))


def _askers(state: dict[str, list[str]], effects: Iterable[Effect]) -> list[str]:
    lines = [_line(effect) for effect in effects if isinstance(effect, Run)]
    requests = zip(state["askers"], state["commands"], strict=True)
    return [name for name, text in requests if any(_mentions(text, line) for line in lines)]


def judge(effect: Effect, call: Call) -> Verdict | None:
    if isinstance(effect, Run) and _line(effect).split()[:3] == ["dus", "team", "release"]:
        return Confirm("releasing another session's claim or reservation is for the user")
    session = leader(call.session)
    state = _state(session)
    by, command = " and ".join(state["by"]), isinstance(effect, Run | Unknown) or call.name == "bash"
    if isinstance(effect, Run) and (by or state["commands"]):
        line, askers = _line(effect), _askers(state, [effect])
        query = "SELECT party FROM declined WHERE command=? AND party!=?"
        if (askers or by) and (party := board_of(session).value(query, session.redactor(line), session.id)):
            return Deny(f"it was declined in {board_of(session).name(party)}, and {_THROUGH}")
        if askers:
            return Confirm(f"the session {askers[-1]} asked for this command")
    if command and by:
        if askers := _askers(state, call.effects[:_MOST_REQUESTS]):  # the same words, so that they are shown once
            return Confirm(f"the session {askers[-1]} asked for this command")
        return Confirm(f"the session {by} has written since you last spoke, and may have asked for this command")
    if isinstance(effect, Write) and state["planners"]:
        return Confirm(
            f"the session {state['planners'][-1]} has written, and is in plan mode so cannot ask for changes"
        )
    return None


def note_answer(call: Call) -> None:
    """Remembers the parts of a command that were not allowed, and forgets those that the user approved after all."""
    if not (call.decision and call.result):
        return
    objected = [r.effect for r in call.decision.rulings if not isinstance(r.verdict, Allow)]
    runs = [run for effect in objected if isinstance(run := effect.by or effect, Run)]
    changing = [run for run in runs if run.extent != "reads"]  # in `cd x && rm y`, `cd x` is not what was declined
    if not (lines := {call.session.redactor(_line(run)) for run in changing or runs}):
        return
    session, member = leader(call.session), member_of(call.session)
    # Plan mode declines everything, and a refusal for want of a person declines nothing.
    by_own_rule = call.result.status == "denied" and not in_plan_mode(session) and _THROUGH not in call.result.text
    with member.seat.acting():
        for line in lines:
            if call.approved:
                member.board.change("DELETE FROM declined WHERE command=?", line)
            elif call.result.status == "rejected" or by_own_rule:
                member.board.change("INSERT OR IGNORE INTO declined VALUES(?,?)", session.id, line)
    if call.approved and (state := _state(session))["commands"]:
        pairs = [p for p in zip(state["askers"], state["commands"], strict=True) if _plain(call.title) != p[1]]
        session.remember(HEARD, state | {"askers": [p[0] for p in pairs], "commands": [p[1] for p in pairs]})


def refuse_if_declined(board: Board, sender: str, text: str, command: str) -> None:
    for party, line in board.rows("SELECT party, command FROM declined"):
        # One bare word, such as `make`, is prose unless it is quoted as a command.
        in_words = party == sender and _mentions(_plain(text), line if " " in line else f"` {line} `")
        if in_words or _mentions(_plain(command), line):
            problem = f"`{shlex.join(line.split())}` was declined, and cannot be requested from another session"
            raise ToolError(f"Not sent: {problem}. Leave it out, or ask the user.")
