"""Blanking function bodies changes nothing that the index keeps."""

import sysconfig
from pathlib import Path

import pytest

from duscode_index.indexer import parsing
from duscode_index.indexer.hollow import hollow_python
from duscode_index.standard import standard

BODY = "    total = compute(first, second)\n    return total\n"
TRICKY = [
    f"def f():\n    import json\n{BODY}",
    f"def f():\n    if old: from a import b\n{BODY}",
    f"def f():\n{BODY}    def inner():\n        return compute(first, second)\n    class Local: ...\n",
    f'TEMPLATE = """\ndef f():\n{BODY}\ndef g():\n{BODY}"""\n',
    f'def f():\n    text = compute(first) + """\ndef quoted():\n{BODY}"""\n',
    f"def f():\n{BODY}    # a last word\n\n\ndef g(\n    a,\n) -> dict[str, int]:\n{BODY}",
    f"def f():\n{BODY}# at the margin\n{BODY}",
    f"def f():\n{BODY}\n\ndef broken(:\n{BODY}\n\nclass After: ...\n",
    f"def f():\n{BODY}\n\ndef g():\n{BODY}".replace("\n", "\r\n"),
    f"def f():\n{BODY}    \n\ndef g():\n{BODY}    ",
    f"def f():\n    class Local: ...\n\n{BODY}\n\ndef g(): ...\n",
    "def f():\n    class Local: ...\n    x = [\n\n    compute(first, second, third)]\ndef g(): ...\n",
    f"def f():\n    try:\n        def g(): ...\n\n    except E:\n        pass\n\n{BODY}\nclass After: ...\n",
    "class A:\n\tdef f(self):\n\t\treturn compute(first, second)\n\tdef g(self): ...\n",
]
REAL = sorted(Path(sysconfig.get_path("stdlib")).glob("[a-d]*.py"))


def test_plain_bodies_are_blanked_in_place():
    text = f"x = 1\ndef f():\n{BODY}".encode()
    assert b"compute" not in (blanked := hollow_python(text))
    assert (len(blanked), blanked.count(b"\n")) == (len(text), text.count(b"\n"))


@pytest.mark.parametrize("texts", [[f"\n{text}".encode() for text in TRICKY], [file.read_bytes() for file in REAL]])
def test_definitions_and_imports_are_those_of_the_whole_file(texts, monkeypatch):
    grammar = parsing.Grammar(*standard()[0][2:4])
    quick = list(map(grammar.parse, texts))
    monkeypatch.setattr(parsing, "hollow_python", bytes)
    assert quick == list(map(grammar.parse, texts)) != []
