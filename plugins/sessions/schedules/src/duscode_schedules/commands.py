"""`dus schedule`. Listing the commands loads none of what they need."""

from collections.abc import Awaitable, Callable
from typing import Annotated, Any

from pydantic import Field

from duscode.api import Args, Command, Health, Output, Session, Takes


class AddArgs(Args):
    prompt: Annotated[str, Takes.TEXT] = Field(pattern=r"\S", description="The task")
    daily: str = Field("", description="Each day at this time, such as 9:00")
    weekly: str = Field("", description="On these days at this time, such as 'mon,thu 9:00'")
    every: str = Field("", description="At this interval, such as 30m or 2h")
    cron: str = Field("", description="By a cron line, such as '0 9 * * 1-5'")
    zone: str = Field("", description="The time zone, such as Europe/Paris; by default yours")
    name: str = Field("", pattern=r"^(\w[\w.-]{0,63})?$", description="One word; by default from the task")
    folder: str = Field("", description="Where it runs; by default here")
    model: str = Field("", description="As PROVIDER/MODEL")
    reasoning: str = Field("", description="How deeply the model thinks")
    mode: str = Field("", description="plan, ask, workspace or auto")
    budget: float | None = Field(None, gt=0, allow_inf_nan=False, description="US dollars that one run may cost")


class NameArgs(Args):
    name: Annotated[str, Takes.WORD] = Field(description="The schedule")


def _action(name: str) -> Callable[[Session, Any], Awaitable[Output]]:
    async def run(session: Session, args: Any) -> Output:
        from duscode_schedules import actions

        output: Output = await getattr(actions, name)(session, args)
        return output

    return run


async def health(session: Session) -> Health | None:
    from duscode_schedules import actions

    return await actions.health(session)


COMMANDS = (
    Command("schedule", "List the scheduled tasks", _action("show")),
    Command("schedule list", "List the scheduled tasks", _action("show")),
    Command("schedule add", "Have the daemon run a task on a schedule", _action("add"), AddArgs),
    Command("schedule remove", "Remove a schedule; its sessions stay", _action("remove"), NameArgs),
    Command("schedule run", "Run a schedule's task now", _action("run"), NameArgs),
    Command("schedule pause", "Keep a schedule from running", _action("pause"), NameArgs),
    Command("schedule resume", "Let a paused schedule run again", _action("resume"), NameArgs),
)
