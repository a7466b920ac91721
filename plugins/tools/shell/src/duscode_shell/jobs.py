"""Background commands. They end with Stop or with their session, and only by their own handle."""

import signal
from typing import Literal

import anyio
from pydantic import Field

from duscode.api import Args, Call, Capture, Effect, Process, Result, Session, Tool, ToolError


def ending(status: int) -> str:
    return f"Exit status {status}." if status >= 0 else f"Ended by a signal: {signal.strsignal(-status)}."


class Job:
    def __init__(self, id: int, session: Session, command: str, process: Process) -> None:
        self.id, self.command, self.process = id, command, process
        self.capture, self.ended = Capture(session), anyio.Event()
        session.spawn(self._follow)

    async def _follow(self) -> None:
        try:
            async with self.process:
                async for chunk in self.process.read():
                    self.capture.write(chunk)
                await self.process.wait()
        finally:
            self.capture.flush()
            self.ended.set()

    @property
    def state(self) -> str:
        return ending(self.process.status or 0) if self.ended.is_set() else "Still running."


class Jobs:
    def __init__(self) -> None:
        self.by_id: dict[int, Job] = {}

    def add(self, session: Session, command: str, process: Process) -> Job:
        id = len(self.by_id) + 1
        self.by_id[id] = Job(id, session, command, process)
        return self.by_id[id]


class JobArgs(Args):
    id: int | None = Field(None, description="Leave out to list the jobs")
    action: Literal["read", "wait", "end"] = "read"
    timeout: float = Field(120, description="Seconds to wait")


class JobTool(Tool[JobArgs]):
    name, args = "job", JobArgs
    description = "Read the new output of a background command, wait for it, or end it."

    def effects(self, args: JobArgs, call: Call) -> list[Effect]:
        return []  # the command passed the gate when it started

    def title(self, args: JobArgs) -> str:
        return f"{args.action} {args.id}" if args.id else "list"

    async def run(self, args: JobArgs, call: Call) -> Result | str:
        jobs = call.session.state(Jobs).by_id
        listing = "\n".join(f"{job.id}: {job.command} [{job.state}]" for job in jobs.values()) or "There are no jobs."
        if args.id is None:
            return listing
        if not (job := jobs.get(args.id)):
            raise ToolError(f"There is no job {args.id}; jobs end when Duscode exits.\n{listing}")
        if args.action == "end":
            await job.process.kill()
        if args.action != "read":
            with anyio.move_on_after(args.timeout):
                await job.ended.wait()
        text = f"{job.capture.take().rstrip()}\n[{job.state}]".lstrip("\n")
        return Result(text=text, data={"job": job.id, "waited": args.action == "wait", "exit_code": job.process.status})
