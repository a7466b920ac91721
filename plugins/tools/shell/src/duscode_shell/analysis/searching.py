"""`find` and `xargs`, which build commands out of names."""

import os
import re
from typing import TYPE_CHECKING

from duscode.api import Run
from duscode_shell.analysis import marks

if TYPE_CHECKING:
    from duscode_shell.analysis.invocation import Invocation

_RUNS = ("-exec", "-execdir", "-ok", "-okdir")
_WRITES = ("-fprint", "-fprint0", "-fprintf", "-fls")
_NAMES = ("-name", "-iname", "-path", "-ipath", "-wholename")
_NO_FILTER = ("-delete", "-depth", "-mindepth", "-maxdepth", "-xdev", "-print", "-print0", "-mount")


def find(call: "Invocation", words: list[str]) -> None:
    while words and words[0] in ("-H", "-L", "-P"):
        words = words[1:]
    count = next((n for n, word in enumerate(words) if word.startswith("-") or word in ("(", "!")), len(words))
    roots, expression = words[:count] or ["."], words[count:]
    commands, patterns, targets = [], [], []
    filtered = deletes = False
    position = 0
    while position < len(expression):
        word, following = expression[position], expression[position + 1 : position + 3]
        if word in _RUNS:
            ends = (n for n in range(position, len(expression)) if expression[n] in (";", "+"))
            commands.append(expression[position + 1 : (position := next(ends, len(expression)))])
        elif word in _NAMES and following:
            negated = position and expression[position - 1] in ("!", "-not")
            if not negated and "-prune" not in following[1:]:
                patterns.append(marks.tame(following[0]).lstrip("*/") if "path" in word else marks.tame(following[0]))
            filtered, position = True, position + 1
        elif word in _WRITES:
            targets += following[:1]
        elif marks.is_unknown(word) and not expression[position - 1].startswith("-"):
            call.found.hidden("what find is to do is known only when it runs", call.effect)
        else:
            deletes |= word == "-delete"
            filtered |= word.startswith("-") and word not in _NO_FILTER
        position += 1
    below = [os.path.join(marks.BELOW, pattern.removeprefix("./")) for pattern in patterns] or [marks.BELOW]
    everything = marks.STAR if "-mindepth" in expression else ""
    names = [os.path.join(root, name) for root in roots for name in (below if filtered else [everything])]
    if deletes or targets:
        call.effect = Run(call.effect.argv, call.effect.folder, call.effect.variables, extent="known", by=call.by)
        call.found.add(call.effect)
    for root in roots:
        call.file(root, "name")
    for target in targets:
        call.file(target, "write")
    for name in names:
        if deletes:
            call.file(name, "delete", True)
        for command in commands:
            each = name if filtered else os.path.join(name, "" if command[:1] == ["rm"] else marks.BELOW)
            call.command([word.replace("{}", each) for word in command], covered=False)
    printed = names if filtered else [os.path.join(root, marks.BELOW) for root in roots]
    call.output = marks.COMPUTED if commands or "-printf" in expression else marks.SPLIT.join(printed)


def with_input(call: "Invocation", command: list[str]) -> list[str]:
    """The command that xargs runs."""
    given = marks.COMPUTED if call.values("read") or call.stdin.startswith(marks.FILE) else call.stdin
    given = re.sub("[\"'\\\\]", "", given)
    if placeholders := call.values("placeholder"):
        each = given.strip()
        each = marks.derived(each) if "\n" in each else each.partition(marks.SPLIT)[0]
        return [word.replace(placeholders[0] or "{}", each) for word in command]
    return [*command, *filter(None, re.split(f"[\\s{marks.SPLIT}]+", given))]
