"""`dus setup`: from nothing to a working model, by questions that any front end can put."""

from duscode.api import Args, Asked, Command, Option, Output, Provider, Session, Text, UsageError
from duscode.endpoints import Endpoint, address
from duscode_models.choosing import ask_model
from duscode_models.listing import Listing, listings, ranked
from duscode_models.providers import ask_key, key_settings
from duscode_models.saving import save

_FOUND = "found-locally"


async def _setup(session: Session, args: Args) -> Output:
    if not session.attended:
        ways = "Set a key such as ANTHROPIC_API_KEY, or use `dus providers add` and `dus models use`."
        raise UsageError(f"There is no terminal to ask on. {ways}")
    providers = ranked(session)
    local = [found for found in await listings(session, [p for p in providers if p.discovers]) if found.models]
    options = [
        Option(id=_FOUND, label="The local server that is running", detail=found.models[0].name, recommended=True)
        for found in local[:1]
    ]
    options += [Option(id=p.name, label=p.name, detail=_state(p)) for p in providers if isinstance(p, Endpoint)]
    answer = await session.ask(Asked(title="Where should Dus get its model?", options=options))
    found = None
    if answer and answer.option:
        found = local[0] if answer.option == _FOUND else await _connect(session, answer.option)
    if not found:
        return Output(view=Text(text="No model was chosen. `dus setup` starts again."), data={"model": None})
    name = found.provider.name
    save(session, (), {"model": (choice := await ask_model(session, [found], name) or name)})
    session.configure(model=choice)
    model = (await session.models.default()).model
    chosen = model if "/" in choice else f"{name}, choosing a model for each task" if found.provider.tiers else model
    return Output(view=Text(text=f"Dus now uses {chosen}. `/model` changes that."), data={"model": model})


def _state(provider: Provider) -> str:
    if provider.ready:
        return "set up"
    return "needs an API key" if provider.tiers else "Ollama, llama.cpp or any OpenAI-compatible address"


async def _connect(session: Session, name: str) -> Listing | None:
    """Asks for what is missing until the provider answers. None when the user gives up."""
    provider = session.models.provider(name)
    assert isinstance(provider, Endpoint)
    save(session, ("providers", name), {"enabled": None})
    asks = not session.models.provider(name).ready
    while True:
        if asks and not await _ask_details(session, provider):
            return None
        (found,) = await listings(session, [session.models.provider(name)])
        if not found.problem:
            return found
        options = [
            Option(id="again", label="Enter it again", recommended=True),
            Option(id="keep", label="Keep it as it is"),
            Option(id="cancel", label="Cancel"),
        ]
        answer = await session.ask(Asked(title=found.problem, options=options))
        if answer and answer.option == "keep":
            return found
        if not answer or answer.option != "again":
            if asks:  # what is known not to work must not become the default
                save(session, ("providers", name), {"apiKey": provider.settings.api_key or None})
                save(session, ("providers", name), {"baseUrl": provider.settings.base_url or None})
            return None
        asks = True


async def _ask_details(session: Session, provider: Endpoint) -> bool:
    values: dict[str, str | None] = {}
    needs_key = bool(provider.vendor.base)
    if not needs_key:
        title = "What is the server's base URL? It often ends in /v1."
        if not (answer := await session.ask(Asked(title=title, free_text=True))) or not answer.text.strip():
            return False
        values["baseUrl"] = address(answer.text)
        options = [Option(id="no", label="No"), Option(id="yes", label="Yes")]
        answer = await session.ask(Asked(title="Does it need an API key?", options=options))
        needs_key = bool(answer and answer.option == "yes")
    if needs_key:
        if not (key := await ask_key(session, provider.name)):
            return False
        values |= key_settings(key)
    save(session, ("providers", provider.name), dict(values))
    return True


COMMAND = Command("setup", "Set up a provider and choose a model, by questions", _setup)
