"""Parses with tree-sitter, and steps around the places where its grammar and bash disagree."""

import re
from typing import NamedTuple

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from duscode_shell.analysis.findings import MOST_PARSED, TooLarge
from duscode_shell.analysis.marks import HEREDOC

_HEREDOC = re.compile(r"""(?<!<)<<(?!<)(-?)[ \t]*((?:'[^'\n]*'|"[^"\n\\]*"|\\.|[^\s;&|<>()'"\\`])+)""")
_LINE_END = re.compile(r"(?<!\\)(?:\\\\)*\n")
_MOST_ATTEMPTS, _MOST_HEREDOCS = 12, 200
_MENDS = (
    (re.compile(r"(?<=\s)(==+|=~)(?=\s|$)(?![^\n]{0,200}\])"), r"'\1'"),  # `echo ==` is taken for a comparison
    (re.compile(r"<>"), ">"),
    (re.compile(r"(?<=[\w.])\$(?=[\s|;&)]|$)"), r"\\$"),  # a pattern that ends in `$`
)


class Heredoc(NamedTuple):
    body: str
    expands: bool


def new_parser() -> Parser:
    return Parser(Language(tree_sitter_bash.language()))


def text_of(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


def parse(parser: Parser, script: str, heredocs: list[Heredoc]) -> Node:
    """Here-documents are added to `heredocs`, and a redirection from a mark with that number is left for each."""
    root = _parse(parser, script, heredocs)
    if root.has_error:
        for pattern, replacement in _MENDS:
            script = pattern.sub(replacement, script)
        if not (mended := _parse(parser, script, heredocs)).has_error:
            return mended
    return root


def _parse(parser: Parser, script: str, known: list[Heredoc]) -> Node:
    """The grammar misreads here-documents in many ways, so they are lifted out first.

    Whether `<<` really opens one, and is not inside quotes, is for the parser to say: both marks must come out as
    what they were written as.
    """
    false: set[int] = set()
    for _ in range(_MOST_ATTEMPTS if "<<" in script else 0):
        lifted, heredocs, starts = _lift(script, false, len(known))
        source = _encoded(lifted)
        root = parser.parse(source).root_node
        wrong = next((start for n, start in enumerate(starts, len(known)) if not _stands(root, source, n)), None)
        if wrong is None:
            known += heredocs
            return root
        false.add(wrong)
    return parser.parse(_encoded(script)).root_node


def _encoded(script: str) -> bytes:
    if len(script) > MOST_PARSED:  # the parser's recovery from errors is quadratic
        raise TooLarge(f"it has more than {MOST_PARSED:,} characters outside here-documents")
    # A line that starts with a backslash is otherwise joined to the command before it.
    return re.sub(r"(?<!\\)\n(?=\\)", "\n ", script).encode(errors="replace")


def _lift(script: str, false: set[int], offset: int) -> tuple[str, list[Heredoc], list[int]]:
    pieces: list[str] = []
    heredocs: list[Heredoc] = []
    starts: list[int] = []
    done = tried = 0
    while (first := _HEREDOC.search(script, done)) and (line := _LINE_END.search(script, first.end())):
        rest, comment = line.end(), ""
        for found in _HEREDOC.finditer(script, first.start(), line.end()):
            if found.start() in false:
                continue
            if (tried := tried + 1) > _MOST_HEREDOCS:
                raise TooLarge(f"it has more than {_MOST_HEREDOCS} here-documents")
            delimiter = re.sub(r"""'([^']*)'|"([^"]*)"|\\(.)""", lambda part: part[part.lastindex or 0], found[2])
            tabs = "\t*" if found[1] else ""
            if not (end := re.compile(f"^{tabs}{re.escape(delimiter)}$\n?", re.MULTILINE).search(script, rest)):
                continue
            mark = f"{HEREDOC}{offset + len(heredocs)}_"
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
