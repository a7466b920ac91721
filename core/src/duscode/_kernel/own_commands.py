"""`dus trust` and `dus version`."""

from importlib.metadata import version
from typing import TYPE_CHECKING

from pydantic import Field

from duscode.commands import Command, Output
from duscode.errors import UsageError
from duscode.events import Asked, Option
from duscode.tools import Args
from duscode.views import Card, Text

if TYPE_CHECKING:
    from duscode._kernel.session import Session


class TrustArgs(Args):
    yes: bool = Field(False, description="Accept without asking, for scripts")
    revoke: bool = Field(False, description="Trust nothing in this project any more")


async def _version(session: "Session", args: Args) -> Output:
    number = version("duscode-core").partition("+")[0]
    return Output(view=Text(text=f"dus {number}"), data={"version": number})


def _trusted(text: str, files: list[str]) -> Output:
    return Output(view=Text(text=text), data={"trusted": files})


async def _trust(session: "Session", args: TrustArgs) -> Output:
    settings = session.settings
    if args.revoke:
        settings.trust.revoke()
        return _trusted("This project is no longer trusted.", [])
    paths = [settings.project_file, *session.hooks.collect("trusted_files")]
    contents = {path: path.read_bytes() for path in paths if path.is_file()}
    if not contents:
        return _trusted("This project has no settings that need trust.", [])
    if not args.yes:
        cards = [
            Card(
                title=session.checkout.relative(path),
                body=[Text(text=text.decode(errors="replace"), format="code")],
            )
            for path, text in contents.items()
        ]
        title = "Trust these files? They can start programs, change endpoints and loosen permissions."
        options = [Option(id="trust", label="Trust"), Option(id="cancel", label="Cancel")]
        answer = await session.ask(Asked(title=title, body=[*cards], options=options))
        if answer is None:
            raise UsageError("There is no terminal to ask on. Read the files, then run `dus trust --yes`.")
        if answer.option != "trust":
            return _trusted("Nothing was trusted.", [])
    settings.trust.accept(contents)
    session.configure()
    files = list(map(session.checkout.relative, contents))
    return _trusted(f"Trusted until changed: {', '.join(files)}", files)


COMMANDS = [
    Command("trust", "Accept this project's settings as they are now", _trust, TrustArgs),
    Command("version", "Print the version", _version),
]
