"""What a line of the message box is: a message, a shell command, or a slash command, a few of them our own."""

import re
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NamedTuple

import anyio

from duscode.api import Action, Card, Option, Table, UsageError, suggest
from duscode.protocol import Json, RequestFailed
from duscode_repl import desktop
from duscode_repl.box import Message
from duscode_repl.repl import Repl
from duscode_repl.settings import ACTIONS
from duscode_repl.text import counted

_COMMAND = re.compile(r"/([^\s/]*)(?:\s+(.*))?", re.DOTALL)  # so `/usr/bin/env fails` is a message
_CODE_BLOCK = re.compile(r"^ *(`{3,}|~{3,})[^\n]*\n(.*?)^ *\1 *$", re.DOTALL | re.MULTILINE)
_USUAL = ("help", "diff", "undo", "model", "review", "resume", "clear", "ask", "exit")  # they lead the menu
_LONGEST_TURN = 2  # seconds that one line holds up the next


class Own(NamedTuple):
    help: str
    run: Callable[[Repl, str], Awaitable[None]]


class Submitter:
    def __init__(self, repl: Repl) -> None:
        self._repl = repl
        self._last: anyio.Event | None = None

    def submit(self, intent: str | None = None) -> None:
        if self._repl.box.buffer.text.strip():
            self.enter(self._repl.box.take(), intent)

    def enter(self, message: Message, intent: str | None = None) -> None:
        """Lines act in the order typed, so that a message after `/clear` goes to the new session."""
        earlier, self._last = self._last, (done := anyio.Event())

        async def in_turn() -> None:
            try:
                with anyio.move_on_after(_LONGEST_TURN):
                    if earlier and not self._repl.conversation.working:
                        await earlier.wait()
                await self._act(message, intent)
            finally:
                done.set()

        self._repl.spawn(in_turn)

    async def _act(self, message: Message, intent: str | None) -> None:
        repl, text = self._repl, message.text.rstrip()
        if text.startswith("!") and text[1:].strip():
            await repl.run_shell(text[1:].strip())
        elif command := _COMMAND.fullmatch(text):
            await self._command(command[1] or "help", command[2] or "")
        else:
            text = text.removeprefix(" ") if text[:2] in (" /", " !") else text
            await repl.send(message._replace(text=text), intent)

    async def _command(self, name: str, rest: str) -> None:
        repl, line = self._repl, f"{name} {rest}".strip()
        if own := OWN.get(_ALIASES.get(name, name)):
            return await own.run(repl, rest)
        await repl.conversation.list_commands()
        if name not in (known := {command.split()[0] for command in self.commands()}):
            repl.box.give_back(f"/{line}")
            advice = suggest(name, known).replace(" '", " '/") or " /help lists them."
            raise UsageError(f"There is no command /{name}.{advice} To send it as a message, put a space before it.")
        repl.transcript.typed(f"/{line}")
        repl.transcript.actions = []  # they were offered for how things stood before
        try:
            await repl.run_command(line)
        except RequestFailed as error:
            if error.status == 2 and rest and not repl.box.buffer.text:
                repl.box.give_back(f"/{line}")
            raise
        return None

    def commands(self) -> dict[str, str]:
        return self._repl.conversation.commands | {name: own.help for name, own in OWN.items()}

    async def complete(self) -> None:
        """Fills the menu for the word before the cursor."""
        box, conversation = self._repl.box, self._repl.conversation
        before, word = box.before, box.word
        options: list[Json] = []
        if word.startswith("/") and word == before:
            if word == "/" or not conversation.commands:
                await conversation.list_commands()
            commands, typed = self.commands(), word[1:].lower()
            usual = {name: place - len(_USUAL) for place, name in enumerate(_USUAL)}
            names = sorted(commands, key=lambda n: (not n.startswith(typed), n != typed, usual.get(n, 0), " " in n, n))
            found = [name for name in names if name.startswith(typed) or (len(typed) > 2 and typed in name)]
            options = [{"id": f"/{name}", "label": f"/{name}", "detail": commands[name]} for name in found]
        elif word.startswith("@"):
            await anyio.sleep(0.02)
            if before == box.before:
                with suppress(RequestFailed):
                    options = await conversation.request("session/complete", word=word)
        box.offer(before, options)

    async def choose_action(self) -> None:
        actions = [Action(**action) for action in self._repl.transcript.actions]
        options = [Option(id=a.command, label=a.label, detail=a.detail or f"/{a.command}") for a in actions]
        if command := await self._repl.pick("What next?", options):
            self.enter(Message(f"/{command}", []))

    async def take_back(self) -> None:
        """The last message that waits returns to the box."""
        conversation = self._repl.conversation
        for letter in conversation.waiting[-1:]:
            # The command keeps the message's images for when it is sent again.
            edited = await conversation.quietly("queue", "edit", letter["id"])
            if edited or await conversation.request("session/withdraw", id=letter["id"]):
                self._repl.box.give_back(letter["text"])


async def _help(repl: Repl, rest: str) -> None:
    await repl.conversation.list_commands()
    commands = repl.conversation.commands | {name: own.help for name, own in OWN.items()}
    if rest:
        wanted = rest.removeprefix("/")
        return repl.transcript.notice(OWN[wanted].help) if wanted in OWN else await repl.run_command(f"{wanted} --help")
    groups: dict[str, list[str]] = {}
    for name in sorted(commands):
        groups.setdefault(name.split()[0], []).append(name)
    rows = []
    for first, names in groups.items():
        others = ", ".join(name.removeprefix(f"{first} ") for name in names if name != first)
        rows.append([f"/{first}", " · ".join(filter(None, [commands.get(first), others]))])
    keys = [[repl.key_name(action), help] for action, (_, help) in ACTIONS.items()]
    keys += [
        ["tab", "Complete; go between a card and the message; else choose one of the latest actions"],
        ["up", "Earlier messages; first, one that still waits"],
        ["esc esc", "Between tasks: go back to an earlier message"],
        ["ctrl+c", "Clear the line; else stop; else, twice, leave"],
        ["@file", "Attach a file, a folder or an image"],
        ["!command", "Run a command, and share its output with Dus"],
    ]
    for title, table in (("Commands", rows), ("Keys", keys)):
        repl.transcript.view(Card(title=title, body=[Table(columns=["", ""], rows=table)]).model_dump())
    return None


def _only_between_tasks(repl: Repl) -> None:
    if repl.conversation.working and not repl.conversation.client.remote:
        raise UsageError(f"Dus is still working here. Stop it first, with {repl.key_name('stop')}.")


async def _clear(repl: Repl, rest: str) -> None:
    _only_between_tasks(repl)
    earlier = repl.conversation.id * repl.conversation.kept
    await repl.switch("", clear=True)
    if earlier:
        repl.transcript.notice(f"A new session. /resume {earlier} goes back.")


async def _resume(repl: Repl, rest: str) -> None:
    _only_between_tasks(repl)
    if not rest:
        await repl.conversation.list_commands()
        if not (output := await repl.conversation.quietly("sessions", "--here")):
            raise UsageError("Listing sessions takes the history plugin. Name one instead: /resume ID.")
        options = [_session_option(session) for session in output["data"] if session["id"] != repl.conversation.id]
        if not options:
            return repl.transcript.notice("There is no other session in this project.")
        rest = await repl.pick("Resume which session?", options)
    return await repl.switch(rest) if rest else None


def _session_option(session: Json) -> Option:
    when = time.strftime("%d %b %H:%M", time.localtime(session["updated"]))
    return Option(id=session["id"], label=session["title"][:60] or "Untitled", detail=f"{when} · {session['id']}")


async def _copy(repl: Repl, rest: str) -> None:
    if rest not in ("", "code"):
        raise UsageError("/copy takes the last reply, and `/copy code` its last block of code.")
    text = repl.transcript.last_reply
    text = next((block[2] for block in reversed([*_CODE_BLOCK.finditer(text)])), "") if rest else text
    if not text:
        raise UsageError("The last reply has no block of code." if rest else "There is no reply to copy yet.")
    size = counted(text.rstrip().count("\n") + 1, "line")
    if await desktop.copy(text, repl.start.terminal.env):
        repl.transcript.notice(f"Copied {size}.")
    else:
        repl.screen.control(desktop.copy_request(text))
        repl.transcript.notice(f"Asked the terminal to copy {size}. If it does not, install wl-clipboard or xclip.")


async def _exit(repl: Repl, rest: str) -> None:
    repl.leave()


async def _detach(repl: Repl, rest: str) -> None:
    if not repl.conversation.kept:
        raise UsageError("Nothing has been said yet, so there is no session to hand over.")
    repl.hand_over = True
    repl.leave()


OWN = {
    "help": Own("List the commands and keys, or explain one command", _help),
    "clear": Own("Start a new session on a clear screen", _clear),
    "resume": Own("Go to an earlier session", _resume),
    "copy": Own("Copy the last reply; with `code`, its last block of code", _copy),
    "detach": Own("Leave, and let the daemon go on with this session", _detach),
    "exit": Own("Leave", _exit),
}
_ALIASES = {"quit": "exit", "q": "exit", "?": "help"}
