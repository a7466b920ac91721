"""Tells a wrong import from one of a package that the project uses, but that the server cannot find."""

import re
from collections.abc import Collection
from pathlib import Path

from duscode.contracts import LanguageServer
from duscode_lsp import files
from duscode_lsp.problems import Problem

_UNRESOLVED = re.compile(
    r"""(?:^Import "|^Cannot find module '|install type definitions for )(a test runner|@?\w[\w-]*)"""
)
_ALWAYS_KNOWN = ("pytest", "node", "a test runner")
_MANIFESTS = ("requirements-dev.txt", "Pipfile", "environment.yml", "tox.ini")


def uninstalled(
    problems: list[Problem], server: LanguageServer, base: Path, root: Path, changed: Collection[str]
) -> dict[Problem, str]:
    """Those that are about such a package, each with its name."""
    named = {problem: found[1] for problem in problems if (found := _UNRESOLVED.search(problem.message))}
    if not named:
        return {}
    paths = list(files.stamps(server, base, root))
    own = {part.partition(".")[0] for path in (*paths, *changed) for part in path.split("/")}
    manifests = [path for path in paths if path.endswith(tuple(server.root_markers))]
    declared = "".join(files.read(base, [*manifests, *(str(root / name) for name in _MANIFESTS)]).values()).lower()
    sources = files.read(base, set(paths) - set(changed)).values()

    def is_used(name: str) -> bool:
        spelt = re.sub(r"_|\\-", "[-_]", re.escape(name))
        imported = re.compile(rf"""\b(?:import|from|require)[ (]+["']?{spelt}(?![\w-])""")
        listed = re.search(rf"(?<![\w-]){spelt.lower()}(?![\w-])", declared)
        return bool(name in _ALWAYS_KNOWN or listed or any(name in text and imported.search(text) for text in sources))

    known = {name for name in set(named.values()) - own if is_used(name)}
    return {problem: name for problem, name in named.items() if name in known}
