import difflib
import random
import subprocess

import pytest

from duscode.diffs import unified_diff


@pytest.mark.parametrize("seed", range(40))
def test_a_change_anywhere_in_a_long_file_gives_the_usual_diff(seed):
    chance = random.Random(seed)
    old = [f"{n}{'x' * chance.choice([0, 9, 900, 1900])}\n" for n in range(60)]
    new, at = list(old), chance.choice([0, 57, chance.randrange(58)])
    new[at : at + chance.randint(1, 3)] = [f"new {n}\n" for n in range(chance.randint(0, 2))]
    assert unified_diff("f", "".join(old), "".join(new)) == "".join(difflib.unified_diff(old, new, "a/f", "b/f"))


def test_two_far_changes_in_a_very_long_file_are_two_small_hunks():
    middle = "".join(f"{n}\n" for n in range(50_000))
    diff = unified_diff("f", f"a\n{middle}b\n", f"c\n{middle}d\n")
    assert [line for line in diff.split("\n")[2:-1] if line[0] in "+-"] == ["-a", "+c", "-b", "+d"]
    assert "@@ -49999,4 +49999,4 @@" in diff


@pytest.mark.parametrize("seed", range(10))
def test_many_scattered_changes_and_moves_give_a_diff_that_applies(seed, tmp_path):
    chance = random.Random(seed)
    old = [chance.choice([f"{n}\n", f"{n}\n", "\n", "}\n"]) for n in range(300)]
    new = [chance.choice([line] * 12 + ["", "new\n", line + line, chance.choice(old)]) for line in old]
    (file := tmp_path / "f").write_text("".join(old))
    diff = unified_diff("f", "".join(old), "".join(new))
    subprocess.run(["git", "apply", "--whitespace=nowarn"], input=diff.encode(), cwd=tmp_path, check=True)
    assert file.read_text() == "".join(new)


def test_a_change_in_every_function_of_a_long_file_shows_only_those_lines():
    old = "".join(f"def work_{n}():\n    return {n}\n\n\n" for n in range(600))
    lines = unified_diff("f", old, old.replace("return", "yield")).split("\n")[2:-1]
    assert [line for line in lines if line[0] == "+"] == [f"+    yield {n}" for n in range(600)]
