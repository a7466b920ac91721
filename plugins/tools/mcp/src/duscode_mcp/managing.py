"""dus mcp, and each server's prompts as commands."""

import re
import shlex
import shutil
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from duscode.api import Action, Args, Card, Command, Launch, Output, Session, Table, Takes, Text, UsageError, suggest
from duscode.storage import editing_json
from duscode_mcp import hub_of

if TYPE_CHECKING:
    from duscode_mcp.hub import Hub
    from duscode_mcp.server import Server


class NameArgs(Args):
    name: Annotated[str, Takes.WORD]


class AddArgs(NameArgs):
    target: Annotated[list[str], Takes.WORD] = Field(description="A URL, or a command after --")
    env: list[str] = Field([], description="NAME=VALUE for the command")
    header: list[str] = Field([], description="'Name: value' for the URL")


class PromptArgs(Args):
    values: Annotated[list[str], Takes.WORD] = Field([], description="The prompt's arguments, in order")


def _edit(session: Session, change: Callable[[dict[str, Any]], object]) -> None:
    with editing_json(session.settings.user_file) as data:
        change(data.setdefault("mcpServers", {}))
    session.configure()


def _known(session: Session, name: str) -> str:
    if name not in (entries := hub_of(session).entries):
        raise UsageError(f"There is no MCP server '{name}'.{suggest(name, entries)} `dus mcp list` shows them.")
    return name


def _server(session: Session, name: str) -> "Server":
    if not (server := hub_of(session).servers.get(_known(session, name))):
        raise UsageError(f"'{name}' is switched off. Run `dus mcp enable {name}`.")
    return server


async def _list(session: Session, args: Args) -> Output:
    hub = hub_of(session)
    await hub.wait_for("")
    data = [
        {
            "name": name,
            "state": hub.servers[name].state if name in hub.servers else "off",
            "detail": hub.servers[name].summary if name in hub.servers else "",
            "target": session.redactor(entry.url or shlex.join([entry.command, *entry.args])),
        }
        for name, entry in hub.entries.items()
    ]
    if not data:
        return Output(view=Text(text="There are no MCP servers. Add one: dus mcp add NAME -- COMMAND"), data=data)
    table = Table(columns=["Server", "State", "Detail", "Target"], rows=[list(row.values()) for row in data])
    retries = [
        Action(label=f"Restart {r['name']}", command=f"mcp restart {shlex.quote(r['name'])}")
        for r in data
        if r["state"] == "failed"
    ]
    return Output(view=Card(title="MCP servers", body=[table], actions=retries), data=data)


def _pairs(items: list[str], mark: str) -> dict[str, str]:
    if any(mark not in item for item in items):
        raise UsageError(f"Write each as NAME{mark}VALUE.")
    return {name.strip(): value.strip() for name, _, value in (item.partition(mark) for item in items)}


async def _add(session: Session, args: AddArgs) -> str:
    if not re.fullmatch(r"[\w-]+", args.name):
        raise UsageError("A server's name is letters, digits, - and _.")
    if args.name in hub_of(session).entries:
        raise UsageError(f"There is a server '{args.name}' already. Remove it first, or choose another name.")
    first, *rest = args.target
    remote = re.match("https?://", first)
    if (rest or args.env) if remote else args.header:
        raise UsageError("A URL takes --header and nothing else; a command takes its arguments and --env.")
    if " " in first and not remote and not (session.folder / first).exists():  # a whole command in quotes
        with suppress(ValueError):
            first, *rest = [*shlex.split(first), *rest]
    entry: dict[str, Any] = {"command": first, "args": rest, "env": _pairs(args.env, "=")}
    if remote:
        entry = {"url": first, "headers": _pairs(args.header, ":")}
    _edit(session, lambda servers: servers.update({args.name: {key: value for key, value in entry.items() if value}}))
    return f"Added {args.name}. `dus mcp list` tries it."


async def _remove(session: Session, args: NameArgs) -> str:
    def remove(servers: dict[str, Any]) -> None:
        if not servers.get(args.name, {}).keys() & {"command", "url"}:
            raise UsageError(f"'{args.name}' is the project's. Remove it there, or run `dus mcp disable {args.name}`.")
        del servers[args.name]

    entry = hub_of(session).entries[_known(session, args.name)]
    _edit(session, remove)
    if entry.url and all(entry.url != other.url for other in hub_of(session).entries.values()):
        from duscode_mcp.connection import log_out

        await log_out(session, entry)
    return f"Removed {args.name}."


async def _switch(on: bool, session: Session, args: NameArgs) -> str:
    name = _known(session, args.name)
    _edit(session, lambda servers: servers.setdefault(name, {}).update(disabled=not on))
    return f"{name} is {'on' if on else 'off'}."


async def _restart(session: Session, args: NameArgs) -> Output:
    server = _server(session, args.name)
    server.stop()
    server.start()
    await server.settled.wait()
    return Output(view=Text(text=f"{args.name}: {server.summary}"), status=int(server.state != "ready"))


async def _login(session: Session, args: NameArgs) -> Output:
    from duscode_mcp.connection import log_in

    async def open_url(url: str) -> None:
        session.notify(f"Log in at {url}")
        graphical = session.env.get("DISPLAY") or session.env.get("WAYLAND_DISPLAY")
        if graphical and shutil.which("xdg-open", path=session.env.get("PATH")):
            # Detached, or the user's browser would be ended with this command.
            await (await session.start(Launch(["setsid", "-f", "xdg-open", url], sandbox="none"))).communicate()

    server = _server(session, args.name)
    if not server.settings.url:
        raise UsageError(f"'{args.name}' is a local program, and has no login.")
    await log_in(server, open_url)
    return await _restart(session, args)


def prompt_commands(hub: "Hub") -> list[Command]:
    return [
        Command(
            f"{name}:{'-'.join(prompt['name'].split())}",
            prompt.get("description", "")[:100],
            partial(_prompt, server, prompt),
            PromptArgs,
        )
        for name, server in hub.servers.items()
        for prompt in server.catalogue["prompts"]
    ]


async def _prompt(server: "Server", prompt: dict[str, Any], session: Session, args: PromptArgs) -> Output:
    from duscode_mcp.remote import to_result

    wanted = prompt.get("arguments", [])
    values = [*args.values[: len(wanted) - 1], " ".join(args.values[len(wanted) - 1 :])]
    given = {argument["name"]: value for argument, value in zip(wanted, values, strict=False) if value}
    if missing := [a["name"] for a in wanted if a.get("required") and a["name"] not in given]:
        raise UsageError(f"This prompt also needs: {', '.join(missing)}.")
    answer = await server.request("get_prompt", prompt["name"], given)
    return Output(send=to_result([message["content"] for message in answer["messages"]]).text)


COMMANDS = [
    Command("mcp", "Try the MCP servers, and list them", _list),
    Command("mcp list", "Try the MCP servers, and list them", _list),
    Command("mcp add", "Add an MCP server", _add, AddArgs),
    Command("mcp remove", "Remove an MCP server", _remove, NameArgs),
    Command("mcp enable", "Switch an MCP server on", partial(_switch, True), NameArgs),
    Command("mcp disable", "Switch an MCP server off", partial(_switch, False), NameArgs),
    Command("mcp restart", "Start an MCP server again", _restart, NameArgs),
    Command("mcp login", "Log in to an MCP server with OAuth", _login, NameArgs),
]
