"""The bash tool."""

import re
from pathlib import Path

import anyio
from pydantic import Field

from duscode.api import MASK, Act, Call, Capture, ChangeArgs, Effect, Launch, Result, Session, Text, Tool, ToolError
from duscode.effects import only_reads
from duscode.events import Streamed
from duscode.programs import Deed
from duscode_shell.jobs import Jobs, ending

DEFAULT_SECONDS = 120
_LEAVES_RUNNING = r"(?s)(?<![&>|])&(?=\s|$)(?!.*\b(wait|kill)\b)"  # a sandbox ends them without telling us
_LIVE_SECONDS, _LIVE_CHARACTERS = 0.05, 4000


class BashArgs(ChangeArgs):
    command: str
    timeout: float | None = Field(None, description=f"Seconds; {DEFAULT_SECONDS} by default")
    background: bool = Field(False, description="For servers and long runs")
    unsandboxed: bool = False


class SessionCommands:
    def __init__(self, session: Session) -> None:
        self._session = session

    def effects(self, command: str, folder: Path) -> list[Effect]:
        from duscode_shell.analysis import Analyser

        session = self._session
        analyser = session.engine.state(Analyser, lambda: Analyser(session.hooks.collect("programs")))
        return analyser.effects(command, folder, session.checkout.root, session.process_env)


class Bash(Tool[BashArgs]):
    name, args = "bash", BashArgs
    description = "Run a command in a new shell in the working folder, with no input."

    def effects(self, args: BashArgs, call: Call) -> list[Effect]:
        effects = SessionCommands(call.session).effects(args.command, call.session.folder)
        if MASK in args.command and not only_reads(effects):
            raise ToolError(f"{MASK} stands for a secret that you were not shown, so it cannot be written or used.")
        return [*effects, Act(Deed.UNSANDBOXED)] if args.unsandboxed else effects

    async def preview(self, args: BashArgs, call: Call) -> Text:
        return Text(text=args.command, format="code", language="bash")

    async def run(self, args: BashArgs, call: Call) -> Result:
        session = call.session
        process = await session.start(Launch(["bash", "-c", args.command], call=call))
        if args.background:
            job = session.state(Jobs).add(session, args.command, process)
            text = f'Started job {job.id}. The tool `job` takes {{"id": {job.id}, "action": "read", "wait" or "end"}}.'
            return Result(text=text, data={"job": job.id})
        seconds = args.timeout if args.timeout and args.timeout > 0 else DEFAULT_SECONDS
        capture, status = Capture(session, listener=_Live(call)), None
        try:
            async with process:
                with anyio.move_on_after(seconds) as process.launch.limit:
                    async for chunk in process.read():
                        capture.write(chunk)
                    status = await process.wait()
        except anyio.get_cancelled_exc_class():
            call.result = Result(status="stopped", text=f"{capture.finish()}\n[Stopped.]".lstrip())
            raise
        if status is None:
            remark = f"[Ended after {seconds:g} s. Give a longer timeout, or run it in the background.]"
        elif process.left_children or (process.launch.confined and re.search(_LEAVES_RUNNING, args.command)):
            remark = f"[{ending(status)} What it left running was ended; use `background` for that.]"
        else:
            remark = f"[{ending(status)}]" if status else ""
        capture.flush()
        data = {"exit_code": status, "output_file": capture.path and str(capture.path)}
        text = "\n".join(filter(None, [capture.take().rstrip("\n"), remark])) or "[No output.]"
        return Result(text=text, status="ok" if status == 0 else "error", data=data)


class _Live:
    """Shows the latest output now and then, so that a flood costs UIs little and a quick command nothing."""

    def __init__(self, call: Call) -> None:
        self._call, self._pending = call, ""

    def __call__(self, text: str) -> None:
        if not self._pending:
            self._call.session.spawn(self._show_soon)
        self._pending = (self._pending + text)[-_LIVE_CHARACTERS:]

    async def _show_soon(self) -> None:
        await anyio.sleep(_LIVE_SECONDS)
        text, self._pending = self._pending, ""
        if not self._call.result:
            self._call.session.emit(Streamed(type="call.streamed", call=self._call.id, text=text))
