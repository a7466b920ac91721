"""The one rule about secret files, and the search for those that git does not track."""

import os
import re
from collections.abc import Callable
from pathlib import Path

import anyio

from duscode.api import Session
from duscode.git import git
from duscode_guards.settings import GuardSettings

_SECRET_NAME = re.compile(
    r"\.env([.*_-].*)?|.+\.env|\.envrc|\.dev\.vars|.+\.(pem|key|p8|p12|pfx|jks|keystore|ppk|kdbx|tfstate(\.backup)?)"
    r"|id_(rsa|dsa|ecdsa|ed25519)([_*-][^.]*)?|[._]netrc|\.(pgpass|pypirc|git-credentials|htpasswd|vault-token|npmrc)"
    r"|(client_secret.*|service[_-]?account.*|.*adminsdk.*)\.json|secrets?\.(json|ya?ml|toml)|kubeconfig"
    r"|(.*[._-])?credentials\.(json|ya?ml|toml|ini|csv)|\.secrets?|(deploy|private)[_-]key(\.txt)?|ssh_host_\w+_key"
    r"|(gcp|gcloud|google|firebase|sa|api|private|secret)[_-]?keys?\.json|id_(rsa|ed25519)\.(bak|old)",
    re.IGNORECASE,
)
_TEMPLATE = re.compile(
    r"(^|[._-])(example|sample|template|tmpl|tpl|dist|defaults|schema)(\.env)?$|\.([cm]?[jt]s|py|md)$", re.IGNORECASE
)
_CREDENTIAL_FOLDERS = (".ssh", ".aws", ".azure", ".gnupg", ".kube", ".password-store", ".oci")
_IN_HOME = (
    *_CREDENTIAL_FOLDERS, ".config/gcloud", ".config/gh", ".config/glab-cli", ".config/hub", ".config/doctl",
    ".config/op", ".config/rclone", ".config/sops", ".config/stripe", ".config/git/credentials", ".docker/config.json",
    ".cargo/credentials", ".cargo/credentials.toml", ".gem/credentials", ".terraform.d/credentials.tfrc.json",
    ".fly/config.yml", ".my.cnf", ".s3cfg", ".boto", ".local/share/keyrings", ".cache/huggingface/token",
    ".codex/auth.json", ".claude/.credentials.json", ".gemini/oauth_creds.json", ".mozilla", ".config/google-chrome",
    ".config/chromium", "Library/Keychains",
)  # fmt: skip
_OURS_IN_THE_OPEN = re.compile(r"(skills|commands|workers)(/.*)?|.*\.md|(permissions|trust|checks)\.json")
_DEPENDENCIES = frozenset(
    (".git", ".duscode", "node_modules", "site-packages", "__pycache__", "target", ".tox", ".next")
)
_MOST_SCANNED = 50_000


def has_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.fullmatch(name) and not _TEMPLATE.search(name))


class Scan:
    """A task's list of secret files."""

    found: list[Path] | None = None
    root: Path | None = None
    stamp = 0


class Untracked(set[Path]):
    """What a session has found so far. A confined command must not uncover a file by telling git that it is tracked."""


class SecretFiles:
    def __init__(self, session: Session) -> None:
        self._session, places = session, session.engine.places
        self._home, self._ours = places.user.resolve(), f"{places.home.resolve()}/"
        self._credentials = tuple(f"{self._home}/{name}/" for name in _IN_HOME)
        self._ours_at_work = tuple(f"{folder.resolve()}/" for folder in (places.state, places.socket.parent))
        self._root = f"{session.checkout.root}/"
        self._patterns: list[str] = []
        self._matches: Callable[[str], bool] = bool
        self._linked = self._link_targets()

    def _link_targets(self) -> tuple[str, ...]:
        """Tools judge a link's target, so `.env` and `~/.ssh` stay secret when they are links."""
        links = [path[:-1] for path in self._credentials if os.path.islink(path[:-1])]
        with os.scandir(self._root) as entries:
            links += [e.path for e in entries if e.is_symlink() and has_secret_name(e.name) and not e.is_dir()]
        return tuple(f"{os.path.realpath(link)}/" for link in links)

    def is_secret(self, path: Path) -> bool:
        text = os.path.join(self._root, path)
        folder, name = os.path.split(text)
        if self._is_listed(text):
            return True
        if has_secret_name(name):
            return _holds_secrets(text, name.lower()) or (folder == str(self._home) and not os.path.exists(text))
        if f"{text}/".startswith(self._credentials + self._linked) or "/.ssh/" in text or "/.aws/" in text:
            return not name.endswith(".pub")
        if f"{text}/".startswith(self._ours) and not (
            text.startswith(self._root) and self._root.startswith(self._ours)
        ):
            return not _OURS_IN_THE_OPEN.fullmatch(text[len(self._ours) :])  # any plugin may keep a login there
        if text.startswith(self._ours_at_work) and not text.startswith(self._root):
            return "token" in name or name.endswith(".sock")
        return (text.startswith("/proc/") and name == "environ") or text in ("/etc/shadow", "/etc/gshadow")

    def _is_listed(self, text: str) -> bool:
        if not (patterns := self._session.settings(GuardSettings).secret_files):
            return False
        if patterns != self._patterns:
            from pathspec import GitIgnoreSpec

            lines = [re.sub(r"^\./", "/", re.sub("^~/", f"{self._home}/", line.strip())) for line in patterns]
            self._patterns, self._matches = patterns, GitIgnoreSpec.from_lines(lines).match_file
        return self._matches(text.removeprefix(self._root) + "/" * os.path.isdir(text))

    async def secret_places(self) -> list[Path]:
        session = self._session
        scan, stamp = (session.task or session).state(Scan), self._stamp()
        moved = scan.found is None or not all(map(os.path.lexists, scan.found))
        if scan.found is None or moved or (scan.root, scan.stamp) != (session.checkout.root, stamp):
            found = [Path(path) for path in (*self._credentials, *self._listed_outside()) if os.path.exists(path[:-1])]
            found += (
                [self._home / name for name in os.listdir(self._home) if has_secret_name(name)]
                if self._home.is_dir()
                else []
            )
            for root in {session.checkout.root, session.project.root}:
                found += await anyio.to_thread.run_sync(self._scan, root, await self._untracked(root))
            known = session.state(Untracked)
            known.update(path.resolve() for path in found if self.is_secret(path))
            places = {path for path in known if os.path.lexists(path)}
            scan.found, scan.root, scan.stamp = sorted(places), session.checkout.root, stamp
        return scan.found

    def _stamp(self) -> int:
        """Changes when a secret file appears at the root, which is where people put them while a task runs."""
        return hash(tuple(sorted(name for name in os.listdir(self._root) if name[0] == "." and has_secret_name(name))))

    def _listed_outside(self) -> list[str]:
        patterns = self._session.settings(GuardSettings).secret_files
        return [f"{self._home}/{line[2:].removesuffix('**').rstrip('/')}/" for line in patterns if line[:2] == "~/"]

    async def _untracked(self, root: Path) -> list[str]:
        if self._session.checkout.git_dir:
            listed = await git(self._session, "ls-files", "-z", "--others", "--directory", folder=root, check=False)
            if not listed.status:
                return [os.fsdecode(name) for name in listed.stdout.split(b"\0") if name]
        return [""]

    def _scan(self, root: Path, names: list[str]) -> list[Path]:
        """Breadth first, so that a huge folder of data costs only the deepest places."""
        queue, found = [f"{root}/{name}" for name in names], []
        for count, text in enumerate(queue):
            name = os.path.basename(text.rstrip("/"))
            if self._is_listed(text.rstrip("/")) or (not text.endswith("/") and has_secret_name(name)):
                found.append(Path(text))
            elif text.endswith("/") and name not in _DEPENDENCIES and max(count, len(queue)) < _MOST_SCANNED:
                try:
                    with os.scandir(text) as entries:
                        below = [entry.path + "/" * entry.is_dir(follow_symlinks=False) for entry in entries]
                except OSError:
                    continue
                queue += [] if f"{text}pyvenv.cfg" in below or f"{text}CACHEDIR.TAG" in below else below
        return found


def _holds_secrets(path: str, name: str) -> bool:
    """Some names are shared with what is harmless: a virtual environment, a certificate, a registry's address."""
    if os.path.isdir(path):
        return False
    if not name.endswith((".pem", ".npmrc")):
        return True
    try:
        content = Path(path).read_bytes() if os.path.isfile(path) else None
    except OSError:
        return True
    if name == ".npmrc":
        return bool(content and re.search(rb"(_auth\w*|_password)\s*=\s*[^$\s]", content))
    return content is None or b"PRIVATE KEY" in content or not re.search(b"BEGIN (CERTIFICATE|PUBLIC KEY)", content)
