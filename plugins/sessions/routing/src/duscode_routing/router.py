"""From a tier to a model that the user has set up, and up a tier when the checks keep failing."""

from duscode.api import CoreSettings, Finding, Note, Route, Session, Task, UsageError
from duscode.providers import TIERS, Tier
from duscode_routing.settings import RoutingSettings, TierModels

_WARM_CONTEXT = 20_000  # tokens; past this, reading it all afresh costs more than a cheaper model saves
_FAILED_ROUNDS = {"fast": 1, "standard": 2}  # before the next tier takes over


class _Course:
    """How a task was routed."""

    def __init__(self) -> None:
        self.tier: Tier | None = None  # None: routing has no say
        self.failures = 0
        self.judged: list[Finding] | None = None


async def choose(session: Session, task: Task | None, tier: Tier | None) -> Route | None:
    models = await tier_models(session)
    if tier or not task or not models:
        return Route(models[tier]) if tier and tier in models else None
    if (named := session.models.named) in TIERS:
        session.remember("tier", named)
        return Route(models[named], f"you asked for the {named} tier")
    if len(set(models.values())) == 1:
        return Route(models["standard"], "it is the one model that is set up") if _own(session) else None
    from duscode_routing.judging import judge

    earlier: Tier | None = next(reversed(session.log.facts("tier")), None)
    tier, why = await judge(session, task.message, earlier)
    context = session.log.context.size
    if earlier and TIERS.index(tier) < TIERS.index(earlier) and context > _WARM_CONTEXT:
        tier, why = earlier, "the conversation is long, and cached with this model"
    while tier != "strong" and context > (await session.models.get(models[tier])).window * 0.6:
        higher = TIERS[TIERS.index(tier) + 1]
        if (await session.models.get(models[higher])).window <= (await session.models.get(models[tier])).window:
            break
        tier, why = higher, "the conversation needs its larger window"
    task.state(_Course).tier = tier
    session.remember("tier", tier)
    return Route(models[tier], f"{tier} tier, as {why}")


async def escalate(task: Task) -> Note | None:
    """The gate marks as failed only what the task itself broke: never what was broken before, or the machine."""
    course, session = task.state(_Course), task.session
    if task.findings is course.judged or course.tier is None:
        return None
    course.judged = task.findings
    if not (failed := [finding.title for finding in task.findings if finding.status == "failed"]):
        return None
    course.failures += 1
    models = await tier_models(session)
    if task.model.id != models.get(course.tier):  # the user has chosen another since
        return None
    higher = [tier for tier in TIERS[TIERS.index(course.tier) + 1 :] if models[tier] != task.model.id]
    if not higher or course.failures < _FAILED_ROUNDS[course.tier]:
        return None
    times = "" if course.failures == 1 else f" {course.failures} times"
    reason = f"{higher[0]} tier, as the checks failed{times} ({', '.join(failed)[:120]})"
    course.tier, course.failures = higher[0], 0
    session.remember("tier", course.tier)
    await session.models.choose(task, Route(models[course.tier], reason))
    return Note(text="You take over from another model, whose change fails the checks. Doubt its diagnosis.")


async def fall_back(task: Task) -> bool | None:
    """A key may not reach every tier's model, and the user did not ask for this one."""
    course = task.state(_Course)
    if course.tier is None or (standard := (await tier_models(task.session))["standard"]) == task.model.id:
        return None
    course.tier = None
    task.session.remember("tier", "standard")
    await task.session.models.choose(task, Route(standard, f"standard tier, as {task.model.id} was refused"))
    return True


def _own(session: Session) -> dict[Tier, str]:
    """The tiers in the settings, less those of a provider that is not set up."""
    routing = session.settings(RoutingSettings).routing if "routing" in session.settings.values else True
    usable: dict[Tier, str] = {}
    for tier in TIERS if isinstance(routing, TierModels) else ():
        if id := getattr(routing, tier):
            provider = session.models.provider(id.partition("/")[0])
            if provider.ready or provider.discovers:
                usable[tier] = id
            else:
                session.notify(f"routing.{tier} is not used: {provider.name} is not set up.", "warning", once=True)
    return usable


async def tier_models(session: Session) -> dict[Tier, str]:
    """A model for every tier, or for none. Beside a named model there are only the user's own tiers, for side work."""
    if session.settings.values.get("routing") is False:
        return {}
    named, own = session.models.named, _own(session)
    if "/" in named:
        return {tier: id for tier, id in own.items() if id.partition("/")[0] == named.partition("/")[0]}
    if named and named not in TIERS:
        own = {tier: id for tier, id in own.items() if id.startswith(f"{named}/")}
    try:
        standard = own.get("standard") or (await session.models.default()).model
    except UsageError:
        if not own:
            raise
        standard = next(iter(own.values()))
    provider = session.models.provider(standard.partition("/")[0])
    offered = {tier: f"{provider.name}/{name}" for tier, name in provider.tiers.items()}
    switches = {id: model.enabled for id, model in session.settings(CoreSettings).models.items()}
    chosen = {id for id, on in switches.items() if on and id.startswith(f"{provider.name}/")}
    if standard not in offered.values() and "standard" not in own:  # a server with other models than its vendor's
        offered = {}
    offered = {
        tier: id for tier, id in offered.items() if switches.get(id) is not False and (not chosen or id in chosen)
    }
    offered["standard"] = standard
    return dict.fromkeys(TIERS, standard) | offered | own
