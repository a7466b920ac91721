from hypothesis import given, settings
from hypothesis import strategies as st

from duscode_lsp.files import likeliest_broken
from duscode_lsp.problems import Problem, introduced


def errors(texts):
    """As a server would: every line with `bad` in it is an error."""
    return [
        Problem(path, number, "E1", f"'{line.split()[-1]}' is wrong")
        for path, text in texts.items()
        for number, line in enumerate(text.split("\n"), 1)
        if "bad" in line
    ]


def new_lines(before, after):
    return [(problem.path, problem.line) for problem in introduced(errors(before), errors(after), before, after)]


def test_a_second_error_of_the_same_kind_is_new_and_the_right_one_is_named():
    assert new_lines({"a": "one\ntwo\nbad x\nend"}, {"a": "bad x\none\ntwo\nbad x\nend"}) == [("a", 1)]


def test_mending_one_error_does_not_pay_for_another():
    assert new_lines({"a": "bad x\none\ntwo\nfine"}, {"a": "good\none\ntwo\nalso bad x"}) == [("a", 4)]


def test_an_old_error_stays_old_when_its_line_is_edited_renamed_or_moved_to_another_file():
    before = {"a": "one\nbad x\ntwo"}
    assert new_lines(before, {"a": "one\n  still bad x\ntwo"}) == []
    assert new_lines(before, {"a": "one\nbad y\ntwo"}) == []
    assert new_lines(before, {"a": "one\ntwo", "b": "zero\n    bad x"}) == []


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.sampled_from(["a", "b", "", "bad x", "bad y"]), max_size=12), st.randoms(use_true_random=False))
def test_moving_lines_introduces_nothing_and_adding_an_error_introduces_one(lines, chance):
    moved = chance.sample([*lines, "c", "d"], len(lines) + 2)
    assert new_lines({"a": "\n".join(lines)}, {"a": "\n".join(moved)}) == []
    moved.insert(chance.randrange(len(moved)), "bad x")
    assert len(new_lines({"a": "\n".join(lines)}, {"a": "\n".join(moved)})) == 1


def test_importers_that_use_what_changed_are_checked_first():
    importers = {"a": "lib.other(x)", "b": "lib.total(x)", "c": "lib.third(x)"}
    before, after = ({"lib": f"def other(x): ...\n\n\n\n\ndef total(\n  {name}\n): ..."} for name in ("x", "y"))
    assert likeliest_broken(importers, before, after)[0] == "b"
