"""Numbers, ports and locks, and the commands and files that take them by themselves."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from duscode.api import Act, Call, Hold, Run
from duscode.programs import Deed
from duscode_team.member import Member

LOCK_SECONDS = 600  # that a command waits for its lock
MIGRATION_FOLDERS = {"migrations", "migration", "migrate", "versions", "drizzle"}
DECISION_FOLDERS = {"adr", "adrs", "decisions", "decision-records", "rfcs"}
_NUMBERED = r"(?i)(?:v|adr-?|rfc-?)?(\d{1,6})(?:[_-]|\.[a-z]|$)"  # more digits are a timestamp, which cannot clash
_INSTALLS = (
    r"(npm|pnpm|yarn|bun) (install|i|ci|add|remove|uninstall|update|upgrade)\b|yarn$"
    r"|(pip[\d.]*|uv pip|conda|mamba|micromamba|gem|bundle|composer|pipenv)"
    r" (install|uninstall|sync|update|add|require)\b"
    r"|(uv|poetry|pdm) (add|remove|sync|lock|install|update)\b|cargo (add|remove|update|install)\b"
    r"|go (get|mod (tidy|download))\b|dotnet (add|restore)\b|mix deps\.get\b"
)
_MIGRATES = (
    r"(.* )?(manage\.py|django-admin) (migrate|makemigrations|squashmigrations)\b"
    r"|(alembic|flask db) (upgrade|downgrade|revision|migrate|merge)\b|prisma (migrate|db push)\b"
    r"|drizzle-kit (generate|migrate|push)\b|(rails|rake) (db:(migrate|rollback)|(g|generate) migration)\b"
    r"|(knex|sequelize|typeorm|php artisan|artisan) (db:|make:)?migrat|(sqlx|flyway) migrate\b|diesel migration\b"
    r"|mix ecto\.(migrate|gen\.migration)\b|dotnet ef (migrations|database)\b"
    r"|(npm|pnpm|yarn|bun)( run)? (db:)?migrate\b"
)


def subcommand(run: Run) -> list[str]:
    """The program and its operands, without the options that come between."""
    words, skip = [], False
    for word in run.argv[1:]:
        if not skip and not word.startswith("-"):
            words.append(word)
        skip = word in ("-C", "-c", "--prefix", "--dir", "--filter", "--directory", "--cwd")
    program = [word.rpartition("/")[2] for word in run.argv[:1]]
    return words if program and program[0].startswith("python") and "-m" in run.argv else program + words


def locks_for(call: Call) -> list[str]:
    lines = [" ".join(subcommand(e)[:6]) for e in call.effects if isinstance(e, Run) and e.extent != "reads"]
    deeds = {effect.name for effect in call.effects if isinstance(effect, Act)}
    installs, migrates = (any(re.match(pattern, line) for line in lines) for pattern in (_INSTALLS, _MIGRATES))
    return ["install"] * (installs or Deed.INSTALL in deeds) + ["migrations"] * (migrates or Deed.MIGRATE in deeds)


class Locks:
    """Those that one command takes. Any that the session had reserved before stay reserved."""

    def __init__(self, member: Member) -> None:
        self._member, self._taken = member, list[str]()

    async def take(self, names: list[str]) -> Hold | None:
        from duscode_team.waiting import wait

        seat = self._member.seat
        for name in [name for name in names if not seat.holds("lock", name)]:
            self._taken.append(name)
            if seat.reserve("lock", name):
                ended = await wait(self._member, "lock", name, LOCK_SECONDS)
                if not ended.reached:
                    return Hold(f"Held back: this command needs the project's `{name}` lock. {ended.text}")
        return None

    def release(self, later: bool = False) -> None:
        """A command in the background keeps them until the task ends."""
        if later and self._member.session.task:
            self._member.session.task.on_close(self.release)
        else:
            for name in self._taken:
                self._member.seat.free("lock", name)


def numbered(name: str) -> tuple[str, str] | None:
    """For a migration or a decision, its folder and the digits of its number."""
    parts = name.split("/")
    for at in range(len(parts) - 2, max(len(parts) - 4, -1), -1):
        if parts[at].lower() in MIGRATION_FOLDERS | DECISION_FOLDERS and (found := re.match(_NUMBERED, parts[at + 1])):
            return "/".join(parts[: at + 1]), found[1]
    return None


async def numbers_in_use(member: Member, series: str) -> dict[str, set[str]]:
    """The digits in a folder's file names, in every checkout and on every unmerged branch, with where they are."""
    from duscode_team.flight import branches, checkouts

    places = {str(root): _names_in(root / series) for root in checkouts(member.session.project)}
    for work in await branches(member.session):
        inside = [name.removeprefix(f"{series}/") for name in work.files if name.startswith(f"{series}/")]
        places[f"branch {work.branch}"] = [] if work.branch == member.session.checkout.branch else inside
    used: dict[str, set[str]] = {}
    for place, names in places.items():
        for found in filter(None, (re.match(_NUMBERED, name) for name in names)):
            used.setdefault(found[1], set()).add(place)
    return used


def _names_in(folder: Path) -> list[str]:
    with suppress(OSError):
        return os.listdir(folder)
    return []


def take_number(member: Member, series: str, used: dict[str, set[str]], width: int = 0) -> str:
    """The next one, as wide as the others."""
    highest = max(used, key=int, default="0000")
    return str(member.seat.next_number(series, int(highest))).zfill(width or len(highest))


async def check_number(member: Member, path: Path) -> Hold | None:
    """A new migration or decision takes its number, or is held back and given a free one."""
    if not (found := numbered(member.session.checkout.relative(path))) or os.path.lexists(path):
        return None
    (series, digits), seat, board = found, member.seat, member.board
    used, number = await numbers_in_use(member, series), int(digits)
    places = {place for other in used if int(other) == number for place in used[other]}
    if str(member.root) in places:
        return None  # a second file of one migration, or a rename
    with seat.acting():
        query = "SELECT * FROM reserved WHERE kind='number' AND name=? AND number=?"
        board.sweep()
        holders = board.rows(query, series, number)
        if any(holder["member"] in (seat.id, seat.party) for holder in holders):
            return None
        # One that left without using its number has no need of it.
        present = [h for h in holders if places or ((row := board.member(h["member"])) and not row["gone"])]
        if not present and not places:
            board.change("DELETE FROM reserved WHERE kind='number' AND name=? AND number=?", series, number)
            seat.reserve("number", series, number)
            return None
        mine = board.rows("SELECT number FROM reserved WHERE kind='number' AND name=? AND member=?", series, seat.id)
        spare = sorted({row[0] for row in mine} - set(map(int, used)))
        free = str(spare[0]).zfill(len(digits)) if spare else take_number(member, series, used, len(digits))
    by = f"by {board.name(present[0]['member'])}" if present else f"in {min(places)}"
    return Hold(f"Held back: number {digits} in {series} is taken {by}. {free} is reserved for you; use that.")


def free_ports(first: int) -> Iterator[int]:
    import socket

    for port in range(first, min(first + 1000, 65536)):
        with suppress(OSError):
            socket.create_server(("127.0.0.1", port)).close()
            yield port


def check_ports(member: Member, call: Call, take: bool) -> Hold | None:
    """A server's command that names a port takes it, unless another session has."""
    for run in (effect for effect in call.effects if isinstance(effect, Run)):
        line = " ".join([*run.argv, f"--port {run.variables.get('PORT', '')}"])
        for port in map(int, re.findall(r"(?:--port[= ]|(?:runserver|http\.server) (?:\S*:)?)(\d{2,5})\b", line)):
            look = member.seat.reserve if take and call.args.get("background") else member.seat.holder
            if other := look("port", "", port):
                free = member.seat.first_port(free_ports(port + 1))
                offer = f"Port {free} is reserved for you; use that." if free else "`reserve` gives you another."
                return Hold(f"Held back: port {port} is reserved by {member.board.name(other['member'])}. {offer}")
    return None
