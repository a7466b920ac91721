"""Duscode itself as a program. Plugins add commands, so only whole lines that are known to look are let through."""

import re
from collections.abc import Sequence

from duscode_shell.analysis import marks

_LOOKS = (
    r"help|version|ping|instructions|doctor|cost|audit|config|team|checks|permissions check"
    r"|(models|providers|permissions|plugins|mcp|skills|schedule|memory|sessions)( list)?"
    r"|(map|why|permissions explain)( \w\S*)+|([a-z]+ ){0,3}(-h|--help)|--version"
)
_IMPORTS = (
    r"\bduscode(\.|\s+import\s[\w\s,(]{0,100}?\b)(client|launcher|protocol|wire|_kernel|__main__)\b"
    r"|\b(import_module|__import__|run_module)\(\s*['\"]duscode"
)


def only_looks(arguments: Sequence[str]) -> bool:
    line = " ".join(word for word in arguments if word != "--json")
    # To `dus`, a first word with a space in it is a prompt.
    return bool(re.fullmatch(_LOOKS, line)) and " " not in arguments[0] and not marks.ANY.search(line)


def is_driven_by(code: str) -> bool:
    """Whether a Python program can start tasks and run commands as the user."""
    return "duscode" in code and bool(re.search(_IMPORTS, code))
