"""Parses with tree-sitter, and steps around the places where its grammar and bash disagree."""

import re
from typing import NamedTuple

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from duscode_shell.analysis.marks import HEREDOC

_HEREDOC = re.compile(r"""(?<!<)<<(?!<)(-?)[ \t]*((?:'[^'\n]*'|"[^"\n\\]*"|\\.|[^\s;&|<>()'"\\`])+)""")
_LINE_END = re.compile(r"(?<!\\)(?:\\\\)*\n")
_MOST_ATTEMPTS = 24
_MENDS = (
    (re.compile(r"(?<=\s)(==+|=~)(?=\s|$)(?![^\n]*\])"), r"'\1'"),  # `echo ==` is taken for a comparison
    (re.compile(r"<>"), ">"),
    (re.compile(r"(?<=[\w.])\$(?=[\s|;&)]|$)"), r"\\$"),  # a pattern that ends in `$`
)


class Heredoc(NamedTuple):
    body: str
    expands: bool


class Parsed(NamedTuple):
    root: Node
    heredocs: list[Heredoc]


def new_parser() -> Parser:
    return Parser(Language(tree_sitter_bash.language()))


def text_of(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


def parse(parser: Parser, script: str) -> Parsed:
    parsed = _parse(parser, script)
    if parsed.root.has_error:
        for pattern, replacement in _MENDS:
            script = pattern.sub(replacement, script)
        if not (mended := _parse(parser, script)).root.has_error:
            return mended
    return parsed


def _parse(parser: Parser, script: str) -> Parsed:
    """The grammar misreads here-documents in many ways, so each is lifted out and a redirection left in its place.

    Whether `<<` really opens one, and is not inside quotes, is for the parser to say: both marks must come out as
    what they were written as.
    """
    false: set[int] = set()
    for _ in range(_MOST_ATTEMPTS if "<<" in script else 0):
        lifted, heredocs, starts = _lift(script, false)
        source = _encoded(lifted)
        root = parser.parse(source).root_node
        wrong = next((start for n, start in enumerate(starts) if not _stands(root, source, n)), None)
        if wrong is None:
            return Parsed(root, heredocs)
        false.add(wrong)
    return Parsed(parser.parse(_encoded(script)).root_node, [])


def _encoded(script: str) -> bytes:
    # A line that starts with a backslash is otherwise joined to the command before it.
    return re.sub(r"(?<!\\)\n(?=\\.)", "\n ", script).encode(errors="replace")


def _lift(script: str, false: set[int]) -> tuple[str, list[Heredoc], list[int]]:
    pieces: list[str] = []
    heredocs: list[Heredoc] = []
    starts: list[int] = []
    done = 0
    while (first := _HEREDOC.search(script, done)) and (line := _LINE_END.search(script, first.end())):
        rest, comment = line.end(), ""
        for found in _HEREDOC.finditer(script, first.start(), line.end()):
            if found.start() in false:
                continue
            delimiter = re.sub(r"""'([^']*)'|"([^"]*)"|\\(.)""", lambda part: part[part.lastindex or 0], found[2])
            tabs = "\t*" if found[1] else ""
            if not (end := re.compile(f"^{tabs}{re.escape(delimiter)}$\n?", re.MULTILINE).search(script, rest)):
                continue
            mark = f"{HEREDOC}{len(heredocs)}_"
            heredocs.append(Heredoc(script[rest : end.start()], delimiter == found[2]))
            starts.append(found.start())
            pieces += [script[done : found.start()], f"<{mark} "]
            done, rest, comment = found.end(), end.end(), f"{comment} #{mark}"
        pieces += [script[done : line.end() - 1], comment, "\n"]
        done = rest
    return "".join([*pieces, script[done:]]), heredocs, starts


def _stands(root: Node, source: bytes, number: int) -> bool:
    def node_at(sign: str) -> Node | None:
        start = source.find(f"{sign}{HEREDOC}{number}_".encode())
        return root.descendant_for_byte_range(start, start + 4)

    redirect, comment = node_at("<"), node_at("#")
    return bool(redirect and redirect.type == "file_redirect" and comment and comment.type == "comment")
