"""Asks stevedore for the installed plugins."""

from typing import Any

from stevedore import ExtensionManager


class EntryPoints(ExtensionManager[object]):
    """Lists without importing, so that a plugin which is switched off costs nothing."""

    ENTRY_POINT_CACHE: dict[str, Any] = {}  # noqa: RUF012

    def _load_plugins(self, *args: object, **kwargs: object) -> list[Any]:
        return []
