"""A provider at a URL: its address and key from the settings or the environment, and what is known of its models.

Every session imports this, so the wire, which does the talking, is loaded only when there is something to send.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

import anyio

from duscode._kernel.process import Launch
from duscode._kernel.settings import CoreSettings, EndpointSettings
from duscode.errors import DusError, UsageError
from duscode.hooks import Secret
from duscode.messages import Reply
from duscode.providers import DEPTHS, TIERS, Model, Provider, ProviderError, Request, Sink, Tier

if TYPE_CHECKING:
    from duscode._kernel.known_models import KnownModels
    from duscode._kernel.session import Session
    from duscode.wires import Wire

KEY_COMMAND_SECONDS = 120  # a password manager may wait for a fingerprint
_VARIABLE = r"\$\{(\w+)\}"


class Vendor(NamedTuple):
    """A provider that a plugin has built in. Further endpoints of its wire get the plugin's `generic` one."""

    name: str
    base: str = ""
    preference: int = 15
    tiers: Sequence[str] = ()  # fast, standard, strong
    #: A pattern for models' names, and the reasoning depths that they take. The first that matches counts.
    depths: Sequence[tuple[str, str]] = ()
    other_key: str = ""  # a second variable that may hold the key
    reports_limits: bool = False  # its list of models gives their windows


class _PrintedKeys(dict[str, str]):
    """What each key command printed, so that a password manager is asked once in an engine's life."""

    def __init__(self) -> None:
        self.lock = anyio.Lock()


class Endpoint(Provider):
    def __init__(self, session: "Session", name: str, vendor: Vendor, family: "Endpoints") -> None:
        self.session, self.name, self.vendor = session, name, vendor
        self.wire_name, self._wire_class = family.wire, family.wire_class
        prefix = re.sub(r"\W", "_", name).upper()
        saved = session.settings(CoreSettings).providers.get(name) or EndpointSettings.model_construct()
        self.base_variable = f"{prefix}_BASE_URL"
        named = address(session.env.get(self.base_variable, ""))
        self.base = named or address(saved.base_url) or vendor.base
        self._saved = self.settings = saved
        variables = [saved.api_key_env] if saved.api_key_env else [f"{prefix}_API_KEY", vendor.other_key]
        self._variables = list(filter(None, variables))
        # What was saved with an address goes only to that address, and is not replaced by a key meant for another.
        if saved.base_url and named and named != address(saved.base_url):
            self.settings = saved.model_copy(update={"api_key": "", "api_key_command": "", "headers": {}})
        self._keeps_own_key = bool(saved.base_url and (self.settings.api_key or self.settings.api_key_command))
        # A vendor's address without its key may have been set for another program.
        self.preference = 90 if not self.base else 80 if vendor.base and not self.key_source else vendor.preference
        self._has_address = bool(named or saved.base_url)
        self.discovers = saved.enabled and not self.base and bool(vendor.name)
        self._refreshed = False

    @cached_property
    def wire(self) -> "Wire":
        module, _, name = self._wire_class.partition(":")
        wire: Wire = getattr(import_module(module), name)(self)
        return wire

    @cached_property
    def tiers(self) -> Mapping[Tier, str]:  # type: ignore[override]
        """Less those that the provider's list lacks, as a gateway's or a restricted key's may."""
        tiers = dict(zip(TIERS, self.vendor.tiers, strict=False))
        listed = self.known.names() if tiers and self.ready else []
        return {tier: name for tier, name in tiers.items() if name in listed} or tiers

    @property
    def ready(self) -> bool:
        return self.settings.enabled and (self._has_address or bool(self.vendor.base and self.key_source))

    @property
    def local(self) -> bool:
        """Whether it is a server of the user's own, which is quick to ask and may change between tasks."""
        if self.settings.local is not None:
            return self.settings.local
        own = not self.base or self.base.startswith(("http://", "https://localhost", "https://127."))
        return own and not self.vendor.base

    # The key

    @property
    def key_variable(self) -> str:
        return next((name for name in self._variables if self.session.env.get(name, "").strip()), self._variables[0])

    @property
    def key_source(self) -> str:
        """Where the key comes from: a variable's name, `settings` or `command`. Empty when there is none."""
        if not self._keeps_own_key and self.session.env.get(self.key_variable, "").strip():
            return self.key_variable
        return "settings" if self.settings.api_key else "command" if self.settings.api_key_command else ""

    async def key(self) -> str:
        source = self.key_source
        if not self._has_address and not self.vendor.base:
            return ""  # a key is for the server that the user named, never for whatever answers on a local port
        if not source and self.base == self.vendor.base:
            raise UsageError(
                f"{self.name} has no key. Set {self.key_variable}, or run `dus providers add {self.name}`."
            )
        if source == "command":
            return await self._printed_key()
        return (self.settings.api_key if source == "settings" else self.session.env.get(source, "")).strip()

    async def _printed_key(self) -> str:
        session, command = self.session, self.settings.api_key_command
        printed = session.engine.state(_PrintedKeys)
        if command not in printed:
            async with printed.lock:
                printed[command] = printed.get(command) or await self._run_key_command(command)
        session.redactor.add([printed[command]])
        return printed[command]

    async def _run_key_command(self, command: str) -> str:
        session, finished = self.session, None
        # The user's own command, which may need its vault's token. It runs at home, away from a project's files.
        withheld = {name: value for name, value in session.env.items() if name not in session.process_env}
        launch = Launch(["sh", "-c", command], session.engine.places.user, withheld, stderr="apart", sandbox="none")
        with anyio.move_on_after(KEY_COMMAND_SECONDS):
            finished = await (await session.start(launch)).communicate()
        lines = finished.stdout.decode("utf-8-sig", "replace").strip().splitlines() if finished else []
        if finished and not finished.status and lines:
            return lines[0].strip()  # `pass` keeps notes on the lines below
        if not finished:
            problem = f"did not finish in {KEY_COMMAND_SECONDS} s"
        elif finished.status:
            problem = f"ended with status {finished.status} {finished.stderr.decode(errors='replace')[-300:]}"
        else:
            problem = "printed nothing"
        advice = f"Try it in a terminal, and mend providers.{self.name}.apiKeyCommand."
        raise DusError(f"The key command of {self.name} {' '.join(problem.split())}. {advice}")

    def extra_headers(self) -> dict[str, str]:
        def value(found: re.Match[str]) -> str:
            if found[1] not in self.session.env:
                raise UsageError(f"A header of providers.{self.name} needs the variable {found[1]}. Set it.")
            return self.session.env[found[1]].strip()

        return {name.lower(): re.sub(_VARIABLE, value, text) for name, text in self.settings.headers.items()}

    def secrets(self) -> Iterator[Secret]:
        env, saved = self.session.env, self._saved
        values = [saved.api_key, *(env.get(name, "") for name in self._variables)]
        values.append(self.session.engine.state(_PrintedKeys).get(saved.api_key_command, ""))
        for name, text in saved.headers.items():
            if re.search("key|token|auth|secret|cookie", name, re.IGNORECASE):
                values += [env.get(variable, "") for variable in re.findall(_VARIABLE, text)] or text.split()[-1:]
        for url in (self.base, saved.proxy):
            values += re.findall(r"//[^/:]*:([^/]*)@", url) if "@" in url else []
        return (Secret(value.strip()) for value in values if value)

    @property
    def authorities(self) -> str:
        path = self.settings.ca_bundle
        return path and os.path.join(self.session.engine.places.user, path.removeprefix("~/"))

    # Its models

    @property
    def known(self) -> "KnownModels":
        from duscode._kernel.known_models import KnownModels

        return KnownModels(self)

    async def default_model(self) -> str | None:
        if not self.ready and not self.discovers:
            return None
        own = self.session.settings(CoreSettings).models
        switches = {id.partition("/")[2]: own[id].enabled for id in own if id.startswith(f"{self.name}/")}
        names = [self.tiers[tier] for tier in ("standard", "fast", "strong") if tier in self.tiers]
        if not names or not self.key_source:  # an address without a key is rarely the vendor's own server
            with suppress(ProviderError), anyio.move_on_after(3):
                listed = [model.name for model in await self.wire.list_models()]
                names = [name for name in names if name in listed] + listed or names
        if not self.base:
            return None
        names = [name for name in names if switches.get(name)] + [name for name, on in switches.items() if on] + names
        return next((name for name in names or ["default"] if switches.get(name) is not False), None)

    async def models(self) -> list[Model]:
        listed = await self.wire.list_models()
        await anyio.to_thread.run_sync(self.known.replace, listed)
        return [self._completed(model) for model in listed]

    async def describe(self, name: str) -> Model:
        if not self.settings.enabled:
            raise UsageError(f"The provider {self.name} is switched off. Run `dus providers enable {self.name}`.")
        if not self.base:
            await self.wire.find_server(name)
        model = self.known.recall(name)
        if self.local:
            model.local = True
            await self.wire.inspect(model)
        return self._completed(model)

    def _completed(self, model: Model) -> Model:
        if self.settings.reasoning is not None:
            model.depths = self.settings.reasoning
        elif model.depths is None:
            row = next((row for pattern, row in self.vendor.depths if re.search(pattern, model.name)), None)
            model.depths = None if row is None else [depth for depth in DEPTHS if depth in row.split()]
        return model

    async def _refresh(self, model: Model) -> None:
        """Learns a model's limits from the list, behind the first request instead of before it."""
        with suppress(DusError):
            before = self.known.recall(model.name)
            await self.models()
            if model.window == before.window:  # neither a setting nor a refusal has said otherwise
                now = self._completed(self.known.recall(model.name))
                model.window, model.ceiling = now.window, model.ceiling or now.ceiling
                model.depths = model.depths if model.depths == [] else now.depths
                self.session.models.apply_settings(model)

    async def complete(self, request: Request, sink: Sink) -> Reply:
        kept_key = self.session.engine.state(_PrintedKeys).get(self.settings.api_key_command)
        if self.vendor.reports_limits and not self._refreshed:
            self._refreshed = True
            if self.ready and not self.known.listed_lately():
                await self.key()
                self.session.spawn(self._refresh, request.model)
        try:
            return await self.wire.complete(request, sink)
        except ProviderError as error:
            self.known.learn(request.model.name, error)
            if error.kind == "auth" and self.key_source == "command":
                self.session.engine.state(_PrintedKeys).pop(self.settings.api_key_command, None)
                if kept_key:  # a short-lived token has run out: the next attempt asks for a new one
                    error.kind, error.retry_after = "transient", 0
            raise

    def key_advice(self) -> str:
        again = f"or run `dus providers add {self.name}`."
        match self.key_source:
            case "":
                return f"{self.name} needs a key: set {self.key_variable}, {again}"
            case "settings":
                return f"The key saved for {self.name} was refused: set {self.key_variable}, {again}"
            case "command":
                return f"Check the key that providers.{self.name}.apiKeyCommand prints."
            case variable:
                return f"Check the API key in {variable}."


def without_credentials(url: str) -> str:
    """As it may be shown: a login or a query can hold a key."""
    return re.sub(r"(?<=//)[^/]*@|\?.*", "", url)


def address(typed: str) -> str:
    """A base URL as people paste it: perhaps without its scheme, or with the path of a request."""
    url, mark, query = typed.strip().partition("?")
    if url and "://" not in url:
        host = url.partition("/")[0]
        plain = re.fullmatch(r"[^.]*|[\d.]*(:\d+)?|.*:(?!443$)\d+", host)
        url = f"{'http' if plain else 'https'}://{url}"
    return re.sub(r"(/chat/completions|/responses|/messages)?/*$", "", url, count=1) + mark + query


class Endpoints(NamedTuple):
    """A wire plugin's providers: its vendors, and the further endpoints in the settings that speak its wire."""

    wire: str
    wire_class: str  # "module:Class"
    vendors: Sequence[Vendor]
    generic: Vendor

    def of(self, session: "Session") -> list[Endpoint]:
        saved = session.settings(CoreSettings).providers
        wires = {name: own.wire.strip().lower() for name, own in saved.items() if own.wire}
        vendors = {vendor.name: vendor for vendor in self.vendors if wires.get(vendor.name, self.wire) == self.wire}
        further = {name: self.generic for name, wire in wires.items() if wire == self.wire and name not in vendors}
        return [Endpoint(session, name, vendor, self) for name, vendor in (vendors | further).items()]

    def secrets(self, session: "Session") -> list[Secret]:
        """Of every provider, in use or not, and of saved ones whose wire is misspelt or not installed."""
        vendors = dict.fromkeys(session.settings(CoreSettings).providers, self.generic)
        vendors |= {vendor.name: vendor for vendor in self.vendors}
        every = (Endpoint(session, name, vendor, self) for name, vendor in vendors.items())
        return [secret for endpoint in every for secret in endpoint.secrets()]
