"""How programs are described, so that a command can be judged before it runs. `docs/permissions.md` has the words."""

from collections.abc import Mapping
from enum import StrEnum
from typing import NamedTuple


class Program(NamedTuple):
    """One row of the program table. Every field is a list of words with spaces between."""

    #: A program and its subcommands. `|` gives choices and `*` is a wildcard: "npm|pnpm publish".
    command: str
    #: Its traits: "reads", "known", "network", or a `Deed` in lower case. With none, it may do anything.
    does: str = ""
    #: The role of each operand; one may repeat: "text read*".
    operands: str = "path*"
    #: Role -> the options that take a value in this role: {"write": "-o --output"}.
    values: Mapping[str, str] = {}
    #: Traits -> the options that add them: {"force_push": "-f --force"}.
    flags: Mapping[str, str] = {}
    #: Traits -> the operands that add them, with wildcards. The first operand that matches decides.
    words: Mapping[str, str] = {}


class Deed(StrEnum):
    """The names of the `Act`s that commands have. Each completes "it would …"."""

    INSTALL = "install packages from the network"
    OUTSIDE = "act on something outside the project"
    UNSANDBOXED = "run outside the sandbox"
    DISCARD = "discard uncommitted changes"
    CLEAN = "delete untracked files"
    CLEAN_IGNORED = "delete ignored files"

    PUSH = "push to a remote"
    DELETE_REF = "delete or overwrite a branch or tag"
    ERASE = "erase something that undo cannot bring back"
    FORGE = "change something on GitHub or another code host"
    PUBLISH = "publish a package"
    DEPLOY = "deploy, or change cloud resources"
    SERVER = "change another machine"
    MIGRATE = "migrate or reset a database"
    DESTROY_DATA = "run destructive SQL"
    UNSEEN_SQL = "run SQL that cannot be read beforehand"
    PRODUCTION = "use a production database"
    PAY = "make or change a payment"
    REVEAL = "read or change stored credentials"
    RIGHTS = "change Duscode's own rights or settings, or start another task"
    GRAVE_SCRIPT = "run a script that does something grave"
    RUN_FETCHED = "run code that it has just downloaded"

    SUPERUSER = "run as the superuser"
    FORMAT = "format or overwrite a disk"
    POWER = "shut down or restart the computer"
    PIPE_TO_SHELL = "pipe a download into a shell"
    FORK_BOMB = "start a fork bomb"
    FORCE_PUSH = "force a push (--force-with-lease is allowed)"


_HARMLESS = frozenset((
    "CI", "LANG", "LANGUAGE", "TZ", "TERM", "COLUMNS", "LINES", "NO_COLOR", "FORCE_COLOR", "CLICOLOR", "DEBUG",
    "VERBOSE", "NODE_ENV", "RUST_BACKTRACE", "RUST_LOG", "CARGO_TERM_COLOR", "PYTHONUNBUFFERED", "PYTHONHASHSEED",
    "PYTHONDONTWRITEBYTECODE", "PYTHONIOENCODING", "CGO_ENABLED", "GOOS", "GOARCH", "GIT_OPTIONAL_LOCKS", "IFS",
))  # fmt: skip


def is_harmless_variable(name: str, value: str) -> bool:
    """Whether setting it leaves a program what it is. Most variables can make one load other code."""
    return name in _HARMLESS or name.startswith("LC_") or (name.endswith("PAGER") and value in ("", "cat"))
