"""dus config: reading and changing the settings."""

import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field
from pydantic_core import to_jsonable_python

from duscode.api import MASK, Args, Command, Output, Session, Table, Takes, Text, UsageError, suggest
from duscode.storage import editing_json

HIDDEN = "(set)"
_SENSITIVE = re.compile(r"(?i)(key|token|secret|password)$|^(headers|env|vault)$")


class KeyArgs(Args):
    key: Annotated[str, Takes.WORD] = Field(description="Such as maxTurns, tools.bash or models.custom/NAME.maxOutput")


class FileArgs(KeyArgs):
    project: bool = Field(False, description="Change the project's file instead of yours")


class UnsetArgs(FileArgs):
    if_set: bool = Field(False, description="It is no error if the key is not set")


class SetArgs(FileArgs):
    value: Annotated[str, Takes.TEXT] = Field(description="JSON, or plain text; - reads it from standard input")


def _defaults(session: Session) -> dict[str, Any]:
    fields = (field for model in session.settings.models() for field in model.model_fields.values())
    return {str(f.alias): to_jsonable_python(f.get_default(call_default_factory=True), by_alias=True) for f in fields}


def _effective(session: Session) -> dict[str, Any]:
    return {key: _masked(key, value) for key, value in (_defaults(session) | session.settings.values).items()}


def _masked(key: str, value: Any, inherited: bool = False) -> Any:
    sensitive = inherited or bool(_SENSITIVE.search(key))
    if isinstance(value, dict):
        return {name: _masked(name, item, sensitive) for name, item in value.items()}
    if isinstance(value, list):
        return [_masked("", item, sensitive) for item in value]
    return HIDDEN if sensitive and value and isinstance(value, str) else value


def _path(key: str) -> list[str]:
    """Dots part the levels, except inside a PROVIDER/MODEL, which often has dots of its own."""
    found = re.fullmatch(r"(.*?)\.([^./]+/.*?)(?:\.([a-z]+(?:[A-Z][a-z]+)*))?", key)
    return [*found[1].split("."), found[2], *filter(None, [found[3]])] if found else key.split(".")


def _known_path(session: Session, key: str) -> list[str]:
    path, known = _path(key), _defaults(session)
    if path[0] not in known:
        raise UsageError(f"There is no setting '{path[0]}'.{suggest(path[0], known)} `dus config` lists them.")
    return path


def _flat(prefix: str, value: Any) -> Iterator[list[str]]:
    if isinstance(value, dict) and value:
        for key, item in value.items():
            yield from _flat(f"{prefix}.{key}", item)
    else:
        yield [prefix, json.dumps(value, ensure_ascii=False)]


async def _list(session: Session, args: Args) -> Output:
    values = dict(sorted(_effective(session).items()))
    rows = [row for key, value in values.items() for row in _flat(key, value)]
    return Output(view=Table(columns=["Setting", "Value"], rows=rows), data=values)


async def _get(session: Session, args: KeyArgs) -> Output:
    value: Any = _effective(session)
    for part in _known_path(session, args.key):
        value = value.get(part) if isinstance(value, dict) else None
    text = value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)
    return Output(view=Text(text=text), data={args.key: value})


async def _schema(session: Session, args: Args) -> Output:
    owned = [("core", session.settings.models()[0]), *session.hooks.attributed("settings_models")]
    values = _effective(session)
    data = [{"plugin": plugin, "schema": model.model_json_schema()} for plugin, model in owned]
    rows = [[str(f.alias), plugin, f.description or ""] for plugin, model in owned for f in model.model_fields.values()]
    return Output(
        view=Table(columns=["Setting", "Plugin", "Meaning"], rows=rows), data={"sections": data, "values": values}
    )


async def _set(session: Session, args: SetArgs) -> str:
    *parents, last = _known_path(session, args.key)
    try:
        value = json.loads(args.value)
    except ValueError:
        value = args.value.strip()
    sensitive = any(map(_SENSITIVE.search, [*parents, last]))
    if sensitive and type(value) in (int, float):  # a key or a variable of digits is text all the same
        value = args.value.strip()
    if args.project and _masked(last, value, sensitive) != value:
        raise UsageError("A project's settings are meant for git, so they take no keys. Leave out --project.")

    def change(node: dict[str, Any]) -> None:
        for part in parents:
            if not isinstance(node.get(part), dict):
                node[part] = {}
            node = node[part]
        node[last] = _unmasked(value, node.get(last), session.redactor)
        if MASK in json.dumps(node[last]):
            raise UsageError(f"{MASK} stands for a hidden secret. Write that value out in full.")

    return f"Set {args.key} in {edit(session, change, args.project)}."


def _unmasked(value: Any, stored: Any, redact: Callable[[str], str]) -> Any:
    """A form sends back what it was shown, so a hidden value means the stored one."""
    if isinstance(value, dict) and isinstance(stored, dict):
        return {key: _unmasked(item, stored.get(key), redact) for key, item in value.items()}
    if isinstance(value, list) and isinstance(stored, list):
        return [_unmasked(item, old, redact) for item, old in zip(value, stored + [None] * len(value), strict=False)]
    return stored if value == HIDDEN or (isinstance(stored, str) and value == redact(stored)) else value


async def _unset(session: Session, args: UnsetArgs) -> str:
    *parents, last = _path(args.key)

    def change(node: Any) -> None:
        for part in parents:
            node = node.get(part) if isinstance(node, dict) else None
        if isinstance(node, dict) and last in node:
            del node[last]
        elif not args.if_set:
            raise UsageError(f"{args.key} is not set in {'the project' if args.project else 'your'} settings.")

    return f"Removed {args.key} from {edit(session, change, args.project)}."


def edit(session: Session, change: Callable[[dict[str, Any]], object], project: bool = False) -> Path:
    """Writes only what is valid."""
    settings = session.settings
    file = settings.project_file if project else settings.user_file
    if project and not file.resolve().is_relative_to(session.checkout.root):
        raise UsageError(f"{file} is a link that leaves the project. Change that file yourself.")
    trusted = project and (not file.exists() or settings.trust.covers(file, file.read_bytes()))
    with editing_json(file, private=not project) as data:
        change(data)
        settings.check(data, data, str(file))
    if trusted:  # the user's own change to content that they had accepted
        settings.trust.accept({file: file.read_bytes()})
    session.configure()
    return file


COMMANDS = [
    Command("config", "Show the settings in force", _list),
    Command("config get", "Show one setting", _get, KeyArgs),
    Command("config set", "Change a setting", _set, SetArgs),
    Command("config unset", "Return a setting to its default", _unset, UnsetArgs),
    Command("config schema", "Describe every setting of the installed plugins", _schema),
]
