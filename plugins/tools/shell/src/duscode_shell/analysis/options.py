"""Looks a command up in the program table, and sorts its arguments into roles."""

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from typing import NamedTuple

from duscode.programs import Program
from duscode_shell.analysis import marks

#: Roles that take the word and all that follows it.
REST = frozenset(("command", "elsewhere", "remote-script", "file-command", "package-command", "expression"))
_EXCLUDING = re.compile(r"exclude|ignore|skip|omit")
_GIVEN_BY_OPTIONS = ("pattern", "sed", "awk")


class Entry:
    """A program or one of its subcommands."""

    def __init__(self, parent: "Entry | None" = None) -> None:
        self.parent = parent
        self.row: Program | None = None
        self.children: dict[str, Entry] = {}

    @property
    def program(self) -> Program:
        return self.row or (self.parent.program if self.parent else Program(""))

    def child(self, word: str) -> "Entry | None":
        if word in self.children:
            return self.children[word]
        return next((entry for name, entry in self.children.items() if "*" in name and fnmatchcase(word, name)), None)

    @cached_property
    def options(self) -> dict[str, tuple[str, str]]:
        """Each option's role, or else its traits. A subcommand has its parent's, unless those must come first."""
        inherits = self.parent and "options-first" not in self.parent.program.does
        options = dict(self.parent.options) if self.parent and inherits else {}
        if self.row:
            options |= {name: (role, "") for role, names in self.row.values.items() for name in names.split()}
            for traits, names in self.row.flags.items():
                for name in names.split():
                    options[name] = (options.get(name, ("", ""))[0] if self._takes_value(name) else "", traits)
        return options

    def _takes_value(self, name: str) -> bool:
        return any(name in names.split() for names in self.program.values.values())


class Table:
    """Entries are built on first use, since a command names few of the programs."""

    def __init__(self, rows: Iterable[Program]) -> None:
        self._rows: dict[str, list[Program]] = {}
        for row in rows:
            for name in row.command.partition(" ")[0].split("|"):
                self._rows.setdefault(name, []).append(row)
        self._prefixes = [name for name in self._rows if name.endswith("*")]
        self._entries: dict[str, Entry] = {}

    def find(self, name: str) -> Entry | None:
        if name not in self._rows:
            bare = re.sub(r"(\.exe|@.*|[\d.]+)$", "", name)  # python3.12, wrangler@latest
            name = bare if bare in self._rows else next((p for p in self._prefixes if name.startswith(p[:-1])), "")
        if name and name not in self._entries:
            self._entries[name] = root = Entry()
            for row in self._rows[name]:
                level = [root]
                for choices in row.command.split()[1:]:
                    level = [e.children.setdefault(word, Entry(e)) for e in level for word in choices.split("|")]
                for entry in level:
                    entry.row = row
        return self._entries.get(name)


class Sorted(NamedTuple):
    traits: set[str]
    values: list[tuple[str, str]]  # each option's value and each operand, after its role
    rest: tuple[str, list[str]]  # the role that took the remaining words, and those
    operands: list[str]


def sort_arguments(entry: Entry, arguments: Sequence[str]) -> Sorted:
    return _Sorter(entry, arguments).sort()


class _Sorter:
    def __init__(self, entry: Entry, arguments: Sequence[str]) -> None:
        self._entry, self._words = entry, list(reversed(arguments))
        self._traits: set[str] = set()
        self._values: list[tuple[str, str]] = []
        self._given: set[str] = set()  # the roles of the options so far
        self._operands: list[str] = []
        self._rest: tuple[str, list[str]] = ("", [])
        if "bare-options" in entry.program.does and arguments and arguments[0].isalpha():  # tar czf
            self._words[-1] = f"-{arguments[0]}"

    def sort(self) -> Sorted:
        options, after_unknown = True, ""
        while self._words:
            word, previous, after_unknown = self._words.pop(), after_unknown, ""
            roles, key = self._roles(), word.partition("=")[0] + "="
            if roles[:1] == ["expression"]:
                self._take_rest("expression", word)
            elif options and word == "--":
                options = False
            elif "mode-first" in self._entry.program.does and re.fullmatch("-[rwxXst]+", word):  # chmod -x
                self._operands.append(word)
            elif options and word.startswith("-") and len(word) > 1:
                after_unknown = "" if self._option(word) or "=" in word else word
            elif "=" in word and key in self._entry.options:  # dd's of=FILE
                self._values.append((self._entry.options[key][0], word[len(key) :]))
            elif "=" in word and "assigns" in self._entry.program.does and re.fullmatch(r"[\w.]+=", key):
                self._values.append(("assignment", word))
            elif not self._operands and self._descend(word, previous):
                pass
            elif len(self._operands) < len(roles) and roles[len(self._operands)] in REST:
                self._take_rest(roles[len(self._operands)], word)
            elif not (roles == ["path*"] and _EXCLUDING.search(previous)):
                self._operands.append(word)
        return self._finish()

    def _roles(self) -> list[str]:
        """An option such as grep's -e gives what the first operand would have been."""
        roles = self._entry.program.operands.split()
        given = self._given | self._traits
        if "target-folder" in given:
            return roles[:-1]
        if "inline" in given:
            return ["script", "argument*"]
        if "file-command" in roles and given & {"code", "script", "from-input"}:
            return ["path*"]
        return roles[1:] if roles and roles[0] in _GIVEN_BY_OPTIONS and given & {roles[0], "patterns"} else roles

    def _descend(self, word: str, previous: str) -> bool:
        entry = self._entry
        if not entry.children:
            return False
        if marks.is_unknown(word) and "command" not in entry.program.operands:
            self._traits.add("hidden")
        if word.startswith("+") and not entry.parent:  # cargo +nightly
            return True
        if child := entry.child(word):
            self._entry = child
            return True
        # The value of an option that the table does not know, if a subcommand still follows.
        following = next((later for later in reversed(self._words) if not later.startswith("-")), "")
        return bool(previous) and following in entry.children

    def _take_rest(self, role: str, word: str) -> None:
        self._rest, self._words = (role, [word, *reversed(self._words)]), []

    def _option(self, word: str) -> bool:
        options = self._entry.options
        name, sign, value = word.partition("=")
        if name not in options and name.startswith("--") and len(name) > 3:
            # GNU programs take any unique beginning. It never makes the verdict milder.
            begun = [known for known in options if known.startswith(name) and "harmless" not in options[known][1]]
            name = next((known for known in begun if sign or not options[known][0]), name)
        if name in options:
            self._apply(*options[name], value if sign else None)
            return True
        if word.startswith("--") or "long-options" in self._entry.program.does:
            if word in ("--help", "--version"):
                self._traits.add(word)
            elif sign and not _EXCLUDING.search(name) and "path*" in self._entry.program.operands:
                self._values.append(("path", value))
            return False
        known = False
        for end, letter in enumerate(word[1:], 2):
            if attached := options.get(f"-{letter}?"):  # its value is optional, so never the next word
                self._apply(*attached, word[end:])
                return True
            if known := f"-{letter}" in options:
                role, traits = options[f"-{letter}"]
                self._apply(role, traits, word[end:] or None if role else None)
                if role:
                    break
        return known

    def _apply(self, role: str, traits: str, value: str | None) -> None:
        if role or value not in ("false", "none", "0"):
            self._traits.update(traits.split())
        if role and value is None and self._words:
            value = self._words.pop()
        if role == "split":  # env -S
            self._words += reversed([word.strip("\"'") for word in (value or "").split()])
        elif role in REST or role == "module":
            self._take_rest("command" if role == "module" else role, value or "")
        elif role and value is not None:
            self._values.append((role, value))
            self._given.add(role)

    def _finish(self) -> Sorted:
        program, operands, roles = self._entry.program, self._operands, self._roles()
        traits = self._traits | set(program.does.split())
        patterns = [(pattern, given) for given, listed in program.words.items() for pattern in listed.split()]
        traits.update(next((given for word in operands for p, given in patterns if fnmatchcase(word, p)), "").split())
        if (star := next((n for n, role in enumerate(roles) if role.endswith("*")), None)) is not None:
            roles[star : star + 1] = [roles[star][:-1]] * max(0, len(operands) - len(roles) + 1)
        values = self._values + list(zip([*roles, *["text"] * len(operands)], operands, strict=False))
        return Sorted(traits, values, self._rest, operands)
