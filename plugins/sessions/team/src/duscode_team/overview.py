"""The Team view and the project home, as data and as cards."""

import os
import shlex
from typing import Any

from duscode.api import Action, Card, Output, Session, Table, Text, View
from duscode.contracts import Index
from duscode_team.board import Board, Row
from duscode_team.clashes import Party, current_parties, merge_order, overlaps
from duscode_team.flight import Work, in_flight, is_absorbed
from duscode_team.member import ago, board_of, listed, one_line
from duscode_team.merges import git_names
from duscode_team.seat import Target
from duscode_team.waiting import awaited, spoken

Json = dict[str, Any]
MOST_STOPPED, MOST_MESSAGES, MOST_ELSEWHERE, HOME_LINES = 5, 30, 20, 3
_GROUPS = ("Needs you", "In progress", "Done but not finished")


def reservation(row: Row) -> str:
    match row["kind"]:
        case "port":
            return f"port {row['number']}"
        case "number":
            return f"number {row['number']} in {row['name']}"
        case "lock":
            return f"the lock {row['name']}"
    return "the writing of the main checkout"


def _session(board: Board, party: Party) -> Json:
    row = party.row
    claims = {
        str(Target.of(claim)): {"id": f"c{claim['id']}", "path": claim["path"], "how": claim["how"]}
        | {"target": str(Target.of(claim)), "member": claim["member"], "touched": claim["touched"]}
        for claim in party.claims
    }
    workers = [
        {"id": worker["id"], "name": worker["title"], "task": worker["task"], "branch": worker["branch"]}
        | {"state": "merged" if worker["merged"] else (worker["outcome"] or "stopped") if worker["gone"] else "working"}
        for worker in board.rows("SELECT * FROM members WHERE party=? AND id!=party ORDER BY joined", party.id)
    ]
    return {
        **{key: row[key] for key in ("id", "title", "task", "branch", "checkout", "outcome", "verdict", "active")},
        "state": ("crashed" if row["crashed"] else "stopped") if row["gone"] else row["state"],
        "stopped": row["gone"],
        "status": party.state,
        "claims": list(claims.values()),
        "unmerged": party.files,
        "workers": workers,
    }


async def _elsewhere(session: Session, sessions: list[Party], most: int, quick: bool) -> tuple[list[Json], int]:
    """Work that no listed session is doing, and how much more there is."""
    ours = {party.row["checkout"] for party in sessions} | {str(session.checkout.root)}
    works = await in_flight(session, fresh=not quick, patience=0 if quick else None)
    works = [w for w in works if w.folder not in ours and (not w.branch or w.branch != session.checkout.branch)]
    works = [work for work in works if not quick or work.kind in ("worktree", "branch")]
    shown: list[Work] = []
    while works and len(shown) < most:
        shown += [] if await is_absorbed(session, work := works.pop(0)) else [work]
    fields = ("kind", "branch", "folder", "source", "by", "title", "time", "files", "description")
    return [{name: getattr(work, name) for name in fields} for work in shown], len(works)


def _continue_actions(session: Session, elsewhere: list[Json]) -> list[Action]:
    if "worktrees" not in session.engine.plugins.loaded:
        return []
    trees = {work["folder"]: work["branch"] or work["folder"] for work in elsewhere if work["folder"]}
    return [Action(label=f"Continue here: {name}", command=f"continue {shlex.quote(name)}") for name in trees.values()]


async def team(session: Session, everything: bool) -> Output:
    board, everyone = board_of(session), await current_parties(session)
    idle = [party for party in everyone if party.row["gone"] and not party.files]
    shown = [party for party in everyone if everything or party not in idle[MOST_STOPPED:]]
    met = await overlaps(session, everyone)
    elsewhere, more = await _elsewhere(session, shown, 1000 if everything else MOST_ELSEWHERE, quick=False)
    query = "SELECT * FROM messages WHERE kind='words' ORDER BY id DESC LIMIT ?"
    data: Json = {
        "sessions": [_session(board, party) for party in shown],
        "overlaps": [
            {"sessions": [one.id, other.id], "names": [one.name, other.name], "kind": clash.kind, "why": clash.why}
            | {"paths": list(dict.fromkeys(clash[1:]))}
            for one, other, found in met
            for clash in found
        ],
        "reserved": [
            {"id": f"r{row['id']}", "what": reservation(row), "session": row["party"], "by": board.name(row["party"])}
            | {key: row[key] for key in ("kind", "name", "number", "time")}
            for row in board.rows("SELECT * FROM reserved ORDER BY kind, name, number")
        ],
        "messages": [
            {"from": board.name(row["sender"]), "to": board.name(row["recipient"]), "read": bool(row["read"])}
            | {key: row[key] for key in ("id", "thread", "sender", "recipient", "text", "command", "time")}
            for row in sorted(
                board.rows(query, -1 if everything else MOST_MESSAGES), key=lambda r: (r["thread"], r["id"])
            )
        ],
        "waits": [
            {"session": row["party"], "until": row["until"], "for": awaited(board, row), "since": row["time"]}
            | {"text": f"{board.name(row['member'])} waits for {spoken(board, row)}"}
            for row in board.rows("SELECT * FROM waits ORDER BY time")
        ],
        "merge_order": [{"session": p.id, "name": p.name, "why": why} for p, why in merge_order(board, met)],
        "elsewhere": elsewhere,
        "more_elsewhere": more,
    }
    return Output(view=_team_card(session, data), data=data)


def _session_card(one: Json) -> Card:
    lines = [one["task"]] * (one["task"] != one["title"])
    lines += [f"Claimed: {listed([claim['target'] for claim in one['claims']], 20)}"] * bool(one["claims"])
    lines += [f"Not merged: {listed(one['unmerged'], 20)}"] * bool(one["unmerged"])
    lines += [f"Worker {w['name']}, {w['state']}: {one_line(w['task'], 70)}" for w in one["workers"][-12:]]
    actions = [Action(label=f"Release {c['target']}", command=f"team release {c['id']}") for c in one["claims"][:20]]
    title = " · ".join(filter(None, [f"{one['title']} ({one['id'][:6]})", one["status"], one["branch"]]))
    return Card(title=title, body=[Text(text="\n".join(lines))] * bool(lines), actions=actions)


def _team_card(session: Session, data: Json) -> Card:
    def lines(title: str, texts: list[str], actions: list[Action] | None = None) -> list[View]:
        return [Card(title=title, body=[Text(text="\n".join(texts))], actions=actions or [])] * bool(texts)

    sessions: list[View] = [_session_card(one) for one in data["sessions"]]
    talk = [
        f"{'↳ ' * (m['thread'] != m['id'])}{m['from']} to {m['to']}, {ago(m['time'])}{', unread' * (not m['read'])}: "
        + one_line(f"{m['text']} {m['command']}", 300)
        for m in data["messages"]
    ]
    elsewhere = [work["description"] for work in data["elsewhere"]]
    elsewhere += [f"and {data['more_elsewhere']} more; see `dus team --all`"] * bool(data["more_elsewhere"])
    body: list[View] = [
        Card(title="Sessions", body=sessions or [Text(text="No session is working in this project.")]),
        *lines(
            "Overlaps", [f"{' and '.join(overlap['names'])}: {overlap['why']}" for overlap in data["overlaps"][:30]]
        ),
        *lines(
            "Reserved",
            [f"{one['what']}, by {one['by']}, {ago(one['time'])}" for one in data["reserved"]],
            [Action(label=f"Release {one['what']}", command=f"team release {one['id']}") for one in data["reserved"]],
        ),
        *lines("Messages", talk + [wait["text"] for wait in data["waits"]]),
        *lines("Merge order", [f"{n}. {one['name']}: {one['why']}" for n, one in enumerate(data["merge_order"], 1)]),
        *lines("Being built elsewhere", elsewhere, _continue_actions(session, data["elsewhere"])),
    ]
    return Card(title=f"Team of {session.project.root.name}", body=body)


def _standing(party: Party, isolated: bool) -> tuple[str, str] | None:
    """Its group on the home, and why it is there."""
    row = party.row
    if not row["gone"] and row["state"] != "idle":
        return (_GROUPS[0], "waits for your answer") if row["state"] == "needs you" else (_GROUPS[1], "working")
    if row["crashed"] and row["state"] != "idle":
        return _GROUPS[0], "stopped unexpectedly"
    stuck = {"refused": "needs an approval", "limit": "stopped at a limit", "error": "ended with an error"}
    if row["outcome"] in stuck or (row["verdict"] == "failed" and party.files):
        return _GROUPS[0], stuck.get(row["outcome"], "its checks fail")
    if party.files:
        count = f"{len(party.files)} file{'s' * (len(party.files) != 1)}"
        return _GROUPS[2], f"{count} not {'merged' if isolated else 'committed'}"
    return (_GROUPS[2], "stopped") if row["outcome"] == "stopped" else None


async def _architecture(session: Session) -> str:
    index = session.service(Index)
    if outline := index and await index.outline():
        return one_line(outline, 110)
    with os.scandir(session.checkout.root) as entries:
        return one_line(" ".join(sorted(f"{e.name}/" for e in entries if e.is_dir() and e.name[0] not in "._")), 110)


async def home(session: Session) -> Output:
    project = session.project
    everyone = [party for party in await current_parties(session) if party.id != session.id]
    last = await git_names(session, session.checkout.root, "log", "-1", "--format=%ct") if project.git_dir else None
    active = max([*map(float, last or ()), *(party.row["active"] for party in everyone)], default=None)
    stood = [(p, s) for p in everyone if (s := _standing(p, p.row["checkout"] != str(project.root)))]
    stood.sort(key=lambda one: _GROUPS.index(one[1][0]))
    sessions = [
        {"group": group, "why": why} | {key: party.row[key] for key in ("id", "title", "branch", "active")}
        for party, (group, why) in stood
    ]
    elsewhere, more = await _elsewhere(session, [party for party, _ in stood], HOME_LINES, quick=True)
    about = {"name": project.root.name, "branch": session.checkout.branch, "last_activity": active}
    data = {"project": about | {"architecture": await _architecture(session)}, "sessions": sessions}
    return Output(view=_home_card(session, data | {"elsewhere": elsewhere}, more), data=data | {"elsewhere": elsewhere})


def _home_card(session: Session, data: Json, more: int) -> Card:
    project, sessions = data["project"], data["sessions"][:HOME_LINES]
    body: list[View] = [Text(text=project["architecture"])] * bool(project["architecture"])
    history = "history" in session.engine.plugins.loaded
    if sessions:
        rows = [[one["group"], one["title"], one["why"], ago(one["active"]), one["id"][:6]] for one in sessions]
        actions = [Action(label=f"Open {one['title']}", command=f"sessions open {one['id'][:6]}") for one in sessions]
        actions.append(Action(label="All projects and sessions", command="sessions"))
        table = Table(columns=[""] * 5, rows=rows)
        body.append(Card(title="Continue where you left off", body=[table], actions=actions * history))
    if elsewhere := data["elsewhere"]:
        rows = [
            [
                w["branch"] or w["folder"],
                w["title"],
                f"{len(w['files'])} file{'s' * (len(w['files']) != 1)}",
                ago(w["time"]),
            ]
            for w in elsewhere
        ]
        title = "Work in progress elsewhere" + f" ({more} more in the Team view)" * bool(more)
        actions = _continue_actions(session, elsewhere)
        body.append(Card(title=title, body=[Table(columns=[""] * 4, rows=rows)], actions=actions))
    active = project["last_activity"] and f"last active {ago(project['last_activity'])}"
    return Card(title=" · ".join(filter(None, [project["name"], project["branch"], active])), body=body)
