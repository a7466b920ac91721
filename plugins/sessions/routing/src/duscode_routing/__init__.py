"""Chooses a fast, standard or strong model for each task."""

from duscode.api import Note, ProviderError, Route, Session, Settings, Task, hook
from duscode.providers import Tier


@hook
def settings_models() -> type[Settings]:
    from duscode_routing.settings import RoutingSettings

    return RoutingSettings


@hook(trylast=True)
async def route(session: Session, task: Task | None, tier: Tier | None) -> Route | None:
    if "/" in session.models.named and (tier is None or "routing" not in session.settings.values):
        return None
    from duscode_routing.router import choose

    return await choose(session, task, tier)


@hook
async def before_step(task: Task) -> Note | None:
    if not task.findings:
        return None
    from duscode_routing.router import escalate

    return await escalate(task)


@hook
async def recover(task: Task, error: ProviderError) -> bool | None:
    if error.http_status not in (403, 404):
        return None
    from duscode_routing.router import fall_back

    return await fall_back(task)
