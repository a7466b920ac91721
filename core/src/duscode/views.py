"""What the user is shown, as data. Each UI draws these in its own way; `plain` is the text form."""

import re
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field


class Record(BaseModel):
    """The base of everything that is stored or sent. Its validator is built on first use."""

    model_config = ConfigDict(defer_build=True)


class Text(Record):
    view: Literal["text"] = "text"
    text: str
    format: Literal["plain", "markdown", "code", "diff"] = "plain"
    language: str = ""


class Table(Record):
    view: Literal["table"] = "table"
    columns: list[str]
    rows: list[list[str]]


class Checklist(Record):
    view: Literal["checklist"] = "checklist"
    items: list[tuple[Literal["pending", "active", "done", "failed", "unknown"], str]]


class Action(Record):
    """A button or menu entry. Choosing it runs `command`, as if typed after a slash."""

    label: str
    command: str
    detail: str = ""


class Card(Record):
    view: Literal["card"] = "card"
    title: str
    body: list["View"] = Field(default=[])
    actions: list[Action] = Field(default=[])
    folded: bool = False  # show the title only, until asked
    kind: str = ""  # for a UI that draws some cards in its own way, such as `proof` or `summary`
    tone: Literal["", "good", "warn", "bad"] = ""


View = Annotated[Text | Table | Checklist | Card, Field(discriminator="view")]

MARKS = {"pending": "[ ]", "active": "[>]", "done": "[x]", "failed": "[!]", "unknown": "[?]"}
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Text that cannot steer a terminal: control and direction characters are spelt out."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def plain(view: dict[str, Any]) -> str:
    """A view, as a client receives it, in plain text."""
    match view["view"]:
        case "table":
            rows = [view["columns"], *view["rows"]]
            widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
            lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
            return "\n".join(lines).strip("\n")
        case "checklist":
            return "\n".join(f"{MARKS[state]} {text}" for state, text in view["items"])
        case "card":
            actions = [f"{action['label']}: dus {action['command']}" for action in view["actions"]]
            parts = [] if view["folded"] else [*map(plain, view["body"]), *actions]
            return "\n".join([view["title"], *("  " + part.replace("\n", "\n  ") for part in parts)])
    return str(view["text"]).rstrip("\n")
