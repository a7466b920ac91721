"""One simple command: turns what the table says of its program and arguments into effects."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from duscode.api import Act, Run, Unknown
from duscode.programs import Deed, is_harmless_variable
from duscode_shell.analysis import embedded, indirect, marks, ours, outputs, roles
from duscode_shell.analysis.findings import Use
from duscode_shell.analysis.options import Entry, Sorted, sort_arguments

if TYPE_CHECKING:
    from duscode_shell.analysis.script import Shell

_SYSTEM = ("", "/bin", "/usr/bin", "/usr/local/bin", "/sbin", "/usr/sbin", "/opt/homebrew/bin")
_HOLDS_COMMAND = re.compile(r"GIT_SSH(_COMMAND)?|GIT_EXTERNAL_DIFF|\w*(PAGER|EDITOR|ASKPASS)|VISUAL|PROMPT_COMMAND")
_HOLDS_PATH = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "BASH_ENV", "ENV_FILE", "DOTENV_CONFIG_PATH", "DESTDIR")
_DEEDS = {deed.name.lower(): deed for deed in Deed}
_UNKNOWN_PROGRAM = Entry()


class Invocation:
    def __init__(
        self, shell: "Shell", argv: Sequence[str], variables: Mapping[str, str], by: Run | None = None
    ) -> None:
        self.shell, self.found = shell, shell.found
        self.argv, self.variables, self.by = argv, dict(variables), by
        self.folder, self.stdin = shell.folder, shell.stdin
        self.directory, self.name = os.path.split(argv[0])
        self.output: str | None = None
        self.traits: set[str] = set()
        self.sorted: Sorted
        self.effect: Run

    @staticmethod
    def place(shell: "Shell", folder: str = "") -> Path:
        folder = folder or shell.folder
        if folder == shell.found.folder or marks.is_unknown(folder):
            return Path(shell.found.folder)
        return Path(os.path.realpath(marks.shown(folder)))

    def run(self) -> str:
        """Adds its effects, and returns what it would print."""
        with self.found.deeper():
            self.found.spend(1 + len(self.argv) // 10)
            entry = self.found.table.find(self.name)
            self.sorted = sort_arguments(entry or _UNKNOWN_PROGRAM, self.argv[1:])
            self.traits = self.sorted.traits
            self._settle(entry)
            self._describe()
            self._check_name(entry)
            self._check_variables()
            for role, word in self.sorted.values:
                roles.apply(self, role, word)
            roles.finish(self)
            if not self.is_harmless:
                for trait in sorted(self.traits & _DEEDS.keys()):
                    self.deed(_DEEDS[trait])
            return outputs.of(self) if self.output is None else self.output

    @property
    def is_harmless(self) -> bool:
        asks = "--help" in self.traits or ("--version" in self.traits and len(self.argv) == 2)
        asks_for_help = asks and "--" not in self.argv and len(self.argv) <= 4
        return "superuser" not in self.traits and bool("harmless" in self.traits or asks_for_help)

    def values(self, role: str) -> list[str]:
        return [word for given, word in self.sorted.values if given == role]

    def _settle(self, entry: Entry | None) -> None:
        """Works out what has to be known before the run is described: its folder, variables and last traits."""
        spellings = ("--version", "-v", "-V") if "short-version" in self.traits and not self.stdin else ("--version",)
        if entry and len(self.argv) == 2 and self.argv[1] in spellings:
            self.traits &= {"superuser"}
            self.traits.add("reads")
        for role, word in self.sorted.values:
            if role == "folder":
                self.folder = os.path.join(self.folder, word)
            elif role == "assignment":
                self.variables.update([word.partition("=")[::2]])
            else:
                self.traits |= roles.traits_of(self, role, word)
        bare = not self.sorted.operands and not self.sorted.rest[1]
        if bare and "bare-installs" in self.traits and not self.traits & {"--help", "--version"}:
            self.traits.add("install")
        if "ours" in self.traits and not ours.only_looks(self.argv[1:]):
            self.traits.add("rights")
        if "local" in self.traits:
            self.traits -= {"network", *_DEEDS}
        if "looks" in self.traits:
            self.traits -= {"known", "in-place", *_DEEDS}
            self.traits.add("reads")
        if "in-earnest" in self.traits:
            self.traits.discard("harmless")

    def _describe(self) -> None:
        traits = self.traits
        variables = {name: marks.shown(value) for name, value in self.variables.items()}
        altered = not all(map(is_harmless_variable, variables, variables.values()))
        extent: Literal["reads", "known", "anything"] = "anything"
        if plain := self.directory in _SYSTEM and not altered and "runs" not in traits:
            extent = "known" if "known" in traits else "reads" if traits & {"reads", "wraps"} else "anything"
        if "shell" in traits and not self.values("script") and "checks-syntax" not in traits:
            extent = "anything"
        given = self.shell.upstream if marks.is_unknown(self.stdin) else self.stdin or None
        argv = tuple(map(marks.shown, self.argv))
        # In `python -m NAME`, the module is a part of its own, and decides.
        inspects = plain and ("inspects" in traits or ("interprets" in traits and self.sorted.rest[0] == "command"))
        self.effect = Run(argv, self.place(self.shell, self.folder), variables, given, extent, inspects, by=self.by)
        # A wrapper such as `timeout` is not a part of its own: the command inside it is.
        inside = self.values("script") or (self.sorted.rest[0] == "command" and "lists" not in traits)
        if not ("wraps" in traits and inside) or self.directory not in _SYSTEM or traits & {"runs", "known"}:
            self.found.add(self.effect)
        if marks.is_unknown(self.folder.replace(marks.BELOW, "")):
            hides: Literal["read", "write"] = "read" if extent == "reads" else "write"
            self.found.add(Unknown("its folder is known only when it runs", hides, by=self.effect))

    def _check_name(self, entry: Entry | None) -> None:
        if marks.FETCHED in self.argv[0]:
            self.deed(Deed.PIPE_TO_SHELL)
        elif marks.ANY.search(self.name) or (not self.directory and " " in self.name):
            self.found.hidden("the program is known only when it runs", self.effect)
        elif "hidden" in self.traits:
            self.found.hidden(f"what {self.name} is to do is known only when it runs", self.effect)
        elif not entry and not self.is_harmless and "--dry-run" not in self.argv:
            indirect.stranger(self)
        if self.directory not in _SYSTEM:
            self.follow(self.argv[0], self.argv[1:], needs_shebang=True)

    def _check_variables(self) -> None:
        for name, value in self.variables.items() if not self.by else ():
            if _HOLDS_COMMAND.fullmatch(name) and value not in ("", "cat", "true", ":"):
                self.script(value, inherits=False)
            elif name in _HOLDS_PATH:
                self.file(value, "read")
            elif name.startswith("GIT_CONFIG_"):
                self.found.hidden("variables give git a configuration of their own", self.effect)
        if self.effect.extent == "anything":
            words = [*self.argv[1:], *self.variables.values()]
            if any(map(embedded.is_production_database, words)):
                self.deed(Deed.PRODUCTION)

    # For the roles

    def deed(self, deed: Deed) -> None:
        self.found.add(Act(deed, shlex.join(self.effect.argv)[:200], by=self.effect))

    def file(self, word: str, use: Use, tree: bool | None = None) -> None:
        self.found.file(word, use, self.folder, self.effect, "tree" in self.traits if tree is None else tree)

    def command(self, argv: Sequence[str], covered: bool = True) -> str:
        """A command that this one runs. A rule for this one also allows it, if it is `covered`."""
        if not argv:
            return marks.COMPUTED
        shell = self.shell if "builtin" in self.traits else self._new_shell(self.shell.child())
        return Invocation(shell, argv, self.variables, self.effect if covered else None).run()

    def script(self, text: str, arguments: Sequence[str] = (), here: bool = False, inherits: bool = True) -> str:
        """Shell text that this one runs, in a new shell or `here`. A variable's own command must not inherit it."""
        text = marks.tame(self.found.streamed(text))
        if marks.FETCHED in text:
            self.deed(Deed.PIPE_TO_SHELL)
            return marks.FETCHED
        if marks.is_unknown(text.replace(marks.BELOW, "")):
            self.found.add(Unknown("a part of a script is known only when it runs", "write", by=self.effect))
        if here:
            return self.shell.script(text)
        shell = self.shell.child()
        kept = {name: values for name, values in shell.variables.items() if name.endswith(".")}
        shell.variables = kept | {name: (value,) for name, value in self.variables.items()}
        shell.exported = {name for name in self.variables if inherits or not _HOLDS_COMMAND.fullmatch(name)}
        shell.stdin = "" if text == self.stdin else self.stdin
        shell.set_arguments(arguments)
        return self._new_shell(shell).script(text)

    def _new_shell(self, shell: "Shell") -> "Shell":
        shell.variables["."] = (self.folder,)
        return shell

    def follow(self, word: str, arguments: Sequence[str], needs_shebang: bool = False) -> None:
        """A script in a file. One that this command wrote is judged whole; of any other, only the grave parts."""
        if (text := self.found.content(word, self.folder)) is None:
            return
        if word.startswith(marks.PIPE):
            self.script(text, arguments)
        elif marks.FETCHED in text:
            self.deed(Deed.RUN_FETCHED)
        elif needs_shebang and not re.match(r"#![^\n]*\b(ba|z|da|k)?sh\b", text):
            return
        elif os.path.normpath(os.path.join(self.folder, word)) in self.found.written:
            self.script(text, arguments)
        else:
            indirect.skim(self, os.path.basename(word), text, arguments)
