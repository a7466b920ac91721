"""Commands that set up providers and choose models."""

from duscode.api import Command, Health, Session, hook


@hook
def commands() -> list[Command]:
    from duscode_models import choosing, providers, setup

    return [*providers.COMMANDS, *choosing.COMMANDS, setup.COMMAND]


@hook
async def health(session: Session) -> list[Health]:
    from duscode_models.providers import check

    return await check(session)
