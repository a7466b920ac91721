import json
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.version_info >= (3, 14), reason="newer Pythons compile as usual")

LIBRARY = r"""
import collections, dataclasses, re, typing

WORDS = re.compile(r"(?P<first>\w+)\s+(?P<second>É\w*)", re.IGNORECASE)
BYTES = re.compile(rb"[^\x00-\x7f]+")
Pair = collections.namedtuple("Pair", "left right", defaults=[2])
Later = typing.ForwardRef("list[int]")

@dataclasses.dataclass(frozen=True, order=True)
class Point:
    x: int
    y: int = DEFAULT

def search(secret):
    return re.search("a (literal)", ""), re.search(secret.upper(), "")
"""
PROGRAM = r"""
import json, sys
from duscode._kernel.precompiled import Precompiled

(precompiled := Precompiled("kept")).install()
import collections, dataclasses, re, typing
compiled = []
sys.addaudithook(lambda event, args: event == "compile" and args[1] == "<string>" and compiled.append(args))
sys.dont_write_bytecode = True
from library import *
count, sys.dont_write_bytecode = len(compiled), False
search("hunter2")
precompiled.save()
found = [WORDS.search("un été").groupdict(), BYTES.findall(b"a\xffb") == [b"\xff"], WORDS.flags, repr(Pair(1))]
found += [repr(Point(1)), Point(1) < Point(2), str(eval(Later.__forward_code__)), re.Scanner([("a", 1)]).scan("ab")]
print(json.dumps([count, found]))
"""


def launch(folder, default=5):
    (folder / "library.py").write_text(LIBRARY.replace("DEFAULT", str(default)))
    return json.loads(subprocess.check_output([sys.executable, "-c", PROGRAM], cwd=folder))


def expected(default=5):
    words = {"first": "un", "second": "été"}
    return [words, True, 34, "Pair(left=1, right=2)", f"Point(x=1, y={default})", True, "list[int]", [[1], "b"]]


def test_a_second_launch_compiles_nothing_and_behaves_alike(tmp_path):
    first, second = launch(tmp_path), launch(tmp_path)
    assert first[1] == second[1] == expected()
    assert first[0] > 0
    assert second[0] == 0


def test_a_changed_module_is_not_served_its_old_values(tmp_path):
    launch(tmp_path)
    assert launch(tmp_path, default=7)[1] == expected(7)


def test_a_pattern_that_is_made_from_data_is_not_kept(tmp_path):
    launch(tmp_path)
    kept = (tmp_path / "kept").read_bytes()
    assert b"(?P<first>" in kept
    assert b"a (literal)" in kept
    assert b"HUNTER2" not in kept


@pytest.mark.parametrize("damage", [lambda kept: b"", lambda kept: kept[:-99], lambda kept: kept.replace(b"x", b"y")])
def test_a_damaged_file_is_replaced(tmp_path, damage):
    launch(tmp_path)
    (tmp_path / "kept").write_bytes(damage((tmp_path / "kept").read_bytes()))
    assert launch(tmp_path)[1] == expected()
    assert launch(tmp_path)[0] == 0


def test_a_place_that_cannot_be_written_costs_only_time(tmp_path):
    (tmp_path / "kept").mkdir()
    assert launch(tmp_path)[1] == expected()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["kept", "library.py"]
