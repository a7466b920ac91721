"""The hooks, and the answers that they give. These docstrings are the reference manual.

A plugin implements a hook with `@hook` and names only the arguments that it wants. It returns nothing, one
answer or a list of them. Hooks defined here with `async def` may be plain or async; the others must be plain.
Order is declared with `@hook(tryfirst=True)` or `@hook(trylast=True)`.

A crash is reported once, with the plugin's name, and the task goes on. A crash in `permission_rules`, `secrets`
or `confine` refuses the call instead, and one in an essential plugin holds the work until the user says to go on.
"""

# mypy: disable-error-code="empty-body"

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from types import FunctionType
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, cast

import pluggy

if TYPE_CHECKING:
    from pathlib import Path

    from duscode._kernel.engine import Engine
    from duscode._kernel.process import Launch
    from duscode._kernel.session import Session
    from duscode._kernel.settings import Settings
    from duscode._kernel.task import Task
    from duscode.commands import Command, Flag
    from duscode.contracts import Explanation, FailedCheck, InstructionReader, Language, LanguageServer
    from duscode.effects import Rule
    from duscode.events import Event, Finding, Intent, Option
    from duscode.messages import Note, User
    from duscode.programs import Program
    from duscode.providers import Provider, ProviderError, Request, Tier
    from duscode.terminal import UI
    from duscode.tools import Call, Tool
    from duscode.views import View

_spec = pluggy.HookspecMarker("duscode")


def _mark(function: Any = None, **options: Any) -> Any:
    """Also keeps a module's hooks in `__hooks__`: importing a submodule `tools` replaces the hook of that name."""
    if function is None:
        return lambda function: _mark(function, **options)
    if isinstance(function, FunctionType) and function.__qualname__.isidentifier():
        function.__globals__.setdefault("__hooks__", {})[function.__name__] = function
    return pluggy.HookimplMarker("duscode")(function, **options)


hook = cast(pluggy.HookimplMarker, _mark)


class Stop(Exception):
    """Ends the task."""

    def __init__(self, reason: str, outcome: Literal["limit", "error", "stopped"] = "limit") -> None:
        super().__init__(reason)
        self.outcome = outcome


@dataclass(frozen=True)
class Hold:
    """Holds a call back. The model is given `reason` as its result."""

    reason: str


@dataclass(frozen=True)
class Continue:
    """Sends the task round again, with a note for the model."""

    note: str


class Route(NamedTuple):
    """A choice of model, with the reason that the user is shown."""

    model: str  # PROVIDER/MODEL
    reason: str = ""


class Section(NamedTuple):
    """A part of the system prompt. Lower orders come first: the kernel's own are 0 and 50."""

    text: str
    order: int = 20
    label: str = ""  # its name among what fills the window


class Secret(NamedTuple):
    """A value to mask. Those under eight characters are not."""

    value: str
    withhold: bool = True  # also remove any variable that holds it from the environment of processes


class Offer(NamedTuple):
    """A further way to approve a call, such as "always allow". `accept` runs when the user picks it."""

    label: str
    detail: str
    accept: Callable[[], None]
    hint: str = ""  # what would allow the call in a run with nobody to ask, such as a flag


class Service(NamedTuple):
    """A protocol of `duscode.contracts`, and what makes its implementation for a session."""

    contract: type
    make: Callable[[Session], object]


class Health(NamedTuple):
    """One line of `dus doctor`."""

    title: str
    ok: bool | None  # None: absent, and optional
    detail: str = ""  # what is so, and how to fix it
    topic: str = ""  # a fixed word by which a UI picks lines to show elsewhere, such as `tools`


@dataclass(frozen=True)
class Habit:
    """A way of working that the engine enforces. `hooks` is a module or object with `@hook` functions."""

    name: str
    description: str
    hooks: object = field(repr=False)


class Hooks:
    # What a plugin adds

    @_spec
    def providers(self, session: Session) -> Iterable[Provider]:
        """Model providers. Asked once per session, and again when its settings change."""

    @_spec
    def tools(self, session: Session) -> Iterable[Tool[Any]]:
        """Tools. Asked at each task, and again when the model names one that is not known."""

    @_spec
    def permission_rules(self, session: Session) -> Iterable[Rule]:
        """Functions from an effect and its call to `Deny`, `Confirm`, `Allow` or None. The strictest wins."""

    @_spec
    def programs(self) -> Iterable[Program]:
        """Rows for the table of what programs do, by which commands are judged. They replace built-in rows."""

    @_spec
    def instruction_readers(self) -> Iterable[InstructionReader]:
        """Readers from a folder to the instruction texts in it."""

    @_spec
    def languages(self) -> Iterable[Language]:
        """Languages for the index, as data. The first that claims a suffix has it."""

    @_spec
    def language_servers(self) -> Iterable[LanguageServer]:
        """Language servers, as data."""

    @_spec
    def habits(self) -> Iterable[Habit]:
        """Habits. Each one's hooks act unless `"judgement": {"NAME": false}` switches it off."""

    @_spec
    def uis(self) -> Iterable[UI]:
        """Front ends, each started by `dus NAME`."""

    @_spec
    def commands(self, session: Session) -> Iterable[Command]:
        """Commands. Asked only when one is run or listed."""

    @_spec
    def flags(self) -> Iterable[Flag]:
        """Flags for the front ends that open a session."""

    @_spec
    def settings_models(self) -> Iterable[type[Settings]]:
        """The plugin's settings, so that they are checked, suggested and offered in forms."""

    @_spec
    def secrets(self, session: Session) -> Iterable[Secret]:
        """Values to mask wherever text enters the log, an event or a file of output. Asked at each task."""

    @_spec
    def services(self) -> Iterable[Service]:
        """Implementations of the protocols in `duscode.contracts`, for `session.service(...)`."""

    @_spec
    def trusted_files(self, session: Session) -> Iterable[Path]:
        """Project files that the plugin obeys only once `dus trust` has accepted their content."""

    @_spec
    async def health(self, session: Session) -> Iterable[Health]:
        """What `dus doctor` says of the plugin."""

    @_spec
    async def completions(self, session: Session, word: str) -> Iterable[Option]:
        """What a word in the message box, such as `@src/ma`, may become. An option's `id` replaces the word."""

    # When it acts

    @_spec
    async def serve(self, engine: Engine) -> None:
        """The engine stays up, as the daemon's does. Each plugin's `serve` runs beside the others until cancelled."""

    @_spec
    async def open_session(self, session: Session) -> None:
        """A session is opened or reopened, also for a single command: keep it quick and write nothing."""

    @_spec
    async def before_message(self, session: Session, message: User) -> None:
        """The user's message is about to enter the conversation. Plugins may add attachments and images to it."""

    @_spec
    async def route(self, session: Session, task: Task | None, tier: Tier | None) -> Route | None:
        """Chooses the model for a task, or for a `tier` that a plugin asks for. The first answer wins."""

    @_spec
    async def prompt_sections(self, session: Session) -> Iterable[Section]:
        """The fixed prompt is being built: at the start, after a summary and after a change of model."""

    @_spec
    async def before_task(self, task: Task) -> Iterable[Note | Stop]:
        """The user's message is logged and the model is chosen. Notes add up; any `Stop` stops."""

    @_spec
    async def triage(self, task: Task, message: User) -> Intent | None:
        """A message arrived during the task. The first answer wins; with none, it steers."""

    @_spec
    async def before_step(self, task: Task) -> Iterable[Note | Stop]:
        """The model is about to be asked. Notes add up; any `Stop` stops."""

    @_spec
    async def before_request(self, session: Session, request: Request) -> Stop | None:
        """Any request is about to be sent, side completions included. Any `Stop` stops."""

    @_spec
    async def recover(self, task: Task, error: ProviderError) -> bool | None:
        """A step's request failed for good. Answer True, after removing the cause, to have it resent."""

    @_spec
    async def load_tools(self, session: Session, name: str) -> None:
        """The model calls a tool that is not known, or searches with no `name`. Wait here for tools still loading."""

    @_spec
    async def before_approval(self, call: Call) -> Iterable[Offer | View | Hold]:
        """The gate asks about a call. Offers and views are added to the approval; a `Hold` spares the question."""

    @_spec
    async def before_call(self, call: Call) -> Iterable[Hold | Note]:
        """A call is allowed and about to run. Any `Hold` holds it back; notes add up."""

    @_spec
    async def confine(self, session: Session, launch: Launch) -> None:
        """A process is about to start. Each plugin may change `launch`, such as by wrapping its `argv`."""

    @_spec
    async def after_call(self, call: Call) -> Iterable[Note]:
        """A call has its `result`, whether it ran or not. Notes add up."""

    @_spec
    async def explain_failure(self, session: Session, failure: FailedCheck) -> Explanation | None:
        """A check failed, in a task or outside one. The first answer says why that is not the change's doing."""

    @_spec
    async def before_finish(self, task: Task) -> Iterable[Finding | Continue | Stop]:
        """The model says that it is done. Findings decide the verdict; any `Continue` goes round again.

        Also asked once when a task stops at a limit. Then `task.outcome` is "limit", and only findings count.
        """

    @_spec
    async def after_task(self, task: Task) -> None:
        """The task is over, however it ended, and is about to be reported."""

    @_spec
    def on_event(self, session: Session, event: Event) -> None:
        """Anything happened. It runs at once, so hand slow work to `session.spawn`."""
