"""The test kit: a real engine, repository and home folder, with only the model scripted.

Installing Duscode gives pytest the fixture `dus`, a `Harness`.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from duscode.testing.harness import Harness, Ran
    from duscode.testing.model import ScriptedModel, call, reply
    from duscode.testing.server import Raw, Server

__all__ = ["Harness", "Ran", "Raw", "ScriptedModel", "Server", "call", "reply"]


def __getattr__(name: str) -> Any:
    """Loads on first use, because pytest imports this package in every project that shares our environment."""
    from importlib import import_module

    if name not in __all__:
        raise AttributeError(name)
    module = {"Harness": "harness", "Ran": "harness", "Raw": "server", "Server": "server"}.get(name, "model")
    return getattr(import_module(f"duscode.testing.{module}"), name)
