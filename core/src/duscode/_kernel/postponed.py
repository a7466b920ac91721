"""Puts off modules that our libraries import for features which a launch does not use."""

import sys
from importlib import import_module
from types import ModuleType, SimpleNamespace

_SELDOM_USED = ("csv", "idna", "mimetypes", "quopri", "secrets", "zipfile")
_OPTIONAL = ("bz2", "lzma")  # some builds of Python lack them, which libraries find out by importing them


class _StandIn(ModuleType):
    """Imports the real module when one of its names is first used."""

    def __getattribute__(self, attribute: str) -> object:
        if attribute == "__spec__":
            return _Spec(self)
        own = attribute in ("__name__", "__class__")
        return super().__getattribute__(attribute) if own else getattr(_real(self), attribute)

    def __setattr__(self, attribute: str, value: object) -> None:
        setattr(_real(self), attribute, value)


class _Spec:
    _initializing = False  # which every `import` statement asks

    def __init__(self, module: _StandIn) -> None:
        self._module = module

    def __getattr__(self, attribute: str) -> object:
        return getattr(_real(self._module).__spec__, attribute)


def _real(module: _StandIn) -> ModuleType:
    if sys.modules.get(module.__name__) is module:
        sys.modules.pop(module.__name__, None)
    return import_module(module.__name__)


def postpone() -> None:
    sys.modules["httpx._main"] = None  # type: ignore[assignment]  # httpx's own CLI would load click and rich
    # Looking for pydantic's own plugins reads every installed package.
    sys.modules["pydantic.plugin._loader"] = SimpleNamespace(get_plugins=tuple)  # type: ignore[assignment]
    for name in (*_SELDOM_USED, *_OPTIONAL):
        sys.modules.setdefault(name, _StandIn(name))
    import_module("shutil")  # the one that asks for the optional ones at every launch
    for name in _OPTIONAL:
        if type(sys.modules[name]) is _StandIn:
            del sys.modules[name]
