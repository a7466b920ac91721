"""The entries of a session's log. Four of them, the messages, are what a model is told."""

import base64
import re
from typing import Any, Literal

from pydantic import Field

from duscode.errors import DusError
from duscode.views import Record

MAX_IMAGE_BYTES = 3_750_000  # 5 MB once encoded
_IMAGE_STARTS = {
    "png": rb"\x89PNG\r\n",
    "jpeg": rb"\xff\xd8\xff",
    "gif": rb"GIF8[79]a",
    "webp": rb"RIFF....WEBP",
}


class Usage(Record):
    """Tokens. `input` includes both kinds of cached token, and `output` includes `reasoning`."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    reasoning: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(**{name: count + getattr(other, name) for name, count in vars(self).items()})


class Image(Record):
    media_type: str
    data: str  # base64

    @classmethod
    def of(cls, content: bytes) -> "Image | None":
        """None for anything but the four kinds that providers take."""
        kind = next((kind for kind, start in _IMAGE_STARTS.items() if re.match(start, content, re.DOTALL)), None)
        if kind and len(content) > MAX_IMAGE_BYTES:
            raise DusError(f"The image is over {MAX_IMAGE_BYTES / 1e6:g} MB, which providers refuse. Scale it down.")
        return cls(media_type=f"image/{kind}", data=base64.b64encode(content).decode()) if kind else None


class Attachment(Record):
    name: str
    text: str


class ToolCall(Record):
    id: str
    name: str
    args: dict[str, Any]


class ToolSpec(Record):
    name: str
    description: str
    parameters: dict[str, Any]


class Logged(Record):
    """The log fills these in. An entry's parent is the one before it in its branch; 0 is the start."""

    id: int = 0
    parent: int = 0
    time: float = 0


class User(Logged):
    """The user's own words."""

    kind: Literal["user"] = "user"
    text: str
    attachments: list[Attachment] = Field(default=[])
    images: list[Image] = Field(default=[])
    steer: bool = False  # it arrived during a task and changed it
    composed: bool = False  # a command wrote it for the user, perhaps from a project's file or a server

    def for_model(self) -> str:
        attached = (f'<attachment name="{a.name}">\n{a.text}\n</attachment>' for a in self.attachments)
        return "\n\n".join([self.text, *attached])


class Note(Logged):
    """Text that the engine adds for the model."""

    kind: Literal["note"] = "note"
    text: str

    def for_model(self) -> str:
        return f"<note>\n{self.text}\n</note>"


class Reply(Logged):
    kind: Literal["reply"] = "reply"
    text: str = ""
    thinking: str = ""
    calls: list[ToolCall] = Field(default=[])
    usage: Usage = Field(default_factory=Usage)
    model: str = ""  # PROVIDER/MODEL
    stop: str = ""  # the wire's own reason
    cut: bool = False  # the text ends at the output limit, or at Stop
    opaque: dict[str, Any] = Field(default={})  # sent back verbatim, and only to `model`


Status = Literal["ok", "error", "denied", "rejected", "refused", "held", "stopped"]


class Result(Logged):
    """How a call ended: a rule *denied* it, the user *rejected* it, or it was *refused* with nobody to ask."""

    kind: Literal["result"] = "result"
    text: str
    status: Status = "ok"
    images: list[Image] = Field(default=[])
    diff: str = ""  # for the user only
    data: dict[str, Any] = Field(default={})  # for plugins and UIs only, such as `exit_code`
    call: str = ""
    name: str = ""
    title: str = ""


class Prompt(Logged):
    """The fixed start of every request, frozen until the next summary or change of model."""

    kind: Literal["prompt"] = "prompt"
    model: str
    system: str
    tools: list[ToolSpec]
    small: bool = False  # it was built for a small window
    parts: dict[str, int] = Field(default={})  # the characters of `system` under each label


class Summary(Logged):
    """Stands in for every message whose id is below `first_kept`."""

    kind: Literal["summary"] = "summary"
    text: str
    first_kept: int


class Omission(Logged):
    """Takes a part that a provider rejected out of all earlier messages."""

    kind: Literal["omission"] = "omission"
    part: Literal["images", "opaque"]


class Fact(Logged):
    """A plugin's own data, or an event to show again. The model never sees it."""

    kind: Literal["fact"] = "fact"
    name: str
    data: Any = None


Message = User | Note | Reply | Result
Entry = Message | Prompt | Summary | Omission | Fact
