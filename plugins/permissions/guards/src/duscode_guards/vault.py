"""`dus config vault`: further values to mask."""

import re
from typing import Annotated

from pydantic import Field

from duscode.api import Args, Asked, Command, Output, Session, Table, Takes, Text, UsageError, suggest
from duscode.storage import editing_json
from duscode_guards.values import vault_entries, vault_file

_SHORTEST = 8  # the redactor ignores shorter ones


class NameArgs(Args):
    name: Annotated[str, Takes.WORD] = Field(description="A name for the secret, or of a variable that holds it")


class AddArgs(NameArgs):
    value: Annotated[str, Takes.TEXT] = Field("", description="Leave it out to be asked; - reads standard input")


async def _add(session: Session, args: AddArgs) -> Output:
    if not re.fullmatch(r"[\w.-]{1,64}", args.name):
        raise UsageError("Give the secret a short name of letters and digits, as in: dus config vault add STRIPE_KEY")
    value: str | None = args.value.strip()
    if not value and session.env.get(args.name):
        value = None
    elif not value:
        answer = await session.ask(Asked(title=f"The value of {args.name}", free_text=True, secret=True))
        if not answer:
            raise UsageError(f"No variable is named {args.name}. Pipe the value to: dus config vault add {args.name} -")
        value = answer.text.strip()
    if len(session.env[args.name] if value is None else value) < _SHORTEST:
        raise UsageError(f"A value under {_SHORTEST} characters cannot be masked without ruining ordinary text.")
    vault_entries(session)  # reports a broken file
    with editing_json(vault_file(session)) as data:
        data.setdefault("secrets", {})[args.name] = value
    session.refresh()
    what = f"The value of the variable {args.name}" if value is None else args.name
    return Output(view=Text(text=f"{what} is masked from now on."), data={"name": args.name})


async def _list(session: Session, args: Args) -> Output:
    entries = vault_entries(session)
    data = [{"name": name, "from": "variable" if value is None else "vault"} for name, value in entries.items()]
    table = Table(columns=["Name", "From"], rows=[[*entry.values()] for entry in data])
    return Output(
        view=table if data else Text(text="The vault is empty. See `dus config vault add --help`."), data=data
    )


async def _remove(session: Session, args: NameArgs) -> Output:
    if args.name not in (entries := vault_entries(session)):
        raise UsageError(f"The vault has no '{args.name}'.{suggest(args.name, entries)} See `dus config vault list`.")
    with editing_json(vault_file(session)) as data:
        data.get("secrets", {}).pop(args.name, None)
    return Output(view=Text(text=f"Removed {args.name}. Open sessions still mask it."), data={"name": args.name})


COMMANDS = [
    Command("config vault add", "Mask a further value everywhere", _add, AddArgs),
    Command("config vault list", "List the names in the vault", _list),
    Command("config vault remove", "Stop masking a value", _remove, NameArgs),
]
