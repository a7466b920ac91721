"""Blanks the body of a Python function or class up to its first definition, since parsing it is most of the work."""

import re

_FUNCTION = re.compile(
    rb"""(?x) \n(?P<indent>\ *+) (?: (?:async\ )? def | class ) \ \w++
    (?: \(\n (?:(?P=indent)\ .*+\n)*+ (?P=indent)\) )? [^\n#]*+ (?<=:)
    (?P<body> (?= \n++ (?P<inner>(?P=indent)\ ++) )
              (?: \n++ (?P=indent)\ ++ (?!def\b|async\ +def\b|class\b|type\ |@) .++ )++ )
    (?= \n++ (?:(?P=inner)|(?!(?P=indent)\ )\ *+) (?:def\ |async\ def\ |class\ |@) | \n*+\Z )"""
)
#: What follows a nested definition. It matches without `ends` too, so that no stretch is scanned twice.
_REST = re.compile(
    rb"""(?x) \n\n(?P<indent>\ ++) (?=[A-Za-z_]) (?!def\b|async\b|class\b|type\ |el|except|finally|case\b)
    (?P<body> .++ (?: \n++ (?P=indent)\ *+ (?!def\b|async\ +def\b|class\b|type\ |@) .++ )*+ )
    (?P<ends> (?= \n++ (?!(?P=indent)\ ) \ *+ (?:def\ |async\ def\ |class\ |@) | \n*+\Z ) )?"""
)


def hollow_python(content: bytes) -> bytes:
    """All that is left keeps its offset and its line, and each body ends where it did."""
    content = _FUNCTION.sub(_hollow, content)
    return _REST.sub(lambda rest: rest[0] if rest["ends"] is None else _hollow(rest), content)


def _hollow(function: re.Match[bytes]) -> bytes:
    body = function["body"]
    code = body.lstrip()
    last_line = code.rpartition(b"\n")[2].lstrip()
    in_doubt = body.count(b'"""') % 2 or body.count(b"'''") % 2 or last_line[:1] in b"#"
    if len(code) < 20 or in_doubt or b"import " in body:
        return function[0]
    lines = b"\n" * code.count(b"\n")
    return function[0][: -len(code)] + (b"(#" if lines else b"(").ljust(len(code) - len(lines) - 1) + lines + b")"
