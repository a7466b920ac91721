"""Ten working habits that the engine enforces. Each is a module of hooks, with a switch under `judgement`."""

from importlib import import_module

from duscode.api import Habit, hook

_MODULES = {"cleanStop": "clean_stop"}
_NAMES = (
    "preexisting", "environment", "diagnose", "orient", "cleanStop",
    "flaky", "secrets", "remember", "feedback", "history",
)  # fmt: skip


@hook
def habits() -> list[Habit]:
    modules = {name: import_module(f"duscode_judgement.{_MODULES.get(name, name)}") for name in _NAMES}
    return [Habit(name, (module.__doc__ or "").partition("\n")[0], module) for name, module in modules.items()]
