"""Rules such as `bash(pnpm run lint *)`, `edit(docs/**)`, `read(~/notes/**)`, `host(example.com)` and `web_search`."""

import os
import re
import shlex
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from duscode.api import Reach, Run, UsageError, suggest
from duscode.programs import is_harmless_variable

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

LOCAL = "host(localhost)"
_KINDS = {
    "bash": "bash", "edit": "edit", "read": "read", "host": "host", "write": "edit", "edit_file": "edit",
    "write_file": "edit", "multiedit": "edit", "read_file": "read", "webfetch": "host", "web_fetch": "host",
}  # fmt: skip
_EXAMPLES = "Rules look like bash(npm test), bash(npm run lint *), edit(docs/**), host(example.com) or a tool's name."
_STAR = "\ufdd0"
_QUOTED = r"""'[^']*'|"(?:\\.|[^"\\])*"|\\."""
_GLOBAL_OPTIONS = r"(?:\0-[^\0]*(?:\0[^\0]*)?){0,4}"


class Pattern:
    """One rule, without what it decides."""

    def __init__(self, text: str) -> None:
        text = text.strip().translate(str.maketrans("“”‘’\xa0", "\"\"'' "))
        if not (found := re.fullmatch(r"([\w*.:-]+)\s*(?:\((.*)\))?", text, re.DOTALL)):
            raise UsageError(f"'{text}' is not a rule. {_EXAMPLES}")
        name, inner = found[1], found[2]
        if inner is not None and name.lower() not in _KINDS:
            raise UsageError(f"'{name}' takes nothing in brackets.{suggest(name, _KINDS)} {_EXAMPLES}")
        if inner is not None and not inner.strip():
            raise UsageError(f"The rule '{text}' is empty. {_EXAMPLES}")
        self.kind = _KINDS.get(name.lower(), "tool")
        self.inner = (
            name if self.kind == "tool" else (inner or ("*" if self.kind in ("bash", "host") else "**")).strip()
        )
        if self.kind == "host":
            self.inner = re.sub(r"^(domain:|\w+://)|/$", "", self.inner.lower())
        self.text = name if self.kind == "tool" else f"{self.kind}({self.inner})"
        self._words = self._split() if self.kind == "bash" else []
        self.is_exact = not any(_STAR in word for word in self._words)

    def _split(self) -> list[str]:
        """No words for a line of several parts, which matches only that very line."""
        if re.search(r"[;&|<>()`$\n]", re.sub(_QUOTED, "", self.inner)):
            return []
        try:
            return shlex.split(re.sub(f"({_QUOTED})|\\*", lambda found: found[1] or _STAR, self.inner))
        except ValueError as error:
            raise UsageError(f"{error} in the rule '{self.text}'.") from error

    @cached_property
    def _command(self) -> tuple[dict[str, str], list[str]]:
        words, variables = list(self._words), {}
        while words and re.match(r"\w+=", words[0]):
            name, _, value = words.pop(0).partition("=")
            variables[name] = value
        parts = [r"(?:\0.*)?" if w == _STAR else r"\0" + re.escape(w).replace(_STAR, r"[^\0]*") for w in words]
        if words and words[-1].endswith(f":{_STAR}"):  # as Claude Code writes "and anything after it"
            parts[-1] = rf"\0{re.escape(words[-1][:-2])}(?::[^\0]*)?(?:\0.*)?"
        return variables, parts

    def matches_run(self, run: Run, loosely: bool = False) -> bool:
        """`loosely` is for rules that forbid: a path, a variable or a global option does not get around them."""
        variables, parts = self._command
        if not parts:
            return False
        arguments = "".join(f"\0{word}" for word in run.argv[1:])
        if re.fullmatch("".join(parts), f"\0{run.argv[0]}{arguments}", re.DOTALL):
            return (
                loosely
                or self._words == [_STAR]
                or all(
                    is_harmless_variable(name, value)
                    or fnmatchcase(value, variables.get(name, "\0").replace(_STAR, "*"))
                    for name, value in run.variables.items()
                )
            )
        spaced = parts[0] + _GLOBAL_OPTIONS * (len(parts) > 1 and r"\0\-" not in parts[1]) + "".join(parts[1:])
        return loosely and bool(re.fullmatch(spaced, f"\0{os.path.basename(run.argv[0])}{arguments}", re.DOTALL))

    @cached_property
    def _spec(self) -> "GitIgnoreSpec":
        from pathspec import GitIgnoreSpec

        return GitIgnoreSpec.from_lines([self._base_and_glob[1]])

    @cached_property
    def _base_and_glob(self) -> tuple[str, str]:
        """A rule names a place from the checkout's root, unless it starts with a wildcard, `~`, `..` or `/`."""
        leading = re.match(r"(?:~/|/|\.\./)(?:[^*?\[\\/]*/)*", self.inner)
        base, glob = (leading[0], self.inner[leading.end() :]) if leading else ("", self.inner.removeprefix("./"))
        return base, "**" if glob in ("", ".") else glob if glob.startswith("*") and not base else f"/{glob}"

    def _folder(self, root: Path, home: Path) -> Path:
        base = self._base_and_glob[0]
        return (home / base[2:] if base.startswith("~") else root / base).resolve() if base else root

    def lies_below(self, path: Path, root: Path, home: Path) -> bool:
        """Whether deleting the folder `path` would take the place that the rule names with it."""
        named = re.split(r"[*?\[]", self._base_and_glob[1])[0].lstrip("/")
        return (self._folder(root, home) / named).is_relative_to(path)

    def matches_path(self, path: Path, root: Path, home: Path) -> bool:
        folder = self._folder(root, home)
        if not path.is_relative_to(folder):
            return False
        name = "." if path == folder else str(path.relative_to(folder))
        return self._spec.match_file(name) or (path.is_dir() and self._spec.match_file(f"{name}/\0"))

    def matches_host(self, reach: Reach) -> bool:
        host, _, port = self.inner.rpartition(":") if re.search(r"[^:]:\d+$", self.inner) else (self.inner, "", "")
        if port and int(port) != reach.port:
            return False
        return Reach(host).local if reach.local else fnmatchcase(reach.host, host)
