"""The model's tools for working with other sessions."""

import json
import re
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from duscode.api import Act, Args, Call, ChangeArgs, Effect, Result, Text, Tool, ToolError, decide
from duscode.contracts import Commands
from duscode_team import SHARE, member_of
from duscode_team.acting import blockers_of, held_back, refine
from duscode_team.authority import in_plan_mode
from duscode_team.clashes import claimed, current_parties, merge_order, others_of, overlaps, summary
from duscode_team.flight import in_flight
from duscode_team.member import listed
from duscode_team.messages import MAX_CHARACTERS, find_session, send
from duscode_team.resources import DECISION_FOLDERS, MIGRATION_FOLDERS, free_ports, numbers_in_use, take_number
from duscode_team.seat import Target, is_name
from duscode_team.symbols import definitions_in
from duscode_team.waiting import Until, wait

MOST_TARGETS = 200
_PATHS = "Files, folders, or single functions as FILE::NAME"


class Unasked(Tool[Any]):
    """Coordination changes nothing of the user's, so it asks nobody."""

    def effects(self, args: Any, call: Call) -> list[Effect]:
        return []


async def _targets(call: Call, paths: list[str]) -> list[Target]:
    root, found = call.session.checkout.root, []
    for text in paths:
        split = re.fullmatch(r"(.+?)(?:::|#|:)([^/]+?)(?:\(\))?", text) if not call.path(text).exists() else None
        place, symbol = (call.path(split[1]), split[2].replace("::", ".")) if split else (call.path(text), "")
        if not place.is_relative_to(root) or len(str(place)) > 1000:
            raise ToolError(f"{text[:200]} is not in this checkout. Only its files can be claimed.")
        if "*" in text or (symbol and (not is_name(symbol) or symbol[0].isdigit())):
            raise ToolError(f"'{text}' names no one thing. Give a file, a folder, or a function as FILE::NAME.")
        path = str(place.relative_to(root))
        names = [name for name, _ in await definitions_in(call.session, path)] if symbol else []
        exact = [symbol] if not symbol or symbol in names else [n for n in names if n.endswith(f".{symbol}")]
        found += [Target(path, name) for name in exact or [symbol if "." in symbol else f"*.{symbol}"]]
    return found


def _lock_name(call: Call, name: str) -> str:
    if not is_name(plain := "-".join(name.lower().split()[:4])) or len(name.split()) > 4:
        raise ToolError("A lock's name is a few plain words, such as test-database.")
    return str(call.session.project.root) if plain == "checkout" else plain


class Team(Unasked):
    name, args, concurrent = "team", Args, True
    description = "The other sessions in this project, their claims, the merge order, and work in flight elsewhere."

    async def run(self, args: Args, call: Call) -> str:
        member = member_of(call.session)
        everyone, board = await current_parties(call.session), member.board
        lines = [summary(member, party) for party in others_of(member, everyone)] or ["No other session is here."]
        if ours := claimed(claim for party in everyone if party.id == member.seat.party for claim in party.claims):
            lines.append(f"You claim: {listed(ours, 30)}")
        for row in board.rows("SELECT * FROM reserved WHERE kind!='checkout' ORDER BY id DESC LIMIT 20"):
            what = " ".join(str(part) for part in (row["kind"], row["name"], row["number"]) if part)
            lines.append(
                f"Reserved: {what}, by {'you' if row['party'] == member.seat.party else board.name(row['party'])}"
            )
        if order := merge_order(board, await overlaps(call.session, everyone)):
            lines.append("Merge order: " + ", ".join("you" if p.id == member.seat.party else p.name for p, _ in order))
        elsewhere = [work for work in await in_flight(call.session) if work.folder != str(member.root)]
        return "\n".join(lines + [f"Elsewhere: {work.description}" for work in elsewhere[:15]])


class ClaimArgs(ChangeArgs):
    paths: list[str] = Field(min_length=1, max_length=MOST_TARGETS, description=_PATHS)
    share: bool = Field(False, description="Take it beside another session's claim. Asks the user")


class Claim(Tool[ClaimArgs]):
    name, args = "claim", ClaimArgs
    description = "Claim what you will change, so that other sessions' edits to it are held back."

    def title(self, args: ClaimArgs) -> str:
        return listed(args.paths)

    def effects(self, args: ClaimArgs, call: Call) -> list[Effect]:
        return [Act(SHARE, self.title(args))] if args.share else []

    async def preview(self, args: ClaimArgs, call: Call) -> Text:
        member = member_of(call.session)
        blockers = member.seat.blockers(await _targets(call, args.paths))
        lines = [f"{Target.of(claim)} is claimed by {member.board.name(claim['member'])}." for claim in blockers]
        return Text(text="\n".join([*lines, "Both sessions could then change it, and the later merge may conflict."]))

    async def run(self, args: ClaimArgs, call: Call) -> Result | str:
        if in_plan_mode(call.session):
            raise ToolError("A session in plan mode changes nothing, so it claims nothing.")
        member, targets = member_of(call.session), await _targets(call, args.paths)
        await refine(member)
        blockers, names = await blockers_of(member, targets), listed(list(map(str, targets)))
        with member.seat.acting():
            if in_the_way := member.seat.claim(targets, "shared" if args.share else "asked"):
                return Result(status="held", text=held_back(member, targets, in_the_way).reason)
            for party in {claim["party"] for claim in blockers} if args.share else ():
                member.board.tell(
                    party, f"The user let {member.board.name(member.seat.id)} share your claim on {names}."
                )
        member.wanted = {t: None for t in member.wanted if not any(target.covers(t) for target in targets)}
        return f"Claimed {names}."


class ReleaseArgs(Args):
    paths: list[str] = Field([], max_length=MOST_TARGETS, description=_PATHS)
    lock: str = ""
    port: int = 0


class Release(Unasked):
    name, args = "release", ReleaseArgs
    description = "Give up claims, a lock or a port. With no arguments, all your claims."

    async def run(self, args: ReleaseArgs, call: Call) -> str:
        member, freed = member_of(call.session), list[str]()
        if args.paths or not (args.lock or args.port):
            await refine(member)
            freed += map(str, member.seat.release(await _targets(call, args.paths) if args.paths else None))
        if args.lock:
            name = _lock_name(call, args.lock)
            freed += [args.lock] * member.seat.free("checkout" if name.startswith("/") else "lock", name)
        freed += [f"port {args.port}"] * member.seat.free("port", "", args.port)
        return f"Released {listed(list(dict.fromkeys(freed)))}." if freed else "You held none of that."


class ReserveArgs(Args):
    kind: Literal["port", "migration", "decision", "lock"]
    name: str = Field("", description="A lock's name, or the folder of the migrations or decisions")
    port: int = Field(3000, ge=1024, le=65535, description="The one that you would like")


class Reserve(Unasked):
    name, args = "reserve", ReserveArgs
    description = "Reserve a free port, the next migration or decision number, or a named lock such as a test database."

    def title(self, args: ReserveArgs) -> str:
        return f"{args.kind} {args.name}".strip()

    async def run(self, args: ReserveArgs, call: Call) -> Result:
        member = member_of(call.session)
        if args.kind == "port":
            if not (port := member.seat.first_port(free_ports(args.port))):
                raise ToolError(f"No port from {args.port} up is free. Ask for another.")
            return Result(text=f"Port {port} is yours.", data={"port": port})
        if args.kind == "lock":
            name = _lock_name(call, args.name)
            if other := member.seat.reserve("checkout" if name.startswith("/") else "lock", name):
                holder = member.board.name(other["member"])
                return Result(status="held", text=f"{holder} holds that lock. `wait_for` takes it when it is free.")
            return Result(text=f"The lock {args.name} is yours. `release` it when you are done.")
        series = await self._series(args, call)
        number = take_number(member, series, await numbers_in_use(member, series))
        return Result(text=f"Number {number} in {series} is yours.", data={"number": int(number), "folder": series})

    async def _series(self, args: ReserveArgs, call: Call) -> str:
        from duscode_team.merges import git_names

        root = call.session.checkout.root
        if args.name:
            if not (folder := call.path(args.name)).is_relative_to(root) or folder.is_file():
                raise ToolError(f"`name` is the folder of the {args.kind}s, inside this checkout.")
            return str(folder.relative_to(root))
        usual = MIGRATION_FOLDERS if args.kind == "migration" else DECISION_FOLDERS
        files = await git_names(call.session, root, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
        parents = {name.rpartition("/")[0] for name in files or ()}
        if len(found := sorted(p for p in parents if p.rpartition("/")[2].lower() in usual)) > 1:
            raise ToolError(f"Give the folder as `name`: {listed(found, 20)}.")
        return found[0] if found else "migrations" if args.kind == "migration" else "docs/decisions"


class WaitArgs(Args):
    session: str = Field("", description="Its id")
    until: Literal["merge", "finish", "reply"] = Field("merge", description="With `session`")
    paths: list[str] = Field([], max_length=MOST_TARGETS, description=f"{_PATHS}; claimed for you once free")
    lock: str = Field("", description="Taken for you once free")
    minutes: float = Field(30, gt=0, le=720)

    @model_validator(mode="after")
    def _one_thing(self) -> Self:
        if bool(self.session) + bool(self.paths) + bool(self.lock) != 1:
            raise ValueError("give one of session, paths and lock")
        return self


class WaitFor(Unasked):
    name, args = "wait_for", WaitArgs
    description = "Wait, at no cost, for another session to merge, finish or reply, or for files or a lock to be free."

    def title(self, args: WaitArgs) -> str:
        return f"{args.session} to {args.until}" if args.session else args.lock or listed(args.paths)

    async def run(self, args: WaitArgs, call: Call) -> Result:
        member = member_of(call.session)
        until: Until = "lock"
        if args.session:
            until, target = args.until, find_session(member.board, args.session, member.seat.party)["id"]
            member.awaited.add(target)
        elif args.paths:
            until, target = "files", json.dumps(await _targets(call, args.paths))
        else:
            target = _lock_name(call, args.lock)
        if call.task and call.task.step_limit:
            call.task.step_limit += 1  # a turn spent waiting does not count
        ended = await wait(member, until, target, args.minutes * 60)
        return Result(text=ended.text, status="ok" if ended.reached else "error")


class MessageArgs(Args):
    to: str = Field("", description="A session's id, or `all`")
    text: str = Field(min_length=1, description=f"Up to {MAX_CHARACTERS} characters")
    reply_to: int | None = Field(None, description="The number of the message that this answers")
    wants_changes: bool = Field(False, description="True if it asks the other session to change files")
    command: str = Field("", description="A command that you ask it to run. Its user is always asked")


class Message(Unasked):
    name, args = "message", MessageArgs
    description = "Ask or tell another session something. It reads it at its next step."

    async def run(self, args: MessageArgs, call: Call) -> str:
        session = call.session
        if not args.to and args.reply_to is None:
            raise ToolError("Give `to` or `reply_to`.")
        if args.wants_changes and in_plan_mode(session):
            raise ToolError("Not sent: a session in plan mode cannot ask others to change files.")
        if args.command:
            trial = Call(session, call.id, "bash", {"command": args.command}, title=args.command)
            if not (commands := session.service(Commands)) or "bash" not in session.tools.all():
                raise ToolError("Not sent: you cannot run commands, so you cannot ask for one.")
            trial.effects = tuple(commands.effects(args.command, session.folder))
            if (decision := await decide(trial)).verdict == "deny":
                raise ToolError(f"Not sent: you cannot ask for what you may not do yourself ({decision.reason}).")
        return send(member_of(session), args.to, args.text, args.reply_to, args.command)
