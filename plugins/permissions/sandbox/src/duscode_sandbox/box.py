"""A session's sandbox: whether it works, wrapping a launch in it, and explaining what it stopped."""

import os
import re
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING
from weakref import WeakSet

import anyio

from duscode.api import Call, DusError, Launch, Note, Session
from duscode_sandbox import Used
from duscode_sandbox.layout import Layout, Mount
from duscode_sandbox.settings import SandboxSettings

if TYPE_CHECKING:
    from duscode_sandbox.network import Network

_ISOLATION = ("--unshare-user", "--unshare-pid", "--unshare-ipc", "--cap-drop", "ALL", "--die-with-parent")
_SYSTEM = ("--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc")
_CREDENTIALS = re.compile(
    r"AWS_(ACCESS_KEY_ID|SECRET_ACCESS_KEY|SESSION_TOKEN)|AZURE_CLIENT_SECRET|(GH|GITHUB|GITLAB|HF|VERCEL)_TOKEN"
    r"|CLOUDFLARE_API_TOKEN|TWINE_PASSWORD|CARGO_REGISTRY_TOKEN|SSH_AUTH_SOCK|DBUS_SESSION_BUS_ADDRESS"
)
_SYMPTOMS = {
    r"Read-only file system|EROFS|Device or resource busy|could not (lock|write) config": (
        "only the project, $TMPDIR and build caches can be written, without git's configuration and .duscode"
    ),
    r"Permission denied|EACCES|Operation not permitted": "credentials and secret files cannot be read",
    r"Network is unreachable|ENETUNREACH|EAI_AGAIN|[Cc]ould not resolve|name resolution|getaddrinfo": (
        "the network is reached only through $HTTPS_PROXY"
    ),
    r"docker\.sock|Docker daemon|\.s\.PGSQL|mysqld?\.sock|connect to bus|No such process": (
        "the computer's services and other processes are out of reach"
    ),
}
_WAY_OUT = "If it must run outside, repeat it with `unsandboxed: true`, which asks the user."


class _Working(set[str | None]):
    """The bubblewraps that have been seen to work. One that did not is tried again in the next session."""


class Box:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._bwrap = self.program("bwrap")
        self._failure: str | None = None
        self._layout = Layout(session)
        self._network: Network | None = None
        self._lock = anyio.Lock(fast_acquire=True)
        self._confined: WeakSet[Call] = WeakSet()
        self._withheld = [word for name in session.env if _CREDENTIALS.fullmatch(name) for word in ("--unsetenv", name)]

    def program(self, name: str) -> str | None:
        """Never one from the project, where a confined command could have put it."""
        root = self._session.project.root
        folders = [Path(folder) for folder in self._session.env.get("PATH", os.defpath).split(":")]
        inside = root != self._session.engine.places.user and root != Path("/")
        roots = (root, self._session.checkout.root) if inside else ()
        safe = [f for f in folders if f.is_absolute() and not any(map(f.resolve().is_relative_to, roots))]
        return shutil.which(name, path=":".join(map(str, safe)))

    async def problem(self, quietly: bool = False) -> str | None:
        if self._session.settings(SandboxSettings).sandbox in ("off", False):
            return "it is switched off in the settings"
        working = self._session.engine.state(_Working)
        if self._bwrap not in working and not self._failure:
            self._failure = await self._try()
            working.update([] if self._failure else [self._bwrap])
        boundless = self._session.checkout.root == Path("/")
        if (problem := "the project is the whole file system" if boundless else self._failure) and not quietly:
            consequence = "Commands are not confined, and in workspace mode those that run code ask first."
            self._session.notify(f"There is no sandbox: {problem}. {consequence}", "warning", once=True)
        return problem

    async def _try(self) -> str | None:
        if sys.platform != "linux":
            return "it needs Linux"
        if not self._bwrap:
            return "bubblewrap is not installed (the package is named bubblewrap)"
        argv = [self._bwrap, *_ISOLATION, "--unshare-net", *_SYSTEM, "true"]
        try:
            with anyio.fail_after(20):
                tried = await (await self._session.start(Launch(argv, Path("/"), sandbox="none"))).communicate()
        except (DusError, TimeoutError) as error:
            return f"bubblewrap cannot start ({error or 'it hangs'})"
        said = tried.stdout.decode(errors="replace").strip().rpartition("\n")[2]
        advice = "It needs unprivileged user namespaces; `docs/security.md` says how to allow them"
        return f"bubblewrap cannot start ({said}). {advice}" if tried.status else None

    def serves(self, port: int) -> bool:
        return bool(self._network and self._network.serves(port))

    async def confine(self, launch: Launch) -> None:
        if await self.problem() or not self._bwrap:
            return
        async with self._lock:
            mounts = await self._layout.arguments(launch)
            entering = await self._enter_network(launch) if launch.network else []
        own_network = [] if entering else ["--unshare-net"]
        folder = str(launch.folder or self._session.folder)
        wrapper = [self._bwrap, *_ISOLATION, *own_network, *_SYSTEM, *mounts, *self._withheld, "--chdir", folder]
        launch.argv = [*entering, *wrapper, "--", *launch.argv]
        launch.env = {"TMPDIR": self._layout.temp, **launch.env}
        launch.confined, launch.mounts = True, ()
        launch.on_end.append(self._layout.tidy)
        self._session.state(Used).box = self
        if launch.call:
            self._confined.add(launch.call)

    async def _enter_network(self, launch: Launch) -> list[str]:
        if not self._network:
            from duscode_sandbox.network import Network

            self._network = Network(self._session, self._bwrap or "", self.program("nsenter"))
        return await self._network.join(launch)

    async def only_mount(self, launch: Launch) -> None:
        """Shows other folders to a command that is otherwise free, so that it runs as it would without them."""
        if not await self.problem(quietly=True) and self._bwrap:
            binds = [word for mount in launch.mounts for word in Mount.asked(*mount).binding]
            folder = str(launch.folder or self._session.folder)
            wrapper = [self._bwrap, "--die-with-parent", "--dev-bind", "/", "/", *binds, "--chdir", folder]
            launch.argv, launch.mounts = [*wrapper, "--", *launch.argv], ()

    def explain(self, call: Call) -> Note | None:
        assert call.result
        if call not in self._confined and call.name != "job":
            return None
        refused = self._network.take_refusals() if self._network else {}
        if "refused" in refused.values() and call.task:
            call.task.refusals += 1
        if refused:
            return Note(text=f"The sandbox did not let it connect to {', '.join(refused)}, which was not approved.")
        if call.args.get("background"):
            return Note(text=f"The job is in the sandbox: only your commands can reach a server in it. {_WAY_OUT}")
        if call.result.status == "error" or "Read-only file system" in call.result.text:
            limits = [limit for symptom, limit in _SYMPTOMS.items() if re.search(symptom, call.result.text)]
            if limits and call.name != "job":
                return Note(text=f"This ran in the sandbox, where {'; and '.join(limits)}. {_WAY_OUT}")
        return None
