"""Around each call that changes something: the one writer, locks and claims before it, and what it did after."""

import os
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path

import anyio

from duscode.api import Act, Call, DusError, Effect, Hold, Note, Run, Unknown, Write
from duscode.git import git
from duscode_team import MERGE, Joined, member_of
from duscode_team.board import Row
from duscode_team.member import Member, board_of, listed
from duscode_team.resources import Locks, check_number, check_ports, locks_for, subcommand
from duscode_team.seat import ROUGH, Seat, Target
from duscode_team.symbols import changed_targets, read, touched_targets, touches

REFINE_SECONDS = 0.3
MOST_WATCHED = 5000  # files under others' claims that are compared around a command
_BRINGS_IN = {"merge", "rebase", "pull", "cherry-pick"}
_REWRITES = {*_BRINGS_IN, "checkout", "switch", "reset", "restore", "stash", "clean", "revert", "apply", "am", "commit"}
_CHOICES = (
    "Choose: `wait_for` it, agree a split by `message`, do other work first, or ask the user. "
    "If they say go ahead, `claim` with share."
)


@dataclass
class Pending:
    """What was noted before a call, for when it has ended."""

    started: float = field(default_factory=time.time)
    editing: bool = False
    locks: Locks | None = None
    taken: list[Target] = field(default_factory=list)  # new claims, to give back if the edit fails
    presumed: list[str] = field(default_factory=list)  # recorded as changed, to take back if the edit fails
    written: dict[str, bytes | None] = field(default_factory=dict)  # files that a command names, as they were
    watched: dict[str, tuple[tuple[int, int], bytes | None]] | None = None


class Calls(dict[str, Pending]):
    pass


async def before(call: Call, *, asking: bool = False) -> Hold | None:
    """Before `asking` the user it only looks, and takes nothing but the number of a migration or decision."""
    session = call.session
    acts = [] if _is_command(call) else [effect.name for effect in call.effects if isinstance(effect, Act)]
    in_main = session.checkout.root == session.project.root
    if MERGE in acts or (acts and in_main and call.origin == "user" and any(map(_is_write, call.effects))):
        writer = Seat(board_of(session), session.id).holder("checkout", str(session.project.root))
        return _one_writer(board_of(session).name(writer["member"]), "merge once its task ends") if writer else None
    if call.origin != "model":
        return None
    member = member_of(session)
    writes = [e for e in call.effects if isinstance(e, Write) and _inside(member, e.path)]
    locks, command = locks_for(call), _is_command(call)
    changes_files = writes or "install" in locks or _git_does(call, _REWRITES)
    becomes_writer = in_main and changes_files and not member.seat.holds("checkout", str(member.root))
    take = member.seat.holder if asking else member.seat.reserve
    if becomes_writer and (writer := take("checkout", str(member.root))):
        advice = 'read meanwhile, or `wait_for` with {"lock": "checkout"}. A session from `dus -w` is never held up'
        return _one_writer(member.board.name(writer["member"]), advice)
    if acts:
        return None  # a worker's work, which was claimed as it was written
    for write in writes:
        if hold := write.exact and not write.deletes and await check_number(member, write.path):
            return hold
    if asking and not command:
        targets = await _edited(member, call, writes) if writes and member.seat.others_claims() else []
        return held_back(member, targets, blockers) if (blockers := await blockers_of(member, targets)) else None
    pending = session.state(Calls).setdefault(call.id, Pending())
    if not command:
        return await _claim_for_edit(member, call, writes, pending)
    if (hold := await _hold_plain_writes(member, writes) or check_ports(member, call, take=not asking)) or asking:
        return hold
    if locks:
        pending.locks = Locks(member)
        if hold := await pending.locks.take(locks):
            return hold
    pending.written = {_name(member, w.path): read(w.path) for w in writes if w.exact and not w.path.is_dir()}
    if (claims := member.seat.others_claims()) and not _git_does(call, _BRINGS_IN):
        pending.watched = await anyio.to_thread.run_sync(_survey, member.root, claims, True)
    return None


def _one_writer(name: str, advice: str) -> Hold:
    return Hold(f"Held back: {name} is changing files in this folder, and only one session at a time may; {advice}.")


def _is_write(effect: Effect) -> bool:
    return isinstance(effect, Write)


def _is_command(call: Call) -> bool:
    return call.name == "bash" or any(isinstance(effect, Run | Unknown) for effect in call.effects)


def _git_does(call: Call, verbs: set[str]) -> bool:
    runs = (effect for effect in call.effects if isinstance(effect, Run) and effect.extent != "reads")
    return any(subcommand(run)[:1] == ["git"] and verbs.intersection(subcommand(run)[1:2]) for run in runs)


def _inside(member: Member, path: Path) -> bool:
    return f"{path}/".startswith(f"{member.root}/")


def _name(member: Member, path: Path) -> str:
    return "." if path == member.root else member.session.checkout.relative(path)


async def _claim_for_edit(member: Member, call: Call, writes: list[Write], pending: Pending) -> Hold | None:
    names, seat = [_name(member, write.path) for write in writes], member.seat
    if not names:
        return None
    pending.editing = True
    with seat.acting():  # so that nobody joins between the look and the claim
        if not seat.has_company:
            for name in names:
                _claim_roughly(member, name, None if name in member.originals else read(f"{member.root}/{name}"))
            # Now, since a transaction after the edit would cost as much again.
            new = (name for name in names if name not in member.recorded)
            pending.presumed = [name for name in new if member.board.add_changes(seat.id, seat.party, [name])]
            return None
    await refine(member)
    targets = await _edited(member, call, writes)
    held = {Target.of(claim) for claim in member.board.rows("SELECT * FROM claims WHERE member=?", seat.id)}
    if blockers := await blockers_of(member, targets) or seat.claim(targets, "edit"):
        return held_back(member, targets, blockers)
    pending.taken = [target for target in targets if target not in held]
    return None


async def _edited(member: Member, call: Call, writes: list[Write]) -> list[Target]:
    tool = await call.session.tools.find(call.name)
    try:
        preview = await tool.preview(tool.args.model_validate(call.args), call)
    except (DusError, OSError):
        return []  # running it fails in the same way, and says why
    touched = touches(preview.text) if preview and preview.format == "diff" else {}
    names = [_name(member, write.path) for write in writes]
    targets = [t for name in names for t in await touched_targets(call.session, name, touched.get(name))]
    return await _without_ignored(member, targets)


def _claim_roughly(member: Member, name: str, original: bytes | None) -> None:
    """Costs no parsing. `refine` narrows the claim once there is somebody to make room for."""
    if name not in member.originals and original is None:
        member.seat.claim([Target(name)], "edit")
    elif not member.seat.claim([Target(name, ROUGH)], "edit") and original is not None:
        member.originals.setdefault(name, original)
        member.session.state(Refining).start(member)


class Refining:
    running = False

    def start(self, member: Member) -> None:
        if not self.running:
            self.running = True
            member.session.spawn(self._watch, member)

    async def _watch(self, member: Member) -> None:
        try:
            while member.originals:
                await anyio.sleep(REFINE_SECONDS)
                if member.seat.has_company and not any(p.editing for p in member.session.state(Calls).values()):
                    await refine(member)
        finally:
            self.running = False


async def refine(member: Member) -> None:
    for name, original in list(member.originals.items()):
        targets = await changed_targets(member.session, name, original)
        with member.seat.acting():
            rough = "DELETE FROM claims WHERE member=? AND path=? AND symbol=?"
            if member.board.change(rough, member.seat.id, name, ROUGH):  # else it was released meanwhile
                member.seat.claim(targets, "edit")
        member.originals.pop(name, None)


async def blockers_of(member: Member, targets: list[Target]) -> list[Row]:
    """After giving the holders a moment to narrow rough claims, and seeing whether they have merged meanwhile."""
    if not (blockers := member.seat.blockers(targets)):
        return []
    with anyio.move_on_after(10 * REFINE_SECONDS):
        while any(claim["symbol"] == ROUGH for claim in blockers) and any(target.symbol for target in targets):
            await anyio.sleep(0.02)
            blockers = member.seat.blockers(targets)
    from duscode_team.merges import reconcile

    await reconcile(member.session, {claim["member"] for claim in blockers})
    return member.seat.blockers(targets)


async def _without_ignored(member: Member, targets: list[Target]) -> list[Target]:
    """Files that git ignores are never merged, so each worktree's are its own."""
    if not member.session.project.git_dir or not member.seat.blockers(targets):
        return targets
    names = b"\0".join(os.fsencode(target.path) for target in targets)
    said = await git(member.session, "check-ignore", "--stdin", "-z", stdin=names, check=False)
    ignored = os.fsdecode(said.stdout).split("\0")
    return [target for target in targets if target.path not in ignored]


def held_back(member: Member, targets: list[Target], blockers: list[Row]) -> Hold:
    member.wanted |= {t: None for t in targets if any(Target.of(claim).clashes(t) for claim in blockers)}
    claims = [f"{Target.of(claim)} is claimed by {member.board.name(claim['member'])}" for claim in blockers]
    return Hold(f"Held back, and nothing was changed: {'; '.join(list(dict.fromkeys(claims))[:6])}. {_CHOICES}")


async def _hold_plain_writes(member: Member, writes: list[Write]) -> Hold | None:
    if not writes or not (claims := member.seat.others_claims()):
        return None
    targets = []
    for write in writes:
        name = _name(member, write.path)
        if not write.exact:
            targets += [Target(c["path"]) for c in claims if fnmatchcase(c["path"], name)]
        elif not write.path.is_dir() or write.deletes:  # a formatter given a folder may well change nothing in it
            targets.append(Target(name))
    blockers = await blockers_of(member, targets := await _without_ignored(member, targets))
    return held_back(member, targets, blockers) if blockers else None


def _survey(root: Path, claims: list[Row], contents: bool) -> dict[str, tuple[tuple[int, int], bytes | None]]:
    """The claimed files in this checkout. Content is kept only where a claim is on a part of one."""
    found: dict[str, tuple[tuple[int, int], bytes | None]] = {}
    for claim in claims:
        place = root / claim["path"]
        for path in islice(_files_below(place), MOST_WATCHED) if place.is_dir() else [place]:
            if os.path.lexists(path):
                status, name = path.lstat(), str(path.relative_to(root))
                keep = contents and (claim["symbol"] or path == place)
                found[name] = (
                    (status.st_mtime_ns, status.st_size),
                    read(path) if keep else found.get(name, (0, None))[1],
                )
    return found


def _files_below(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name not in (".git", ".duscode", "node_modules", "__pycache__")]
        yield from (Path(parent, name) for name in names)


async def after(call: Call) -> list[Note]:
    session, result = call.session, call.result
    if call.origin != "model" or not result:
        return []
    if result.status in ("rejected", "denied", "refused") or call.approved:
        from duscode_team.authority import note_answer

        note_answer(call)
    if not (member := session.state(Joined).member):
        return []
    pending = session.state(Calls).pop(call.id, None) or Pending()
    if pending.locks:
        pending.locks.release(later="job" in result.data)
    if pending.taken and not call.changed:
        member.seat.release(pending.taken)
    for name in set(pending.presumed).difference(call.task.files if call.task else ()):
        with member.seat.acting():
            member.board.change("DELETE FROM changes WHERE member=? AND path=?", member.seat.id, name)
    if result.status not in ("ok", "error", "stopped"):
        return []
    if _git_does(call, _BRINGS_IN) or call.name in ("merge", "update_branch"):
        from duscode_team.merges import caught_up

        await caught_up(member)
        if member.watching:
            await watch_background(member, None)
        return []
    notes = await _report_trespass(member, pending) if pending.watched is not None else []
    if pending.watched is not None and ("job" in result.data or member.watching):  # each change is told once
        await watch_background(member, None)
    changed = [name for name in (call.task.files - member.recorded if call.task else ()) if not os.path.isabs(name)]
    known = "SELECT 1 FROM changes WHERE member=? AND path=?"  # a merge may have cleared it since
    edited = (_name(member, path) for path in call.changed if _inside(member, path))
    changed += [n for n in edited if n in member.recorded and not member.board.value(known, member.seat.id, n)]
    for name, original in pending.written.items():
        if read(member.root / name) != original and (name in changed or name in member.recorded):
            _claim_roughly(member, name, original)
    if changed:
        notes += await _record(member, sorted(changed), pending.presumed)
    return notes


async def _record(member: Member, changed: list[str], presumed: list[str]) -> list[Note]:
    member.recorded.update(changed)
    seat = member.seat
    if further := [name for name in changed if name not in presumed]:
        with seat.acting():
            member.board.add_changes(seat.id, seat.party, further)
    if not (member.behind or member.knows_of_others):
        return []
    from duscode_team.clashes import warnings

    return await warnings(member, changed)


async def watch_background(member: Member, pending: Pending | None) -> list[Note]:
    """A job may write at any time, so what others claim is compared at each further step of its task."""
    notes = await _report_trespass(member, pending) if pending else []
    watched = await anyio.to_thread.run_sync(_survey, member.root, member.seat.others_claims(), True)
    member.watching = Pending(watched=watched)
    return notes


async def _report_trespass(member: Member, pending: Pending) -> list[Note]:
    """A command that did not plainly write a claimed file may still have done so."""
    claims, was = member.seat.others_claims(), pending.watched or {}
    # In a shared folder, what the holder has touched meanwhile is its own doing.
    shared = {row[0] for row in member.board.rows("SELECT id FROM members WHERE checkout=?", str(member.root))}
    claims = [c for c in claims if c["touched"] < pending.started or (c["member"] not in shared and c["path"] in was)]
    now = await anyio.to_thread.run_sync(_survey, member.root, claims, False)
    targets = []
    for name in sorted(name for name in {*was, *now} if was.get(name, (0,))[0] != now.get(name, (0,))[0]):
        if any(Target(claim["path"]).covers(Target(name)) for claim in claims):
            targets += await changed_targets(member.session, name, was.get(name, (0, None))[1])
    targets, notes = await _without_ignored(member, targets), []
    blockers = member.seat.blockers(targets)
    for holder in dict.fromkeys(claim["member"] for claim in blockers):
        hit = [t for t in targets if any(c["member"] == holder and Target.of(c).clashes(t) for c in blockers)]
        what, us, them = listed(list(map(str, hit))), member.board.name(member.seat.id), member.board.name(holder)
        place = "your folder" if holder in shared else "its own checkout"
        with member.seat.acting():
            party = next(claim["party"] for claim in blockers if claim["member"] == holder)
            member.board.tell(party, f"A command of {us} changed {what}, which you have claimed, in {place}.", "alert")
        member.session.notify(text := f"A command changed {what}, which {them} has claimed.", "warning")
        notes.append(Note(text=f"{text} That session was told. Put it back, or agree with them by `message`."))
    return notes
