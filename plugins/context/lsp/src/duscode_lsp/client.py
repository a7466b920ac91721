"""One running language server: showing it texts, and getting its whole opinion of them."""

import os
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import anyio

from duscode.contracts import LanguageServer
from duscode_lsp.problems import NotChecked, Problem, Refused, lines_of
from duscode_lsp.transport import Transport

Json = dict[str, Any]
_ERROR = 1  # as a severity
_ASK_AGAIN = (-32800, -32801, -32802)  # cancelled, or the content changed meanwhile
_TSSERVER = "typescript.tsserverRequest"
_LATE_STARTERS = ("rust-analyzer", "JDT")  # they answer, with nothing, before they have loaded the project
_QUIET = {True: 0.2, False: 1.0}  # seconds that prove pushed results whole, with and without version numbers
_CAPABILITIES = {
    "workspace": {
        "configuration": True,
        "workspaceFolders": True,
        "didChangeWatchedFiles": {"dynamicRegistration": True},
    },
    "textDocument": {"publishDiagnostics": {"versionSupport": True}, "diagnostic": {"dynamicRegistration": True}},
    "window": {"workDoneProgress": True},
    "experimental": {"serverStatusNotification": True},
}


class Client:
    """Paths are relative to `base`. Hold `lock` from showing texts until their results are in."""

    def __init__(self, server: LanguageServer, transport: Transport, base: Path, root: Path) -> None:
        self.server, self.transport, self.base, self._root = server, transport, base, root
        self.lock = anyio.Lock()
        self.stamps: dict[str, int] = {}  # of the project's files, as it was last told of them
        self._open: dict[str, str] = {}
        self._versions: dict[str, int] = {}
        self._clock = 0
        self._way = "pull"  # or "push", or "tsserver"
        self._offers_pull = self._numbers_versions = False
        self._pushed: dict[str, list[Json]] = {}
        self._busy: set[object] = set()
        self._heard = 0.0
        self._trouble = ""

    async def start(self, options: Any) -> None:
        rpc = self.transport.rpc
        for method in ("window/workDoneProgress/create", "client/unregisterCapability", "workspace/diagnostic/refresh"):
            rpc.on_request(method, self._nothing)
        rpc.on_request("client/registerCapability", self._registered)
        rpc.on_request("workspace/configuration", self._configuration)
        rpc.on_notification("textDocument/publishDiagnostics", self._published)
        rpc.on_notification("$/progress", self._progressed)
        rpc.on_notification("experimental/serverStatus", self._status)
        rpc.on_notification("language/status", self._status)
        self._busy.add("loading")
        folder = {"uri": self._root.as_uri(), "name": self._root.name}
        opening = {"processId": None, "rootUri": folder["uri"], "workspaceFolders": [folder]}
        opening |= {"capabilities": _CAPABILITIES, "initializationOptions": options}  # type: ignore[dict-item]
        answer = await self.transport.request("initialize", opening) or {}
        capabilities = answer.get("capabilities", {})
        self._offers_pull = bool(capabilities.get("diagnosticProvider"))
        if _TSSERVER in (capabilities.get("executeCommandProvider") or {}).get("commands", ()):
            self._way = "tsserver"
        if not (answer.get("serverInfo") or {}).get("name", "").startswith(_LATE_STARTERS):
            self._busy.discard("loading")
        self.transport.notify("initialized", {})
        self.transport.notify("workspace/didChangeConfiguration", {"settings": dict(self.server.settings)})

    # What it says

    async def _nothing(self, params: Json) -> None:
        return None

    async def _registered(self, params: Json) -> None:
        self._offers_pull |= any(each["method"] == "textDocument/diagnostic" for each in params["registrations"])

    async def _configuration(self, params: Json) -> list[Any]:
        answers = []
        for item in params["items"]:
            value: Any = self.server.settings
            for key in filter(None, item.get("section", "").split(".")):
                value = value.get(key, {}) if isinstance(value, Mapping) else {}
            answers.append(value)
        return answers

    async def _published(self, params: Json) -> None:
        path, version = self._path(params["uri"]), params.get("version")
        self._numbers_versions |= bool(version)
        if path in self._open and (version == self._versions[path] or not self._numbers_versions):
            self._pushed[path], self._heard = params["diagnostics"], time.monotonic()

    async def _progressed(self, params: Json) -> None:
        if (kind := params["value"].get("kind")) != "report":
            (self._busy.add if kind == "begin" else self._busy.discard)(params["token"])
            self._heard = time.monotonic()

    async def _status(self, params: Json) -> None:
        if params.get("quiescent") or params.get("type") == "ServiceReady":
            self._busy.discard("loading")
        elif "quiescent" in params:
            self._busy.add("loading")
        if "health" in params:
            self._trouble = params.get("message", "it is unwell") if params["health"] == "error" else ""

    # What it is told

    def _uri(self, path: str) -> str:
        return (self.base / path).as_uri()

    def _path(self, uri: str) -> str:
        return unquote(urlsplit(uri).path).removeprefix(f"{self.base}/")

    def tell_of(self, stamps: dict[str, int]) -> None:
        """Most servers watch no files themselves."""
        kinds = {path: 3 for path in self.stamps if path not in stamps}
        kinds |= {path: 1 + (path in self.stamps) for path, stamp in stamps.items() if self.stamps.get(path) != stamp}
        if kinds and self.stamps:
            changes = [{"uri": self._uri(path), "type": kind} for path, kind in kinds.items()]
            self.transport.notify("workspace/didChangeWatchedFiles", {"changes": changes})
        self.stamps = stamps

    def show(self, texts: Mapping[str, str]) -> None:
        """Makes it see these texts in place of the files, and every other file as it is on disk."""
        for path, text in texts.items():
            if self._open.get(path) != text:
                self._clock = self._versions[path] = self._clock + 1
                document = {"uri": self._uri(path), "version": self._clock}
                if path in self._open:
                    change = {"textDocument": document, "contentChanges": [{"text": text}]}
                    self.transport.notify("textDocument/didChange", change)
                else:
                    document |= {"languageId": self.server.languages[os.path.splitext(path)[1]], "text": text}
                    self.transport.notify("textDocument/didOpen", {"textDocument": document})
                self._open[path] = text
        for path in self._open.keys() - texts.keys():
            del self._open[path], self._versions[path]
            self.transport.notify("textDocument/didClose", {"textDocument": {"uri": self._uri(path)}})

    # What it is asked

    async def errors(self, texts: Mapping[str, str], paths: Collection[str]) -> list[Problem]:
        """Those in `paths`, with `texts` in place of the files."""
        await self._loaded()
        found: dict[str, list[Json]] = {}
        if self._way != "push":
            self.show(texts)
            ask = self._pull if self._way == "pull" else self._ask_tsserver
            try:
                await self._loaded()
                found = {path: await ask(path) for path in paths}
                self._offers_pull = True
            except Refused:
                if self._offers_pull or self._way == "tsserver":
                    raise
                self._way = "push"
        if self._way == "push":
            found = await self._await_pushes(texts, paths)
        return list(
            dict.fromkeys(
                Problem(path, each["range"]["start"]["line"] + 1, str(each.get("code") or ""), each["message"])
                for path, diagnostics in found.items()
                for each in diagnostics
                if each.get("severity", _ERROR) == _ERROR
            )
        )

    async def _loaded(self) -> None:
        with self.transport.while_alive():
            while "loading" in self._busy:
                await anyio.sleep(0.02)
        if self._trouble:
            raise NotChecked(f"could not load the project: {self._trouble.strip().splitlines()[0][:200]}")

    async def _request(self, method: str, params: Json) -> Any:
        while True:
            try:
                return await self.transport.request(method, params)
            except Refused as refusal:
                if refusal.code not in _ASK_AGAIN:
                    raise
                await anyio.sleep(0.1)

    async def _pull(self, path: str) -> list[Json]:
        report = await self._request("textDocument/diagnostic", {"textDocument": {"uri": self._uri(path)}})
        if not isinstance(report, dict) or "items" not in report:
            raise Refused(0, "gave no report")
        return list(report["items"] or ())

    async def _ask_tsserver(self, path: str) -> list[Json]:
        """Its pushes come in parts and without versions, so an empty one proves nothing."""
        found = []
        for command in ("syntacticDiagnosticsSync", "semanticDiagnosticsSync"):
            asking = {"command": _TSSERVER, "arguments": [command, {"file": self._uri(path)}]}
            answer = await self._request("workspace/executeCommand", asking)
            if not isinstance(answer, dict) or "body" not in answer:
                raise Refused(0, "gave no report")
            for each in answer["body"]:
                start = {"start": {"line": each["start"]["line"] - 1}}
                found += [{"range": start, "code": each["code"], "message": each["text"]}] * (
                    each["category"] == "error"
                )
        return found

    async def _await_pushes(self, texts: Mapping[str, str], paths: Collection[str]) -> dict[str, list[Json]]:
        """Each file is opened anew, since only then is a server bound to speak of it."""
        others = {path: text for path, text in texts.items() if path not in paths}
        self.show(others)
        with suppress(Refused):  # once this is refused, what was said on closing has arrived
            await self.transport.request("$/barrier", {})
        self._pushed = {}
        self.show({**others, **texts})
        with self.transport.while_alive():
            while True:
                quiet = time.monotonic() - self._heard > _QUIET[self._numbers_versions]
                if quiet and not self._busy and self._pushed.keys() >= set(paths):
                    break
                await anyio.sleep(0.02)
        return {path: self._pushed[path] for path in paths}

    async def references(self, texts: Mapping[str, str], path: str, line: int, column: int) -> list[tuple[str, int]]:
        await self._loaded()
        self.show(texts)
        units = len(lines_of(texts[path])[line - 1][:column].encode("utf-16-le")) // 2
        place = {"textDocument": {"uri": self._uri(path)}, "position": {"line": line - 1, "character": units}}
        found = await self._request("textDocument/references", place | {"context": {"includeDeclaration": False}})
        places = {(self._path(each["uri"]), each["range"]["start"]["line"] + 1) for each in found or ()}
        return sorted(place for place in places if not os.path.isabs(place[0]))
