"""The session that this terminal follows: its requests, and what its events say of how it stands."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any

import anyio

from duscode.protocol import Client, Json, RequestFailed

MODES = {  # in the order that the mode key goes through
    "ask": "asks before changes",
    "workspace": "works inside the project unasked",
    "auto": "works anywhere unasked",
    "plan": "only reads and plans",
}
_PASSING = 0.8  # seconds
_OF_FIRST_SESSION = ("worktree",)  # flags that must not act again at each switch


class Conversation:
    def __init__(self, client: Client, opening: Json) -> None:
        self.client, self._opening = client, opening
        self.id = self.folder = self.model = self.branch = ""
        self.status: dict[str, str] = {}
        self.waiting: list[Json] = []  # messages that are sent and not yet delivered
        self.commands: dict[str, str] = {}
        self.context = self.window = 0
        self.kept = self.working = False
        self.wanted_mode = ""  # chosen with the key, and not yet in force
        self.named_model: str | None = None
        self.questions_at_opening: list[Json] = []

    async def request(self, method: str, /, **params: Any) -> Any:
        return await self.client.request(method, session=self.id, **params)

    async def open(self, resume: str | None = None) -> None:
        """The session that the flags ask for; later, the one to `resume`, or with "" a new one."""
        opening = self._opening
        if resume is not None:
            settings = {key: value for key, value in opening["settings"].items() if key not in _OF_FIRST_SESSION}
            if resume in ("", self.id):
                settings |= {"mode": self.mode} if self.mode in MODES else {}
                settings |= {"model": self.named_model} if self.named_model else {}
            opening = opening | {"resume": resume, "latest": False, "folder": self.folder, "settings": settings}
        info = await self.client.request("session/open", **opening, attended=True)
        if self.id not in ("", info["session"]):
            await self.request("session/detach")
        self.id, self.working, self.status = info["session"], info["working"], info["status"]
        self.waiting, self.questions_at_opening = info["waiting"], info["questions"]
        self._note(info)

    def _note(self, info: Json) -> None:
        self.folder, self.branch, self.kept = info["folder"], info["branch"] or "", info["kept"]
        self.context, self.named_model = info["context"], info["model"]
        self.model = self.model or info["model"] or ""

    async def refresh(self) -> None:
        self._note(await self.request("session/info"))

    async def send(self, text: str, images: list[Json], intent: str | None, attachments: Sequence[Json] = ()) -> None:
        before, self.working = self.working, True  # so that Stop works before the first event
        try:
            await self.request("session/send", text=text, images=images, attachments=list(attachments), intent=intent)
        except RequestFailed:
            self.working = before
            raise

    async def history(self, limit: int) -> tuple[list[Json], bool]:
        """Its latest events, and whether there are earlier ones."""
        events = await self.request("session/history", limit=limit + 1) if self.kept else []
        return events[-limit:], len(events) > limit

    async def list_commands(self) -> None:
        self.commands = {command["name"]: command["help"] for command in await self.request("command/list")}

    async def quietly(self, *words: str) -> Json | None:
        """The output of a command that we run unasked, and whose plugin may not be installed."""
        if any(" ".join(words[:length]) in self.commands for length in (1, 2)):
            with suppress(RequestFailed):
                output: Json = await self.request("command/run", words=words)
                return output
        return None

    async def find_model(self) -> bool:
        """False when it is known that none is set up."""
        await self.refresh()
        current = (await self.quietly("models", "current") or {}).get("data") or {"model": self.model}
        self.model, self.window = current["model"] or "", current.get("window") or self.window
        return current["model"] is not None

    def follow(self, event: Json) -> None:
        match event["type"]:
            case "task.started":
                self.working = True
            case "task.ended":
                self.working = False
            case "message.added":
                self.kept = True
            case "model.chosen":
                self.model, self.window = event["model"], event["window"]
            case "step.ended":
                self.context = event["context"] or self.context
            case "status.changed":
                self.status[event["key"]] = event["text"]
            case "inbox.changed":
                self.waiting = event["waiting"]

    @property
    def mode(self) -> str:
        return self.wanted_mode or self.status.get("mode", "")

    def want_next_mode(self) -> str:
        modes = list(MODES)
        self.wanted_mode = modes[(modes.index(self.mode) + 1) % len(modes)] if self.mode in modes else modes[0]
        return self.wanted_mode

    async def change_mode(self, mode: str, catch_up: Callable[[], Awaitable[None]]) -> None:
        if mode == "auto" and self.working:  # on the way to another mode, it must not let a call through
            await anyio.sleep(_PASSING)
        if self.wanted_mode == mode:
            try:
                await self.request("command/run", words=["mode", mode])
                await catch_up()  # or a late event of the mode before would make the next key skip back
            finally:
                self.wanted_mode = "" if self.wanted_mode == mode else self.wanted_mode
