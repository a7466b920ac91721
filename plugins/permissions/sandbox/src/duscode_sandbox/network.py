"""The private network that a session's confined commands share.

It has only a loopback interface. We hold listening sockets inside it: a proxy, and a stand-in for each port that is
listened on outside. Nothing runs there between commands; open descriptors keep it alive.
"""

import os
import socket
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import anyio

from duscode.api import Launch, Session
from duscode_sandbox import ports

if TYPE_CHECKING:
    from duscode_sandbox.proxy import Proxy

_MOST_PORTS = 100
_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy")
_NO_PROXY = "localhost,127.0.0.1,::1"


class Network:
    def __init__(self, session: Session, bwrap: str, nsenter: str | None) -> None:
        self._session, self._bwrap, self._nsenter = session, bwrap, nsenter
        self._tried = False
        self._spaces: list[int] = []
        self._entering: list[str] = []
        self._env: dict[str, str] = {}
        self._diagnostics: list[socket.socket] = []  # outside and inside
        self._stand_ins: dict[int, list[anyio.CancelScope]] = {}
        self._proxy: Proxy | None = None
        self._running: dict[int, Launch] = {}
        self._proxy_port = 0
        session.on_close(self._close)

    async def join(self, launch: Launch) -> list[str]:
        """The words that start a command in it. Empty when it cannot be made, and then commands get no network."""
        if not self._tried:
            await self._make()
            self._tried = True
        if not self._entering:
            return []
        outside = self._outside()
        for port in self._stand_ins.keys() - outside:
            for job in self._stand_ins.pop(port):
                job.cancel()
        if new := outside - self._stand_ins.keys():
            self._stand_in(new, await self._fetch(self._entering, new))
        launch.env = {**self._env, **launch.env}
        self._running[id(launch)] = launch
        launch.on_end.append(lambda: self._leave(launch))
        return self._entering

    def _leave(self, launch: Launch) -> None:
        del self._running[id(launch)]
        if self._proxy and not self._running:
            self._proxy.drop_connections()  # and with them, questions that nothing waits for any more

    def _outside(self) -> set[int]:
        with suppress(OSError):
            return set(sorted(ports.listening(self._diagnostics[0]))[:_MOST_PORTS])
        return set()

    async def _make(self) -> None:
        with suppress(OSError):
            self._diagnostics = [ports.new_diagnostics()]
        making = [self._bwrap, "--unshare-user", "--unshare-net", "--dev-bind", "/", "/", "--"]
        outside = self._outside() if self._diagnostics else set()
        if self._nsenter and self._diagnostics and (numbers := await self._fetch(making, {0, *outside})):
            self._spaces = numbers[:2]
            self._diagnostics.append(socket.socket(fileno=numbers[2]))
            self._diagnostics[1].setblocking(True)
            proxy = socket.socket(fileno=numbers[3])
            self._proxy_port = proxy.getsockname()[1]
            self._session.spawn(self._accept, proxy, None)
            self._stand_in(outside, numbers[4:])
            user, net = (f"/proc/{os.getpid()}/fd/{number}" for number in self._spaces)
            entering = [self._nsenter, f"--user={user}", f"--net={net}", "--preserve-credentials", "--"]
            trial = Launch([*entering, self._bwrap, "--unshare-user", "--ro-bind", "/", "/", "true"], sandbox="none")
            if not (await (await self._session.start(trial)).communicate()).status:
                values = dict.fromkeys(_PROXY_VARIABLES, f"http://127.0.0.1:{self._proxy_port}")
                values["no_proxy"] = _NO_PROXY
                self._entering, self._env = entering, values | {name.upper(): v for name, v in values.items()}
                return
        cause = "a private network cannot be joined here" if self._nsenter else "nsenter (util-linux) is missing"
        self._session.notify(f"Commands in the sandbox have no network at all: {cause}.", "warning", once=True)

    async def _fetch(self, wrapper: list[str], wanted: set[int]) -> list[int]:
        ours, theirs = socket.socketpair()
        with ours, theirs:
            script = [sys.executable, "-I", "-S", str(Path(__file__).with_name("listener.py"))]
            argv = [*wrapper, *script, *map(str, [theirs.fileno(), *sorted(wanted)])]
            launch = Launch(argv, Path("/"), sandbox="none", pass_fds=[theirs.fileno()])
            if (await (await self._session.start(launch)).communicate()).status:
                return []
            numbers = socket.recv_fds(ours, 1, 2 * _MOST_PORTS + 4)[1]
        for number in numbers:
            os.set_inheritable(number, False)
        return numbers

    def _stand_in(self, wanted: set[int], numbers: list[int]) -> None:
        self._stand_ins |= {port: [] for port in wanted}
        for listener in [socket.socket(fileno=number) for number in numbers]:
            port = listener.getsockname()[1]
            self._stand_ins[port].append(self._session.spawn(self._accept, listener, port))

    async def _accept(self, listener: socket.socket, port: int | None) -> None:
        with listener:
            listener.setblocking(False)
            while True:
                await anyio.wait_readable(listener)
                with suppress(BlockingIOError, ConnectionError):
                    client = listener.accept()[0]
                    if not self._proxy:
                        from duscode_sandbox.proxy import Proxy

                        self._proxy = Proxy(self._session, self._running.values())
                    self._proxy.take(client, port)

    def serves(self, port: int) -> bool:
        if not self._entering or self._stand_ins.get(port) or port == self._proxy_port:
            return False
        return port in ports.listening(self._diagnostics[1])

    def take_refusals(self) -> dict[str, str]:
        return self._proxy.take_refusals() if self._proxy else {}

    def _close(self) -> None:
        for number in self._spaces:
            os.close(number)
        for diagnostics in self._diagnostics:
            diagnostics.close()
