"""The facts that UIs and observers receive. A plugin may add its own by subclassing `Event`."""

from typing import Any, ClassVar, Literal

from pydantic import Field

from duscode.messages import Attachment, Image, Status, ToolCall, Usage, User
from duscode.views import Record, View

Outcome = Literal["done", "error", "refused", "limit", "stopped"]
Intent = Literal["steer", "queue"]


class Event(Record):
    #: Whether the log keeps it, to be shown again when the session is reopened.
    lasting: ClassVar[bool] = False
    type: str
    session: str = ""
    seq: int = 0


class MessageAdded(Event):
    """The user's words entered the conversation, as the log entry `entry`."""

    type: str = "message.added"
    entry: int
    text: str
    attachments: list[str]
    steer: bool


class Waiting(Record):
    id: str
    text: str
    intent: Intent | None


class InboxChanged(Event):
    """The messages that were sent during a task and are not yet delivered."""

    type: str = "inbox.changed"
    waiting: list[Waiting]


class MessagesReturned(Event):
    """Stop hands undelivered messages back, for the message box."""

    type: str = "messages.returned"
    texts: list[str]
    attachments: list[Attachment] = Field(default_factory=list)  # of them all, as are the images
    images: list[Image] = Field(default_factory=list)

    @classmethod
    def of(cls, *messages: User) -> "MessagesReturned":
        return cls(
            texts=[message.text for message in messages],
            attachments=[one for message in messages for one in message.attachments],
            images=[one for message in messages for one in message.images],
        )


class TaskStarted(Event):
    type: str = "task.started"
    text: str


class ModelChosen(Event):
    type: str = "model.chosen"
    model: str
    reason: str  # empty when the user named the model
    window: int


class Streamed(Event):
    """A piece of the reply (`text.streamed`, `thinking.streamed`) or of a call's output (`call.streamed`)."""

    text: str
    call: str = ""


class RequestRetried(Event):
    """What was streamed of this reply is void."""

    type: str = "request.retried"
    attempt: int
    wait: float
    reason: str


class RequestEnded(Event):
    """Any request that used tokens, side completions and failed attempts included."""

    type: str = "request.ended"
    purpose: str
    model: str
    usage: Usage


class StepEnded(Event):
    """The model has replied. The calls have not run yet; a failed or cut reply has none."""

    type: str = "step.ended"
    entry: int = 0
    text: str = ""
    thinking: str = ""
    calls: list[ToolCall] = Field(default=[])
    usage: Usage = Field(default_factory=Usage)
    model: str = ""
    error: str | None = None
    context: int = 0  # tokens that the conversation now takes


class CallStarted(Event):
    """The call is allowed and now runs."""

    type: str = "call.started"
    call: str
    name: str
    title: str
    reason: str
    origin: str


class CallEnded(Event):
    """Every call ends once, whether it started or not."""

    type: str = "call.ended"
    call: str
    name: str
    title: str
    status: Status
    text: str
    diff: str
    data: dict[str, Any]
    origin: str = "model"


class Option(Record):
    id: str
    label: str
    detail: str = ""
    recommended: bool = False


class Asked(Event):
    """Something waits for the user. Any attached UI may answer; the first answer wins.

    An approval (`approval.asked`) has the options `approve` and `reject`, and others that approve and save
    a rule. A question (`question.asked`) has its own.
    """

    type: str = "question.asked"
    id: str = ""
    title: str
    options: list[Option] = Field(default=[])
    body: list[View] = Field(default=[])
    free_text: bool = False  # whether words may be given instead of an option; with a rejection they always may
    secret: bool = False  # the words are not echoed
    call: str = ""
    reason: str = ""  # the model's
    why: str = ""  # the gate's


class Answer(Record):
    option: str = ""
    text: str = ""


class Answered(Event):
    """The question is closed. With no `answer`, it was withdrawn."""

    type: str = "question.answered"
    id: str
    title: str
    answer: Answer | None


class Shown(Event):
    """A plugin shows something. A later view with the same `key` replaces this one, as a plan does."""

    lasting: ClassVar[bool] = True
    type: str = "view.shown"
    view: View
    key: str = ""


class Notice(Event):
    type: str = "notice.given"
    text: str
    level: Literal["info", "warning", "error"] = "info"


class StatusChanged(Event):
    """One field of the status line, such as `mode` or `cost`. Empty text removes it."""

    type: str = "status.changed"
    key: str
    text: str


class HistoryChanged(Event):
    """The conversation moved to another branch, so what a UI shows is out of date."""

    type: str = "history.changed"


class Finding(Record):
    """One fact about a task's work. A `passed` one counts towards "verified" only if it `proves` the change."""

    title: str
    status: Literal["passed", "failed", "unknown", "noted"]
    detail: str = ""
    proves: bool = False


class TaskEnded(Event):
    lasting: ClassVar[bool] = True
    type: str = "task.ended"
    outcome: Outcome
    text: str = ""
    reason: str = ""  # why it ended, unless it is done
    files: list[str] = Field(default=[])
    usage: Usage = Field(default_factory=Usage)
    cost_usd: float | None = None
    verdict: Literal["verified", "failed", "unverified", "unchanged"] = "unchanged"
    findings: list[Finding] = Field(default=[])
    status: int = 0  # the exit status that stands for all this
