import os
from base64 import b64decode

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from duscode.api import MASK, ToolError
from duscode.testing import call
from duscode_files.matching import replace


@pytest.fixture(autouse=True)
def files(dus):
    dus.use("files")


def test_reading_numbers_lines_and_pages(dus):
    dus.write("a.txt", "\ufeffone\r\ntwo\r\nthree\r\n")
    assert dus.call("read_file", path="a.txt").text == "1\tone\n2\ttwo\n3\tthree"
    assert (
        dus.call("read_file", path="a.txt", offset=2, limit=1).text == "2\ttwo\n[There is more: continue at offset 3.]"
    )


def test_pages_of_a_large_file_join_up(dus):
    dus.write("a.txt", "".join(f"línea {n} {'x' * (n % 90)}\n" for n in range(3000)))
    seen, offset = [], 1
    while offset:
        *lines, last = dus.call("read_file", path="a.txt", offset=offset).text.split("\n")
        offset = int(last.split()[-1][:-2]) if last.startswith("[") else 0
        seen += [int(line.split()[2]) for line in lines + [last] * (not offset)]
    assert seen == list(range(3000))


def test_what_cannot_be_read_says_why(dus):
    dus.write("config.py")
    dus.write("blob", b"a\0b")
    os.mkfifo(dus.repo / "pipe")
    for path, said in {"confg.py": "'config.py'", ".": "folder", "blob": "binary", "pipe": "not an ordinary"}.items():
        result = dus.call("read_file", path=path)
        assert result.status == "error" and said in result.text


def test_images_are_read_unless_too_large(dus):
    picture = b"\x89PNG\r\n\x1a\n" + bytes(20)
    dus.write("a.png", picture)
    dus.write("b.png", picture + bytes(4_000_000))
    assert b64decode(dus.call("read_file", path="a.png").images[0].data) == picture
    assert "Scale it down" in dus.call("read_file", path="b.png").text


def test_an_edit_keeps_mode_and_links(dus):
    script = dus.write("run.sh", "echo old\n")
    script.chmod(0o751)
    (dus.repo / "link").symlink_to("run.sh")
    dus.call("edit_file", path="link", old_text="old", new_text="new")
    assert (dus.repo / "link").is_symlink()
    assert (script.read_text(), script.stat().st_mode & 0o777) == ("echo new\n", 0o751)
    os.link(script, dus.repo / "hard")
    dus.call("edit_file", path="hard", old_text="echo new", new_text="ls")
    assert script.read_text() == "ls\n"


@pytest.mark.parametrize(
    "change", [call("edit_file", path="a", old_text="one", new_text="1"), call("write_file", path="a", content="1")]
)
def test_a_change_is_refused_when_the_file_changed_since_it_was_read_even_after_a_restart(dus, change):
    dus.write("a", "one\n")
    dus.run("Look", call("read_file", path="a"))
    dus.reopen()
    file = dus.write("a", "one\nthe user's line\n")
    assert "changed since you read it" in dus.run("Change", change).calls[0]["text"]
    assert file.read_text() == "one\nthe user's line\n"
    assert dus.run("Again", call("read_file", path="a"), change).report.files == ["a"]


def test_an_unread_file_is_replaced_only_when_git_holds_its_content(dus):
    dus.write("committed", "old\n")
    dus.commit()
    draft = dus.write("draft", "hours of work\n")
    assert dus.call("write_file", path="committed", content="new\n").status == "ok"
    assert dus.call("write_file", path="draft", content="new\n").status == "error"
    assert draft.read_text() == "hours of work\n"


def test_a_whole_write_keeps_the_bom_and_crlf_and_makes_folders(dus):
    file = dus.write("a", "\ufeffone\r\n")
    dus.commit()
    dus.call("write_file", path="a", content="two\nthree\n")
    dus.call("write_file", path="new/deep/b", content="x")
    assert file.read_bytes() == "\ufefftwo\r\nthree\r\n".encode()
    assert (dus.repo / "new/deep/b").read_text() == "x"


@pytest.mark.parametrize("line", ["# ... rest of the file unchanged", "// existing code ...", f"key = {MASK}"])
def test_a_placeholder_cannot_replace_real_code(dus, line):
    file = dus.write("a.py", original := "".join(f"x{n} = {n}\n" for n in range(20)))
    dus.commit()
    assert dus.call("write_file", path="a.py", content=f"x0 = 5\n{line}\n").status == "error"
    assert file.read_text() == original


def test_a_miss_shows_the_nearest_lines(dus):
    dus.write("a.py", "import os\n" * 30 + "def fee(n):\n    return n * 7\n")
    result = dus.call("edit_file", path="a.py", old_text="def fee(n):\n    return n * 4\n", new_text="")
    assert "32\t    return n * 7" in result.text


def test_the_approval_shows_the_diff(dus):
    dus.write("a", "one\n")
    asked = dus.run("Go", call("edit_file", path="a", old_text="one", new_text="two")).of("approval.asked")[0]
    assert "-one\n+two" in asked["body"][0]["text"]


@pytest.mark.parametrize(
    ("text", "old", "new", "after"),
    [
        ("a a\na\n", "a", "b", "b b\nb\n"),
        ("if a:\n    x()\n    y()\nif b:\n\tx()\n\ty()\n", "x()\ny()\n", "z()\n", "if a:\n    z()\nif b:\n\tz()\n"),
    ],
)
def test_replace_all_corrects_each_place_by_itself(text, old, new, after):
    assert replace(text, old, new, everywhere=True)[0] == after


@pytest.mark.parametrize(
    ("text", "old"),
    [
        ("if a:\n    x()\ny()\n", "if a:\n    x()\n    y()\n"),  # uneven indent is other code
        ("13\tfoo\n", "12\tfoo"),  # a data column is no line number
        ("a  b\n", "a b"),
    ],
)
def test_a_near_miss_is_refused(text, old):
    with pytest.raises(ToolError):
        replace(text, old, "z")


@settings(derandomize=True, database=None)
@given(
    *[st.text("ab \t\r\n\f\udce9’", max_size=20)] * 2,
    st.sampled_from(["\n", "\r\n"]),
    st.sampled_from(["", "  ", "\t"]),
)
def test_nothing_outside_the_match_changes(head, tail, end, indent):
    text = f"{head}\n{indent}X {end}{indent}Y{end}{tail}"
    assert replace(text, "X\nY\n", "Z\nW\n")[0] == f"{head}\n{indent}Z{end}{indent}W{end}{tail}"


@pytest.mark.parametrize("with_git", [True, False])
def test_search_respects_gitignore(dus, with_git):
    if not with_git:
        (dus.repo / ".git").rename(dus.root / "moved")
    dus.write(".gitignore", "build/\n")
    for path in ("a.py", "src/deep/é b.py", "src/c.ts", "build/d.py"):
        dus.write(path, "first\nneedle 42\n")
    assert dus.call("glob", pattern="*.py").text == "a.py\nsrc/deep/é b.py"
    assert dus.call("glob", pattern="src/*.{ts,py}").text == "src/c.ts"
    assert dus.call("grep", pattern=r"needle \d+", glob="*.py").text == "a.py:2:needle 42\nsrc/deep/é b.py:2:needle 42"
    assert dus.call("grep", pattern="(?i)NEEDLE", path="build/d.py").text == "build/d.py:2:needle 42"


def test_search_explains_a_bad_pattern_and_bounds_its_results(dus):
    dus.write("a", "-x\n" * 1000)
    assert "The search failed" in dus.call("grep", pattern="(").text
    assert dus.call("grep", pattern="-x").text.endswith("narrow the pattern or the path.]")


def test_a_pattern_that_leads_outside_is_judged_by_where_it_leads(dus):
    asked = dus.run("Go", call("glob", pattern="../home/*")).of("approval.asked")[0]
    assert str(dus.home) in asked["why"]


def test_grep_names_a_huge_file_instead_of_loading_it(dus):
    dus.write("small.txt", "needle\n")
    with dus.write("data/huge.log").open("wb") as huge:
        huge.truncate(2**31)
    found, left_out = dus.call("grep", pattern="needle").text.split("\n")
    assert found == "small.txt:1:needle" and "data/huge.log" in left_out
    assert "with a command" in dus.call("grep", pattern="needle", path="data/huge.log").text


def test_a_page_of_wide_characters_has_no_gap_and_far_pages_start_at_their_line(dus):
    dus.write("wide.txt", ("語" * 3000 + "\n") * 20)
    assert "left out" not in dus.call("read_file", path="wide.txt").text
    dus.write("long.txt", "".join(f"{n}\n" for n in range(1, 200_001)))
    for line in (2, 45_541, 45_542, 200_000):
        assert dus.call("read_file", path="long.txt", offset=line, limit=1).text.startswith(f"{line}\t{line}")
    assert dus.call("read_file", path="long.txt", offset=200_001).status == "error"


def test_a_folders_name_does_not_become_a_file(dus):
    assert dus.call("write_file", path="docs/", content="").status == "error"
    assert not (dus.repo / "docs").exists()


def test_an_edit_of_an_installed_package_leaves_the_package_managers_store_alone(dus):
    stored = dus.write("store/index.js", "old\n")
    (dus.repo / "node_modules").mkdir()
    os.link(stored, installed := dus.repo / "node_modules/index.js")
    dus.call("edit_file", path="node_modules/index.js", old_text="old", new_text="new")
    assert (installed.read_text(), stored.read_text()) == ("new\n", "old\n")
