"""A command on the command line: finds it, gives it a session and standard input, and prints its output."""

import json
from itertools import groupby
from typing import TYPE_CHECKING, Any

import anyio

from duscode.commands import HelpWanted, Parser
from duscode.errors import DusError, UsageError, suggest
from duscode.protocol import Client, Json, RequestFailed
from duscode.terminal import UI, HandBack, Terminal, holds
from duscode.views import Table, plain, printable

if TYPE_CHECKING:
    from duscode._kernel.engine import Engine


async def run_command(
    engine: "Engine", client: Client, terminal: Terminal, words: list[str], uis: dict[str, UI]
) -> int | None:
    """None when the words are no command, but a prompt."""
    opening = terminal.opening | {"attended": terminal.interactive}
    opened = await client.request("session/open", **opening)
    commands = await client.request("command/list", session=opened["session"])
    first_words = {command["name"].split()[0] for command in commands}
    if words[0] == "help" and " ".join(words[1:]) in {*uis, *first_words, *(c["name"] for c in commands)} - {""}:
        from duscode._kernel.cli import execute

        await _leave(client, opened)
        return await execute(engine, terminal, [*words[1:], "--help"])
    if words[0] not in first_words:
        if terminal.remote and terminal.declined:
            raise HandBack
        if words == ["help"]:
            raise HelpWanted(_help(uis, commands))
        if len(words) == 1 and (nearest := suggest(words[0], [*first_words, *uis])):
            raise UsageError(f"There is no command '{words[0]}'.{nearest}")
        await _leave(client, opened)
        return None
    common = Parser(prog=f"dus {words[0]}", add_help=False, allow_abbrev=False)
    common.add_argument("--json", action="store_true")
    common.add_argument("-s", "--session", default="")
    end = words.index("--") if "--" in words else len(words)  # what follows is the command's own
    chosen, own = common.parse_known_args(words[:end])
    command, words = _named(commands, own), own + words[end:]
    wanted = {"resume": chosen.session, "latest": True} if command and (chosen.session or command["resumes"]) else {}
    if terminal.remote and terminal.declined and not holds(engine, opening | wanted):
        raise HandBack
    if wanted:
        await _leave(client, opened)
        opened = await client.request("session/open", **opening, **wanted)
    piped = command["stdin"] + command["text"] * ("-" in own) if command else []
    output = await _run(client, terminal, opened, words, piped, chosen.json)
    return 130 if output is None else await _print(terminal, output, chosen.json)


def _help(uis: dict[str, UI], commands: list[Json]) -> str:
    rows = [[f"dus {name or '[PROMPT]'}", ui.help] for name, ui in sorted(uis.items())]
    for word, named in groupby(sorted(commands, key=lambda c: c["name"].split()), lambda c: c["name"].split()[0]):
        first, *others = named
        more = ", ".join(dict.fromkeys(command["name"].split()[1] for command in others))
        if first["name"] == word:
            rows.append([f"dus {word}", first["help"] + f" ({more})" * bool(more)])
        else:
            rows += [[f"dus {command['name']}", command["help"]] for command in (first, *others)]
    table = plain(Table(columns=["", ""], rows=rows).model_dump())
    return printable(f"{table}\n\n`dus help NAME` explains one.")


def _named(commands: list[Json], words: list[str]) -> Json | None:
    """The command that the words will run; None when they only ask for help."""
    named = [command for command in commands if words[: len(command["name"].split())] == command["name"].split()]
    return None if "--help" in words or "-h" in words else max(named, key=lambda c: len(c["name"]), default=None)


async def _leave(client: Client, opened: Json) -> None:
    await client.request("session/detach", session=opened["session"])
    client.drain()


async def _run(
    client: Client, terminal: Terminal, opened: Json, words: list[str], piped: list[str], data: bool
) -> Json | None:
    """None when it was interrupted."""
    output: Json | Exception = {}
    async with anyio.create_task_group() as group:
        group.start_soon(terminal.cancel_on_interrupt, group.cancel_scope)
        group.start_soon(_attend, client, terminal, opened["working"])
        try:
            args = {name: await terminal.read_input() for name in piped}
            output = await client.request("command/run", session=opened["session"], words=words, args=args, data=data)
        except (DusError, RequestFailed) as error:
            output = error
        group.cancel_scope.cancel()
    if terminal.interrupted.is_set():
        return None
    for event in client.drain():
        await _tell(terminal, event)
    if isinstance(output, Exception):
        raise output
    return output


async def _attend(client: Client, terminal: Terminal, working: bool) -> None:
    async for event in client.events:
        if event["type"].endswith(".asked") and not (working and event["call"]):  # the task's are for its own UI
            await client.request("session/answer", session=event["session"], **await terminal.ask(event))
        await _tell(terminal, event)


async def _tell(terminal: Terminal, event: dict[str, Any]) -> None:
    if event["type"] == "notice.given":
        await terminal.say(event["text"])
    elif event["type"] == "view.shown":
        await terminal.say(plain(event["view"]))


async def _print(terminal: Terminal, output: dict[str, Any], as_json: bool) -> int:
    if as_json:
        data = output["view"] if output["data"] is None else output["data"]
        text = "\n".join(map(json.dumps, data if output["lines"] else [data]))
    else:  # a request that the command wrote is printed, to be piped into `dus run -`
        parts = (output["view"] and plain(output["view"]), output["send"], output["draft"])
        text = printable("\n".join(part for part in parts if part))
    await terminal.write(terminal.stdout, text and f"{text}\n")
    return int(output["status"])
