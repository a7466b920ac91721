"""Work in flight, from any tool: worktrees, unmerged branches, pull requests, roadmap lines and drafted decisions."""

import hashlib
import json
import os
import re
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import anyio

from duscode.api import DusError, Launch, Project, Session
from duscode.git import git
from duscode.storage import write_atomically
from duscode_team.member import ago, one_line
from duscode_team.merges import git_names, uncommitted
from duscode_team.resources import DECISION_FOLDERS
from duscode_team.signs import has_other_branches, roadmaps, uses_gh

VERSION = 1
STALE_DAYS = 90  # a branch without a commit for so long is abandoned
MOST_BRANCHES, MOST_COMMITS, MOST_FILES = 500, 30, 200
PULLS_SECONDS, DIRTY_SECONDS = 300, 30  # that an answer of gh, or of `git status`, is used
FIRST_PULLS_SECONDS = 3  # that a task waits for gh, when it has never answered
_TRUNKS = ("main", "master", "trunk", "develop", "dev")
_NOT_WORK = r"gh-pages$|(release|stable|maintenance|backup|archive)s?[/-]|v?\d+\.[\dx]|dus/worker-"
_TOOLS = {
    r"\.claude/worktrees/|^worktree-agent-|^claude/|noreply@anthropic\.com": "a Claude Code agent",
    r"\.codex/worktrees/|^codex/": "a Codex agent",
    r"\.cursor/worktrees/|^cursor/": "a Cursor agent",
    r"^copilot/": "a Copilot agent",
    r"^dus/": "a Duscode session",
}
_UNDER_WAY = r"(?i)\bin[ _-]progress\b|\bwip\b|\bunder ?way\b|🚧|🔄|\[[~/-]\]"
_SECTION = r"(?i)^\W*(in[ _-]progress|wip|doing|now|under ?way|in development)\W*$"


@dataclass
class Work:
    kind: str  # worktree, branch, pull request, decision, roadmap or session
    headlines: list[str]  # what it says that it does, the latest first
    branch: str = ""
    by: str = ""
    time: float = 0
    tip: str = ""
    files: list[str] = field(default_factory=list)
    folder: str = ""
    source: str = ""  # a pull request's number, a file, or a session's id

    @property
    def key(self) -> str:
        """The same work may be found as a branch, then as a pull request."""
        return self.branch or f"{self.kind}:{self.source or self.folder}:{self.title}"

    @property
    def title(self) -> str:
        return one_line(self.headlines[0], 70) if self.headlines else "uncommitted changes"

    @property
    def description(self) -> str:
        by, place = one_line(self.by, 60), f"on branch {self.branch}" if self.branch else f"in {self.folder}"
        match self.kind:
            case "roadmap":
                return f"according to {self.source}, where it is marked in progress ({self.title})"
            case "pull request":
                return f"in pull request {self.source} {place} by {by} ({self.title}), updated {ago(self.time)}"
            case "session":
                return f"{place} by the session {by} ({self.title}), active {ago(self.time)}, not merged yet"
        draft = f", with the decision {self.source} drafted," * (self.kind == "decision")
        latest = f"last {'commit' if self.tip else 'change'} {ago(self.time)}"
        return f"{place}{draft} by {by} ({self.title}), {latest}, not merged yet"


class Cache:
    """An answer kept in a file, for every process, with when and for what it was given."""

    def __init__(self, session: Session, name: str) -> None:
        self._session, self._path = session, session.project.private("coord") / f"{name}.json"
        self.key, self.age, self.data = "", float("inf"), None
        with suppress(OSError, ValueError, LookupError, TypeError):
            stored = json.loads(self._path.read_bytes()) if not self._path.is_symlink() else {}
            if stored["version"] == VERSION:
                self.key, self.age, self.data = stored["key"], abs(time.time() - stored["time"]), stored["data"]

    def put(self, data: Any, key: str = "") -> None:
        text = json.dumps({"version": VERSION, "time": time.time(), "key": key, "data": data}, ensure_ascii=False)
        if self._path.is_symlink():
            self._path.unlink()
        write_atomically(self._path, self._session.redactor(text).encode(errors="replace"), sync=False)
        self.key, self.age, self.data = key, 0, data

    def works(self) -> list[Work]:
        return [Work(**one) for one in self.data or ()]


def checkouts(project: Project) -> dict[Path, str]:
    """Each one that exists, with its branch, or its commit when it has none."""
    found, git_dir = {}, project.git_dir
    for own in [git_dir, *sorted(git_dir.glob("worktrees/*"))] if git_dir else ():
        with suppress(OSError):
            link = own / os.fsdecode((own / "gitdir").read_bytes()).strip() if own != git_dir else project.root / ".git"
            if link.exists():
                head = (own / "HEAD").read_text(errors="replace").strip()
                found[link.parent.resolve()] = head.removeprefix("ref: refs/heads/")
    return found or {project.root: ""}


def _tool(*signs: str) -> str | None:
    return next((name for pattern, name in _TOOLS.items() if any(re.search(pattern, sign) for sign in signs)), None)


class Trunks(list[str]):
    """The commits that count as merged, as last seen."""


async def branches(session: Session) -> list[Work]:
    """Those with commits that no trunk has. Warm, it is one git call and one file."""
    if not has_other_branches(session):
        return []
    project, shown = session.project, "%(objectname) %(committerdate:unix) %(refname) %(symref)"
    listing = await git(session, "for-each-ref", f"--format={shown}", "refs/heads", "refs/remotes", check=False)
    refs = [line.split(" ") for line in listing.stdout.decode(errors="replace").splitlines()]
    heads = checkouts(project)
    detached = {str(root): head for root, head in heads.items() if re.fullmatch("[0-9a-f]{40,64}", head)}
    names = {*_TRUNKS, *(_short(symref) for *_, symref in refs if symref)}
    trunks = [tip for tip, _, name, _ in refs if _short(name) in names]
    trunks = trunks or [tip for tip, _, name, _ in refs if _short(name) == heads.get(project.root)]
    project.state(Trunks)[:] = dict.fromkeys(trunks)
    cache, key = Cache(session, "branches"), hashlib.sha256(listing.stdout + f"{detached}{trunks}".encode()).hexdigest()
    if cache.key != key or cache.age > 86400:
        recent, tips = time.time() - STALE_DAYS * 86400, dict[str, str]()
        for tip, when, name, _ in sorted(refs, key=lambda ref: -int(ref[1] or 0)):
            alive = int(when or 0) > recent or _short(name) in heads.values()
            if alive and _short(name) not in {*names, "HEAD"} and not re.match(_NOT_WORK, _short(name)):
                tips.setdefault(_short(name), tip)
        tips = dict(list(tips.items())[:MOST_BRANCHES]) | {f"\0{root}": tip for root, tip in detached.items()}
        cache.put([asdict(work) for work in await _read_branches(session, tips, trunks)] if trunks else [], key)
    return cache.works()


def _short(ref: str) -> str:
    return ref.split("/", 3 if ref.startswith("refs/remotes/") else 2)[-1]


async def _read_branches(session: Session, tips: dict[str, str], trunks: list[str]) -> list[Work]:
    """One `git log` for them all."""
    if not tips:
        return []
    wanted = "\n".join([*tips.values(), *(f"^{trunk}" for trunk in trunks), ""]).encode()
    shown = "--format=%x01%H %P%x02%an%x02%ct%x02%s%x02%(trailers:key=Co-authored-by,valueonly)%x02"
    options = ("--name-only", "--no-renames", "--no-show-signature", "-z", f"-n{MOST_BRANCHES * 10}", "--stdin")
    log = await git(session, "log", shown, *options, stdin=wanted, check=False)
    commits = {}
    for entry in log.stdout.decode(errors="replace").split("\x01"):
        if len(parts := entry.split("\x02")) == 6:
            commits[parts[0].split()[0]] = (parts[0].split()[1:], *parts[1:])
    found = []
    for name, tip in tips.items():
        own, queue = dict[str, Any](), [tip]
        while queue and len(own) < MOST_COMMITS:
            if (id := queue.pop(0)) in commits and id not in own:
                own[id] = commits[id]
                queue += own[id][0]
        if not own:
            continue
        _, author, when, _, helpers, _ = own[tip]
        files = dict.fromkeys(file.strip("\n") for commit in own.values() for file in commit[5].split("\0"))
        branch, _, folder = name.partition("\0")
        subjects = [commit[3][:200] for commit in own.values() if len(commit[0]) < 2]
        by, names = _tool(branch, helpers) or author, [file for file in files if file][:MOST_FILES]
        found.append(work := Work("branch", subjects, branch, by, int(when), tip, names, folder))
        for file in [file for file in names if _is_decision(file)][:3]:
            text = (await git(session, "cat-file", "blob", f"{tip}:{file}", check=False)).stdout[:2000]
            titles = re.findall(r"(?m)^(?:#+|title:)\s*(.+)", text.decode("utf-8-sig", "replace"))[:1]
            found += [replace(work, kind="decision", headlines=[*titles, Path(file).stem], source=file)] * bool(text)
    return found


def _is_decision(file: str) -> bool:
    *folders, name = file.lower().split("/")
    return bool(DECISION_FOLDERS.intersection(folders)) and not name.startswith(("readme", "index", "template"))


async def _with_worktrees(session: Session, works: list[Work], fresh: bool) -> list[Work]:
    """Gives branches their worktrees, and adds what is not yet committed there."""
    trees = {root: head for root, head in checkouts(session.project).items() if root != session.project.root}
    # The board knows what our own sessions have not committed, so a task's start need not ask git.
    trees = {root: head for root, head in trees.items() if not head.startswith("dus/worker-")}
    asked = [root for root, head in trees.items() if fresh or not head.startswith("dus/")]
    if not trees:
        return works
    cache, key = Cache(session, "uncommitted"), str(asked)
    if fresh or cache.key != key or cache.age > DIRTY_SECONDS:
        dirty: dict[str, list[str]] = {}
        limiter = anyio.CapacityLimiter(4)

        async def look(root: Path) -> None:
            async with limiter:
                dirty[str(root)] = (await uncommitted(session, root) or [])[:MOST_FILES]

        async with anyio.create_task_group() as group:
            for root in asked:
                group.start_soon(look, root)
        cache.put(dirty, key)
    for root, head in trees.items():
        files, branch = (cache.data or {}).get(str(root), []), "" if re.fullmatch("[0-9a-f]{40,64}", head) else head
        own = [work for work in works if work.branch == head or work.folder == str(root)]
        if files and not own:
            times = [path.lstat().st_mtime for name in files[:20] if os.path.lexists(path := root / name)]
            works.append(Work("branch", [], branch, "another tool", max(times, default=time.time())))
            own = works[-1:]
        for work in own:
            work.kind = "worktree" if work.kind == "branch" else work.kind
            work.folder, work.by = str(root), _tool(f"{root}/", branch) or work.by
            work.files = list(dict.fromkeys(work.files + files))
    return works


def roadmap_lines(project: Project) -> list[Work]:
    found = []
    for path in roadmaps(project.root):
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            lines, under_way = file.read(500_000).splitlines(), False
        for line in lines:
            section = re.search(_SECTION, line) and not re.match(r"\s*([-*+]\s|\|)", line)
            if section or line.startswith("#"):
                under_way = bool(section)
            item = under_way and re.match(r"\s*([-*+•]|\d+[.)])\s", line)
            over = re.search(r"(?i)\[x\]|✅|~~|\b(not|no longer) in.progress\b|\((done|shipped)\)", line)
            if (item or re.search(_UNDER_WAY, line)) and not section and not over:
                text = re.sub(rf"{_UNDER_WAY}|\[ \]|^\s*\d+[.)]|\]\(\S+\)|[*|`#\[\]]|\bstatus:", " ", line[:1000])
                if text := " ".join(re.sub(r"\(\W*\)", "", text).split()).strip(" -+•:,–—"):
                    source = str(path.relative_to(project.root))
                    found.append(Work("roadmap", [text], time=path.stat().st_mtime, source=source))
    return found


class Fetch:
    """The project's one running call of gh."""

    done: anyio.Event | None = None


async def pull_requests(session: Session, patience: float | None = None) -> list[Work]:
    """The last known, while newer ones are fetched in the background."""
    if not uses_gh(session):
        return []
    cache, fetch = Cache(session, "pulls"), session.project.state(Fetch)
    if cache.age > PULLS_SECONDS and not fetch.done:
        fetch.done = anyio.Event()
        session.spawn(_fetch, session, cache, fetch)
    if fetch.done:
        with anyio.move_on_after(FIRST_PULLS_SECONDS * (cache.data is None) if patience is None else patience):
            await fetch.done.wait()
        cache = Cache(session, "pulls")
    return cache.works()


async def _fetch(session: Session, cache: Cache, fetch: Fetch) -> None:
    from datetime import datetime

    fields = "number,title,headRefName,author,updatedAt,files"
    launch = Launch(["gh", "pr", "list", "--state", "open", "--limit", "100", "--json", fields], stderr="dropped")
    launch.sandbox, launch.env, works = "none", {"GH_PROMPT_DISABLED": "1", "GH_NO_UPDATE_NOTIFIER": "1"}, []
    try:
        with anyio.move_on_after(20), suppress(DusError, ValueError, TypeError, LookupError):  # signed out, or offline
            for pull in json.loads((await (await session.start(launch)).communicate()).stdout):
                when = datetime.fromisoformat(pull["updatedAt"]).timestamp() if pull.get("updatedAt") else time.time()
                work = Work("pull request", [pull["title"]], pull.get("headRefName", ""), source=f"#{pull['number']}")
                work.by, work.time = (pull.get("author") or {}).get("login", "somebody"), when
                work.files = [file["path"] for file in pull.get("files") or ()][:MOST_FILES]
                works.append(asdict(work))
        cache.put(works)
    finally:
        if fetch.done:
            fetch.done.set()
        fetch.done = None


async def in_flight(session: Session, *, fresh: bool = False, patience: float | None = None) -> list[Work]:
    """The latest first."""
    works = await _with_worktrees(session, await branches(session), fresh)
    works += await pull_requests(session, patience) + roadmap_lines(session.project)
    return sorted(works, key=lambda work: -work.time)


async def is_absorbed(session: Session, work: Work, *also: str) -> bool:
    """Whether a trunk has all of a branch's changes anyway, as after a squashed merge."""
    if not work.tip or (work.folder and await uncommitted(session, Path(work.folder))):
        return False
    if also:
        return await _merges_to_nothing(session, work.tip, [*also, *session.project.state(Trunks)])
    cache, trunks = Cache(session, "absorbed"), session.project.state(Trunks)
    known: dict[str, bool] = cache.data if cache.data and cache.key == str(trunks) and cache.age < 86400 else {}
    if work.tip not in known:
        known[work.tip] = await _merges_to_nothing(session, work.tip, trunks)
        cache.put(known, str(trunks))
    return known[work.tip]


async def _merges_to_nothing(session: Session, tip: str, commits: list[str]) -> bool:
    root = session.checkout.root
    said = await git_names(session, root, "rev-parse", *(f"{commit}^{{tree}}" for commit in commits))
    for tree, commit in dict(zip("".join(said or ()).split(), commits, strict=False)).items():
        merged = await git_names(session, root, "merge-tree", "--write-tree", "-z", commit, tip)
        if merged and merged[0] == tree:
            return True
    return False
