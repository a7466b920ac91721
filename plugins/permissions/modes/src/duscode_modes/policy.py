"""The mode, the rules and the folders that hold for a session, and the file that keeps the rules."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

from duscode.api import Call, Session, UsageError, suggest
from duscode.storage import editing_json, read_json
from duscode_modes.rules import Pattern
from duscode_modes.settings import Mode, ModeSettings, SessionModes

Kind = Literal["allow", "ask", "deny"]
KINDS: tuple[Kind, ...] = ("allow", "ask", "deny")


class Saved(NamedTuple):
    kind: Kind
    pattern: Pattern
    source: Literal["project", "everywhere", "settings", "flag"]


class Policy(NamedTuple):
    mode: Mode
    rules: tuple[Saved, ...]
    folders: tuple[Path, ...]

    def allowing(self, *texts: str) -> "Policy":
        return self._replace(rules=(*self.rules, *(Saved("allow", Pattern(text), "flag") for text in texts)))


class Policies:
    """A session's policy, read again when the settings or the file change."""

    def __init__(self) -> None:
        self.trials: dict[Call, Policy] = {}  # for calls that are only being tried out
        self._key: object = None
        self._policy: Policy

    def current(self, session: Session) -> Policy:
        settings, modes = session.settings(ModeSettings), session.state(SessionModes, lambda: SessionModes(session))
        try:
            status = os.stat(modes.file)
            stamp = (status.st_ino, status.st_mtime_ns, status.st_size)
        except OSError:
            stamp = None
        if self._key != (key := (settings, stamp, session.checkout)):
            if missing := [folder for folder in modes.folders if not folder.is_dir()]:
                raise UsageError(f"--add-dir: {missing[0]} is not a folder.")
            self._policy = Policy(settings.mode, tuple(_rules(session, settings)), tuple(modes.folders))
            self._key = key
        return self._policy


def _rules(session: Session, settings: ModeSettings) -> Iterator[Saved]:
    file = SessionModes(session).file
    data = read_json(file)
    try:
        _check_keys(data, ("projects", "everywhere"))
        for everywhere in (False, True):
            section = _section(data, session, everywhere)
            _check_keys(section, KINDS)
            for kind in KINDS:
                texts = section.get(kind, [])
                if not isinstance(texts, list) or not all(isinstance(text, str) for text in texts):
                    raise UsageError(f"'{kind}' must be a list of rules in quotes.")
                yield from (Saved(kind, Pattern(text), "everywhere" if everywhere else "project") for text in texts)
    except UsageError as error:
        raise UsageError(f"{file}: {error} The file was left as it is.") from error
    for kind in KINDS:
        yield from (Saved(kind, Pattern(text), "settings") for text in getattr(settings.permissions, kind, ()))
    yield from (Saved("allow", Pattern(text), "flag") for text in settings.allow)


def _check_keys(data: dict[str, Any], known: tuple[str, ...]) -> None:
    """A misspelt `deny` must not pass for no rules."""
    if unknown := [key for key in data if key not in known]:
        raise UsageError(f"unknown key '{unknown[0]}'.{suggest(unknown[0], known) or ' Use ' + ', '.join(known) + '.'}")


def _section(data: dict[str, Any], session: Session, everywhere: bool) -> dict[str, Any]:
    for key in ["everywhere"] if everywhere else ["projects", str(session.project.root)]:
        if not isinstance(data := data.setdefault(key, {}), dict):
            raise UsageError(f"'{key}' must be an object, in braces.")
    return data


def save(session: Session, kind: Kind, texts: list[str], everywhere: bool = False) -> None:
    with editing_json(SessionModes(session).file) as data:
        section = _section(data, session, everywhere)
        section[kind] = list(dict.fromkeys([*section.get(kind, []), *texts]))


def forget(session: Session, text: str) -> None:
    with editing_json(SessionModes(session).file) as data:
        for section in (_section(data, session, False), _section(data, session, True)):
            for kind in section:
                section[kind] = [saved for saved in section[kind] if Pattern(saved).text != text]
