"""The server's side of the protocol: each method, with a model of its parameters."""

import shlex
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import anyio
from pydantic import Field, ValidationError

from duscode._kernel import calls, steps
from duscode._kernel.session import Session, added
from duscode.commands import Command, Output, Takes
from duscode.errors import DusError, UsageError, describe, suggest
from duscode.events import Answer, Event, Intent
from duscode.hooks import Stop
from duscode.messages import Attachment, Fact, Image, Reply, Result, User
from duscode.tools import Args
from duscode.views import Table, Text

if TYPE_CHECKING:
    from duscode._kernel.engine import Engine

Json = dict[str, Any]


class Open(Args):
    folder: str
    env: dict[str, str] | None = None
    settings: Json = Field(default_factory=dict)
    resume: str = ""  # a session's id
    latest: bool = False  # the folder's last session
    attended: bool = False  # whether approvals and questions wait for an answer
    after: int | None = None  # replay the events since this `seq`


class In(Args):
    session: str


class History(In):
    limit: int = 0  # only the last so many events


class Send(In):
    text: str
    attachments: list[Attachment] = Field(default_factory=list)
    images: list[Image] = Field(default_factory=list)
    intent: Intent | None = None


class Respond(In):
    id: str
    option: str = ""
    text: str = ""


class Configure(In):
    settings: Json


class Complete(In):
    word: str


class RunTool(In):
    tool: str
    args: Json


class RunCommand(In):
    line: str = ""  # as typed after a slash
    words: list[str] = Field(default_factory=list)  # or already split
    args: Json = Field(default_factory=dict)  # further arguments by name, as a form gives them


class Connection:
    """One client's link to the engine. `deliver` is given the events of its sessions, and must not wait."""

    def __init__(self, engine: "Engine", deliver: Callable[[Json], None]) -> None:
        self._engine, self._deliver = engine, deliver
        self._attached: dict[str, Session] = {}
        self._requests: dict[anyio.CancelScope, str] = {}

    async def handle(self, message: Json) -> Json:
        """Answers one JSON-RPC request. An error's `data.status` is the exit status that stands for it."""
        reply: Json = {"jsonrpc": "2.0", "id": message.get("id")}

        def failure(code: int, text: str, status: int = 2) -> Json:
            return reply | {"error": {"code": code, "message": text, "data": {"status": status}}}

        if (method := str(message.get("method"))) not in METHODS:
            return failure(-32601, f"There is no method '{method}'.{suggest(method, METHODS)}")
        model, run = METHODS[method]
        try:
            params = model.model_validate(message.get("params", {}))
        except ValidationError as error:
            return failure(-32602, describe(error))
        try:
            return reply | {"result": await run(self, params)}
        except (DusError, Stop, OSError) as error:
            return failure(-32000, self._masked(str(error)), getattr(error, "status", 1))
        except Exception as error:
            where = self._engine.record_crash(method, error, self._masked)
            return failure(-32603, self._masked(f"{method} failed: {error!r}{where}"), 1)

    async def close(self) -> None:
        """Running tasks go on without this client."""
        for id in list(self._attached):
            await self.detach(In(session=id))

    def _masked(self, text: str) -> str:
        for session in self._attached.values():
            text = session.redactor(text)
        return text

    def _session(self, params: In) -> Session:
        if params.session not in self._attached or params.session not in self._engine.sessions:
            raise UsageError(f"Session {params.session} is not open here. Call session/open first.")
        return self._attached[params.session]

    async def open(self, params: Open) -> Json:
        """Opens a session, or joins one that is open, and follows its events."""
        folder, known = Path(params.folder), set(self._engine.sessions)
        resume = params.resume or (params.latest and self._engine.latest(folder)) or ""
        if params.latest and not resume:
            raise UsageError(f"No session was started in {folder} yet. Start one first, without -c.")
        session = await self._engine.open(folder, params.env, params.settings, resume=resume, attended=params.attended)
        after = params.after if params.after is not None else session.seq if session.id in known else 0
        if self._attached.get(session.id) is not session:
            self._attached[session.id] = session
            session.listeners.append(self._deliver)
        for event in [event for event in session.recent if event["seq"] > after]:
            self._deliver(event)
        missed = bool(session.recent) and session.recent[0]["seq"] > after + 1
        return await self.info(In(session=session.id)) | {"missed": missed}

    async def info(self, params: In) -> Json:
        """How a session stands, with the questions that wait."""
        session = self._session(params)
        return {
            "session": session.id,
            "seq": session.seq,
            "folder": str(session.folder),
            "branch": session.checkout.branch,
            "kept": session.log.kept,
            "working": session.task is not None,
            "context": session.log.context.tokens,
            "model": session.settings.values.get("model"),
            "status": dict(session.status),
            "questions": [question.model_dump(mode="json") for question in session.questions.waiting.values()],
        }

    async def history(self, params: History) -> list[Json]:
        """The conversation so far, as the events that would have shown it."""
        session = self._session(params)
        shown: list[Json] = []
        for entry in reversed(session.log.branch()):
            event: Event
            match entry:
                case User():
                    event = added(entry)
                case Reply():
                    event = steps.ended(entry)
                case Result():
                    event = calls.ended(entry)
                case Fact(name="event"):
                    shown.append(entry.data)
                    continue
                case _:
                    continue
            shown.append(event.model_dump(mode="json") | {"session": session.id})
            if 0 < params.limit <= len(shown):
                break
        return shown[::-1]

    async def send(self, params: Send) -> Json:
        """Starts a task, or steers or queues behind the one that runs. Returns at once."""
        session = self._session(params)
        if not params.text.strip() and not params.attachments and not params.images:
            raise UsageError("The message is empty. Say what Dus should do.")
        started = session.task is None
        session.send(User(text=params.text, attachments=params.attachments, images=params.images), params.intent)
        return {"started": started}

    async def stop(self, params: In) -> None:
        """Ends the task, its processes and this client's running commands, and withdraws what waits."""
        for request, id in self._requests.items():
            if id == params.session:
                request.cancel()
        await self._session(params).stop()

    async def answer(self, params: Respond) -> bool:
        """False when another client answered first."""
        return self._session(params).questions.answer(params.id, Answer(option=params.option, text=params.text))

    async def configure(self, params: Configure) -> None:
        """Changes settings for this session only."""
        self._session(params).configure(**params.settings)

    async def complete(self, params: Complete) -> list[Json]:
        """What a word in the message box may become."""
        options = await self._session(params).hooks.gather("completions", word=params.word)
        return [option.model_dump() for option in options]

    async def call(self, params: RunTool) -> Json:
        """Runs a tool for the user, through the gate, and shares its result with the model."""
        session = self._session(params)
        call = await self._stoppable(session, session.call(params.tool, params.args, "user"))
        session.note(f"The user ran {call.name} `{call.title}`:\n{call.result.text}")
        return calls.ended(call.result, "user").model_dump(mode="json")

    async def detach(self, params: In) -> None:
        """Stops following a session. One that nobody follows closes once it is idle."""
        if session := self._attached.pop(params.session, None):
            session.listeners.remove(self._deliver)

            async def close_when_unused() -> None:
                await session.wait()
                if not session.listeners and not session.owner:
                    await session.close()

            if session.task:
                self._engine.spawn(close_when_unused)
            else:
                await close_when_unused()

    async def list_commands(self, params: In) -> list[Json]:
        """Each command's name and help, and the argument that standard input may fill."""
        return [
            {
                "name": name,
                "help": c.help,
                "resumes": c.resumes,
                "stdin": c.marked(Takes.STDIN),
                "text": c.marked(Takes.TEXT),
            }
            for name, c in sorted(_commands(self._session(params)).items())
        ]

    async def run_command(self, params: RunCommand) -> Json:
        """Runs a command and returns its `Output`."""
        session = self._session(params)
        commands, words = _commands(session), params.words or params.line.split()
        names = [name for name in commands if words[: len(name.split())] == name.split()]
        if not names:
            output = _subcommands(commands, words)
        else:
            command = commands[max(names, key=len)]
            values = _arguments(command, params) | params.args
            output = await self._stoppable(session, command.run(session, command.validate(values)))
        output = Text(text=output) if isinstance(output, str) else output
        output = output if isinstance(output, Output) else Output(view=output)
        return session.redactor.seal(output)[0].model_dump(mode="json")

    async def _stoppable(self, session: Session, work: Awaitable[Any]) -> Any:
        with anyio.CancelScope() as request:
            self._requests[request] = session.id
            try:
                return await work
            finally:
                del self._requests[request]
        raise DusError("Stopped.")


def _commands(session: Session) -> dict[str, Command]:
    return {command.name: command for command in reversed(session.hooks.collect("commands"))}


def _arguments(command: Command, params: RunCommand) -> Json:
    skip = len(command.name.split())
    if params.words:
        return {} if params.args and len(params.words) == skip else command.parse(params.words[skip:])
    rest = "".join(params.line.split(None, skip)[skip:])
    if rest and not rest.startswith("-") and command.marked(Takes.TEXT) and not command.marked(Takes.WORD):
        return {command.marked(Takes.TEXT)[0]: rest}  # prose keeps its apostrophes and line breaks
    try:
        return command.parse(shlex.split(rest))
    except ValueError as error:
        raise UsageError(f"{error} in `{rest}`. Close it, or put the text in the other kind of quote.") from error


def _subcommands(commands: dict[str, Command], words: list[str]) -> Any:
    rows = [[name, command.help] for name, command in sorted(commands.items()) if name.split()[:1] == words[:1]]
    if rows and words[1:] in ([], ["--help"], ["-h"]):
        return Table(columns=["Command", "Does"], rows=rows)
    typed = " ".join(words[: 2 if rows else 1])
    raise UsageError(f"There is no command '{typed}'.{suggest(typed, commands)}")


METHODS: dict[str, tuple[type[Args], Callable[[Connection, Any], Awaitable[Any]]]] = {
    "session/open": (Open, Connection.open),
    "session/info": (In, Connection.info),
    "session/history": (History, Connection.history),
    "session/send": (Send, Connection.send),
    "session/stop": (In, Connection.stop),
    "session/answer": (Respond, Connection.answer),
    "session/configure": (Configure, Connection.configure),
    "session/complete": (Complete, Connection.complete),
    "session/call": (RunTool, Connection.call),
    "session/detach": (In, Connection.detach),
    "command/list": (In, Connection.list_commands),
    "command/run": (RunCommand, Connection.run_command),
}
