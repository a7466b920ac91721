"""Walks a script: lists, pipes, branches, loops, functions and redirections.

Each step gives back what it would print, in marked text.
"""

import os
import re
from collections.abc import Sequence

from tree_sitter import Node

from duscode.api import Act, Reach, Run
from duscode.programs import Deed
from duscode_shell.analysis import marks
from duscode_shell.analysis.findings import Findings
from duscode_shell.analysis.invocation import Invocation
from duscode_shell.analysis.state import State, Variables
from duscode_shell.analysis.syntax import parse, text_of
from duscode_shell.analysis.words import Words

_SUBSCRIPT = re.compile(r"\w\[[^\]]{0,200}(\$\(|`)")
_WORDS = frozenset((
    "word", "string", "raw_string", "ansi_c_string", "concatenation", "simple_expansion", "expansion", "regex",
    "command_substitution", "process_substitution", "arithmetic_expansion", "translated_string", "extglob_pattern",
))  # fmt: skip


class Shell(State):
    def __init__(self, found: Findings, variables: Variables) -> None:
        super().__init__(found, variables)
        self.functions: dict[str, tuple[Node, Node]] = {}
        self.calling: tuple[str, ...] = ()
        self.stdin = ""
        self.upstream: Run | None = None
        self.words = Words(self)
        self._root: Node
        self._source = b""
        self._uncalled: dict[str, tuple[Node, Node]] = {}

    def child(self) -> "Shell":
        """A subshell."""
        child = Shell(self.found, self.variables | {name: (value,) for name, value in self._chosen.items()})
        child.exported, child.functions = set(self.exported), dict(self.functions)
        child.calling, child.stdin, child.upstream, child._uncalled = self.calling, self.stdin, self.upstream, {}
        if self._source:
            child._root, child._source = self._root, self._source
        return child

    # Scripts

    def source(self, start: int, end: int) -> bytes:
        offset = self._root.start_byte
        return self._source[start - offset : end - offset]

    def parses(self, script: str) -> bool:
        return not parse(self.found.parser, script, []).has_error

    def script(self, text: str) -> str:
        self.found.spend(1 + len(text) // 100)
        if re.search("[\0\r\v\f]", text):
            self.found.hidden("it holds control characters")
        root = parse(self.found.parser, text, self.found.heredocs)
        if root.has_error or "$\\\n" in text:
            self.found.hidden("it cannot be parsed")
        return self._within(root, root)

    def _within(self, root: Node, node: Node) -> str:
        outer = (self._root, self._source) if self._source else None
        self._root, self._source = root, root.text or b""
        output = self.walk(node)
        if outer:
            self._root, self._source = outer
        return output

    def substitute(self, node: Node) -> str:
        return self.child()._sequence(node)

    def walk(self, node: Node, redirects: Sequence[Node] = ()) -> str:
        with self.found.deeper():
            kind = node.type
            if kind == "command":
                return self._command(node, redirects)
            if kind == "redirected_statement":
                body = node.child_by_field_name("body")
                more = [child for child in node.named_children if child != body and child.type != "comment"]
                if body:
                    return self.walk(body, [*more, *redirects])
                redirects, kind = [*more, *redirects], "nothing"
            if kind == "list":
                return self._list(node, redirects)
            if kind == "pipeline":
                return self._pipeline(node, redirects)
            if kind == "negated_command" and node.named_children:
                return self.walk(node.named_children[0], redirects)
            outer, targets = self.stdin, []
            for _ in self._choices(*redirects) if redirects else ():
                targets += self._redirect(redirects)
            output = "" if kind == "nothing" else self._compound(node)
            self.stdin = outer
            return self._written(targets, output)

    def _compound(self, node: Node) -> str:
        kind = node.type
        if kind in _WORDS:
            for _ in self._choices(node):
                self.words.expand(node)
        elif kind == "comment":
            before = self.source(max(node.start_byte - 2, self._root.start_byte), node.start_byte)
            if before[-1:] not in b" \t\n;&|(" or before[:1] == b"\\":
                self.found.hidden("it cannot be parsed")
        elif kind == "variable_assignment":
            for _ in self._choices(node):
                self.assign(*self._assignment(node))
        elif kind in ("declaration_command", "unset_command"):
            self._declare(node)
        elif kind == "function_definition":
            self._define(node)
        elif kind == "file_redirect":  # as in `$(< file)`
            self._redirect([node])
            return self.stdin
        elif kind == "subshell":
            return self.child()._sequence(node)
        elif kind in ("for_statement", "while_statement", "c_style_for_statement"):
            return self._loop(node)
        elif kind in ("if_statement", "case_statement", "elif_clause", "else_clause", "case_item"):
            return self._branches(node)
        else:
            if kind == "test_command":
                self._check_subscripts(node)
                self.found.add(Run(("test",), Invocation.place(self), extent="reads"))
            elif kind == "heredoc_redirect":
                self.found.hidden("a here-document does not end")
            return self._sequence(node)
        return ""

    def _sequence(self, node: Node) -> str:
        outputs = []
        for child in node.named_children:
            following = child.next_sibling
            outputs.append((self.child() if following and following.type == "&" else self).walk(child))
        if node.type == "program" or node.type.endswith(("substitution", "subshell")):
            while self._uncalled:  # `trap`, an exported name or a subshell may still call them
                self._call(self._uncalled.popitem()[0], [marks.COMPUTED] * 9)
        return _joined(outputs)

    def _list(self, node: Node, redirects: Sequence[Node]) -> str:
        parts: list[tuple[str, Node]] = []
        while node.type == "list" and len(node.children) >= 3:  # a long chain is a deep tree
            parts += [(node.children[1].type, child) for child in reversed(node.children[2:])]
            node = node.children[0]
        outputs, stops = [self._sequence(node) if node.type == "list" else self.walk(node)], []
        for operator, part in reversed(parts):
            stops.append(dict(self.variables))
            for stop in stops if operator == "||" else ():
                self._merge(stop)
            stops = stops[-1:] if operator == "||" else stops
            outputs.append(self.walk(part, redirects if part is parts[0][1] else ()))
        for stop in stops:
            self._merge(stop)
        return _joined(outputs, certain=False)

    def _pipeline(self, node: Node, redirects: Sequence[Node]) -> str:
        stdin, upstream, stages = self.stdin, self.upstream, node.named_children
        for stage in stages:
            shell, start = self.child(), len(self.found.effects)
            shell.stdin, shell.upstream = stdin, upstream
            output = shell.walk(stage, redirects if stage is stages[-1] else ())
            if stage.type != "comment":
                stdin = output
                upstream = next((e for e in reversed(self.found.effects[start:]) if isinstance(e, Run)), upstream)
        return stdin

    def _branches(self, node: Node) -> str:
        outputs, outcomes, start = [], [], dict(self.variables)
        for child in node.children:
            if child.type == "then":
                start = dict(self.variables)
            elif child.type in ("elif_clause", "else_clause", "case_item"):
                outcomes.append(self.variables)
                self.variables = dict(start)
            if child.is_named:
                outputs.append(self.walk(child))
        for outcome in [*outcomes, start] if node.type.endswith("statement") else outcomes:
            self._merge(outcome)
        return _joined(outputs, certain=False)

    def _loop(self, node: Node) -> str:
        parts, name = node.named_children, node.child_by_field_name("variable")
        values: list[str] = []
        if name:
            listed = node.children_by_field_name("value")
            for _ in self._choices(*listed):
                values += self.words.fields(listed) if listed else self.lookup("@").split(marks.SPLIT)
            parts = parts[-1:]
        for _ in range(2):  # a second round sees what the first has set
            if name:
                self.assign(text_of(name), "")
                self.variables[text_of(name)] = tuple(dict.fromkeys(values)) or (marks.COMPUTED,)
            before = dict(self.variables)
            outputs = [self.walk(part) for part in parts]
            self._merge(before)
            if self.variables == before:
                break
        return _joined(outputs, certain=False)

    # Commands

    def _assignment(self, node: Node) -> tuple[str, str]:
        target, value = node.children[0], node.child_by_field_name("value")
        text = self.words.value(value) if value else ""
        name = text_of(target).partition("[")[0]
        self._check_subscripts(node)
        if target.type == "subscript":
            return name, marks.derived(text, self.words.interpolate(text_of(target)))
        if node.children[1].type == "+=":
            gap = marks.SPLIT if value and value.type == "array" else ""
            text = self.lookup(name).replace(marks.UNSET, "") + gap + text
        return name, text

    def _check_subscripts(self, node: Node) -> None:
        if _SUBSCRIPT.search(text_of(node)):  # arithmetic runs these, even from inside quotes
            self.found.hidden("an array index may run commands")

    def _declare(self, node: Node) -> None:
        keyword = node.children[0].type
        for _ in self._choices(node):
            options = ""
            for child in node.named_children:
                if child.type == "variable_assignment":
                    pairs = [self._assignment(child)]
                else:
                    words = self.words.fields([child])
                    options += "".join(word for word in words if word.startswith("-"))
                    split = [word.partition("=") for word in words if not word.startswith("-")]
                    pairs = [(name, value if sign else self.lookup(name)) for name, sign, value in split]
                for name, value in pairs:
                    if marks.is_unknown(name):
                        self.variables["sourced."] = ("",)
                    self.assign(
                        name, marks.UNSET if keyword == "unset" else marks.COMPUTED if "n" in options else value
                    )
                    if keyword == "export" or "x" in options:
                        self.exported.add(name)
        self._check_subscripts(node)

    def _define(self, node: Node) -> None:
        if name := node.child_by_field_name("name"):
            if text_of(name) in self._uncalled:
                self._call(text_of(name), [marks.COMPUTED] * 9)
            self.functions[text_of(name)] = self._uncalled[text_of(name)] = (self._root, node)

    def _call(self, name: str, arguments: Sequence[str]) -> str:
        root, definition = self.functions[name]
        self._uncalled.pop(name, None)
        if name in self.calling:
            if re.search(r"(?<![|&>])[|&](?![|&>])", text_of(definition)):
                self.found.add(Act(Deed.FORK_BOMB))
            return marks.COMPUTED
        outer = {key: values for key, values in self.variables.items() if key.isdigit() or key == "@"}
        self.set_arguments(arguments)
        self.calling += (name,)
        output = _joined([self._within(root, part) for part in definition.named_children[1:]])
        self.calling = self.calling[:-1]
        self.set_arguments([])
        self.variables |= outer
        return output

    def _command(self, node: Node, redirects: Sequence[Node]) -> str:
        assignments, words, redirects, own = [], [], list(redirects), 0
        for child in node.children:
            if child.type == "variable_assignment":
                assignments.append(child)
            elif child.type.endswith("_redirect"):
                redirects.insert(own, child)
                own += 1
            elif child.type in ("subshell", "comment", "ERROR"):
                self.walk(child)
            else:
                words.append(child)
        for redirect in redirects:  # in `echo a >f b`, the grammar gives `b` to the redirection
            words += _destination(redirect)[1]
        outer, outputs = self.stdin, []
        for _ in self._choices(node, *redirects):
            self.stdin = outer
            variables = {name: self.lookup(name) for name in self.exported} | dict(map(self._assignment, assignments))
            argv = self.words.fields(sorted(words, key=lambda word: word.start_byte))
            targets = self._redirect(redirects)
            output = Invocation(self, argv, variables).run() if argv else ""
            if argv and argv[0] in self.functions:
                output = self._call(argv[0], argv[1:])
            outputs.append(self._written(targets, output))
        self.stdin = outer
        return _joined(outputs, certain=len(outputs) == 1)

    def _redirect(self, redirects: Sequence[Node]) -> list[str]:
        """Sets the input, and returns the files that the output goes to."""
        targets = []
        for redirect in redirects:
            if redirect.type == "herestring_redirect":
                self.stdin = self.words.value(redirect.children[-1])
                continue
            if redirect.type != "file_redirect":
                self.walk(redirect)
                continue
            operator = next((child.type for child in redirect.children if not child.is_named), "")
            for word in self.words.fields(_destination(redirect)[0]):
                full = os.path.normpath(os.path.join(self.folder, word))
                if operator.endswith("&") and re.fullmatch(r"\d*-?", word):
                    continue
                if heredoc := re.fullmatch(f"{marks.HEREDOC}(\\d+)_", word):
                    body, expands = self.found.heredocs[int(heredoc[1])]
                    self.stdin = marks.tame(self.words.interpolate(body)) if expands else body
                elif socket := re.fullmatch(r"/dev/(?:tcp|udp)/([^/]+)/(.*)", word):
                    self.found.add(Reach(marks.shown(socket[1]), int(socket[2]) if socket[2].isdecimal() else None))
                    self.stdin = marks.FETCHED
                elif operator.startswith("<"):
                    self.found.file(word, "read", self.folder)
                    self.stdin = word[1:] if word.startswith(marks.PIPE) else marks.FILE + full
                else:
                    self.found.file(word, "write", self.folder)
                    if not text_of(redirect).startswith("2"):
                        targets.append(full)
        return targets

    def _written(self, targets: list[str], output: str) -> str:
        for target in targets:
            self.found.written[target] = self.found.written.get(target, "") + self.found.streamed(output)
        return output


def _destination(redirect: Node) -> tuple[list[Node], list[Node]]:
    """The nodes of a redirection's own word, and those that really are arguments."""
    nodes = redirect.children_by_field_name("destination")
    if any(child.type in (">&-", "<&-") for child in redirect.children):
        return [], nodes
    raw, offset, count = redirect.text or b"", redirect.start_byte, 1
    while count < len(nodes):
        if raw[nodes[count - 1].end_byte - offset : nodes[count].start_byte - offset].replace(b"\\\n", b""):
            break
        count += 1
    return nodes[:count], nodes[count:]


def _joined(outputs: list[str], certain: bool = True) -> str:
    outputs = [output for output in outputs if output]
    if len(outputs) > 1 and (not certain or any(marks.FILE in output for output in outputs)):
        return marks.derived(*outputs)
    return "".join(outputs)
