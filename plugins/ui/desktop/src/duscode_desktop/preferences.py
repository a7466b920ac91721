"""The window's settings, in a file of their own, and the colours that Matugen writes."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, ValidationError

from duscode.api import Args, Command, Output, Session, Table, UsageError
from duscode.errors import describe
from duscode.places import Places
from duscode.storage import editing_json, read_json
from duscode_desktop import entries

Switch = Literal["on", "off"]
_COLOUR = re.compile(r"#[0-9a-fA-F]{6}")


class Preferences(Args):
    theme: Literal["system", "light", "dark"] = "system"
    matugen: Switch = Field("on", description="Use the colours in colours.json, beside the settings")
    notifications: Switch = Field("on", description="Say when a session needs you or is done")
    browser: str = Field("", description="The Chromium that draws the window; by default the first on PATH")


class Changes(Preferences):
    autostart: Switch = Field("off", description="Start in the tray at login")


def read(places: Places) -> Preferences:
    file = places.home / "window.json"
    try:
        return Preferences.model_validate(read_json(file))
    except ValidationError as error:
        raise UsageError(f"{file}: {describe(error)}.") from error


def colours(file: Path) -> dict[str, dict[str, str]] | None:
    """Roles by scheme, from `matugen --json hex`, whose versions nest them in either order."""
    found: dict[str, dict[str, str]] = {"light": {}, "dark": {}}
    with suppress(UsageError, AttributeError):  # half written, or of another shape: our own palette stands
        for outer, inner in read_json(file).get("colors", {}).items():
            for key, value in inner.items():
                scheme, role = (outer, key) if outer in found else (key, outer)
                colour: Any = value.get("color") or value.get("hex") if isinstance(value, dict) else value
                if scheme in found and _COLOUR.fullmatch(str(colour)):
                    found[scheme][role] = colour
    return found if all(found.values()) else None


async def _settings(session: Session, args: Changes) -> Output:
    places, changes = session.engine.places, args.model_dump(exclude_unset=True)
    if autostart := changes.pop("autostart", None):
        entries.set_autostart(session.env, autostart == "on")
    if changes:
        with editing_json(places.home / "window.json") as stored:
            stored |= changes
    now = read(places).model_dump() | {"autostart": "on" if entries.autostart_file(session.env).exists() else "off"}
    file = places.home / "colours.json"
    data = now | {"colours": colours(file) if now["matugen"] == "on" else None, "colours_file": str(file)}
    return Output(view=Table(columns=["Setting", "Value"], rows=[list(pair) for pair in now.items()]), data=data)


COMMAND = Command("window settings", "Show or change the window's own settings", _settings, Changes)
