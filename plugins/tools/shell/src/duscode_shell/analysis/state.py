"""A shell's variables. Each has every value that it may have at that point, and a command is judged with each.

Names that end in a dot are ours, since no script can use them: `.` is the working folder, `sourced.` says that a file
may have set anything, and `allexport.` stands for `set -a`.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import product
from math import prod

from tree_sitter import Node

from duscode.api import Act
from duscode.programs import Deed
from duscode_shell.analysis import embedded, marks
from duscode_shell.analysis.findings import MOST_BYTES, Findings, TooLarge
from duscode_shell.analysis.syntax import text_of

Variables = dict[str, tuple[str, ...]]
_MENTIONED = re.compile(r"\$\{?(\w+)")
_OF_THE_SHELL = re.compile(r"[#?$!_0-]|TMPDIR|RANDOM|SECONDS|LINENO|E?UID|PPID|BASH.*|REPLY|OPTARG|PIPESTATUS|OLDPWD")
_NUMBERS = ("#", "?", "$", "!", "RANDOM", "SECONDS", "LINENO", "UID", "EUID", "PPID")


class State:
    def __init__(self, found: Findings, variables: Variables) -> None:
        self.found, self.variables = found, variables
        self.exported: set[str] = set()
        self._chosen: dict[str, str] = {}

    @property
    def folder(self) -> str:
        return self.lookup(".")

    def lookup(self, name: str) -> str:
        if embedded.names_production_database(name):
            self.found.add(Act(Deed.PRODUCTION, name))
        if name in self._chosen:
            return self._chosen[name]
        if values := self.variables.get(name):
            return values[0] if len(values) == 1 else marks.derived(*values)
        if name in ("PWD", "*"):
            return self.lookup("." if name == "PWD" else "@")
        if _OF_THE_SHELL.fullmatch(name):
            return marks.BELOW if name in _NUMBERS else marks.COMPUTED
        missing = marks.COMPUTED if "sourced." in self.variables else marks.UNSET
        return {"IFS": " ", "@": ""}.get(name, self.found.env.get(name, missing))

    def assign(self, name: str, value: str) -> None:
        if len(value) > MOST_BYTES:
            raise TooLarge(f"a variable grows beyond {MOST_BYTES:,} bytes")
        self.variables[name] = (value,)
        self._chosen.pop(name, None)
        if name in self.found.env or name in ("PATH", "CDPATH") or "allexport." in self.variables:
            self.exported.add(name)

    def set_arguments(self, arguments: Sequence[str]) -> None:
        for name in [name for name in self.variables if name.isdigit()]:
            del self.variables[name]
        self.variables |= {str(n): (argument,) for n, argument in enumerate(arguments, 1)}
        self.variables["@"] = (marks.SPLIT.join(arguments),)

    def _merge(self, other: Variables) -> None:
        """Either this shell's state or the other may hold from here on."""
        for name in {*self.variables, *other}:
            if (mine := self.variables.get(name)) != (theirs := other.get(name)):
                before = (self.found.env.get(name, marks.COMPUTED),)
                self.variables[name] = tuple(dict.fromkeys((mine or before) + (theirs or before)))

    def _choices(self, *nodes: Node) -> Iterator[None]:
        """Goes round once for each combination of the values that the nodes may see."""
        several = {name: values for name, values in self.variables.items() if len(values) > 1}
        if several:
            mentioned = {".", *(name for node in nodes for name in _MENTIONED.findall(text_of(node)))}
            several = {name: values for name, values in several.items() if name in mentioned}
        if not several:
            yield
            return
        self.found.spend(prod(map(len, several.values())))
        outer, before, outcomes = self._chosen, self.variables, []
        for values in product(*several.values()):
            self._chosen, self.variables = dict(zip(several, values, strict=True)) | outer, dict(before)
            yield
            outcomes.append(self.variables)
        self._chosen = outer
        for outcome in outcomes:
            self._merge(outcome)
