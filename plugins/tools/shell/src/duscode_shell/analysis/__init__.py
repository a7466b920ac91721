"""Reads a command, without running it, into the effects of each of its parts."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from duscode.api import Effect, Run
from duscode.programs import Program
from duscode_shell.analysis import marks
from duscode_shell.analysis.findings import MOST_BYTES, Findings, TooLarge
from duscode_shell.analysis.options import Table
from duscode_shell.analysis.script import Shell
from duscode_shell.analysis.syntax import new_parser
from duscode_shell.analysis.vocabulary import checked
from duscode_shell.table import PROGRAMS


class Analyser:
    def __init__(self, programs: Iterable[Program] = ()) -> None:
        self._parser, self._table = new_parser(), Table([*PROGRAMS, *map(checked, programs)])

    def effects(self, command: str, folder: Path, root: Path, env: Mapping[str, str]) -> list[Effect]:
        if len(command) > MOST_BYTES or len(command.encode(errors="replace")) > MOST_BYTES:
            raise TooLarge(f"it is longer than {MOST_BYTES:,} bytes")
        found = Findings(self._parser, self._table, env, folder, root)
        if marks.ANY.search(command) or "\0" in command:
            found.hidden("it holds characters that are not text")
            command = marks.ANY.sub("?", command).replace("\0", "?")
        try:
            Shell(found, {".": (str(folder),)}).script(command.encode(errors="replace").decode())
        except RecursionError:
            raise TooLarge("it is nested too deeply") from None
        if not any(isinstance(effect, Run) for effect in found.effects):
            found.add(Run((":",), folder, extent="reads"))  # a call with no effects would pass unjudged
        return found.effects
