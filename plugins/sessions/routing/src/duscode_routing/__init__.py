"""Chooses a fast, standard or strong model for each task."""

from pydantic import Field

from duscode.api import Group, Note, ProviderError, Route, Session, Settings, Task, hook
from duscode.providers import Tier

_MODEL = r"^[^/]+/.+$"


class TierModels(Group):
    fast: str | None = Field(
        None, pattern=_MODEL, description="PROVIDER/MODEL for questions, small edits and summaries"
    )
    standard: str | None = Field(None, pattern=_MODEL, description="PROVIDER/MODEL for most tasks")
    strong: str | None = Field(None, pattern=_MODEL, description="PROVIDER/MODEL for hard tasks, and after failures")


class RoutingSettings(Settings):
    routing: TierModels | bool = Field(True, description="The model of each tier; false always takes the default model")


@hook
def settings_models() -> type[Settings]:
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
