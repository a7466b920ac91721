"""Changes to the user's settings file. It holds the keys, so a project's file is never written."""

from typing import Any

from duscode.api import Session
from duscode.storage import editing_json


def save(session: Session, path: tuple[str, ...], values: dict[str, Any]) -> None:
    """Sets keys of the object at `path`. None removes a key, and objects that become empty go too."""
    with editing_json(session.settings.user_file) as data:
        _set(data, path, values)
        session.settings.check(data, data, "the new settings")
    session.configure()


def _set(node: dict[str, Any], path: tuple[str, ...], values: dict[str, Any]) -> None:
    if path:
        _set(node.setdefault(path[0], {}), path[1:], values)
        values = {path[0]: node[path[0]] or None}
    for key, value in values.items():
        if value is None:
            node.pop(key, None)
        else:
            node[key] = value
