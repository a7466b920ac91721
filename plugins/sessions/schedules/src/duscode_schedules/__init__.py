"""Tasks that the daemon runs on a schedule."""

from duscode.api import Command, Engine, Health, Session, hook


@hook
def commands() -> list[Command]:
    from duscode_schedules.commands import COMMANDS

    return list(COMMANDS)


@hook
async def serve(engine: Engine) -> None:
    from duscode_schedules.runner import keep_time

    await keep_time(engine)


@hook
async def health(session: Session) -> Health | None:
    from duscode_schedules.commands import health

    return await health(session)
