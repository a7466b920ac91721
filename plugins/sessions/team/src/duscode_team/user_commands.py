"""`dus team`, `dus team release` and `dus home`."""

from typing import Annotated

from pydantic import Field

from duscode.api import Args, Command, Output, Session, Takes, Text, UsageError


class Looking(Args):
    all: bool = Field(False, description="Also older sessions, messages and branches")


class Releasing(Args):
    what: Annotated[
        str, Takes.WORD, Field(description="An id from `dus team`, a claimed path, a lock's name or a port")
    ]


async def _team(session: Session, args: Looking) -> Output:
    from duscode_team.overview import team

    return await team(session, args.all)


async def _home(session: Session, args: Args) -> Output:
    from duscode_team.overview import home

    return await home(session)


async def _release(session: Session, args: Releasing) -> Output:
    from duscode_team.member import board_of
    from duscode_team.overview import reservation
    from duscode_team.seat import Target

    board, wanted, released = board_of(session), args.what.removeprefix("./").rstrip("/"), dict[tuple[str, str], None]()
    with board.transaction():
        claims = board.rows("SELECT * FROM claims WHERE NOT lapsed")
        # The view shows one entry for claims that read the same.
        shown = {(claim["party"], str(Target.of(claim))) for claim in claims if wanted == f"c{claim['id']}"}
        for claim in claims:
            if wanted in (claim["path"], name := str(Target.of(claim))) or (claim["party"], name) in shown:
                board.change("DELETE FROM claims WHERE id=?", claim["id"])
                released[claim["party"], f"claim on {name}"] = None
        for row in board.rows("SELECT * FROM reserved"):
            if wanted == f"r{row['id']}" or wanted == {"lock": row["name"], "port": str(row["number"])}.get(
                row["kind"]
            ):
                board.change("DELETE FROM reserved WHERE id=?", row["id"])
                released[row["party"], f"reservation of {reservation(row)}"] = None
        for party, what in released:
            board.tell(party, f"The user released your {what}.")
    if not released:
        raise UsageError(f"Nothing is claimed or reserved as '{args.what}'. `dus team` lists what is.")
    text = "\n".join(f"Released the {what}; {board.name(party)} is told at its next step." for party, what in released)
    return Output(view=Text(text=text), data=[{"session": party, "released": what} for party, what in released])


COMMANDS = [
    Command("team", "Show this project's sessions, claims, overlaps, messages and work elsewhere", _team, Looking),
    Command("team release", "Release a session's claim or reservation", _release, Releasing),
    Command("home", "Show the project, where you left off, and work in progress elsewhere", _home),
]
