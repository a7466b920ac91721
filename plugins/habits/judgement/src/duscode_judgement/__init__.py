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
    return [_habit(name) for name in _NAMES]


def _habit(name: str) -> Habit:
    module = import_module(f"duscode_judgement.{_MODULES.get(name, name)}")
    return Habit(name, module.__doc__ or "", module)
