"""What a confined command sees: everything read-only, then what is writable, hidden, or read-only after all."""

import os
import re
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from duscode.api import Launch, Session
from duscode.contracts import Guards, Modes
from duscode_sandbox.settings import SandboxSettings

_CACHES = (
    ".cache", ".npm", ".cargo/registry", ".cargo/git", "go/pkg", ".m2/repository", ".gradle/caches", ".gradle/wrapper",
    ".gradle/daemon", ".gradle/native", ".local/share/pnpm/store", ".yarn/berry/cache", ".bun/install/cache",
    ".nuget/packages", ".ccache", ".ivy2/cache",
)  # fmt: skip
_CACHE_VARIABLES = ("XDG_CACHE_HOME", "GOCACHE", "GOMODCACHE", "UV_CACHE_DIR", "CARGO_TARGET_DIR", "npm_config_cache")
_TOOLCHAIN_VARIABLE = re.compile(r".*(PATH|HOME|ROOT|PREFIX|_DIR|VIRTUAL_ENV|CERT_FILE|CA_BUNDLE|CA_CERTS)")
_EMPTIED = ("/tmp/", "/run/")  # for privacy, and for the sockets in them
_GIT_FIXED = ("config", "config.worktree", "hooks", "info", "worktrees", "commondir", "gitdir")


class Mount(NamedTuple):
    place: str
    how: Literal["write", "read", "hide"]
    source: str = ""
    work: str = ""  # with this, the source is an overlay's upper layer

    @classmethod
    def asked(cls, source: Path, place: Path, work: Path | str = "") -> "Mount":
        return cls(str(place), "read" if source == place else "write", str(source), str(work))

    @property
    def binding(self) -> list[str]:
        if self.work:
            return ["--overlay-src", self.place, "--overlay", self.source, self.work, self.place]
        return ["--bind" if self.how == "write" else "--ro-bind", self.source or self.place, self.place]


class _Planned:
    """The mounts that hold for a whole task."""

    key: object = None
    mounts: list[Mount]


class Layout:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._scratch = ""
        self._home = session.engine.places.user.resolve()

    async def arguments(self, launch: Launch) -> list[str]:
        session = self._session
        modes, guards = session.service(Modes), session.service(Guards)
        folders = [*map(str, modes.folders if modes else ()), *session.settings(SandboxSettings).sandbox_writable]
        looks_only = launch.sandbox == "by_mode" and bool(modes and modes.current == "plan")
        secrets = await guards.secret_places() if guards else []
        planned = (session.task or session).state(_Planned)
        if planned.key != (key := (session.checkout.root, session.checkout.git_dir, folders, looks_only, secrets)):
            planned.key, planned.mounts = key, list(self._plan(folders, "read" if looks_only else "write", secrets))
        asked = [Mount.asked(*mount) for mount in launch.mounts]
        wanted = self._kept([str(launch.folder or session.folder), *(w for w in launch.argv[:2] if w.startswith("/"))])
        return _spelt([*wanted, *planned.mounts], asked)

    def _plan(self, folders: list[str], how: Literal["read", "write"], secrets: list[Path]) -> Iterator[Mount]:
        session, places = self._session, self._session.engine.places
        root = session.checkout.root
        yield Mount("/run", "hide")
        yield Mount("/tmp", "write", self._private("shared"))
        yield Mount(self.temp, "write")  # apart from /tmp, where what stays visible may have a name that a tool wants
        yield from self._kept(self._toolchains())
        for folder in self._caches():
            yield Mount(os.path.realpath(folder), how)
        for folder in (root, *(root / re.sub("^~(?=/|$)", str(self._home), f) for f in folders)):
            yield Mount(os.path.realpath(folder), how)
            yield from (Mount(os.path.realpath(folder / ".git" / name), "read") for name in ("config", "hooks"))
        for folder in (ours := (places.home, places.data, places.state, places.cache)):
            with suppress(OSError):
                folder.mkdir(0o700, parents=True, exist_ok=True)  # or a command could make it, as in ~/.cache
        for folder in (*ours, places.socket, *secrets, *_sockets(root)):
            yield Mount(os.path.realpath(folder), "hide")
        yield from (Mount(os.path.realpath(p), "read") for p in (places.home / "skills", session.output_folder))
        if root != self._home and how == "write":
            with suppress(OSError):
                (root / ".duscode").mkdir(exist_ok=True)  # or a command could make it
            yield Mount(os.path.realpath(root / ".duscode"), "read")
        yield Mount(str(root / ".duscode/audit"), "hide")  # or every search would find the earlier ones
        yield from self._git(how, [path for path in secrets if root in path.parents])

    @property
    def temp(self) -> str:
        return f"{self._scratch}/tmp"

    def _private(self, name: str) -> str:
        if not self._scratch:
            parent = os.path.realpath(self._session.env.get("TMPDIR") or "/tmp")
            self._scratch = tempfile.mkdtemp(prefix="duscode-sandbox-", dir=parent if os.path.isdir(parent) else "/tmp")
            self._session.on_close(lambda: shutil.rmtree(self._scratch, ignore_errors=True))
        for folder in (name, "tmp"):
            os.makedirs(f"{self._scratch}/{folder}", exist_ok=True)
        return f"{self._scratch}/{name}"

    def _caches(self) -> Iterator[Path]:
        env = self._session.env
        folders = [self._home / name for name in _CACHES] + [Path(env[n]) for n in _CACHE_VARIABLES if env.get(n)]
        folders += [Path(env["CARGO_HOME"], name) for name in ("registry", "git") if env.get("CARGO_HOME")]
        for folder in folders:
            if folder.name in (".cache", "registry") and folder.parent.is_dir():
                with suppress(OSError):
                    folder.mkdir(exist_ok=True)  # its tool could not make it from inside
            if folder.is_absolute() and folder.is_dir() and not self._home.is_relative_to(folder):
                yield folder

    def _toolchains(self) -> Iterator[str]:
        session = self._session
        yield from map(str, (self._home, session.project.root, session.checkout.root, sys.prefix, sys.base_prefix))
        for name, value in session.env.items():
            if _TOOLCHAIN_VARIABLE.fullmatch(name) and name != "XDG_RUNTIME_DIR":
                yield from (path for path in value.split(":") if path.startswith("/"))
        for name in (".venv", ".venv/bin/python", "venv", "venv/bin/python", "node_modules"):
            yield str(session.checkout.root / name)

    def _kept(self, paths: Iterable[str]) -> list[Mount]:
        """What the user keeps in an emptied folder stays visible, with all that lies beside it."""
        spellings = {spelling for path in paths for spelling in (path, os.path.realpath(path))}
        tops = {"/".join(path.split("/")[:3]) for path in spellings if path.startswith(_EMPTIED) and len(path) > 5}
        inside = f"{self._session.checkout.root}/"
        return [Mount(top, "read") for top in sorted(tops - {"/run/user"}) if not top.startswith(inside)]

    def _git(self, how: Literal["read", "write"], secrets: list[Path]) -> Iterator[Mount]:
        checkout, shared = self._session.checkout, self._session.project.git_dir
        if not checkout.git_dir or not shared:
            return
        # As mount points, these cannot be renamed and replaced either.
        yield Mount(str(checkout.root / ".git"), "read")
        modules = [
            config.parent for pattern in ("*", "*/*", "*/*/*") for config in shared.glob(f"modules/{pattern}/config")
        ]
        for folder in dict.fromkeys((shared, checkout.git_dir, *modules)):
            yield Mount(str(folder), how)
            with suppress(OSError):
                (shared / "hooks").mkdir(exist_ok=True)
            yield from (Mount(os.path.realpath(folder / name), "read") for name in _GIT_FIXED)
        with suppress(OSError):
            settings = (shared / "config").read_text(errors="replace")
            for key, path in re.findall(r"(?im)^\s*(hookspath|path)\s*=\s*\"?([^\"\n]+?)\"?\s*$", settings):
                place = os.path.realpath((shared if key == "path" else checkout.root) / path)
                yield from [Mount(place, "read")] * place.startswith(f"{checkout.root}/")
        if secrets:  # or `git add -A` would stumble over what is hidden
            with suppress(OSError):
                yield Mount(str(shared / "info/exclude"), "read", self._exclude(shared / "info/exclude", secrets))

    def _exclude(self, real: Path, secrets: list[Path]) -> str:
        if not real.exists():
            real.parent.mkdir(exist_ok=True)
            real.touch()
        names = (re.sub(r"([*?\[\\ ])", r"\\\1", self._session.checkout.relative(path)) for path in secrets)
        copy = Path(self._scratch, "exclude")
        copy.write_bytes(real.read_bytes() + os.fsencode("".join(f"\n/{name}" for name in names)))
        return str(copy)

    def tidy(self) -> None:
        """A file of this name would make git read another configuration, and no mount can keep it from being made."""
        if (shared := self._session.project.git_dir) and os.path.lexists(shared / "commondir"):
            with suppress(OSError):
                (shared / "commondir").unlink()


def _sockets(root: Path) -> Iterator[Path]:
    """A read-only mount does not stop a connection, and a service would act for the command outside the sandbox."""
    with suppress(OSError):
        listed = Path("/proc/net/unix").read_text(errors="surrogateescape")
        for path in set(re.findall(r"(?m)^(?:\S+ +){3}00010000(?: +\S+){3} (/.*)$", listed)):
            yield from [Path(path)] * (not path.startswith(f"{root}/"))


def _spelt(mounts: list[Mount], asked: list[Mount]) -> list[str]:
    """Outer places come first. Of two mounts at one place the later wins, and what a launch asks for comes last."""
    words: list[str] = []
    sealed: list[str] = []
    done: dict[str, Mount] = {}
    for mount in sorted({m.place: m for m in mounts + asked}.values(), key=lambda mount: mount.place.count("/")):
        place, how, source, _ = mount
        try:
            is_folder = stat.S_ISDIR(os.stat(source or place).st_mode)
        except OSError:
            continue
        outer = place
        while outer and outer not in done:
            outer = outer.rpartition("/")[0]
        around = done.get(outer, Mount("", "read"))
        out_of_sight = around.how == "hide" or (around.place == "/tmp" and bool(around.source))
        if out_of_sight if how == "hide" else not source and how == "read" == around.how:
            continue
        if how != "hide":
            words += mount.binding
        elif is_folder:
            words += ["--tmpfs", place]
            sealed += ["--remount-ro", place]
        else:
            words += ["--ro-bind", "/dev/null", place]  # mounted without devices, so opening it fails
        done[place] = mount
    return words + sealed
