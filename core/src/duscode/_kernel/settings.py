"""The settings stack: defaults, the user's, the project's, the environment, flags."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic.alias_generators import to_camel

from duscode.errors import UsageError, describe, suggest
from duscode.providers import Reasoning
from duscode.storage import editing_json, parse_json, read_json

if TYPE_CHECKING:
    from duscode._kernel.scopes import Checkout


class Settings(BaseModel):
    """A plugin's settings. Each field is a top-level key of `config.json`, written there in camelCase."""

    model_config = ConfigDict(defer_build=True, alias_generator=to_camel, validate_by_name=True, frozen=True)


class Group(Settings):
    """An object below a top-level key. It has one owner, so an unknown key in it is a mistake."""

    @model_validator(mode="before")
    @classmethod
    def _name_unknown_keys(cls, data: Any) -> Any:
        for key in data if isinstance(data, dict) else ():
            if key not in cls.model_fields and key not in (known := keys_of(cls)):
                raise ValueError(f"unknown key '{key}'.{suggest(key, known)}".rstrip("."))
        return data


class Convenience:
    """In `Annotated[...]`, marks a key that a project may switch off without being trusted."""


class ModelSettings(Group):
    context_window: int | None = Field(None, gt=0, description="Tokens that the model can read")
    max_output: int | None = Field(None, gt=0, description="The most tokens that the model can write")
    reasoning: list[Reasoning] | None = Field(None, description="The reasoning depths that the model takes")
    enabled: bool | None = Field(None, description="True offers it in menus; false keeps it from being picked")


class EndpointSettings(Group):
    wire: str | None = Field(None, description="The API that a further endpoint speaks, as its plugin is named")
    base_url: str = Field("", description="The address, as the vendor's own SDK takes it")
    api_key: str = Field("", description="The key itself")
    api_key_env: str = Field("", description="The variable that holds the key, instead of NAME_API_KEY")
    api_key_command: str = Field("", description="A shell command that prints the key")
    key_header: str = Field("", description="The header that carries the bare key, instead of the usual one")
    headers: dict[str, str] = Field({}, description="Further headers; ${NAME} stands for a variable")
    proxy: str = Field("", description="A proxy's URL, instead of the environment's")
    ca_bundle: str = Field("", description="A PEM file of further certificate authorities")
    reasoning: list[Reasoning] | None = Field(None, description="The reasoning depths that its models take")
    web_search: bool = Field(False, description="Whether the provider's own web search is on")
    local: bool | None = Field(None, description="Whether to ask it for its window before each task")
    silence_seconds: float | None = Field(None, gt=0, description="How long it may send nothing: 300, or 900 if local")
    reply_minutes: float = Field(120, gt=0, description="How long one reply may take")
    enabled: bool = Field(True, description="False keeps it from being used")


class CoreSettings(Settings):
    model: str | None = Field(None, description="The model, as PROVIDER/MODEL")
    models: dict[str, ModelSettings] = Field({}, description="What is known of each PROVIDER/MODEL")
    providers: dict[str, EndpointSettings] = Field({}, description="Each provider's address and key, by name")
    reasoning: Reasoning | None = Field(None, description="How deeply the model thinks")
    max_output: int = Field(0, ge=0, description="Output tokens per request; 0 leaves it to the provider")
    max_turns: int = Field(150, ge=0, description="Steps before a task carries on once, then stops; 0 is off")
    retries: int = Field(4, ge=0, description="How often a failed request is sent again")
    tools: dict[str, bool] = Field({}, description="Switches tools off by name")
    plugins: dict[str, bool] = Field({}, description="Switches plugins off by name; the user's file only")
    judgement: bool | dict[str, bool] = Field(True, description="Switches habits off, all or by name")


S = TypeVar("S", bound=Settings)


def keys_of(model: type[BaseModel]) -> list[str]:
    return [field.alias or name for name, field in model.model_fields.items()]


def merged(low: Mapping[str, Any], high: Mapping[str, Any]) -> dict[str, Any]:
    both = {key for key in high if isinstance(high[key], dict) and isinstance(low.get(key), dict)}
    return {**low, **high, **{key: merged(low[key], high[key]) for key in both}}


class Trust:
    """Which exact contents of a project's files the user has accepted. Kept outside the project."""

    def __init__(self, checkout: "Checkout") -> None:
        self._checkout, self._project = checkout, str(checkout.project.root)
        self._file = checkout.project.engine.places.home / "trust.json"

    def _name(self, path: Path) -> str:
        return self._checkout.relative(path).removeprefix(f"{self._project}/")

    def covers(self, path: Path, content: bytes) -> bool:
        """Pass the bytes that will be obeyed, so that the file cannot change between check and use."""
        accepted = read_json(self._file).get("projects", {}).get(self._project, {})
        return bool(accepted.get(self._name(path)) == hashlib.sha256(content).hexdigest())

    def accept(self, contents: Mapping[Path, bytes]) -> None:
        digests = {self._name(p): hashlib.sha256(c).hexdigest() for p, c in contents.items()}
        with editing_json(self._file) as data:
            data.setdefault("projects", {}).setdefault(self._project, {}).update(digests)

    def revoke(self) -> None:
        with editing_json(self._file) as data:
            data.get("projects", {}).pop(self._project, None)


class Stack:
    """One session's settings."""

    def __init__(self, checkout: "Checkout", env: Mapping[str, str], overrides: Mapping[str, Any]) -> None:
        engine = checkout.project.engine
        self._plugins, self._env = engine.plugins, env
        self.trust = Trust(checkout)
        self.user_file, self.project_file = engine.places.config, checkout.root / ".duscode/config.json"
        if checkout.root != checkout.project.root and not os.path.isfile(self.project_file):
            self.project_file = checkout.project.root / ".duscode/config.json"  # uncommitted, so no worktree has it
        self._is_home = self.project_file.parent.parent == engine.places.user.resolve()
        self.overrides = dict(overrides)
        self.values: dict[str, Any] = {}
        self.warnings: list[str] = []
        self._validated: dict[type, Any] = {}

    def __call__(self, model: type[S]) -> S:
        if model not in self._validated:
            self._validated[model] = _validate(model, self.values, "the settings")
        return self._validated[model]  # type: ignore[no-any-return]

    def models(self) -> list[type[Settings]]:
        return [CoreSettings, *self._plugins.collect("settings_models")]

    def reload(self) -> bool:
        """Reads and checks every layer, and says whether anything changed. On an error nothing changes."""
        self.warnings = []
        values: dict[str, Any] = {}
        for source, layer in self._layers():
            values = merged(values, layer)
            self.check(values, layer, source)
        if values == self.values:
            return False
        self.values, self._validated = values, {}
        return True

    def check(self, values: Mapping[str, Any], keys: Iterable[str], source: str) -> None:
        """Raises if `values` is wrong at one of `keys`."""
        unclaimed = set(keys) - {"$schema"}
        for model in self._models_lazily(unclaimed):
            if unclaimed & set(keys_of(model)):
                _validate(model, values, source)
                unclaimed -= set(keys_of(model))
            if not unclaimed:
                return
        # Only a warning: the key may belong to a plugin that is switched off.
        known = [key for model in self.models() for key in keys_of(model)]
        self.warnings += [f"Unknown setting '{key}' in {source}.{suggest(key, known)}" for key in unclaimed]

    def _models_lazily(self, keys: Iterable[str]) -> Iterator[type[Settings]]:
        """Defining a model takes time, so the plugins whose names are like a key are asked first."""
        yield CoreSettings
        spelt = " ".join(keys).lower()
        offers = self._plugins.implementations("settings_models")
        for offer in sorted(offers, key=lambda offer: offer.plugin[:4] not in spelt):
            yield from self._plugins.answers_of(offer)

    def _layers(self) -> Iterator[tuple[str, Mapping[str, Any]]]:
        yield str(self.user_file), read_json(self.user_file)
        if not self._is_home and os.path.isfile(self.project_file):
            yield str(self.project_file), self._project_layer()
        flags = [flag for flag in self._plugins.collect("flags") if flag.metavar and not flag.repeats]
        names = {flag.key: "DUSCODE_" + re.sub("([A-Z])", r"_\1", flag.key).upper() for flag in flags}
        yield "the environment", {key: self._env[name] for key, name in names.items() if self._env.get(name)}
        yield "the flags", self.overrides

    def _project_layer(self) -> dict[str, Any]:
        content = self.project_file.read_bytes()
        layer = parse_json(content, self.project_file)
        if self.trust.covers(self.project_file, content):
            return layer
        fields = {f.alias: f for model in self.models() for f in model.model_fields.values()}
        free = {
            key: value
            for key, value in layer.items()
            if key in fields and Convenience in fields[key].metadata and _only_switches_off(value)
        }
        if ignored := [
            f"'{key}'" + ("" if key in fields else suggest(key, map(str, fields))) for key in layer if key not in free
        ]:
            self.warnings.append(f"Ignored in {self.project_file} until you run `dus trust`: {', '.join(ignored)}")
        return free


def _only_switches_off(value: Any) -> bool:
    return value is False or (isinstance(value, dict) and all(map(_only_switches_off, value.values())))


def _validate(model: type[S], values: Mapping[str, Any], source: str) -> S:
    try:
        return model.model_validate(values, by_name=False)
    except ValidationError as error:
        raise UsageError(f"Wrong value in {source}: {describe(error)}") from error
