"""The server's side of the protocol: each method, with a model of its parameters."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import anyio
from pydantic import ValidationError

from duscode._kernel import calls, steps
from duscode._kernel.command_lines import arguments, commands_of, group_help, subcommands
from duscode._kernel.inbox import Sender
from duscode._kernel.log import find_session
from duscode._kernel.pacing import Delay, Pacer
from duscode._kernel.params import Complete, Configure, History, In, Open, Respond, RunCommand, RunTool, Send, Withdraw
from duscode._kernel.session import Session, added
from duscode._kernel.settings import merged
from duscode.commands import Output, Takes
from duscode.errors import DusError, UsageError, describe, suggest
from duscode.events import Answer, Event
from duscode.hooks import Stop
from duscode.messages import Fact, Reply, Result, User
from duscode.protocol import Json, failure
from duscode.tools import Args
from duscode.views import Text

if TYPE_CHECKING:
    from duscode._kernel.engine import Engine
    from duscode._kernel.overview import Overview


class _Closing(dict[str, anyio.Event]):
    """The sessions that are being closed. Whoever wants one waits, and then reads it from its file."""


class Connection:
    """One client's link to the engine. `deliver` is given the events of its sessions, and must not wait."""

    def __init__(self, engine: "Engine", deliver: Callable[[Json], None]) -> None:
        self._engine, self._delay = engine, Delay(deliver)
        self._pacer = Pacer(self._delay)
        self._deliver = self._pacer if engine.resident else self._delay
        self._overview: Overview | None = None
        self._attached: dict[str, Session] = {}
        self._senders: dict[str, Sender] = {}
        self._composed = ""  # the last request that a command wrote for the UI to send
        self._requests: dict[anyio.CancelScope, str] = {}

    async def handle(self, message: Json) -> Json:
        """Answers one JSON-RPC request. An error's `data.status` is the exit status that stands for it."""
        id = message.get("id")
        if (method := str(message.get("method"))) not in METHODS:
            return failure(id, -32601, f"There is no method '{method}'.{suggest(method, METHODS)}")
        model, run = METHODS[method]
        try:
            params = model.model_validate(message.get("params", {}))
        except ValidationError as error:
            return failure(id, -32602, describe(error))
        try:
            return {"jsonrpc": "2.0", "id": id, "result": await run(self, params)}
        except (DusError, Stop, OSError) as error:
            return failure(id, -32000, self._masked(str(error)), getattr(error, "status", 1))
        except Exception as error:
            where = self._engine.record_crash(method, error, self._masked)
            return failure(id, -32603, self._masked(f"{method} failed: {error!r}{where}"), 1)
        finally:
            self._flush()

    async def close(self) -> None:
        """Running tasks go on without this client."""
        if self._overview:
            self._overview.watchers.remove(self._deliver)
            self._overview = None
        for id in list(self._attached):
            await self.detach(In(session=id))
        self._flush()

    def _flush(self) -> None:
        self._pacer.flush()
        self._delay.flush()

    def _masked(self, text: str) -> str:
        for session in self._attached.values():
            text = session.redactor(text)
        return text

    def _session(self, params: In) -> Session:
        if params.session not in self._attached or params.session not in self._engine.sessions:
            raise UsageError(f"Session {params.session} is not open here. Call session/open first.")
        return self._attached[params.session]

    def _acting(self, params: In) -> Session:
        """For a request that starts work, unless it joins the work of a running task."""
        if not (session := self._session(params)).task:
            self._senders[session.id].take_over(session)
        return session

    async def watch(self, params: Args) -> list[Json]:
        """How the sessions stand, latest first. From now on each change is an event."""
        from duscode._kernel.overview import Overview

        if not self._overview:
            self._overview = self._engine.state(Overview, lambda: Overview(self._engine))
            self._overview.watchers.append(self._deliver)
        return [one.model_dump(mode="json") for one in reversed(self._overview.sessions.values())]

    async def open(self, params: Open) -> Json:
        """Opens a session, or joins one that is open, and follows its events."""
        engine, folder = self._engine, Path(params.folder)
        resume = params.resume or (params.latest and engine.latest(folder)) or ""
        if params.latest and not resume:
            raise UsageError(f"No session was started in {folder} yet. Start one first, without -c.")
        resume = (
            resume if not resume or resume in engine.sessions else find_session(engine.places.sessions, resume).stem
        )
        while closing := engine.state(_Closing).get(resume):
            await closing.wait()
        sender = Sender(params.env, params.attended, params.settings if params.passing and engine.resident else {})
        if session := engine.sessions.get(resume):
            if sender.settings:
                session.settings.check(merged(session.settings.values, sender.settings), sender.settings, "the flags")
            elif params.settings:
                session.configure(**params.settings)
            after = session.seq if params.after is None else params.after
        else:
            session = await engine.open(folder, params.env, params.settings, resume=resume, attended=params.attended)
            session.inbox.loan = (sender, {}, session.settings.overrides) if sender.settings else None
            after = 0
        if self._attached.get(session.id) is not session:
            self._attached[session.id], self._senders[session.id] = session, sender
            session.listeners.append(self._deliver)
            session.inbox.senders.append(self._senders[session.id])
        for event in [event for event in session.recent if event["seq"] > after]:
            self._deliver(event)
        oldest = session.recent[0]["seq"] if session.recent else 1
        missed = oldest > after + 1 or (params.after or 0) > min(after, session.seq)  # reopened, it counts afresh
        return await self.info(In(session=session.id)) | {"missed": missed}

    async def info(self, params: In) -> Json:
        """How a session stands, with the questions that wait."""
        session = self._session(params)
        values, flags = session.settings.values, self._engine.plugins.collect("flags")
        return {
            "session": session.id,
            "seq": session.seq,
            "folder": str(session.folder),
            "root": str(session.checkout.root),
            "branch": session.checkout.branch,
            "kept": session.log.kept,
            "working": session.task is not None,
            "context": session.log.context.tokens,
            "model": values.get("model"),
            "flags": {flag.key: values[flag.key] for flag in flags if flag.key in values},
            "status": dict(session.status),
            "waiting": [one.model_dump() for one in session.inbox.waiting],
            "questions": [question.model_dump(mode="json") for question in session.questions.waiting.values()],
        }

    async def history(self, params: History) -> list[Json]:
        """The conversation so far, as the events that would have shown it."""
        session = self._session(params)
        shown: list[Json] = []
        for entry in reversed(session.log.branch()):
            event: Event
            match entry:
                case _ if 0 < params.before <= entry.id:
                    continue
                case User():
                    event = added(entry)
                case Reply():
                    event = steps.ended(entry)
                case Result():
                    event = calls.ended(entry)
                case Fact(name="event"):
                    shown.append(entry.data | {"place": entry.id})
                    continue
                case _:
                    continue
            shown.append(event.model_dump(mode="json") | {"session": session.id, "place": entry.id})
            if 0 < params.limit <= len(shown):
                break
        return shown[::-1]

    async def send(self, params: Send) -> Json:
        """Starts a task, or steers or queues behind the one that runs. Returns at once."""
        session = self._session(params)
        if not params.text.strip() and not params.attachments and not params.images:
            raise UsageError("The message is empty. Say what Dus should do.")
        message = User(text=params.text, attachments=params.attachments, images=params.images)
        message.composed = params.text == self._composed != ""
        if (sender := self._senders[session.id]).attended:
            session.inbox.release()
        if session.task:
            session.attended |= sender.attended
            intent = params.intent if sender.fits(session) else "queue"  # it must not run under other flags
            return {"started": False, "id": session.inbox.add(message, intent, sender).id, "seq": session.seq}
        self._acting(params).send(message)
        return {"started": True, "id": "", "seq": session.seq}

    async def withdraw(self, params: Withdraw) -> bool:
        """Takes a waiting message back. False when it has already left."""
        inbox = self._session(params).inbox
        if letter := next((letter for letter in inbox.letters if letter.id == params.id), None):
            inbox.remove(letter)
        return bool(letter)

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
        session = self._acting(params)
        call = await self._stoppable(session, session.call(params.tool, params.args, "user"))
        session.note(f"The user ran {call.name} `{call.title}`:\n{call.result.text}")
        return calls.ended(call.result, "user").model_dump(mode="json")

    async def detach(self, params: In) -> None:
        """Stops following a session. One that nobody follows closes once it is idle."""
        if session := self._attached.pop(params.session, None):
            session.listeners.remove(self._deliver)
            session.inbox.senders.remove(sender := self._senders.pop(session.id))
            if not session.task and session.inbox.loan and session.inbox.loan[0] is sender:
                session.inbox.end_loan()
            if session.task:
                self._engine.spawn(self._close_when_unused, session)
            else:
                await self._close_when_unused(session)

    async def _close_when_unused(self, session: Session) -> None:
        await session.wait()
        closing, still_open = self._engine.state(_Closing), self._engine.sessions.get(session.id) is session
        if still_open and not session.listeners and not session.owner and session.id not in closing:
            closing[session.id] = anyio.Event()
            try:
                await session.close()
            finally:
                closing.pop(session.id).set()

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
            for name, c in sorted(commands_of(self._session(params)).items())
        ]

    async def run_command(self, params: RunCommand) -> Json:
        """Runs a command and returns its `Output`."""
        session = self._acting(params)
        commands, words = commands_of(session), params.words or params.line.split()
        names = [name for name in commands if words[: len(name.split())] == name.split()]
        if not names:
            output = subcommands(commands, words)
        elif words[1:] in (["--help"], ["-h"]):
            raise group_help(commands, commands[words[0]])
        else:
            command = commands[max(names, key=len)]
            values = arguments(command, params) | params.args
            output = await self._stoppable(session, command.run(session, command.validate(values)))
        output = Text(text=output) if isinstance(output, str) else output
        output = output if isinstance(output, Output) else Output(view=output)
        output = session.redactor.seal(output if params.data else output.model_copy(update={"data": None}))[0]
        if output.send:
            self._composed = "" if output.typed else output.send
        return output.model_dump(mode="json")

    async def _stoppable(self, session: Session, work: Awaitable[Any]) -> Any:
        with anyio.CancelScope() as request:
            self._requests[request] = session.id
            try:
                return await work
            finally:
                del self._requests[request]
        raise DusError("Stopped.")


METHODS: dict[str, tuple[type[Args], Callable[[Connection, Any], Awaitable[Any]]]] = {
    "engine/watch": (Args, Connection.watch),
    "session/open": (Open, Connection.open),
    "session/info": (In, Connection.info),
    "session/history": (History, Connection.history),
    "session/send": (Send, Connection.send),
    "session/withdraw": (Withdraw, Connection.withdraw),
    "session/stop": (In, Connection.stop),
    "session/answer": (Respond, Connection.answer),
    "session/configure": (Configure, Connection.configure),
    "session/complete": (Complete, Connection.complete),
    "session/call": (RunTool, Connection.call),
    "session/detach": (In, Connection.detach),
    "command/list": (In, Connection.list_commands),
    "command/run": (RunCommand, Connection.run_command),
}
