"""Asks stevedore for the installed plugins."""

import struct
from typing import Any

from stevedore import ExtensionManager, _cache

# Its own cache rounds the times of files to two minutes, and so would miss a plugin that was just reinstalled.
vars(_cache)["_ftobytes"] = struct.Struct("d").pack


class EntryPoints(ExtensionManager[object]):
    """Lists without importing, so that a plugin which is switched off costs nothing."""

    ENTRY_POINT_CACHE: dict[str, Any] = {}  # noqa: RUF012

    def _load_plugins(self, *args: object, **kwargs: object) -> list[Any]:
        return []
