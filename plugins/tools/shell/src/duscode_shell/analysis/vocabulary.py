"""The words that a row of the program table may use. `docs/permissions.md` explains those meant for plugins."""

from duscode.api import suggest
from duscode.programs import Deed, Program

ROLES = frozenset((
    "text", "path", "read", "list", "write", "change", "delete", "source", "target", "target-folder", "folder",
    "archive", "name", "pattern", "patterns", "url", "host", "remote", "endpoint", "download", "upload", "data",
    "method", "command", "file-command", "package-command", "elsewhere", "remote-script", "module", "script", "helper",
    "split", "code", "sed", "awk", "sql", "sql-file", "database", "task", "make-target", "package-script", "package",
    "expression", "placeholder", "variable", "alias", "revision", "branch-or-path", "git-setting", "git-key",
    "git-alias",
    "glob",
))  # fmt: skip
TRAITS = frozenset((
    "reads", "known", "runs", "looks", "wraps", "network", "remote", "database", "harmless", "in-earnest", "local",
    "tree", "in-place", "moves", "mirrors", "packs", "saves", "writes-here", "index-only", "lists", "fetches",
    "fetches-programs", "shell", "interprets", "inline", "from-input", "checks-syntax", "builtin", "exports", "joins",
    "appends", "searches", "assigns", "options-first", "long-options", "bare-options", "mode-first", "bare-installs",
    "pattern", "silent", "filters", "names-only", "prints-names", "prints-setup", "follows", "hidden",
    "short-version", "inspects", "ours", "symbolic", "from-here",
    *(deed.name.lower() for deed in Deed),
))  # fmt: skip


def checked(row: Program) -> Program:
    """A misspelt word would quietly make a program look harmless."""
    traits = " ".join([row.does, *row.flags, *row.words]).split()
    for words, known in ((traits, TRAITS), ([*row.operands.replace("*", "").split(), *row.values], ROLES)):
        if unknown := [word for word in words if word not in known]:
            raise ValueError(
                f"The row for '{row.command}' has the unknown word '{unknown[0]}'.{suggest(unknown[0], known)}"
            )
    return row
