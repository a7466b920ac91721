"""The parameters of the protocol's methods."""

from pydantic import Field

from duscode.events import Intent
from duscode.messages import Attachment, Image
from duscode.protocol import Json
from duscode.tools import Args


class Open(Args):
    folder: str
    env: dict[str, str] | None = None
    settings: Json = Field(default={})
    passing: bool = False  # whether `settings` hold only for the work that this client starts
    resume: str = ""  # a session's id
    latest: bool = False  # the folder's last session
    attended: bool = False  # whether approvals and questions wait for an answer
    after: int | None = None  # replay the events since this `seq`


class In(Args):
    session: str


class History(In):
    limit: int = 0  # only the last so many events
    before: int = 0  # only those whose `place` is lower


class Send(In):
    text: str
    attachments: list[Attachment] = Field(default=[])
    images: list[Image] = Field(default=[])
    intent: Intent | None = None


class Withdraw(In):
    id: str


class Respond(In):
    id: str
    option: str = ""
    text: str = ""


class Configure(In):
    settings: Json


class Complete(In):
    word: str


class RunTool(In):
    tool: str
    args: Json


class RunCommand(In):
    line: str = ""  # as typed after a slash
    words: list[str] = Field(default=[])  # or already split
    args: Json = Field(default={})  # further arguments by name, as a form gives them
    data: bool = True  # whether the output's data is wanted, beside its view
