"""What a front end is given when `dus` starts it."""

import errno
import os
import stat
from argparse import Namespace
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import anyio

from duscode.commands import Parser
from duscode.errors import UsageError
from duscode.protocol import Client
from duscode.typeahead import Typeahead
from duscode.views import plain, printable
from duscode.wire import begin_line

if TYPE_CHECKING:
    from duscode._kernel.engine import Engine

MAX_INPUT_BYTES = 64 * 2**20


class HandBack(Exception):
    """Raised in the daemon, before anything is read or written, to have the client run the command itself."""


class Terminal:
    """The folder, environment and standard streams of whoever ran `dus`."""

    def __init__(self, folder: Path, env: Mapping[str, str], streams: tuple[int, int, int] = (0, 1, 2)) -> None:
        self.folder, self.env = folder, env
        self.stdin, self.stdout, self.stderr = streams
        self.interrupted = anyio.Event()
        self.remote = False  # whether the daemon runs this for another process
        self.lost = ""  # why standard output could not be written
        self.declined = ""  # why a listening daemon would not, or would rather not
        self.typeahead: Typeahead | None = None  # what was typed while `dus` was starting

    @property
    def opening(self) -> dict[str, Any]:
        """The parameters of `session/open` that say where the client is."""
        return {"folder": str(self.folder), "env": dict(self.env)}

    @property
    def has_keyboard(self) -> bool:
        return os.isatty(self.stdin)

    @property
    def interactive(self) -> bool:
        return self.has_keyboard and os.isatty(self.stderr)

    async def cancel_on_interrupt(self, scope: anyio.CancelScope) -> None:
        await self.interrupted.wait()
        scope.cancel()

    async def write(self, stream: int, text: str) -> None:
        """Writes `text` as it is. A reader that went away interrupts."""
        if self.typeahead:
            self.typeahead.close()
        rest = memoryview(text.encode(errors="backslashreplace"))
        try:
            while rest:
                try:
                    rest = rest[os.write(stream, rest) :]
                except BlockingIOError:
                    await anyio.wait_writable(stream)
        except OSError as error:
            if stream == self.stdout and error.errno not in (errno.EIO, errno.EPIPE):  # a reader that left
                self.lost = str(error.strerror)
            self.interrupted.set()

    async def say(self, text: str) -> None:
        """One line for the person, which cannot steer their terminal."""
        await self.write(self.stderr, printable(text) + "\n")

    async def read_input(self, patience: float | None = None) -> str | None:
        """All of standard input; None if nothing, not even its end, comes within `patience` seconds."""
        data = bytearray()
        while len(data) <= MAX_INPUT_BYTES:
            with anyio.move_on_after(patience and (20 * patience if data else patience)) as waiting:
                chunk = await self.read()
            if waiting.cancelled_caught and not data:
                return None
            if waiting.cancelled_caught or not chunk:
                return data.decode("utf-8-sig", "replace")
            data += chunk
        raise UsageError(f"Standard input is over {MAX_INPUT_BYTES >> 20} MiB. Save it, and name the file instead.")

    async def read(self) -> bytes:
        """The next piece of standard input; empty at its end."""
        try:
            mode = os.fstat(self.stdin).st_mode
        except OSError:  # closed
            return b""
        if stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode) or os.isatty(self.stdin):
            await anyio.wait_readable(self.stdin)
        return os.read(self.stdin, 2**20)

    async def ask(self, question: dict[str, Any]) -> dict[str, str]:
        """Puts an approval or a question in plain lines, and returns the fields of `session/answer`."""
        options = question["options"]
        lines = ["", question["title"], *map(plain, question["body"])]
        if question["call"] and question["why"]:
            lines += [f"Reason: {question['reason'] or '(none given)'}", f"Asks because {question['why']}."]
        for number, option in enumerate(options, 1):
            marks = (": " + option["detail"]) * bool(option["detail"]) + " (Recommended)" * option["recommended"]
            lines.append(f"  {number}. {option['label']}{marks}")
        await self.say("\n".join(lines))
        while True:
            line = await self._read_line(hidden=question["secret"])
            if line and line.isdecimal() and 1 <= int(line) <= len(options):
                return {"id": question["id"], "option": options[int(line) - 1]["id"]}
            if line is None or (line and question["free_text"]):
                return {"id": question["id"], "text": line or ""}

    def begin_line(self, hidden: bool) -> Callable[[], None]:
        return begin_line(self.stdin, hidden)

    async def _read_line(self, hidden: bool) -> str | None:
        restore = self.begin_line(hidden)
        try:
            await self.write(self.stderr, "> ")
            line = await self.read()
        finally:
            restore()
        return line.decode(errors="replace").strip() if line else None


def holds(engine: "Engine", opening: Mapping[str, Any]) -> bool:
    """Whether these parameters of `session/open` name a session that is open in this engine."""
    wanted = opening.get("resume") or (opening.get("latest") and engine.latest(Path(opening["folder"])))
    return bool(wanted) and any(id.startswith(str(wanted)) for id in engine.sessions)


@dataclass
class Start:
    engine: "Engine"
    client: Client
    terminal: Terminal
    args: Namespace
    opening: dict[str, Any]  # the parameters of `session/open` that the flags ask for


@dataclass(frozen=True)
class UI:
    name: str  # empty for the one that a bare `dus` starts
    help: str
    run: Callable[[Start], Awaitable[int]]
    add_arguments: Callable[[Parser], object] = lambda parser: None
    opens_session: bool = True  # whether it takes -c, -s and the plugins' flags
    relayed: bool = False  # it needs only `Start`, so a listening daemon runs it, unless it raises `HandBack`
    joins_daemon: bool = False  # it runs in its own process, but its client is the daemon's if one listens
    #: Told of a command line that does not parse, before the error is printed.
    misused: Callable[[Terminal, list[str], UsageError], Awaitable[None]] | None = None
