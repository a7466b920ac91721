"""`dus providers`. It says whether a key exists and where it comes from, and never shows one."""

import re
from typing import Annotated, Any

from pydantic import Field

from duscode.api import (
    Action,
    Args,
    Asked,
    Card,
    Command,
    CoreSettings,
    DusError,
    Health,
    Output,
    Provider,
    Session,
    Table,
    Takes,
    Text,
    UsageError,
    suggest,
)
from duscode.endpoints import Endpoint, address, without_credentials
from duscode_models.listing import listings, ranked, usable
from duscode_models.saving import save


class Named(Args):
    name: Annotated[str, Takes.WORD] = Field(description="The provider")


class Probe(Args):
    name: Annotated[str, Takes.WORD] = Field("", description="The provider; by default all that are set up")


class Search(Named):
    state: Annotated[str, Takes.WORD] = Field(pattern="^(on|off)$", description="on or off")


class Add(Named):
    url: str = Field("", description="Its base URL")
    wire: str = Field("", description="For a further endpoint: chat (the default), responses, anthropic or gemini")
    key: Annotated[str, Takes.TEXT] = Field("", description="Give - to read the key from standard input")
    no_key: bool = Field(False, description="Do not ask for a key")
    key_env: str = Field("", description="The variable that holds the key")
    key_command: str = Field("", description="A shell command that prints the key")
    key_header: str = Field("", description="The header that carries the bare key, such as api-key")
    header: list[str] = Field([], description="A further header, as 'Name: value'")
    proxy: str = Field("", description="A proxy's URL")
    ca_bundle: str = Field("", description="A PEM file of further certificate authorities")


def _described(provider: Provider) -> dict[str, Any]:
    row = {"name": provider.name, "ready": provider.ready, "enabled": True, "has_key": False, "key_source": None}
    if not isinstance(provider, Endpoint):
        return row | {"base_url": None, "web_search": False, "can_search": False, "key_variable": None}
    return row | {
        "enabled": provider.settings.enabled,
        "has_key": bool(provider.key_source),
        "key_source": provider.key_source or None,
        "key_variable": provider.key_variable,
        "base_url": without_credentials(provider.base) or None,
        "web_search": provider.settings.web_search,
        "can_search": provider.wire_name != "chat" or provider.vendor.name == "openrouter",
    }


async def _list(session: Session, args: Args) -> Output:
    providers = ranked(session)
    saved = session.settings(CoreSettings).providers
    data: list[dict[str, Any]] = [_described(provider) | {"saved": provider.name in saved} for provider in providers]
    rows = []
    for row in data:
        state = "off" if not row["enabled"] else "set up" if row["ready"] else "not set up"
        key = f"from {row['key_source']}" if row["has_key"] else f"none ({row['key_variable']})"
        place = row["base_url"] or "a local server, if one runs"
        rows.append(
            [row["name"], state, *([key, place] if row["key_variable"] else ["", ""]), "on" * row["web_search"]]
        )
    table = Table(columns=["Provider", "State", "Key", "Address", "Web search"], rows=rows)
    actions = [Action(label="Set one up", command="setup"), Action(label="Try them", command="providers probe")]
    return Output(view=Card(title="Providers", body=[table], actions=actions), data={"providers": data})


async def _add(session: Session, args: Add) -> Output:
    name = args.name.strip().lower()
    built_in = session.models.providers().get(name)
    if not re.fullmatch(r"[a-z][a-z0-9_-]*", name) or name in ("auto", "fast", "standard", "strong"):
        raise UsageError(f"'{args.name}' cannot name a provider. Use letters, digits and hyphens, and no tier's name.")
    if not built_in and not args.url:
        near = suggest(name, session.models.providers())
        raise UsageError(f"'{name}' is not built in.{near} A further endpoint needs --url.")
    wire = args.wire or (None if built_in else "chat")
    if wire and wire not in (wires := _wires(session)):
        raise UsageError(f"There is no wire '{wire}'.{suggest(wire, wires)} The wires are: {', '.join(wires)}.")
    headers = [header.partition(":") for header in args.header]
    if any(not mark or not re.fullmatch(r"[\w-]+", field.strip()) for field, mark, _ in headers):
        raise UsageError("Write a header as 'Name: value'.")
    values: dict[str, Any] = {
        "wire": wire,
        "baseUrl": address(args.url),
        "keyHeader": args.key_header,
        "headers": {field.strip(): value.strip() for field, _, value in headers},
        "proxy": args.proxy,
        "caBundle": args.ca_bundle
        and str(session.folder / re.sub("^~", str(session.engine.places.user), args.ca_bundle)),
    }
    values = {key: value for key, value in values.items() if value}
    key = args.key
    if not (args.no_key or key or args.key_env or args.key_command or (built_in and values)):
        key = await ask_key(session, name) or ""
    if key or args.key_env or args.key_command:
        values |= key_settings(key, args.key_env, args.key_command)
    if not values:
        variable = built_in.key_variable if isinstance(built_in, Endpoint) else "NAME_API_KEY"
        ways = f"Pipe it into `dus providers add {name} -`, give --key-command, or set {variable}."
        raise UsageError(f"No key was given, so nothing was saved. {ways}")
    save(session, ("providers", name), values | {"enabled": None})
    provider = session.models.provider(name)
    text = f"Saved {name} in {session.settings.user_file}. Try it with `dus providers probe {name}`."
    if key and isinstance(provider, Endpoint) and provider.key_source != "settings":
        text += f" While {provider.key_source} is set, that key is used instead."
    return Output(view=Text(text=text), data=_described(provider))


def _wires(session: Session) -> list[str]:
    return sorted({p.wire_name for p in session.models.providers().values() if isinstance(p, Endpoint)})


async def ask_key(session: Session, name: str) -> str | None:
    title = f"Paste the API key of {name}. It is kept in {session.settings.user_file}, which only you can read."
    answer = await session.ask(Asked(title=title, free_text=True, secret=True))
    return answer.text.strip() if answer else None


def key_settings(key: str = "", variable: str = "", command: str = "") -> dict[str, str | None]:
    """One source replaces the others. A key may come as a line of a shell profile or a .env file."""
    key = re.sub(r"^(export\s+)?[A-Z_]+_(KEY|TOKEN)\s*=\s*|^Bearer\s+", "", key.strip()).strip("'\"")
    if "://" in key:
        raise UsageError("That is an address, not a key. Give an address with --url. Nothing was saved.")
    if not key.isascii() or len(key.split()) > 1:
        raise UsageError("That is not a key: it holds spaces, several lines or unusual characters. Nothing was saved.")
    return {"apiKey": key or None, "apiKeyEnv": variable.lstrip("$") or None, "apiKeyCommand": command or None}


async def _remove(session: Session, args: Named) -> str:
    if args.name not in session.settings(CoreSettings).providers:
        session.models.provider(args.name)
        raise UsageError(f"Nothing is saved for {args.name}. `dus providers disable {args.name}` switches it off.")
    save(session, ("providers",), {args.name: None})
    if (session.settings(CoreSettings).model or "").partition("/")[0] == args.name:
        save(session, (), {"model": None})
    return f"Removed what was saved for {args.name}."


async def _enable(session: Session, args: Named) -> str:
    save(session, ("providers", session.models.provider(args.name).name), {"enabled": None})
    return f"{args.name} is on."


async def _disable(session: Session, args: Named) -> str:
    save(session, ("providers", session.models.provider(args.name).name), {"enabled": False})
    return f"{args.name} is off. Nothing is sent to it."


async def _search(session: Session, args: Search) -> str:
    provider = session.models.provider(args.name)
    if args.state == "on" and not _described(provider)["can_search"]:
        raise UsageError(f"{args.name} has no web search of its own. Set `search` to give the `web_search` tool one.")
    save(session, ("providers", provider.name), {"webSearch": args.state == "on" or None})
    return f"The web search of {args.name} is {args.state}."


async def probe(session: Session, args: Probe) -> Output:
    providers = [session.models.provider(args.name)] if args.name else usable(session)
    for provider in providers:
        if isinstance(provider, Endpoint) and not provider.settings.enabled:
            raise UsageError(f"{provider.name} is switched off. Run `dus providers enable {provider.name}`.")
    found = await listings(session, providers)
    for provider, _, problem in found:
        if isinstance(provider, Endpoint) and not problem:
            provider.known.unlearn()
    session.models.forget()
    wanted = [listing for listing in found if args.name or listing.provider.ready or not listing.problem] or found
    rows = [[p.name, problem or f"answers, with {len(models)} model(s)"] for p, models, problem in wanted]
    data = [
        {
            "name": p.name,
            "ok": not problem,
            "problem": problem or None,
            "models": [] if problem else [m.name for m in models],
        }
        for p, models, problem in wanted
    ]
    failed = not wanted or any(listing.problem for listing in wanted)
    return Output(view=Table(columns=["Provider", "Result"], rows=rows), data={"providers": data}, status=int(failed))


async def check(session: Session) -> list[Health]:
    """Asks no distant server: that is what `dus providers probe` is for."""
    try:
        model = await session.models.get((await session.models.default()).model)
    except DusError as error:
        return [Health("Model", False, str(error).partition("\n")[0].partition(", or do")[0])]
    provider = session.models.provider(model.provider)
    if not provider.ready and not provider.discovers:
        return [Health("Model", False, f"{provider.name} is not set up; run `dus providers add {provider.name}`")]
    ready = ", ".join(name for name, provider in session.models.providers().items() if provider.ready) or "none"
    return [Health("Model", True, f"{model.id}, with a window of {model.window:,} tokens (providers set up: {ready})")]


COMMANDS = [
    Command("providers", "List the providers, and whether each has a key", _list),
    Command("providers add", "Save a provider's key or address, or add a further endpoint", _add, Add),
    Command("providers remove", "Forget what is saved for a provider", _remove, Named),
    Command("providers enable", "Switch a provider on", _enable, Named),
    Command("providers disable", "Switch a provider off, even if its key is set", _disable, Named),
    Command("providers search", "Switch a provider's own web search on or off", _search, Search),
    Command("providers probe", "Try the address and key, and learn the models' limits afresh", probe, Probe),
]
