"""The commands that look after Duscode itself: config, plugins and doctor."""

from duscode.api import Command, hook


@hook
def commands() -> list[Command]:
    from duscode_manage import config, doctor, plugins

    return [*config.COMMANDS, *plugins.COMMANDS, doctor.COMMAND]
