"""Where plugins meet without importing each other: ask `session.service(Contract)`, and work without it on None."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

if TYPE_CHECKING:
    from duscode._kernel.task import Task
    from duscode.effects import Effect
    from duscode.events import Finding
    from duscode.messages import Usage
    from duscode.views import Card


class Modes(Protocol):
    @property
    def current(self) -> Literal["plan", "ask", "workspace", "auto"]: ...

    @property
    def folders(self) -> Sequence[Path]:
        """The folders that the user added to the checkout with `--add-dir`."""


class Commands(Protocol):
    def effects(self, command: str, folder: Path) -> list[Effect]:
        """The effects of each part of a shell command, for a tool that runs one."""


class Guards(Protocol):
    def is_secret(self, path: Path) -> bool:
        """The one rule about secret files, for reading, searching, indexing and attaching."""

    async def secret_places(self) -> list[Path]:
        """The user's credentials, and the checkout's secret files that git does not track."""


class Sandbox(Protocol):
    async def problem(self) -> str | None:
        """Why commands cannot be confined here; None when they can."""

    def serves(self, port: int) -> bool:
        """Whether one of this session's confined commands listens on a local port."""


class Instruction(NamedTuple):
    """What one file says, and when it applies."""

    text: str
    always: bool = True
    globs: Sequence[str] = ()  # otherwise it is loaded when Dus touches a file that matches one
    listing: str = ""  # and until then, this is said of it after its path


class InstructionReader(NamedTuple):
    """The `instructions` plugin opens the files that a reader finds, once it has judged them safe to show."""

    name: str
    precedence: int  # within a folder, higher wins and is cut last
    find: Callable[[Path], Iterable[Path]]  # the files of one folder, lowest precedence first
    read: Callable[[str], Instruction] = Instruction
    imports: bool = False  # whether `@path` pulls in another file
    root_only: bool = False


class Definition(NamedTuple):
    name: str
    kind: str
    path: str  # relative to the checkout, as every path of the index is
    line: int
    end_line: int
    signature: str


class Language(NamedTuple):
    """What the index needs to parse a language. `docs/index.md` lists the captures and the ways to resolve."""

    name: str
    suffixes: Sequence[str]
    grammar: str  # "module:function", which gives the tree-sitter language
    query: str
    imports: Literal["path", "python", "node", "go", "rust", "package"] = "path"
    visible: Literal["file", "package", "project"] = "file"  # where its top-level names need no import


class Index(Protocol):
    """Answers from what is indexed so far; only `ready` waits for a first index."""

    async def ready(self, seconds: float) -> bool:
        """Brings the index up to date, and says whether that was done in time."""

    async def rank(self, request: str, limit: int = 10) -> list[str]: ...
    async def outline(self) -> str: ...
    async def definitions(self, path: str) -> list[Definition]: ...
    async def dependents(self, path: str) -> list[str]: ...
    async def covering_tests(self, path: str) -> list[str]: ...


class LanguageServer(NamedTuple):
    name: str
    commands: Sequence[Sequence[str]]  # the first whose program is installed is used
    languages: Mapping[str, str]  # file suffix -> language id
    root_markers: Sequence[str] = ()
    needs_sandbox: bool = False
    options: Mapping[str, Any] = {}  # its `initializationOptions`
    settings: Mapping[str, Any] = {}  # its answers to `workspace/configuration`, by section
    env: Mapping[str, str] = {}  # here, in `commands` and in `options`, {scratch} is a folder that it may write to


class References(Protocol):
    async def references(self, path: str, line: int, name: str) -> list[tuple[str, int]] | None:
        """Paths and lines that use the definition; None when no running server can say."""


class FileChange(NamedTuple):
    path: str  # relative to the checkout
    status: Literal["added", "modified", "deleted"]
    added: int
    removed: int
    diff: str


class Restoration(NamedTuple):
    applied: bool  # False: the user declined, or there was nobody to ask
    view: Card
    data: dict[str, Any]


class Snapshots(Protocol):
    async def changes(self, task: Task) -> list[FileChange] | None:
        """What the task has changed so far, by tool or by command; None when that cannot be told."""

    async def fingerprint(self) -> str | None:
        """Equal for two moments exactly when the checkout's files are."""

    async def original(self, task: Task, path: str) -> bytes | None:
        """A file as it was before the task; None when it did not exist."""

    def baseline(self, task: Task, *, layer: bool = False) -> AbstractAsyncContextManager[Path | None]:
        """A scratch folder with the checkout's files as they were before the task, without ignored ones.

        A `layer` is for an overlay mount: it has only what differs now, and a whiteout for what did not exist.
        """

    async def unprotected(self, task: Task, paths: Sequence[Path], *, ignored: bool = True) -> list[str]:
        """What lies at or below `paths` that undo could not bring back. `ignored` counts ignored files too."""

    async def restore(self, since: int, *, yes: bool = False, force: bool = False) -> Restoration | None:
        """Takes back what the session changed from the log entry `since` on, after a preview. None if nothing."""


class CheckRun(NamedTuple):
    """One run of a check, as its exit status and output tell it."""

    exit_code: int | None  # None: it was ended at the time limit, or never started
    output: str
    failures: Mapping[str, str]  # a test's name, or else a line that states a problem -> its error
    passed: frozenset[str] = frozenset()  # where the runner names them
    tests_passed: int | None = None  # None: no known test runner reported
    named: bool = False  # the failures are tests or diagnostics, and not a guess at which lines matter
    doubt: str = ""  # why it may not tell the whole truth, such as that it stopped at the first failure


class FailedCheck(NamedTuple):
    command: str
    kind: Literal["tests", "quick", "secrets"]
    run: CheckRun
    failures: Mapping[str, str]  # those of the run that nothing has explained yet
    changes: Sequence[FileChange]
    rerun: Callable[[], Awaitable[CheckRun]]  # the same check once more
    baseline: Callable[[], Awaitable[CheckRun | None]]  # on the files as they were; None when that cannot be done


class Explanation(NamedTuple):
    #: "preexisting", "flaky", "environment", "unknown", "suspect" (unknown, and it goes back to the model),
    #: or a team's own, which counts as unknown.
    kind: str
    detail: str
    covers: frozenset[str] | None = None  # which of the failures; by default all. The rest are asked about again


class Checks(Protocol):
    async def verify(self, since: str = "HEAD") -> list[Finding]:
        """Outside a task: judges what the checkout's files have changed since a git revision."""

    async def run(self, command: str) -> CheckRun:
        """Runs one shell command as a check, through the gate."""


class Memories(Protocol):
    def texts(self, kind: Literal["instruction", "lesson", "decision"]) -> list[str]:
        """Those that hold in this project, oldest first."""

    def add(self, kind: Literal["instruction", "lesson", "decision"], text: str) -> bool:
        """Keeps it and tells the user. False when it is known already, or is an instruction not in their words."""


class Prices(Protocol):
    def cost(self, model: str, usage: Usage) -> float | None:
        """US dollars; None when the price is unknown."""


class Plan(Protocol):
    def steps(self) -> list[tuple[str, str]]:
        """The state and text of each step of the session's checklist."""


class Worktrees(Protocol):
    """Emits `worktree.merged` and `worktree.removed`, each with the worktree's `folder`."""

    async def fork(self, name: str) -> Path:
        """A new, set-up worktree that starts from the session's files as they are now, committed or not."""

    async def changes(self, folder: Path) -> list[FileChange]:
        """What a worktree holds that is not merged."""

    async def take(self, folder: Path) -> tuple[list[str], list[str]]:
        """Merges a fork into the session's files, uncommitted. Returns the changed paths, and those in conflict."""

    async def remove(self, folder: Path, *, discard: bool = False) -> str | None:
        """Removes a worktree that Duscode made, or says why it stays. Only `discard` gives up unmerged work."""
