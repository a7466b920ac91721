"""The values to mask beside provider keys: the vault's, well-known tokens, and what `.env` files hold."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from duscode.api import Session, UsageError
from duscode.storage import read_json

_TOKEN_VARIABLES = (
    "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AZURE_CLIENT_SECRET", "GITHUB_TOKEN", "GH_TOKEN", "GITLAB_TOKEN",
    "NPM_TOKEN", "HF_TOKEN", "CLOUDFLARE_API_TOKEN", "STRIPE_SECRET_KEY", "VERCEL_TOKEN", "TWINE_PASSWORD",
)  # fmt: skip
_ENV_FILES = (".env", ".env.local")
_SECRET_KEY = r"(?i)secret|passw|(key|token|pass|pwd|credentials?|salt|dsn|auth)\d*$"
_PUBLIC_KEY = r"(?i)public|publishable|_(url|uri|path|file|dir|name|id|host|domain|type|header|algorithm)$"
_ASSIGNMENT = r"""(?m)^[ \t]*(?:export[ \t]+)?["']?([\w.-]+)["']?[ \t]*[=:][ \t]*(?:"([^"\n]*)"|'([^'\n]*)'|(\S+))"""
_LARGEST_FILE = 200_000
_MOST_VALUES = 300


def vault_file(session: Session) -> Path:
    return session.engine.places.home / "vault.json"


def vault_entries(session: Session) -> dict[str, str | None]:
    """Each name with its value; None for one that is taken from the variable of that name."""
    entries = read_json(vault_file(session)).get("secrets", {})
    if not isinstance(entries, dict) or not all(isinstance(value, str | None) for value in entries.values()):
        raise UsageError(f"{vault_file(session)}: 'secrets' must give each name a text or null. It was left as it is.")
    return entries


def known_values(session: Session) -> Iterator[str]:
    for name, value in vault_entries(session).items():
        whole = session.env.get(name, "") if value is None else value
        yield from (whole, *whole.splitlines())
    yield from (session.env[name] for name in _TOKEN_VARIABLES if name in session.env)
    folders = dict.fromkeys((session.checkout.root, session.folder))
    yield from values_in(folder / name for folder in folders for name in _ENV_FILES)


def values_in(files: Iterable[Path]) -> list[str]:
    values: list[str] = []
    for file in files:
        if text := _text(file):
            example = _text(file.with_name(".env.example"))
            values += [value for value in _secrets_in(text) if value not in example]
    return values[:_MOST_VALUES]


def _text(file: Path) -> str:
    try:
        readable = os.path.isfile(file) and os.path.getsize(file) < _LARGEST_FILE
        return file.read_text("utf-8-sig", "replace") if readable else ""
    except OSError:
        return ""


def _secrets_in(text: str) -> Iterator[str]:
    if "PRIVATE KEY" in text:
        yield from re.findall(r"(?m)^[A-Za-z\d+/=]{32,}$", text)
    for name, *spellings in re.findall(_ASSIGNMENT, text):
        value = "".join(spellings)
        if password := re.match(r"[\w+]+://[^/:@]*:([^/]+)@", value):
            value = password[1]
        elif not re.search(_SECRET_KEY, name) or re.search(_PUBLIC_KEY, name):
            continue
        # Masking a plain word such as "postgres" would ruin ordinary text.
        if not re.fullmatch(r"[A-Za-z][a-z]{0,9}|development|placeholder|\d+|\$\{?\w+\}?", value):
            yield value
