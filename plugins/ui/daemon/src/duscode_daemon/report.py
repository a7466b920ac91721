"""What `dus ping` and `dus doctor` say of the daemon."""

import time
from contextlib import suppress
from typing import Any

import anyio

from duscode.api import Card, DusError, Health, Output, Provider, Session, Table, Text
from duscode.protocol import Json, NoDaemon, connect_to_daemon
from duscode_daemon.status import Status

LISTING_SECONDS = 3
_MODELS_NAMED = 6


async def _status(session: Session) -> Json:
    if session.engine.resident:
        return session.engine.state(Status).read()
    async with connect_to_daemon(session.env) as client:
        status: Json = await client.request("daemon/status")
        return status


async def health(session: Session) -> Health:
    try:
        status = await _status(session)
    except NoDaemon as absent:
        return Health("Daemon", False if absent.declined else None, str(absent))
    if status["outdated"]:
        return Health("Daemon", False, f"Out of date: {status['outdated']}. Run `dus daemon restart`.")
    return Health("Daemon", True, f"Process {status['pid']} is listening on {status['socket']}.")


async def ping(session: Session) -> Output:
    status = await _status(session)
    providers: dict[str, Json] = {name: {"ready": False, "models": []} for name in session.models.providers()}
    with anyio.move_on_after(LISTING_SECONDS):
        async with anyio.create_task_group() as group:
            for name, provider in session.models.providers().items():
                group.start_soon(_survey, provider, providers[name])
    since = time.strftime("%F %R", time.localtime(status["started"]))
    lines = [
        f"Up since {since} as process {status['pid']}, on {status['socket']}",
        f"Your folder: {session.folder}",
        f"Sessions: {len(status['sessions'])} open, {len(status['working'])} working",
        *([f"Out of date: {status['outdated']}. Run `dus daemon restart`."] if status["outdated"] else []),
    ]
    rows = [[name, "yes" if one["ready"] else "no", _some(one["models"])] for name, one in sorted(providers.items())]
    body: list[Any] = [Text(text="\n".join(lines)), Table(columns=["Provider", "Set up", "Models"], rows=rows)]
    data = status | {"folder": str(session.folder), "providers": providers}
    return Output(view=Card(title=f"Duscode daemon {status['version']}", body=body), data=data)


async def _survey(provider: Provider, into: Json) -> None:
    with suppress(DusError):
        if default := await provider.default_model():
            into |= {"ready": True, "models": [default]}
            into["models"] = [model.name for model in await provider.models()] or [default]


def _some(names: list[str]) -> str:
    more = len(names) - _MODELS_NAMED
    return ", ".join(names[:_MODELS_NAMED]) + f" and {more} more" * (more > 0)
