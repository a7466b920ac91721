"""Asks providers for their models, side by side."""

from collections.abc import Iterable
from typing import NamedTuple

import anyio

from duscode.api import DusError, Model, Provider, Session
from duscode.endpoints import Endpoint


class Listing(NamedTuple):
    provider: Provider
    models: list[Model]
    problem: str = ""


def ranked(session: Session) -> list[Provider]:
    """Those that are set up come first; the others keep the order that they would then have."""

    def rank(provider: Provider) -> tuple[int, int]:
        return provider.preference, provider.vendor.preference if isinstance(provider, Endpoint) else 0

    return sorted(session.models.providers().values(), key=rank)


def usable(session: Session) -> list[Provider]:
    """Those that are set up, and the one that looks for a local server."""
    return [provider for provider in ranked(session) if provider.ready or provider.discovers]


async def listings(session: Session, providers: Iterable[Provider]) -> list[Listing]:
    """A provider that cannot list still offers the models that it is known for."""
    found = {provider.name: Listing(provider, []) for provider in providers}

    async def ask(provider: Provider) -> None:
        try:
            models, problem = await provider.models(), ""
        except DusError as error:
            known = provider.known.names() if isinstance(provider, Endpoint) and provider.ready else []
            names = dict.fromkeys(known or provider.tiers.values())
            recall = provider.known.recall if isinstance(provider, Endpoint) else lambda n: Model(provider.name, n)
            models, problem = [recall(name) for name in names], str(error)
        found[provider.name] = Listing(provider, [session.models.apply_settings(m) for m in models], problem)

    async with anyio.create_task_group() as group:
        for listing in found.values():
            group.start_soon(ask, listing.provider)
    return list(found.values())
