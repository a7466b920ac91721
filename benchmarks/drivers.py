"""Duscode's interfaces, each driven as its user would. A method returns when that user would see the result."""

import json
import os
import re
import select
import shlex
import shutil
import subprocess
import sys
import termios
import threading
import time
from contextlib import ExitStack
from itertools import count
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from tests.window import address, chromium, start_daemon

DUS = str(Path(sys.executable).with_name("dus"))
LAST_WORD = "Allfinished"  # every scripted task ends with it
PATIENCE = 40


class Driver(ExitStack):
    def __init__(self, dus):
        super().__init__()
        self.dus = dus

    def start(self, *words, **options):
        process = self.enter_context(subprocess.Popen([DUS, *words], cwd=self.dus.repo, env=self.dus.env, **options))
        self.callback(process.terminate)
        return process

    def with_daemon(self):
        daemon = start_daemon(self.dus)
        self.callback(daemon.wait)
        self.callback(daemon.terminate)


class Cli(Driver):
    """A new process each time."""

    verb = "run"

    def open(self, session):
        self.session = session
        self.command("messages", True)

    def command(self, line, in_session=False):
        self.call(*shlex.split(line), *["-s", self.session] * in_session)

    def task(self, text):
        self.call(self.verb, "-s", self.session, text)

    def call(self, *words):
        options = {"cwd": self.dus.repo, "env": self.dus.env, "stdin": subprocess.DEVNULL, "timeout": PATIENCE}
        done = subprocess.run([DUS, *words], capture_output=True, **options)
        assert done.returncode in (0, 3) or words[0] == "doctor", f"dus {words}: {done.stderr or done.stdout}"


class Daemon(Cli):
    """The same command lines, which a running daemon takes over."""

    verb = "send"

    def __init__(self, dus):
        super().__init__(dus)
        self.with_daemon()


class Repl(Driver):
    """On a pseudo-terminal, without a daemon."""

    def open(self, session=""):
        self.launch(*["-s", session] * bool(session))
        self.command("")

    def launch(self, *words):
        self.terminal, other = os.openpty()
        termios.tcsetwinsize(other, (40, 100))
        self.process = self.start(*words, stdin=other, stdout=other, stderr=other)
        self.callback(os.close, self.terminal)
        os.close(other)

    def until(self, *patterns, keys=""):
        """Types the keys, and waits for the patterns in their order."""
        os.write(self.terminal, keys.encode())
        seen = b""
        for pattern in patterns:
            while not (found := re.search(pattern.encode(), seen)):
                if not select.select([self.terminal], [], [], PATIENCE)[0]:
                    raise TimeoutError(f"{pattern!r} did not show after {seen}")
                seen = seen[-1000:] + os.read(self.terminal, 65536)
            seen = seen[found.end() :]

    def command(self, line, in_session=False):
        """Lines act in order, so the refusal of a second marks the end. That holds for two seconds."""
        began, mark = time.monotonic(), f"/zz{time.time_ns()}"
        self.until(f"no command {mark}", keys="\x15" + f"/{line} \r" * bool(line) + f"{mark} \r")
        while time.monotonic() - began > 2 and select.select([self.terminal], [], [], 0.3)[0]:  # the spinner
            os.read(self.terminal, 65536)

    def task(self, text):
        self.until(LAST_WORD, r"(  |· )Cost: \$[\d.,]+\x1b", keys=f"\x15{text} \r")  # the line that closes a task


class Web(Driver):
    """In Chromium, from Enter in the message box until the result is laid out."""

    ENTER = """async (text) => {
        const { when } = await import("/app.js"), box = document.querySelector("textarea");
        if (!window.hooked) {
            window.hooked = when("acted", () => window.command && window.finish());
            when("event", (event) => event.type === "task.ended" && !window.command && window.finish());
        }
        window.command = text.startsWith("/");
        await new Promise((done, fail) => {
            window.finish = done;
            setTimeout(() => fail(new Error(`${text} did not end`)), 40000);
            box.value = `${text} `;
            box.dispatchEvent(new Event("input"));
            box.dispatchEvent(new KeyboardEvent("keydown", { key: "Enter", bubbles: true, cancelable: true }));
        });
        await new Promise(requestAnimationFrame);
        return document.body.offsetHeight;
    }"""

    def __init__(self, dus):
        super().__init__(dus)
        self.with_daemon()
        self.page = self.enter_context(chromium(shutil.which("chromium"))).new_page()

    def open(self, session):
        self.page.goto(address(self.dus, "--open", session))
        self.page.locator(".reply").first.wait_for()

    def command(self, line, in_session=False):
        self.task(f"/{line}")

    def task(self, text):
        self.page.evaluate(self.ENTER, text)


class Acp(Driver):
    """As an editor, without a daemon."""

    def open(self, session):
        self.process = self.start("acp", stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.ids, self.session, self.knows_commands = count(1), session, False
        self.request("initialize", protocolVersion=1)
        self.request("session/load", cwd=str(self.dus.repo), sessionId=session, mcpServers=[])
        while not self.knows_commands:
            self.read()

    def read(self):
        line = self.process.stdout.readline()
        self.knows_commands |= b"available_commands_update" in line
        return json.loads(line)

    def request(self, method, **params):
        message = {"jsonrpc": "2.0", "id": (id := next(self.ids)), "method": method, "params": params}
        self.process.stdin.write(f"{json.dumps(message)}\n".encode())
        self.process.stdin.flush()
        (timer := threading.Timer(PATIENCE, self.process.kill)).start()
        while "method" in (answer := self.read()) or answer["id"] != id:
            pass
        timer.cancel()
        assert "error" not in answer, answer

    def command(self, line, in_session=False):
        self.task(f"/{line}")

    def task(self, text):
        self.request("session/prompt", sessionId=self.session, prompt=[{"type": "text", "text": text}])


DRIVERS = {"CLI": Cli, "Daemon": Daemon, "REPL": Repl, "Web": Web, "ACP": Acp}
