"""From `dus` to the shell again: opens the session, runs the screen, and always gives the terminal back."""

import asyncio
import os
import signal
from contextlib import suppress
from typing import Any

import anyio
from prompt_toolkit.application.current import set_app
from prompt_toolkit.enums import EditingMode
from pydantic import ValidationError

from duscode.api import DusError, Start, UsageError
from duscode.errors import describe
from duscode.protocol import RequestFailed, connect_in_process, connect_to_daemon
from duscode.storage import read_json
from duscode.typeahead import Typeahead
from duscode_repl.box import Message
from duscode_repl.conversation import Conversation
from duscode_repl.keys import Keymap
from duscode_repl.layout import LiveArea
from duscode_repl.repl import Repl
from duscode_repl.settings import Preferences, ReplSettings
from duscode_repl.submit import Submitter

_GO_ON = "You were interrupted only to move this session to the background. Go on with the task from where you were."


async def run(start: Start) -> int:
    terminal = start.terminal
    if not (terminal.has_keyboard and os.isatty(terminal.stdout)):
        raise UsageError("This needs a terminal. For a script or a pipe, use `dus run PROMPT` or `dus run -`.")
    preferences, conversation = _preferences(start), Conversation(start.client, start.opening)
    await conversation.open()
    typeahead = terminal.typeahead or Typeahead()
    repl, crash = None, None
    try:
        if not terminal.typeahead:
            typeahead.start()
        async with anyio.create_task_group() as group:
            repl = Repl(start, conversation, preferences, group)
            with set_app(repl.screen):
                await _live(repl, typeahead)
            group.cancel_scope.cancel()
    except ExceptionGroup as errors:
        crash = errors.exceptions[0]
    finally:
        if repl:
            repl.transcript.settle()
            repl.screen.write_waiting()
        typeahead.close()
    if isinstance(crash, DusError):
        raise crash
    if crash:
        await terminal.say(f"dus: The terminal front end failed: {crash!r}{start.engine.record_crash('repl', crash)}")
    if repl:
        await _farewell(repl)
    return 1 if crash else 130 if terminal.interrupted.is_set() else 0


def _preferences(start: Start) -> Preferences:
    try:
        return ReplSettings.model_validate(read_json(start.engine.places.config)).repl
    except ValidationError as error:
        raise UsageError(f"Wrong value in {start.engine.places.config}: {describe(error)}") from error


async def _live(repl: Repl, typeahead: Typeahead) -> None:
    screen, terminal, loop = repl.screen, repl.start.terminal, asyncio.get_running_loop()
    submitter = Submitter(repl)
    screen.layout, screen.key_bindings = LiveArea(repl).layout(), Keymap(repl, submitter).bindings
    screen.editing_mode = EditingMode.VI if repl.preferences.vi else EditingMode.EMACS

    def take_over() -> None:
        keys = screen.keyboard.parse(typeahead.take().decode(errors="replace"))
        screen.control("\r\x1b[K")
        for work in (repl.begin, repl.animate):
            repl.spawn(work)
        repl.spawn(_stay_connected, repl)
        repl.spawn(leave_on_signal)
        if prompt := " ".join(repl.start.args.prompt).strip():
            submitter.enter(Message(prompt, []))
        screen.key_processor.feed_multiple(keys + screen.keyboard.flush_keys())

    async def leave_on_signal() -> None:
        await terminal.interrupted.wait()
        repl.leave()

    def fail(_: object, context: dict[str, Any]) -> None:
        """prompt_toolkit draws and handles keys in callbacks of the loop, whose errors reach nobody else."""
        if "handle" in context and "exception" in context and screen.is_running and not screen.is_done:
            screen.exit(exception=context["exception"])

    loop.add_signal_handler(signal.SIGQUIT, terminal.interrupted.set)
    loop.set_exception_handler(fail)
    try:
        await screen.run_async(take_over, set_exception_handler=False)
    except EOFError:
        terminal.interrupted.set()
    finally:
        loop.set_exception_handler(None)


async def _stay_connected(repl: Repl) -> None:
    await repl.follow()
    repl.transcript.settle()
    cut_off = " Its task was cut off: say so if Dus should go on." * repl.conversation.working

    async def reopen() -> None:
        try:
            await repl.switch(repl.conversation.id * repl.conversation.kept)
        finally:  # after the conversation is shown again, which would scroll this away
            text = f"The daemon has gone, so this session goes on in this terminal.{cut_off}"
            repl.transcript.notice(text, "warning")

    async with connect_in_process(repl.start.engine) as client:
        repl.conversation.client = client
        repl.conversation.working = False
        repl.spawn(reopen)
        await repl.follow()


async def _farewell(repl: Repl) -> None:
    conversation, terminal = repl.conversation, repl.start.terminal
    unsent = [repl.box.unfolded()]
    if not conversation.client.remote:
        working = conversation.working
        unsent = [letter["text"] for letter in conversation.waiting] + unsent
        with suppress(RequestFailed):
            await conversation.request("session/stop")
            await conversation.request("session/detach")
        conversation.working = False
        if repl.hand_over:
            try:
                await _hand_over(repl, working)
                unsent = unsent[-1:]
            except (DusError, RequestFailed) as error:
                await terminal.say(f"dus: The daemon did not take the session. {error}")
    lines = [f"Not sent: {text}" for text in unsent if text.strip()]
    if conversation.kept:
        state = "Dus goes on in the daemon. To watch" if conversation.working else "To resume"
        lines.append(f"{state}: dus -s {conversation.id}")
    if lines:
        await terminal.write(terminal.stdout, "\n")
        await terminal.say("\n".join(lines))


async def _hand_over(repl: Repl, working: bool) -> None:
    conversation, waiting = repl.conversation, repl.conversation.waiting
    async with connect_to_daemon(repl.start.terminal.env, start=True) as client:
        conversation.client = client
        await conversation.open(conversation.id)
        if working:
            await conversation.send(_GO_ON, [], None)
        for letter in waiting:
            await conversation.send(letter["text"], [], letter["intent"])
