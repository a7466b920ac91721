"""Expands words as bash would, as far as that can be done without running anything."""

import os
import re
from typing import TYPE_CHECKING

from tree_sitter import Node

from duscode_shell.analysis import marks
from duscode_shell.analysis.findings import MOST_BYTES, TooLarge
from duscode_shell.analysis.syntax import text_of

if TYPE_CHECKING:
    from duscode_shell.analysis.script import Shell

_PLAIN = re.compile(r"[\w./:=+@%^!-]*")
_SPECIAL = re.compile(r"\\(.?)|`((?:\\.|[^`\\])*)`?|\$(?:([A-Za-z_]\w*|[\d@*#?$!-])|([({\[]))", re.DOTALL)
_PARAMETER = re.compile(r"([A-Za-z_]\w*|\d+|[@*])(?:\[[@*]\])?(?:(:?[-=?+]|%%?|##?)(.*))?", re.DOTALL)
_BRACES = re.compile(f"{marks.OPEN}([^{marks.OPEN}{marks.CLOSE}]*){marks.CLOSE}")
_ESCAPE = re.compile(r"\\(x[\da-fA-F]{1,2}|u[\da-fA-F]{1,4}|U[\da-fA-F]{1,8}|[0-7]{1,3}|.)", re.DOTALL)
_LETTERS = {"n": "\n", "t": "\t", "r": "\r", "a": "\a", "b": "\b", "e": "\x1b", "f": "\f", "v": "\v"}
_MOST_CLOSINGS = 64


def unescaped(text: str) -> str:
    """The escapes of `$'…'` and printf."""

    def character(found: re.Match[str]) -> str:
        code = found[1]
        if code[0] in "01234567" or len(code) > 1:
            number = int(code, 8) if code[0].isdigit() else int(code[1:], 16)
            return chr(number) if 0 < number < 0xD800 else marks.COMPUTED
        return _LETTERS.get(code, code if code in "\\'\"" else marks.COMPUTED if code == "c" else found[0])

    return _ESCAPE.sub(character, text)


class Words:
    def __init__(self, shell: "Shell") -> None:
        self._shell, self._found = shell, shell.found

    def fields(self, nodes: list[Node]) -> list[str]:
        """The arguments that these nodes become."""
        texts: list[str] = []
        end = -1
        for node in nodes:
            gap = self._shell.source(end, node.start_byte) if end >= 0 else b" "
            if b"\n" in (gap := gap.replace(b"\\\n", b"")) and node.parent and node.parent.type == "command":
                self._found.hidden("it cannot be parsed")  # two lines were taken for one command
            if gap:
                texts.append(self.expand(node))
            else:  # the grammar splits a word at a backslash-newline, and at `$"`
                texts[-1] = texts[-1].removesuffix("$" * (node.type == "string")) + self.expand(node, first=False)
            end = node.end_byte
        fields: list[str] = []
        for text in texts:
            if text.isascii():
                fields += [text] if text else []
                continue
            for choice in self._braces(text):
                fields += [field.replace(marks.QUOTED, "") for field in choice.split(marks.SPLIT) if field]
        return fields

    def value(self, node: Node) -> str:
        """What an assignment stores: one word, with no wildcards. An array's words stay apart."""
        if node.type == "array":
            return marks.SPLIT.join(self.fields([child for child in node.named_children if child.type != "comment"]))
        return marks.tame(self.expand(node))

    def expand(self, node: Node, first: bool = True) -> str:
        kind, text = node.type, text_of(node)
        if (
            kind in ("word", "number", "variable_name", "extglob_pattern", "regex", "test_operator")
            or not node.is_named
        ):
            return text if _PLAIN.fullmatch(text) else self._word(text, kind, first)
        if kind == "raw_string":
            return text[1:-1] or marks.QUOTED
        if kind == "ansi_c_string":
            return unescaped(text[2:-1]) or marks.QUOTED
        if kind == "string":
            return self._string(node) or marks.QUOTED
        if kind in ("concatenation", "command_name", "translated_string"):
            parts = node.named_children if kind == "translated_string" else node.children
            return "".join([self.expand(part, first and n == 0) for n, part in enumerate(parts)])
        if kind == "brace_expression":
            return marks.BELOW  # a range of numbers
        if kind == "process_substitution":
            return marks.PIPE + self._shell.substitute(node)
        return self._split(self._expansion(node))

    def _split(self, text: str) -> str:
        changed = "IFS" in self._shell.variables
        return marks.derived(text) if changed else text.translate(marks.EXPANDED)

    def _word(self, text: str, kind: str, first: bool) -> str:
        if kind == "word" and re.search(r"\s", re.sub(r"\\.", "", text, flags=re.DOTALL)):
            self._found.hidden("it cannot be parsed")
        if first and (tilde := re.match(r"(\w+=)?~([\w.+-]*)(?=/|$)", text)):
            named = {"": "HOME", "+": "PWD", "-": "OLDPWD"}.get(tilde[2])
            home = self._shell.lookup(named) if named else os.path.expanduser(f"~{tilde[2]}")
            return (tilde[1] or "") + home + self.interpolate(text[tilde.end() :], quoted=False)
        return self.interpolate(text, quoted=False)

    def _string(self, node: Node) -> str:
        parts, done = [], node.start_byte + 1
        for child in node.named_children:
            if child.type != "string_content":
                raw = child.text or b""
                start = child.start_byte + len(raw) - len(raw.lstrip())  # the grammar takes spaces in
                parts += [self.interpolate(self._shell.source(done, start).decode()), self._expansion(child)]
                done = child.end_byte
        return "".join([*parts, self.interpolate(self._shell.source(done, node.end_byte - 1).decode(errors="replace"))])

    def _expansion(self, node: Node) -> str:
        text = text_of(node).lstrip()
        if node.type == "command_substitution" and text.startswith("$("):
            return _captured(self._shell.substitute(node))
        if node.type in ("simple_expansion", "expansion", "arithmetic_expansion", "command_substitution"):
            return self.interpolate(text)
        self._found.hidden("it cannot be parsed")
        self._shell.walk(node)
        return marks.COMPUTED

    def interpolate(self, text: str, quoted: bool = True) -> str:
        """Expands raw text. The grammar sees no commands in a here-document's backticks or in `${x:-…}`."""
        parts: list[str] = []
        done = size = 0
        while found := _SPECIAL.search(text, done):
            literal = text[done : found.start()]
            done = found.end()
            if (escaped := found[1]) is not None:
                value = "" if escaped == "\n" else escaped if not quoted or escaped in '$`"\\' else found[0]
            else:
                if found[2] is not None:
                    value = _captured(self._shell.child().script(re.sub(r"\\([$`\\])", r"\1", found[2])))
                elif found[3]:
                    value = self._shell.lookup(found[3])
                else:
                    with self._found.deeper():
                        value, done = self._bracketed(text, done, found[4])
                value = value if quoted else self._split(value)
            parts += [literal if quoted else literal.translate(marks.UNQUOTED), value]
            if (size := size + len(value)) > MOST_BYTES:
                raise TooLarge(f"a word grows beyond {MOST_BYTES:,} bytes")
        return "".join([*parts, text[done:] if quoted else text[done:].translate(marks.UNQUOTED)])

    def _bracketed(self, text: str, start: int, opening: str) -> tuple[str, int]:
        """The value of what `$(`, `${` or `$[` opens, and where it ends."""
        if opening == "(" and not text.startswith("(", start):
            end = start - 1
            for _ in range(_MOST_CLOSINGS):
                if (end := text.find(")", end + 1)) < 0:
                    break
                self._found.spend(1 + (end - start) // 50)
                if self._shell.parses(text[start:end]):
                    return _captured(self._shell.child().script(text[start:end])), end + 1
        elif (end := _closing(text, start, opening)) >= 0:
            inner = text[start:end]
            if opening == "{":
                return self._parameter(inner), end + 1
            if opening == "(" and _closing(inner, 1, "(") != len(inner) - 1:  # `$((a); b)` is no sum
                return _captured(self._shell.child().script(inner)), end + 1
            self.interpolate(inner)
            return marks.BELOW, end + 1
        self._found.hidden("it cannot be parsed")
        return marks.COMPUTED, len(text)

    def _parameter(self, inner: str) -> str:
        if "@P" in inner or inner[:1] in (" ", "|", "\t", "\n") or "<(" in inner or ">(" in inner:
            self._found.hidden("an expansion may run commands")
        if not (found := _PARAMETER.fullmatch(inner)):
            return marks.derived(self.interpolate(inner), self._shell.lookup(re.split(r"\W", inner)[0]))
        value, operator = self._shell.lookup(found[1]), (found[2] or "").lstrip(":")
        other = self.interpolate(re.sub("[\"']", "", found[3] or ""))
        if operator in ("-", "=") and (value == marks.UNSET or (not value and found[2][0] == ":")):
            value = re.sub("^~(?=/|$)", lambda _: self._found.home, other)
            if operator == "=":
                self._shell.assign(found[1], value)
        elif operator == "+":
            return "" if value == marks.UNSET else other
        elif operator[:1] in ("%", "#"):
            if marks.ANY.search(value) or re.search(r"[*?\[]", other):
                return marks.derived(value)
            return value.removesuffix(other) if operator[0] == "%" else value.removeprefix(other)
        return marks.COMPUTED if operator == "?" and value == marks.UNSET else value

    def _braces(self, text: str) -> list[str]:
        done, waiting = [], [text]
        while waiting:
            if not (found := _BRACES.search(text := waiting.pop())):
                done.append(text.translate(marks.NO_BRACES))
                continue
            choices = found[1].split(marks.COMMA)
            if len(choices) == 1:
                choices = [marks.BELOW if re.fullmatch(r"\w+\.\.\w+(\.\.\d+)?", found[1]) else f"{{{found[1]}}}"]
            self._found.spend(len(choices) * (1 + len(text) // 100))
            waiting += [text[: found.start()] + choice + text[found.end() :] for choice in reversed(choices)]
        return [re.sub("^~(?=/|$)", lambda _: self._found.home, one) for one in done] if len(done) > 1 else done


def _captured(output: str) -> str:
    return marks.COMPUTED if output.startswith(marks.FILE) else output.rstrip("\n")


def _closing(text: str, start: int, opening: str) -> int:
    closing, depth = {"(": ")", "{": "}", "[": "]"}[opening], 1
    for found in re.compile(f"\\\\.|[\\{opening}\\{closing}]").finditer(text, start):
        depth += (found[0] == opening) - (found[0] == closing)
        if not depth:
            return found.start()
    return -1
