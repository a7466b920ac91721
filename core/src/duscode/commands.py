"""What a command is: one definition serves `dus NAME`, `/NAME` and the web UI."""

import argparse
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import TYPE_CHECKING, Any, Literal, NoReturn, get_args, get_origin

from pydantic import BaseModel, ValidationError

from duscode.errors import DusError, UsageError, describe
from duscode.tools import Args
from duscode.views import Record, View

if TYPE_CHECKING:
    from duscode._kernel.session import Session


class Takes(Enum):
    """In `Annotated[...]`, how a command's field is given. Any other field is a `--flag`."""

    WORD = "word"  # a positional argument; several, for a list
    TEXT = "text"  # all the remaining words as one text; `-` reads standard input
    STDIN = "stdin"  # standard input, always


class Output(Record):
    view: View | None = None
    data: Any = None  # what `--json` prints; without it, the view
    lines: bool = False  # `data` is a list to print as JSON Lines
    status: int = 0
    send: str = ""  # a request for the UI to send as the user's next message
    typed: bool = False  # the user wrote all of `send`, so it counts as their own words
    draft: str = ""  # text for the message box
    switch: str = ""  # a session for the UI to move to


@dataclass(frozen=True)
class Command:
    name: str  # may be several words, such as "permissions add"
    help: str
    run: Callable[["Session", Any], Awaitable[Output | View | str | None]]
    args: type[BaseModel] = Args
    resumes: bool = False  # on the command line, it acts on the folder's last session

    def marked(self, how: Takes) -> list[str]:
        return [name for name, field in self.args.model_fields.items() if how in field.metadata]

    def parse(self, words: Sequence[str]) -> dict[str, Any]:
        parser = Parser(prog=f"dus {self.name}", description=self.help, argument_default=argparse.SUPPRESS)
        for name, field in self.args.model_fields.items():
            options: dict[str, Any] = {"help": (field.description or "").replace("%", "%%")}
            many = get_origin(field.annotation) is list
            if get_origin(field.annotation) is Literal:
                options["metavar"] = "|".join(map(str, get_args(field.annotation)))
            if Takes.TEXT in field.metadata or Takes.WORD in field.metadata:
                many = many or Takes.TEXT in field.metadata
                counts = ("+", None) if field.is_required() else ("*", "?")
                parser.add_argument(name, nargs=counts[0] if many else counts[1], **options)
            elif Takes.STDIN not in field.metadata:
                action = "store_true" if field.annotation is bool else "append" if many else "store"
                parser.add_argument("--" + name.replace("_", "-"), action=action, **options)
        values = vars(parser.parse_args(words))
        return values | {name: " ".join(values[name]) for name in self.marked(Takes.TEXT) if name in values}

    def validate(self, values: dict[str, Any]) -> BaseModel:
        try:
            return self.args.model_validate(values)
        except ValidationError as error:
            raise UsageError(f"{describe(error)}. See `dus {self.name} --help`.") from error


@dataclass(frozen=True)
class Flag:
    """A flag of every command that opens a session. It sets the setting `key`, as `DUSCODE_KEY` does."""

    names: tuple[str, ...]
    key: str
    help: str
    metavar: str = ""  # without one, the flag takes no value and sets true
    repeats: bool = False


class HelpWanted(DusError):
    status = 0


class Parser(argparse.ArgumentParser):
    """Raises instead of printing and exiting, because the daemon parses for its clients."""

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See `{self.prog} --help`.")

    def print_help(self, file: object = None) -> NoReturn:
        raise HelpWanted(self.format_help().rstrip())
