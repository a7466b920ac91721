import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from duscode.api import ToolError
from duscode_files.patches import parse, patched


@pytest.fixture(autouse=True)
def files(dus):
    dus.use("files")


def patch(*lines):
    return "\n".join(["*** Begin Patch", *lines, "*** End Patch"])


def updated(text, *lines):
    return patched(text, parse(patch("*** Update File: f", *lines))[0].hunks, "f")


TWINS = "class A:\n    def f(self):\n        return 1\n\nclass B:\n    def f(self):\n        return 1\n"


@pytest.mark.parametrize(
    ("before", "hunks", "after"),
    [
        ("a\nb\nc\n", ["@@", " a", "-b", "+B", " c"], "a\nB\nc\n"),
        ("a\nb\nc\n", ["-b", "+$1 \\n"], "a\n$1 \\n\nc\n"),
        ("a\nb\n", ["@@ -1,2 +1,2 @@", "-a", "+A"], "A\nb\n"),
        ("\ufeffa\r\nb\r\n", ["@@", "-a", "+A", "+A2", " b"], "\ufeffA\r\nA2\r\nb\r\n"),
        ("a\nb", ["@@", " a", "-b", "+B"], "a\nB"),
        ("a\nb", ["@@", " b", "+c"], "a\nb\nc"),
        ("it’s  \nb\n", ["@@", " it's", "-b", "+B"], "it’s  \nB\n"),
        ("\tif x:\n\t\ty\n", ["@@", "     if x:", "-        y", "+        z"], "\tif x:\n\t\tz\n"),
        ("max = 1\nx = 1\n", ["@@", "-x = 1", "+x = 2"], "max = 1\nx = 2\n"),
        ("def f():\n    go()\n", ["@@", "-go()", "+stop()"], "def f():\n    stop()\n"),
        (TWINS, ["@@ class B:", "@@     def f(self):", "-        return 1", "+        return 2"], TWINS[:-2] + "2\n"),
        (TWINS, ["@@ class A", "-        return 1", "+        return 2"], TWINS.replace("1", "2", 1)),
        (TWINS, ["@@", " class B:", "@@", "-        return 1", "+        return 2"], TWINS[:-2] + "2\n"),
        ("x\ny\nx\n", ["@@", "-x", "+z", "*** End of File"], "x\ny\nz\n"),
        ("a\n\nb\n", ["@@", " a", "", "-b", "+B", ""], "a\n\nB\n"),
        ("a\nb\n", ["@@", " ", "-b", "+B", " "], "a\nB\n"),
        ("a\nb\n", ["@@", "+c"], "a\nb\nc\n"),
        ("a\nb\n", ["@@ a", "+c"], "a\nc\nb\n"),
        ("", ["@@", "+c"], "c\n"),
        ("a\nb\nc\n", ["@@", "-c", "+C", "@@", "-a", "+A"], "A\nb\nC\n"),
        ("a\x0cb\u2028c\nd\n", ["@@", " a\x0cb\u2028c", "-d"], "a\x0cb\u2028c\n"),
    ],
)
def test_hunks(before, hunks, after):
    assert updated(before, *hunks) == after


@pytest.mark.parametrize(
    ("hunks", "said"),
    [
        (["@@", "-        return 1", "+        return 2"], "lines 3, 7"),
        (["@@ def f(self):", "-        return 1", "+        return 2"], "lines 3, 7"),
        (["@@", "-        return 3", "+        return 2"], "nearest lines"),
        (["@@ class C:", "+    pass"], "not in f"),
        (["@@", " class C:", "@@", "-class A:"], "not in f"),
        (["@@", " class A:"], "changes nothing"),
        (["@@", "class A:"], "Line 4"),
    ],
)
def test_what_is_unclear_is_refused(hunks, said):
    with pytest.raises(ToolError, match=said):
        updated(TWINS, *hunks)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(st.tuples(st.sampled_from(" -+"), st.text(" \t'*@+-x", max_size=4)), min_size=1), st.booleans())
def test_any_true_diff_applies(rows, crlf):
    lines = [(sign, f"{text}{number};") for number, (sign, text) in enumerate([(" ", ""), *rows, ("+", "")])]
    before, after = ("".join(text + "\r" * crlf + "\n" for sign, text in lines if sign != s) for s in "+-")
    assert updated(before, "@@", *map("".join, lines)) == after


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(st.sampled_from(["@@", "@@ a", " a", "-a", "+b", "", " ", "-", "*** End of File", "*** Move to: g"])))
def test_no_patch_crashes(lines):
    try:
        assert isinstance(updated("a\n\n a\n", *lines), str)
    except ToolError as error:
        assert str(error)


def test_one_patch_adds_moves_and_deletes(dus):
    dus.write("run.sh", b"caf\xe9\nold\n").chmod(0o755)
    dus.write("gone", "bye\n")
    dus.commit()
    moving = ["*** Update File: run.sh", "*** Move to: bin/run.sh", "@@", "-old", "+new"]
    text = patch("*** Add File: new/a.txt", "+hello", "", *moving, "*** Delete File: gone")
    result = dus.call("apply_patch", input=f"apply_patch <<'EOF'\n{text}\nEOF\n".replace("\n", "\r\n"))
    assert result.status == "ok", result.text
    assert (dus.repo / "new/a.txt").read_text() == "hello\n"
    assert (dus.repo / "bin/run.sh").read_bytes() == b"caf\xe9\nnew\n"
    assert (dus.repo / "bin/run.sh").stat().st_mode & 0o111
    assert not any((dus.repo / name).exists() for name in ("gone", "run.sh"))
    assert "-bye" in dus.wait_for("approval.asked")["body"][0]["text"]


@pytest.mark.parametrize(
    "last",
    [
        ["*** Update File: b", "-absent"],
        ["*** Add File: b/inside-a-file", "+x"],
        ["*** Add File: unsaved", "+x"],
        ["*** Delete File: unsaved"],
        ["*** Delete File: absent"],
        ["*** Update File: b", "*** Move to: unsaved"],
        ["*** Update File: ./a", "-a", "+again"],
    ],
)
def test_a_patch_lands_whole_or_not_at_all(dus, last):
    for name in "abc":
        dus.write(name, f"{name}\n")
    dus.commit()
    dus.write("unsaved", "the user's work\n")
    first = ["*** Update File: a", "-a", "+A", "*** Delete File: c", "*** Add File: d", "+d"]
    assert dus.call("apply_patch", input=patch(*first, *last)).status == "error"
    assert dus.git("status", "--short") == "?? unsaved\n"
    assert (dus.repo / "unsaved").read_text() == "the user's work\n"


def test_deleting_a_link_leaves_its_target(dus):
    (dus.repo / "link").symlink_to(dus.write("target", "kept"))
    assert dus.call("apply_patch", patch=patch("*** Delete File: link")).status == "ok"
    assert sorted(path.name for path in dus.repo.iterdir()) == [".git", "target"]


def test_a_file_that_changed_since_it_was_read_is_refused(dus):
    dus.write("a", "a\n")
    dus.call("read_file", path="a")
    dus.write("a", "a\nthe user's\n")
    assert "changed since" in dus.call("apply_patch", input=patch("*** Update File: a", "-a", "+b")).text


@pytest.mark.parametrize(
    ("model", "switches", "offered"),
    [
        ("gpt-6.2-sol", {}, ["apply_patch"]),
        ("openai/gpt-oss-20b", {}, ["apply_patch"]),
        ("gpt-4o", {}, ["edit_file"]),
        ("claude-opus-5-6", {}, ["edit_file"]),
        ("gpt-6.2-sol", {"apply_patch": False}, ["edit_file"]),
        ("other", {"apply_patch": True}, ["apply_patch"]),
        ("gpt-6.2-sol", {"edit_file": False}, []),
    ],
)
def test_each_model_is_offered_the_tool_that_it_knows(dus, model, switches, offered):
    dus.run("First", model="scripted/earlier")
    dus.run("Go", model=f"scripted/{model}", tools=switches)
    names = [tool.name for tool in dus.model.requests[-1].tools]
    assert [name for name in names if name in ("edit_file", "apply_patch")] == offered
