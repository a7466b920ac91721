"""`dus models`, `/model` and `/reasoning`."""

from typing import Annotated, Any, Literal

from pydantic import Field

from duscode.api import (
    Action,
    Args,
    Asked,
    Card,
    Command,
    CoreSettings,
    DusError,
    Model,
    Option,
    Output,
    Session,
    Table,
    Takes,
    Text,
    UsageError,
    View,
    suggest,
)
from duscode.endpoints import Endpoint
from duscode.providers import ASSUMED_WINDOW, DEPTHS, TIERS, Reasoning
from duscode_models.listing import Listing, listings, usable
from duscode_models.providers import Probe, probe
from duscode_models.saving import save


class Filter(Args):
    match: Annotated[str, Takes.WORD] = Field("", description="A provider, or a part of a model's name")


class One(Args):
    model: Annotated[str, Takes.WORD] = Field(description="PROVIDER/MODEL")


class Enable(One):
    window: int | None = Field(None, gt=0, description="Tokens that it can read")
    max_output: int | None = Field(None, gt=0, description="The most tokens that it can write")


class Switch(Args):
    model: Annotated[str, Takes.WORD] = Field("", description="PROVIDER/MODEL, a provider, a tier, or auto")
    save: bool = Field(False, description="Make it the default for new sessions too")


class Depth(Args):
    depth: Annotated[Literal[Reasoning, "auto"] | None, Takes.WORD] = Field(
        None, description=", ".join([*DEPTHS, "auto"])
    )
    save: bool = Field(False, description="Make it the default for new sessions too")


def _switches(session: Session) -> dict[str, bool | None]:
    return {id: model.enabled for id, model in session.settings(CoreSettings).models.items()}


async def _current_id(session: Session) -> tuple[str | None, str]:
    try:
        route = await session.models.default()
    except DusError as error:
        return None, str(error)
    return route.model, route.reason


async def _list(session: Session, args: Filter) -> Output:
    named = session.models.providers().get(args.match)
    found = await listings(session, [named] if named and named in usable(session) else usable(session))
    current, switches = (await _current_id(session))[0], _switches(session)
    models = {model.id: model for listing in found for model in listing.models}
    for id in filter(None, [current, *(id for id, on in switches.items() if on)]):
        if id not in models and "/" in id:
            provider, _, name = id.partition("/")
            models[id] = session.models.apply_settings(Model(provider, name))
    wanted = f"{args.match}/" if named else args.match.lower()
    shown = [model for id, model in models.items() if (id.startswith(wanted) if named else wanted in id.lower())]
    narrowed = {id.partition("/")[0] for id, on in switches.items() if on}
    data = [
        {"id": m.id, "window": m.window, "max_output": m.ceiling, "reasoning": m.depths, "enabled": switches.get(m.id)}
        | {"offered": m.provider not in narrowed if switches.get(m.id) is None else switches[m.id]}
        for m in shown
    ]
    marks = {id: "enabled" if on else "disabled" for id, on in switches.items() if on is not None}
    marks[current or ""] = "default"
    rows = [
        [
            m.id,
            "unknown" if m.window == ASSUMED_WINDOW else f"{m.window:,}",
            " ".join(m.depths or ()),
            marks.get(m.id, ""),
        ]
        for m in shown
    ]
    problems = {each.provider.name: each.problem for each in found if each.problem and each.provider.ready}
    body: list[View] = [Table(columns=["Model", "Window", "Reasoning", ""], rows=rows)] if rows else []
    body += [Text(text=f"{name}: {problem}") for name, problem in problems.items()]
    action = Action(label="Choose", command="model") if models else Action(label="Set one up", command="setup")
    title = "Models" if rows else f"No model matches '{args.match}'." if models else "No model is set up."
    result: dict[str, Any] = {"default": current, "models": data, "problems": problems}
    return Output(view=Card(title=title, body=body, actions=[action]), data=result)


async def _current(session: Session, args: Args) -> Output:
    id, reason = await _current_id(session)
    window, depths = ASSUMED_WINDOW, None
    if id:
        name, _, model = id.partition("/")
        provider = session.models.providers().get(name)
        if not isinstance(provider, Endpoint):
            known = Model(name, model)
        elif provider.ready and not provider.local:
            known = await session.models.get(id)
        else:  # `get` could wait for a local model to load
            known = provider.known.recall(model)
            known.depths = known.depths if provider.settings.reasoning is None else provider.settings.reasoning
        known = session.models.apply_settings(known)
        window, depths = known.window, known.depths
    data = {"model": id, "reason": reason, "window": window, "reasoning": depths, "named": "/" in session.models.named}
    return Output(view=Text(text=id or reason), data=data)


def _checked(session: Session, typed: str, *, loosely: bool = False) -> str:
    """`loosely` also takes what leaves the choice to routing, and a model's name alone where that is clear."""
    id = typed.strip()
    if loosely and (id in ("auto", *TIERS) or id in session.models.providers()):
        return id
    endpoints = [provider for provider in usable(session) if isinstance(provider, Endpoint)]
    known = {f"{e.name}/{name}" for e in endpoints for name in (*e.known.names(), *e.tiers.values())}
    if len(alike := [full for full in known if full.partition("/")[2] == id]) == 1 and id not in known:
        return alike[0]
    name, _, model = id.partition("/")
    if not model:
        raise UsageError(f"'{id}' is not a model: write PROVIDER/MODEL.{suggest(id, known)} `dus models` lists them.")
    provider = session.models.provider(name)
    if not provider.ready and not provider.discovers:
        session.notify(f"{name} is not set up yet. Run `dus providers add {name}`.", "warning")
    elif isinstance(provider, Endpoint) and provider.known.names() and id not in known:
        session.notify(f"{name} does not list {model}.{suggest(id, known)}", "warning")
    return id


async def _enable(session: Session, args: Enable) -> str:
    id, limits = _checked(session, args.model), {"contextWindow": args.window, "maxOutput": args.max_output}
    save(session, ("models", id), {"enabled": True} | {key: value for key, value in limits.items() if value})
    return f"{id} is enabled. Menus and routing now keep to the enabled models of its provider."


async def _disable(session: Session, args: One) -> str:
    save(session, ("models", id := _checked(session, args.model)), {"enabled": False})
    return f"{id} is disabled. It is used only if you name it."


async def _use(session: Session, args: One) -> Output:
    return await _switch(session, Switch(model=args.model, save=True))


async def ask_model(session: Session, found: list[Listing], automatic: str) -> str | None:
    """`automatic` is what to answer for a choice per task. None when there is no answer."""
    switches, options = _switches(session), []
    if any(len(set(listing.provider.tiers.values())) > 1 for listing in found):
        detail = "a fast, standard or strong model for each task"
        options.append(Option(id=automatic, label="Automatic", detail=detail, recommended=True))
    for provider, models, _ in found:
        enabled = [id for id, on in switches.items() if on and id.startswith(f"{provider.name}/")]
        windows = {model.id: model.window for model in models}
        for id in enabled or [id for id in windows if switches.get(id) is not False]:
            window = windows.get(id, ASSUMED_WINDOW)
            detail = "" if window == ASSUMED_WINDOW else f"{window:,} tokens"
            options.append(Option(id=id, label=id, detail=detail, recommended=not options))
    title = "Which model?" if options else "Which model? Type it as PROVIDER/MODEL."
    answer = await session.ask(Asked(title=title, options=options, free_text=True))
    if answer and not answer.option and answer.text.strip():
        typed, only = answer.text.strip(), found[0].provider.name if len(found) == 1 else ""
        bare = only and typed.partition("/")[0] not in (*session.models.providers(), "auto", *TIERS)
        return _checked(session, f"{only}/{typed}" if bare else typed, loosely=True)
    return (answer.option or None) if answer else None


async def _in_full(session: Session, name: str) -> str:
    """For a model's name alone, asks the providers whose lists are not kept or not yet known."""
    if "/" in name or name in ("auto", *TIERS, *session.models.providers()):
        return name
    asked = [p for p in usable(session) if isinstance(p, Endpoint) and (p.local or not p.known.names())]
    found = [model.id for listing in await listings(session, asked) for model in listing.models if model.name == name]
    return found[0] if len(found) == 1 else name


async def _switch(session: Session, args: Switch) -> Output:
    id = _checked(session, await _in_full(session, args.model.strip()), loosely=True) if args.model else None
    if not id and (session.attended or session.owner):
        found = [listing for listing in await listings(session, usable(session)) if listing.models]
        id = await ask_model(session, found, "auto")
    if not id:
        return await _current(session, Args())
    if args.save:
        save(session, (), {"model": None if id == "auto" else id})
    session.configure(model=id)
    choice = "The model is chosen for each task" if id == "auto" else f"The model is {id}"
    where = ", in new sessions too." if args.save else " in this session. Add --save to keep it."
    when = " The running task keeps its own." if session.task else ""
    return Output(view=Text(text=f"{choice}{where}{when}"), data={"model": id})


async def _reasoning(session: Session, args: Depth) -> Output:
    depth: str | None = args.depth
    id = (await _current_id(session))[0]
    takes = (await session.models.get(id)).depths if id else None
    if not depth and takes != []:
        options = [Option(id=name, label=name) for name in takes or DEPTHS]
        answer = await session.ask(Asked(title="How deeply should the model think?", options=options))
        depth = answer.option if answer else None
    if depth and args.save:
        save(session, (), {"reasoning": None if depth == "auto" else depth})
    if depth:
        session.configure(reasoning=None if depth == "auto" else depth)
    now = session.settings(CoreSettings).reasoning
    text = f"Reasoning depth: {now or 'as the provider decides'}{' in this session' * bool(depth and not args.save)}."
    if takes == [] or (takes and now and now not in takes):
        text += f" {id} takes {', '.join(takes)}; the nearest is sent." if takes else f" {id} takes no depth."
    return Output(view=Text(text=text), data={"reasoning": now, "takes": takes})


COMMANDS = [
    Command("models", "List the models of the providers that are set up", _list, Filter),
    Command("models current", "Say which model is the default here", _current),
    Command("models use", "Choose the default model", _use, One),
    Command("models enable", "Offer a model in menus, and set its limits", _enable, Enable),
    Command("models disable", "Keep a model out of menus and routing", _disable, One),
    Command("models probe", "Ask the providers afresh for their models and limits", probe, Probe),
    Command("model", "Switch this session's model", _switch, Switch),
    Command("reasoning", "Set how deeply this session's model thinks", _reasoning, Depth),
]
