"""Puts off modules that our libraries import for features which a launch does not use."""

import sys
from importlib import import_module
from types import ModuleType, SimpleNamespace

_SELDOM_USED = ("bz2", "csv", "idna", "lzma", "mimetypes", "quopri", "secrets", "zipfile")


class _StandIn(ModuleType):
    """Imports the real module when one of its names is first asked for."""

    def __getattr__(self, attribute: str) -> object:
        if sys.modules.get(self.__name__) is self:
            sys.modules.pop(self.__name__, None)
        return getattr(import_module(self.__name__), attribute)


def postpone() -> None:
    sys.modules["httpx._main"] = None  # type: ignore[assignment]  # httpx's own CLI would load click and rich
    # Looking for pydantic's own plugins reads every installed package.
    sys.modules["pydantic.plugin._loader"] = SimpleNamespace(get_plugins=tuple)  # type: ignore[assignment]
    for name in _SELDOM_USED:
        sys.modules.setdefault(name, _StandIn(name))
