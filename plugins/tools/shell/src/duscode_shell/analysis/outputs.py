"""What a program prints, where that can be told. It may become a path, a script or SQL further on."""

import os
import re
from typing import TYPE_CHECKING

from duscode_shell.analysis import marks
from duscode_shell.analysis.words import unescaped

if TYPE_CHECKING:
    from duscode_shell.analysis.invocation import Invocation


def of(call: "Invocation") -> str:
    arguments, operands, traits = list(call.argv[1:]), call.sorted.operands, call.traits
    if "network" in traits:
        return marks.FETCHED
    if "silent" in traits:
        return ""
    if "prints-setup" in traits:  # as `pyenv init -` does, for `eval`
        return "export DUSCODE_SETUP=1"
    if "prints-names" in traits and len(operands) <= 1:
        return os.path.join(*operands, marks.BELOW) if operands and call.name != "ls" else marks.BELOW
    if "filters" in traits and marks.BELOW in call.stdin and not call.values("read"):
        return call.stdin
    if "names-only" in traits:
        return marks.SPLIT.join(os.path.join(word, marks.BELOW) for word in call.values("read") or ["."])
    match call.name, operands:
        case "echo", _:
            options = arguments.pop(0) if arguments and re.fullmatch("-[neE]+", arguments[0]) else ""
            text = " ".join(arguments)
            return (unescaped(text) if "e" in options else text) + "\n" * ("n" not in options)
        case "printf", [form, *values] if not marks.is_unknown(form) and len(values) * len(form) < 10_000:
            return _formatted(unescaped(form), values)
        case "cat" | "tee", _ if call.name == "tee" or operands in ([], ["-"]):
            return call.stdin
        case "cat", [path]:
            return path[1:] if path.startswith(marks.PIPE) else marks.FILE + os.path.join(call.folder, path)
        case "pwd", []:
            return call.folder
        case "git", [] if "--show-toplevel" in arguments and call.folder.startswith(call.found.root):
            return call.found.root
        case (("which" | "command"), [program]):
            return program
        case "dirname", [path] if not marks.is_unknown(path):
            return os.path.dirname(path.rstrip("/")) or "."
        case (("realpath" | "readlink"), [path]):
            return os.path.join(call.folder, path)
        case (("date" | "nproc" | "seq" | "whoami" | "wc" | "basename" | "uname"), _):
            return marks.BELOW
    files = [call.found.written.get(os.path.normpath(os.path.join(call.folder, word)), "") for word in operands]
    return marks.derived(call.stdin, *arguments, *files)


def _formatted(form: str, values: list[str]) -> str:
    def value(found: re.Match[str]) -> str:
        text = "%" if found[0] == "%%" else values.pop(0) if values else ""
        return text if found[0] in ("%s", "%%") else unescaped(text) if found[0] == "%b" else marks.derived(text)

    text, waiting = "", -1
    while waiting != len(values) and (values or waiting < 0):
        waiting = len(values)
        text += re.sub(r"%[-+ #\d.*]*[a-zA-Z%]", value, form)
    return text
