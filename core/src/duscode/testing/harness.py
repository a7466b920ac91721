"""Drives an engine from ordinary, synchronous tests."""

import json
import os
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from anyio.from_thread import BlockingPortal, start_blocking_portal

from duscode._kernel.engine import Engine, open_engine
from duscode._kernel.session import Session
from duscode.events import Answer, TaskEnded
from duscode.messages import Result
from duscode.protocol import Client, connect_in_process
from duscode.testing.model import ScriptedModel, Step
from duscode.testing.server import Server

Json = dict[str, Any]


class Ran:
    """What one task did."""

    def __init__(self, events: list[Json]) -> None:
        self.events = events
        self.report = TaskEnded.model_validate(self.of("task.ended")[-1])
        self.calls = self.of("call.ended")
        self.notices = [event["text"] for event in self.of("notice.given")]

    def of(self, type: str) -> list[Json]:
        return [event for event in self.events if event["type"] == type]


class Harness:
    """No plugin is loaded until `use` names it. The engine starts, on a thread of its own, when first needed."""

    def __init__(self, root: Path) -> None:
        self.root, self.home, self.repo = root, root / "home", root / "repo"
        self.model = ScriptedModel()
        self.events: list[Json] = []
        #: For the next approvals and questions: an option's id or label, an `Answer`, or None to leave it waiting.
        self.answers: deque[str | Answer | None] = deque()
        self.default_answer: str | None = "approve"
        self.attended = True
        self.expect_crashes = False  # otherwise a crash of a plugin or a tool fails the test
        self.env = {name: os.environ[name] for name in ("PATH", "PYTHONDONTWRITEBYTECODE") if name in os.environ}
        self.env |= {
            "HOME": str(self.home),
            "LANG": "C.UTF-8",
            "DUSCODE_PLUGINS": "",
            "GIT_CONFIG_NOSYSTEM": "1",
        }
        self.env["DUSCODE_LOCAL_SERVERS"] = ""  # a test must never find the developer's own model
        self._added: list[tuple[str, object, bool]] = []
        self._exit = ExitStack()
        self.home.mkdir()
        self.repo.mkdir()
        (self.home / ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.invalid\n")
        self.git("init", "--quiet", "--initial-branch=main")

    def __enter__(self) -> "Harness":
        return self

    def __exit__(self, *_: object) -> None:
        self._exit.close()
        crashes = self.home / ".local/state/duscode/crashes.log"
        if crashes.exists() and not self.expect_crashes:
            raise AssertionError(f"Something crashed:\n{crashes.read_text()}")

    # Setting the scene

    def use(self, *plugins: str) -> None:
        """Loads installed plugins by name. `use("*")` loads them all."""
        if plugins == ("*",):
            del self.env["DUSCODE_PLUGINS"]
        else:
            self.env["DUSCODE_PLUGINS"] += "".join(f",{name}" for name in plugins)

    def add(self, plugin: object, name: str = "", *, essential: bool = False) -> None:
        """Loads a module or an object with `@hook` functions."""
        self._added.append((name or f"added-{len(self._added)}", plugin, essential))

    def write(self, path: str, content: str | bytes = "") -> Path:
        file = self.repo / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return file

    def configure(self, **values: Any) -> None:
        """Adds keys to the user's settings file."""
        file = self.home / ".duscode/config.json"
        file.parent.mkdir(exist_ok=True)
        file.write_text(json.dumps((json.loads(file.read_text()) if file.exists() else {}) | values))

    def git(self, *args: str) -> str:
        return subprocess.run(
            ["git", *args], cwd=self.repo, env=self.env, check=True, stdout=subprocess.PIPE, text=True
        ).stdout

    def commit(self, message: str = "Work") -> None:
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "-m", message)

    # In this process

    @cached_property
    def portal(self) -> BlockingPortal:
        return self._exit.enter_context(start_blocking_portal())

    @cached_property
    def engine(self) -> Engine:
        engine = self._exit.enter_context(self.portal.wrap_async_context_manager(open_engine(self.env)))
        for name, plugin, essential in [("scripted", self.model, False), *self._added]:
            engine.plugins.add(name, plugin)
            engine.plugins.essential.update([name] * essential)
        if engine.plugins.failed and not self.expect_crashes:
            raise AssertionError(f"Plugins did not load: {engine.plugins.failed}")
        return engine

    @cached_property
    def client(self) -> Client:
        client = self._exit.enter_context(self.portal.wrap_async_context_manager(connect_in_process(self.engine)))
        self._exit.callback(self.portal.start_task_soon(self._listen, client).cancel)
        return client

    @cached_property
    def session(self) -> Session:
        """The session that the other methods act on. Assign `open(...)` to it to change."""
        return self.open()

    def open(self, folder: Path | None = None, resume: str = "", **settings: Any) -> Session:
        opening = {"folder": str(folder or self.repo), "resume": resume, "attended": self.attended}
        opened = self.do(self.client.request, "session/open", **opening, settings=settings, env=self.env)
        return self.engine.sessions[opened["session"]]

    def reopen(self) -> None:
        """Closes the session and reads it back from its file."""
        self.request("session/detach")
        self.session = self.open(resume=self.session.id)

    def do(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Calls a function, plain or async, on the engine's thread."""
        return self.portal.call(partial(function, *args, **kwargs))

    def request(self, method: str, /, **params: Any) -> Any:
        return self.do(self.client.request, method, **{"session": self.session.id, **params})

    def send(self, text: str, *script: Step, **params: Any) -> None:
        """Starts a task, or steers one, without waiting."""
        self.model.script(*script)
        self.request("session/send", text=text, **params)

    def run(self, text: str, *script: Step, **settings: Any) -> Ran:
        """One task to its end. Keywords are settings for the session, as flags would give them."""
        id, start = self.session.id, len(self.events)
        if settings:
            self.request("session/configure", settings=settings)
        self.send(text, *script)
        self.wait_for(lambda: any(e["type"] == "task.ended" and e["session"] == id for e in self.events[start:]), 100)
        return Ran([event for event in self.events[start:] if event["session"] == id])

    def call(self, tool: str, /, **args: Any) -> Result:
        """One call through the gate, outside any task."""
        result: Result = self.do(self.session.call, tool, args).result
        return result

    def command(self, line: str, **args: Any) -> Json:
        """Runs a command as if typed after a slash, and returns its `Output` as a client receives it."""
        output: Json = self.request("command/run", line=line, args=args)
        return output

    def wait_for(self, condition: str | Callable[[], Any], seconds: float = 30) -> Any:
        """Waits for an event of a type, or until a function gives something true, and returns that."""
        deadline = time.monotonic() + seconds
        check = (
            condition if callable(condition) else lambda: next((e for e in self.events if e["type"] == condition), None)
        )
        while not (found := check()):
            if time.monotonic() > deadline:
                raise AssertionError(f"Still waiting for {condition}. The last events: {self.events[-5:]}")
            time.sleep(0.002)
        return found

    async def _listen(self, client: Client) -> None:
        async for event in client.events:
            self.events.append(event)
            if event["type"].endswith(".asked"):
                answer = self.answers.popleft() if self.answers else self.default_answer
                if isinstance(answer, str):
                    named = [option["id"] for option in event["options"] if answer in (option["id"], option["label"])]
                    answer = Answer(option=named[0]) if named else Answer(text=answer)
                if answer:
                    await client.request("session/answer", session=event["session"], id=event["id"], **vars(answer))

    # As real processes

    @cached_property
    def server(self) -> Server:
        """A scripted server. Once it exists, the environment points the `custom` provider at it."""
        server = Server()
        self._exit.callback(server.close)
        self.env["CUSTOM_BASE_URL"] = f"{server.url}/v1"
        return server

    def spawn(self, *args: str, **options: Any) -> subprocess.Popen[str]:
        """Starts `dus` in the repository. It is ended with the test."""
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        options = {"cwd": self.repo, "env": self.env, "text": True, **pipes, **options}
        process = self._exit.enter_context(subprocess.Popen([sys.executable, "-P", "-m", "duscode", *args], **options))
        self._exit.callback(process.kill)
        return process

    def cli(self, *args: str, input: str | None = None, **options: Any) -> subprocess.CompletedProcess[str]:
        """Runs `dus` to its end."""
        process = self.spawn(*args, **({} if input is None else {"stdin": subprocess.PIPE}) | options)
        stdout, stderr = process.communicate(input, timeout=100)
        return subprocess.CompletedProcess(args, process.returncode, stdout, stderr)
