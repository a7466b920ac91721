"""Plugins load their code when it is first needed. A daemon can do that before anybody waits for it."""

from contextlib import suppress
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from duscode.api import DusError, Engine

_OF_EVERY_REQUEST = ("duscode.wires", "duscode.http_errors")


async def warm_up(engine: Engine) -> None:
    """Asks for what every task needs, in an empty folder. No model is called, and no session is kept."""
    with suppress(DusError, OSError, ImportError), TemporaryDirectory() as folder:  # a real session reports these
        for name in _OF_EVERY_REQUEST:
            import_module(name)
        session = await engine.open(Path(folder))
        try:
            session.models.providers()
            session.hooks.collect("commands")
            for tool in session.tools.all().values():
                with suppress(Exception):  # a real session names the plugin, and goes on without the tool
                    tool.schema()
        finally:
            await session.close()
            await engine.unload(session.project)
