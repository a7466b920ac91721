"""The only way to start a process: no keys in its environment, no terminal, and nothing left behind."""

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, TYPE_CHECKING, Literal, NamedTuple

import anyio

from duscode.errors import DusError
from duscode.wire import brand, next_brand

if TYPE_CHECKING:
    from duscode._kernel.session import Session
    from duscode.tools import Call

MARK = "DUSCODE_PROCESS"  # inherited by all descendants, which finds even those that detach
_NEVER_WAIT = {
    "PAGER": "cat", "GIT_PAGER": "cat", "MANPAGER": "cat", "GIT_EDITOR": "false", "EDITOR": "false",
    "VISUAL": "false", "GIT_TERMINAL_PROMPT": "0", "SSH_ASKPASS_REQUIRE": "never", "TERM": "dumb",
    "DEBIAN_FRONTEND": "noninteractive", "NO_COLOR": "1",
}  # fmt: skip


@dataclass
class Launch:
    argv: Sequence[str]
    folder: Path | None = None  # by default the session's
    env: Mapping[str, str] = field(default_factory=dict)  # added to the session's
    call: "Call | None" = None  # the call that this is for, which gives its origin
    stdin: bool = False  # a pipe instead of nothing
    stderr: Literal["merged", "apart", "dropped"] = "merged"
    #: `by_mode` is for commands and checks; `none` for our own fixed commands, such as git plumbing.
    sandbox: Literal["by_mode", "wanted", "required", "none"] = "by_mode"
    network: bool = True  # False asks a sandbox for none at all
    #: Shows each first path at the second; a path shown at its own place is read-only. Emptied by who does it.
    #: With a third, an empty folder to work in, the first is laid over the second and takes what is written there.
    mounts: Sequence[tuple[Path, ...]] = ()
    confined: bool = False  # set by the plugin that confines it
    limit: anyio.CancelScope | None = None  # its timeout, which stands still while it waits for the user
    pass_fds: Sequence[int] = ()
    prepare: "Callable[[Session, Launch], Awaitable[None]] | None" = None  # runs first, and may change it
    on_end: list[Callable[[], object]] = field(default_factory=list)


class Finished(NamedTuple):
    status: int
    stdout: bytes
    stderr: bytes


class Process:
    """Use it in `async with`: leaving ends whatever is left of it."""

    def __init__(self, launch: Launch, folder: Path, env: Mapping[str, str]) -> None:
        self.launch, self._mark = launch, env[MARK]
        stderr = {"merged": subprocess.STDOUT, "apart": subprocess.PIPE, "dropped": subprocess.DEVNULL}
        self._child = subprocess.Popen(
            launch.argv if launch.sandbox == "none" else _born_branded(launch.argv, folder, env),
            cwd=folder,
            env=env,
            bufsize=0,
            stdin=subprocess.PIPE if launch.stdin else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=stderr[launch.stderr],
            pass_fds=launch.pass_fds,
            start_new_session=True,  # so it has no terminal to prompt on
        )
        self.pid = self._child.pid
        brand(self.pid)
        self.left_children = False  # whether it ended with processes still running, which were ended too
        self._pipes = [pipe for pipe in (self._child.stdin, self._child.stdout, self._child.stderr) if pipe]
        for pipe in self._pipes:
            os.set_blocking(pipe.fileno(), False)

    async def __aenter__(self) -> "Process":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def read(self, *, stderr: bool = False) -> AsyncIterator[bytes]:
        """Its output, until it ends. A child that it leaves running cannot keep the pipe open."""
        pipe: IO[bytes] = self._child.stderr if stderr else self._child.stdout  # type: ignore[assignment]
        started = anyio.current_time()
        while not pipe.closed:
            # Ever more rarely, or a server that is silent for hours would keep the engine awake.
            with anyio.move_on_after(min(2, max(0.05, (anyio.current_time() - started) / 50))):
                await anyio.wait_readable(pipe)
            ended = self.status is not None  # first, so that its last words are still read
            if chunk := pipe.read(65536):
                yield chunk
            elif chunk == b"" or ended:
                return

    async def write(self, data: bytes) -> None:
        pipe: IO[bytes] = self._child.stdin  # type: ignore[assignment]
        rest = memoryview(data)
        while rest := rest[pipe.write(rest) or 0 :]:
            await anyio.wait_writable(pipe)

    def close_stdin(self) -> None:
        if self._child.stdin:
            self._child.stdin.close()

    @property
    def status(self) -> int | None:
        """None while it runs. Once it has ended, so has its process group."""
        if self._child.returncode is None and self._child.poll() is not None:
            # A sandbox's own helper may outlive the command by a moment.
            self.left_children = self._signal_group(signal.SIGKILL) and not self.launch.confined
        return self._child.returncode

    async def wait(self) -> int:
        pause = 0.001
        while (status := self.status) is None:
            if hasattr(os, "pidfd_open"):
                with open(os.pidfd_open(self.pid), "rb", buffering=0) as exited:
                    await anyio.wait_readable(exited)
            else:
                await anyio.sleep(pause := min(pause * 2, 0.1))
        return status

    async def kill(self) -> None:
        """Ends it with all its descendants, after a moment to remove lock files and the like."""
        with anyio.CancelScope(shield=True):
            if self.status is None:
                family = _family(self._mark, self.pid)
                self._signal_group(signal.SIGTERM)
                with anyio.move_on_after(0.05):
                    await self.wait()
                self._signal_group(signal.SIGKILL)
                _kill(family)
                await self.wait()
                end_marked(self._mark)

    async def close(self) -> None:
        await self.kill()
        for pipe in self._pipes:
            if not pipe.closed:
                anyio.notify_closing(pipe)
                pipe.close()
        while self.launch.on_end:
            self.launch.on_end.pop()()

    async def communicate(self, data: bytes = b"") -> Finished:
        """Its exact, unmasked output. For plumbing whose output is bounded, not for showing."""
        output: dict[bool, list[bytes]] = {False: [], True: []}

        async def drain(stderr: bool) -> None:
            output[stderr] += [chunk async for chunk in self.read(stderr=stderr)]

        async with self, anyio.create_task_group() as group:
            group.start_soon(drain, False)
            if self._child.stderr:
                group.start_soon(drain, True)
            if data:
                with suppress(BrokenPipeError):
                    await self.write(data)
            self.close_stdin()
            status = await self.wait()
        return Finished(status, b"".join(output[False]), b"".join(output[True]))

    def _signal_group(self, number: int) -> bool:
        try:
            os.killpg(self.pid, number)
        except (ProcessLookupError, PermissionError):
            return False
        return True


def _born_branded(argv: Sequence[str], folder: Path, env: Mapping[str, str]) -> Sequence[str]:
    """On a busy machine a child forks before we can brand it, and `preexec_fn` would take four times as long."""
    program = os.path.join(folder, argv[0]) if "/" in argv[0] else argv[0]
    prlimit = sys.platform == "linux" and shutil.which("prlimit", path=os.defpath)
    if not prlimit or not shutil.which(program, path=env.get("PATH", os.defpath)):
        return argv  # so that starting it says what is wrong
    return [prlimit, f"--locks={next_brand()}", "--", *argv]


async def start(session: "Session", launch: Launch) -> Process:
    try:
        if launch.prepare:
            await launch.prepare(session, launch)
        await session.hooks.gather("confine", launch=launch)
        contained = (
            launch.sandbox == "by_mode" and launch.call and launch.call.decision and launch.call.decision.contained
        )
        if (launch.sandbox == "required" or launch.mounts or contained) and not launch.confined:
            raise DusError(f"{launch.argv[0]} runs only in a sandbox, and there is none. See `dus doctor`.")
        # Stop ends the processes of calls. A server's belong to whoever started it.
        owner = "task" if launch.call else "plugin"
        session.ran_commands |= bool(launch.call)
        mark = {MARK: f"{session.id}/{owner}/{os.urandom(4).hex()}"}
        env = {**session.process_env, **_NEVER_WAIT, **launch.env, **mark}
        try:
            return Process(launch, launch.folder or session.folder, env)
        except (OSError, ValueError) as error:
            raise DusError(f"Cannot start {launch.argv[0]}: {error}") from error
    except BaseException:
        while launch.on_end:
            launch.on_end.pop()()
        raise


def end_marked(mark: str) -> None:
    """Ends every process whose mark starts so."""
    _kill(_family(mark))


def _family(mark: str, root: int | None = None) -> set[int]:
    """Found by the mark, and by descent for those that cleared their environment."""
    import psutil

    parents, family = {}, {root} if root else set()
    for pid in psutil.pids():
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            parents[pid] = process.ppid()
            if process.environ().get(MARK, "").startswith(mark):
                family.add(pid)
    while children := {pid for pid, parent in parents.items() if parent in family} - family:
        family |= children
    return family - {root, os.getpid()}


def _kill(pids: set[int]) -> None:
    for pid in pids:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, signal.SIGKILL)
