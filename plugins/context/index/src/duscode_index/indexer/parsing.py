"""Finds a file's definitions and imports: with tree-sitter where there is a grammar, else line by line."""

import re
from collections.abc import Iterable
from importlib import import_module
from typing import Any, NamedTuple

from tree_sitter import Language, Node, Parser, Query, QueryCursor

from duscode_index.indexer.hollow import hollow_python

CALLABLE = ("function", "method")
_LONGEST_SIGNATURE = 160
_ANNOTATIONS = re.compile(r"^((@[\w.]+(\([^()]*\))?|\[[^\[\]]*\])\s+)+")
_CODE_LINE = re.compile(
    rb"(?m)^[ \t]*(?:(?:export|default|pub|public|private|protected|internal|open|override|static|"
    rb"async|local|abstract|final|case) )*"
    rb"(?:\(?(?P<word>function|func|fun|fn|c?p?def|defp|defn|defun|defmacro|sub|proc|subroutine|rpc|class|object|trait|"
    rb"struct|enum|interface|contract|message|service|defmodule|module|type|data)"
    rb" +(?:\w+[.:])*(?P<name>[A-Za-z_][\w-]*)"
    rb"|(?P<bare>[A-Za-z_][\w.-]*)(?: ?\(\) ?\{| *(?:<-|=) *function\b)).*"
)
_TYPE_WORDS = b"class object trait struct enum interface contract message service defmodule module type data"
_IMPORT_LINE = re.compile(rb"""(?m)(?:\bfrom|\bimport|\brequire|^source|@use)[ (]+["']([^"'\n]+)["']""")
_CREATE = re.compile(
    rb"(?mi)^[ \t]*create +(?:or +(?:replace|alter) +)?(?:(?:temp\w*|unique|unlogged|materialized|virtual) +)?"
    rb"(?P<word>table|view|function|procedure|index|trigger|type|domain|sequence|aggregate) +(?:if +not +exists +)?"
    rb"""(?:[\w"`\[\]]+\.)*["`\[]?(?P<name>(?!on\b)\w+).*"""
)
_HEADING = re.compile(rb"(?m)^(?:#{1,4} +(?P<name>\S.*)|(?P<bare>[\w`].*)\n(?:={3,}|-{3,}|~{3,})\r?$)")
_HEADING_MARK = re.compile(rb"\n(?:#|===|---|~~~)")  # ten times quicker to search for


class Found(NamedTuple):
    line: int  # of its name
    name: str
    owner: str
    kind: str
    end_line: int
    signature: str
    start: int  # bytes
    local: bool = False  # inside a function that is small enough to read whole


class Parsed(NamedTuple):
    definitions: list[Found]
    imports: dict[str, list[str]]  # what is imported -> the names taken from it
    package: str | None = None


class Grammar:
    def __init__(self, grammar: str, query: str) -> None:
        module, _, function = grammar.partition(":")
        language = Language(getattr(import_module(module), function or "language")())
        self._parser, self._query = Parser(language), Query(language, query)
        labels = map(self._query.capture_name, range(self._query.capture_count))
        self._kinds = {each: each.rpartition(".")[2] for each in labels if each.startswith(("definition.", "scope"))}
        self._is_python = module == "tree_sitter_python"

    def _tree(self, content: bytes) -> Node:
        if self._is_python and not (root := self._parser.parse(hollow_python(content)).root_node).has_error:
            return root
        return self._parser.parse(content).root_node

    def parse(self, content: bytes) -> Parsed:
        imports: dict[str, list[str]] = {}
        package = None
        marked: dict[int, tuple[int, str, Node, Node, str]] = {}  # by the place of the name
        root = self._tree(content)
        for pattern, captures in QueryCursor(self._query).matches(root):
            for label in captures:
                if kind := self._kinds.get(label):
                    name, owner = _named(captures)
                    if name and pattern < marked.get(name.start_byte, (pattern + 1,))[0]:  # the earlier pattern wins
                        marked[name.start_byte] = pattern, kind, captures[label][0], name, owner
                elif label == "import":
                    members = imports.setdefault(_text(captures[label][0]).strip("\"'`<>"), [])
                    members += map(_text, captures.get("member", ()))
                elif label == "import.relative":
                    imports["./" + _text(captures[label][0])] = []
                elif label == "package":
                    package = package or _text(captures[label][0]).replace("\\", ".")
        definitions = _nested(list(marked.values()), content)
        if root.has_error:  # syntax that is newer than the grammar, or an edit that is half done
            lines = {found.line for found in definitions}
            scanned = (found for found in scan_code(content).definitions if found.line not in lines)
            definitions += [found for found in scanned if _is_lost(root, found, content)]
        return Parsed(sorted(definitions), imports, package)


def _is_lost(root: Node, found: Found, content: bytes) -> bool:
    """Whether a line that looks like a function or a class stands in code that did not parse."""
    start = content.find(found.signature[:1].encode(), found.start)
    node = root.descendant_for_byte_range(start, start + 1)
    if (found.kind != "function" and "class " not in found.signature) or not node or node.is_extra:
        return False
    while node and not node.is_error and "string" not in node.type:
        node = node.parent
    return bool(node and node.is_error)


def _named(captures: dict[str, list[Node]]) -> tuple[Node | None, str]:
    """The name, and its owner where that is written beside it. A C declarator wraps the name in layers."""
    owner = _text(captures["owner"][0]) if "owner" in captures else ""
    if "declarator" not in captures:
        return captures["name"][0] if "name" in captures else None, owner
    node = captures["declarator"][0]
    while node.type.endswith(("declarator", "qualified_identifier", "template_function")) and node.named_children:
        if scope := node.child_by_field_name("scope"):
            owner = _text(scope).partition("<")[0]
        node = node.child_by_field_name("declarator") or node.child_by_field_name("name") or node.named_children[-1]
    return node, owner


def _nested(marked: list[tuple[int, str, Node, Node, str]], content: bytes) -> list[Found]:
    found: list[Found] = []
    around: list[tuple[int, int, str, str]] = []  # the start, end, kind and name of those that enclose this one
    for _, kind, node, name_node, owner in sorted(marked, key=lambda m: (m[2].start_byte, -m[2].end_byte)):
        start, end, name = node.start_byte, node.end_byte, _text(name_node).strip('"`:')
        while around and (around[-1][1] < end or around[-1][:2] == (start, end)):
            around.pop()
        outer_start, outer_end, outer_kind, outer_name = around[-1] if around else (0, 0, "", "")
        if not name or (outer_kind in CALLABLE and kind in ("constant", "prototype")):
            continue
        if name == outer_name and kind == "function" and outer_end == end:  # as in `x = function x() {}`
            continue
        if kind == "function" and (owner or outer_kind not in ("", "module", *CALLABLE)):
            kind = "method"
        around.append((start, end, kind, name))
        if kind != "scope":
            signature = _signature(kind, node, name_node, content)
            local = outer_kind in CALLABLE and outer_end - outer_start < 4000
            row, column = node.end_point
            line, last_line = name_node.start_point.row + 1, row + (column > 0)
            found.append(Found(line, name, owner or outer_name, kind, last_line, signature, start, local))
    return found


def _signature(kind: str, node: Node, name: Node, content: bytes) -> str:
    """From the start of the name's line up to the body. A constant's value is left out, since it may be a key."""
    start = max(content.rfind(b"\n", 0, name.start_byte) + 1, node.start_byte - 30)
    if kind in ("constant", "macro") and not node.child_by_field_name("parameters"):
        return signature(content[max(start, node.start_byte) : name.end_byte])
    if not (body := node.child_by_field_name("body")):
        value = node.child_by_field_name("value") or node.child_by_field_name("right")
        body = value and value.child_by_field_name("body")
    if body and body.start_byte >= name.end_byte:
        before = body.prev_sibling
        while before and before.is_extra:  # comments
            before = before.prev_sibling
        end = before.end_byte if before else body.start_byte
    elif kind == "macro" and (parameters := node.child_by_field_name("parameters")):
        end = parameters.end_byte
    else:
        head = content[name.end_byte : min(node.end_byte, name.end_byte + 400)]
        end = name.end_byte + len(re.split(rb"\{|(?<![(,])\n(?!\s*\))", head, maxsplit=1)[0])
    return signature(content[start:end])


def signature(text: bytes) -> str:
    line = " ".join(text[:600].decode(errors="replace").split()).replace("( ", "(").replace(", )", ")")
    line = line.replace(" )", ")")
    line = (_ANNOTATIONS.sub("", line) if line[:1] in "@[" else line).rstrip(":;{ ")
    return line if len(line) <= _LONGEST_SIGNATURE else line[: _LONGEST_SIGNATURE - 1] + "…"


def _text(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


def scan_code(content: bytes) -> Parsed:
    def kind(match: re.Match[bytes]) -> str:
        return "type" if match["word"] in _TYPE_WORDS.split() else "function"

    imports: dict[str, list[str]] = {spec.decode(errors="replace"): [] for spec in _IMPORT_LINE.findall(content)}
    return Parsed(_scan(_CODE_LINE.finditer(content), content, kind), imports)


def with_statements(parsed: Parsed, content: bytes) -> Parsed:
    """SQL has more dialects than its grammar knows, so the definitions that it missed are taken by line."""
    lines = {found.line for found in parsed.definitions}
    scanned = _scan(_CREATE.finditer(content), content, lambda match: match["word"].lower().decode())
    missed = [found for found in scanned if found.line not in lines]
    return parsed._replace(definitions=sorted(parsed.definitions + missed))


def scan_prose(content: bytes) -> Parsed:
    if b"```" in content:
        content = re.sub(rb"(?ms)^```.*?^```", lambda block: block[0].replace(b"#", b" "), content)
    marks = _HEADING_MARK.finditer(content)
    starts = {0, *(m.start() + 1 if m[0] == b"\n#" else content.rfind(b"\n", 0, m.start()) + 1 for m in marks)}
    headings = filter(None, (_HEADING.match(content, start) for start in sorted(starts)))
    return Parsed(_scan(headings, content, lambda _: "section"), {})


def _scan(matches: Iterable[re.Match[bytes]], content: bytes, kind: Any) -> list[Found]:
    """Each definition is taken to run until the next."""
    found: list[Found] = []
    line, counted = 1, 0
    for match in matches:
        line, counted = line + content.count(b"\n", counted, match.start()), match.start()
        if found:
            found[-1] = found[-1]._replace(end_line=line - 1)
        name = signature(match["name"] or match["bare"])
        found.append(Found(line, name, "", kind(match), 0, signature(match[0].partition(b"\n")[0]), match.start()))
    if found:
        found[-1] = found[-1]._replace(end_line=line + content.rstrip().count(b"\n", counted))
    return found
