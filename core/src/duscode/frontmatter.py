"""The headers of Markdown files that people share between agents: skills, commands, rules, kinds of worker.

They look like YAML and often are not (`globs: *.ts`, a colon in a description), so they are read line by line.
"""

import os
import re
from io import BytesIO, TextIOWrapper
from pathlib import Path
from typing import NamedTuple

_HEADER = re.compile(r"\s*---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*$\n?", re.DOTALL | re.MULTILINE)
_FIELD = re.compile(r"^([\w-]+)[ \t]*:(.*(?:\n(?:[ \t-].*|(?=\n)))*)", re.MULTILINE)
#: A block's opening sign, an item's dash, and a comment.
_NOT_ITEMS = re.compile(r"\A[ \t]*[|>][+-]?[ \t]*$|^[ \t]*- |(?<!\S)# [^\n)]{0,200}$", re.MULTILINE)
_CLAUDE_TOOLS = {
    "Read": ["read_file"], "Write": ["write_file"], "Edit": ["edit_file", "apply_patch"],
    "MultiEdit": ["edit_file", "apply_patch"], "Glob": ["glob"], "LS": ["glob"], "Grep": ["grep"],
    "Bash": ["bash", "job"], "WebFetch": ["web_fetch"], "WebSearch": ["web_search"], "TodoWrite": ["plan"],
    "AskUserQuestion": ["ask_user"], "Skill": ["load_skill"],
}  # fmt: skip


class Document(NamedTuple):
    fields: dict[str, str]  # each value as it was written
    body: str
    broken: bool = False  # a header opens and never closes

    def text(self, key: str) -> str:
        value = re.sub(r"^[|>][+-]?[ \t]*\n", "", self.fields.get(key, "").strip(" \t"))
        return _unquoted(" ".join(value.split()))

    def flag(self, key: str) -> bool:
        return self.text(key).partition(" #")[0].lower() in ("true", "yes", "on")

    def items(self, key: str, *, spaces: bool = False) -> list[str]:
        """A list in any of its spellings: in brackets, with dashes, with commas or, if allowed, with `spaces`."""
        value = _NOT_ITEMS.sub(",", self.fields.get(key, "")).strip(" \t\n,")
        value = value[1:-1] if value[:1] + value[-1:] == "[]" else value
        plain = r"[^,\s]" if spaces else r"[^,\n]"
        found = re.findall(rf"(?:\([^()]*\)|\{{[^{{}}]*\}}|{plain})+", value)
        return [item for piece in found if (item := piece.strip().strip("\"'").strip())]


def parse(content: bytes) -> Document:
    text = TextIOWrapper(BytesIO(content), "utf-8-sig", "replace").read()  # with any line ends
    if not (header := _HEADER.match(text)):
        return Document({}, text, broken=bool(re.match(r"\s*---[ \t]*\n", text)))
    return Document(dict(_FIELD.findall(re.sub(r"(?m)^#.*\n", "", header[1]))), text[header.end() :])


def tool_grants(items: list[str]) -> dict[str, list[str]]:
    """Our names for tools named as in Claude Code, each with its patterns: `Bash(git:*)` gives `git *`."""
    grants: dict[str, list[str]] = {}
    for item in items:
        name, _, pattern = item.removesuffix(")").partition("(")
        for ours in _CLAUDE_TOOLS.get(name, [name]):
            grants.setdefault(ours, []).append(re.sub(r":\*$", " *", pattern) or "*")
    return grants


def _unquoted(text: str) -> str:
    if len(text) < 2 or text[0] != text[-1] or text[0] not in "\"'":
        return text
    return text[1:-1].replace('\\"', '"') if text[0] == '"' else text[1:-1].replace("''", "'")


def files_below(folder: Path, *suffixes: str) -> list[Path]:
    """In name order. Linked folders are followed, each once, since people share rules that way."""
    found, seen = list[Path](), set[str]()
    for place, folders, names in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(place)) in seen or len(seen) >= 200:
            folders.clear()
            continue
        seen.add(real)
        found += [Path(place, name) for name in names if name.lower().endswith(suffixes) and name[0] != "."]
    return sorted(found)
