"""The kernel's own flags and commands, offered through the same hooks as a plugin's."""

from duscode.commands import Command, Flag
from duscode.hooks import hook


@hook
def flags() -> list[Flag]:
    return [
        Flag(("-m", "--model"), "model", "the model to use", "PROVIDER/MODEL"),
        Flag(("--reasoning",), "reasoning", "how deeply the model thinks, from none to max", "DEPTH"),
        Flag(("--max-turns",), "maxTurns", "steps before the task carries on once, then stops", "N"),
    ]


@hook
def commands() -> list[Command]:
    from duscode._kernel.own_commands import COMMANDS

    return COMMANDS
