"""A request that overlaps work in flight is said at once, and the user chooses what becomes of it."""

import re

import anyio

from duscode.api import Asked, Note, Option, Session, Text
from duscode_team import Joined, Unchecked
from duscode_team.flight import Fetch, Work, in_flight, is_absorbed
from duscode_team.member import listed, user_has_written
from duscode_team.settings import TeamSettings

POLL_SECONDS = 2
_SETTLED = "team.settled"  # the fact that names work which the user has been asked about
_OPTIONS = (
    ("wait", "Wait for it", "Nothing is built until it merges; then Dus says what, if anything, is left"),
    ("after", "Build on top of it after it merges", "Dus waits, brings it in and carries on by itself"),
    ("rest", "Do only the part that doesn't overlap", ""),
    ("unrelated", "It is not the same work; go ahead", ""),
)
_REST = "Do not build it again. Do only the part of the request that does not overlap, and say what you left out."


class Announced(set[str]):
    """Queued messages that have been checked."""


async def _all_work(session: Session, fresh: bool = False) -> list[Work]:
    works = await in_flight(session, fresh=fresh)
    if (member := session.state(Joined).member) and member.knows_of_others:
        from duscode_team.clashes import others_of, parties

        for party in others_of(member, parties(member.board)):
            row = party.row
            apart = row["checkout"] != str(session.project.root)
            if (apart and party.files) or (not row["gone"] and row["state"] != "idle"):
                work = Work("session", [row["task"], row["title"]], row["branch"] * apart, party.id[:6], row["active"])
                work.files, work.folder, work.source = party.files, row["checkout"], party.id
                works.insert(0, work)
    own, branch = str(session.checkout.root), session.checkout.branch
    return [work for work in works if work.kind == "session" or (work.folder != own and work.branch != branch)]


async def overlapping(session: Session, request: str) -> Work | None:
    if not session.settings(TeamSettings).work_in_flight or not (works := await _all_work(session)):
        return None
    from duscode_team.matching import best_matches

    settled = set(session.log.facts(_SETTLED))
    for _, work in best_matches(request, works)[:5]:
        if work.key not in settled and not _is_named(work, request) and not await is_absorbed(session, work, "HEAD"):
            return work
    return None


def _is_named(work: Work, request: str) -> bool:
    """Whoever names a branch or a pull request knows of it. A one-word branch may just be the topic."""
    plain = work.branch.isalpha()
    names = [f"branch {work.branch}", f"{work.branch} branch"] if plain else [work.branch]
    names += [work.source] * (work.kind == "pull request")
    return any(name and re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", request) for name in names)


async def check_request(session: Session, request: str) -> list[Note]:
    work = await overlapping(session, request)
    if not work:
        session.state(Unchecked).requests = [request] if session.project.state(Fetch).done else []
        return []
    found = f"This is already being built {work.description}."
    files = f"It changes: {listed(work.files)}" * bool(work.files)
    options = [Option(id=id, label=label, detail=detail, recommended=id == "after") for id, label, detail in _OPTIONS]
    answer = await session.ask(
        Asked(title=found, options=options, body=[Text(text=files)] * bool(files), free_text=True)
    )
    told = f"{found} {files}".strip()
    if answer is None:
        choices = "Wait for it, build on top of it after it merges, or do only the part that doesn't overlap."
        session.notify(f"{found}\n{choices} With nobody to ask, Dus does the last.", "warning")
        return [Note(text=f"Judging by its words: {told}\nIf it is the same work: {_REST}")]
    session.remember(_SETTLED, work.key)
    if answer.option == "unrelated":
        return []
    if answer.option not in ("wait", "after"):
        return [Note(text=f"{told}\n" + (_REST if answer.option else f"The user answered: {answer.text}"))]
    if not await _wait_until_merged(session, work):
        return [Note(text=f"{told}\nThe user chose to wait for it. The wait ended, and it is still not merged.")]
    update = "Bring the base branch in first (`update_branch`, or `git pull` if it merged on a remote)."
    then = "Then build on top of it." if answer.option == "after" else "Then say what is left to do; build nothing yet."
    return [Note(text=f"{told}\nThe user chose to wait, and it has now been merged or closed. {update} {then}")]


async def _wait_until_merged(session: Session, work: Work) -> bool:
    """Asks no model. False when the user writes first."""
    if work.kind == "session" and (member := session.state(Joined).member):
        from duscode_team.waiting import wait

        until = "merge" if work.branch else "finish"
        return (await wait(member, until, work.source, float("inf"))).reached  # type: ignore[arg-type]
    session.notify(f"Waiting for {work.branch or work.title} to merge. Write or press Stop to end the wait.")
    session.set_status("team", "waiting for a merge")
    try:
        while not user_has_written(session):
            still = [other for other in await _all_work(session, fresh=bool(work.folder)) if other.key == work.key]
            if all([await is_absorbed(session, other) for other in still]):
                return True
            with anyio.move_on_after(POLL_SECONDS):
                while not user_has_written(session):
                    await anyio.sleep(0.1)
        return False
    finally:
        session.set_status("team", "")


async def check_again(session: Session) -> list[Note]:
    """Once gh has answered, at the next step."""
    if session.project.state(Fetch).done:
        return []
    return await check_request(session, session.state(Unchecked).requests.pop())


async def check_queued(session: Session) -> None:
    """A message that waits its turn is told now, and asked about when it starts."""
    announced = session.state(Announced)
    for letter in [letter for letter in session.inbox.letters if letter.id not in announced]:
        announced.add(letter.id)
        if work := await overlapping(session, letter.message.text):
            session.notify(f"Your new message overlaps what is already being built {work.description}.", "warning")
            if letter.intent != "queue" and session.task:
                session.state(Unchecked).requests = [letter.message.text]
