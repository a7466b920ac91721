import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from duscode.frontmatter import parse, tool_grants


def document(header):
    return parse(f"\ufeff---\n{header}\n---\nBody\n---\n".replace("\n", "\r\n").encode())


@pytest.mark.parametrize(
    "written", ["Use: it's good", '"Use: it\'s good"', "'Use: it''s good'", ">-\n  Use: it's\n\n  good"]
)
def test_text_is_read_however_it_is_written(written):
    found = document(f"description: {written}\nalwaysApply: True")
    assert (found.text("description"), found.flag("alwaysApply"), found.body) == ("Use: it's good", True, "Body\n---\n")


@pytest.mark.parametrize(
    "written",
    ["*.{ts,js}, a b/**", '["*.{ts,js}", "a b/**"]', "\n  - '*.{ts,js}'\n  - a b/**", "\n- *.{ts,js}\n- a b/**"],
)
def test_a_list_is_read_however_it_is_written(written):
    assert document(f"globs: {written}\nname: x").items("globs") == ["*.{ts,js}", "a b/**"]


def test_claudes_tool_names_become_ours():
    items = document("allowed-tools: Read Bash(git add:*), Bash(ls) mine").items("allowed-tools", spaces=True)
    patterns = ["git add *", "ls"]
    assert tool_grants(items) == {"read_file": ["*"], "bash": patterns, "job": patterns, "mine": ["*"]}


def test_a_header_that_never_closes_is_marked():
    assert parse(b"---\nname: x\nBody").broken


@settings(derandomize=True, database=None)
@given(st.text("-\n :a[]\"'>,(", max_size=40))
def test_the_body_is_always_the_end_of_the_file(text):
    found = parse(f"---\n{text}".encode())
    assert f"---\n{text}".endswith(found.body)
    assert all(found.items("a"))


@pytest.mark.parametrize("ending", ["\r", "\r\n", "\n"])
def test_any_line_ends(ending):
    document = parse("---\nname: a\n---\nOne\nTwo".replace("\n", ending).encode())
    assert (document.text("name"), document.body) == ("a", "One\nTwo")
    assert parse(f"--- {ending}name: a".encode()).broken


@pytest.mark.parametrize(
    "value", ["Read Grep # no more", "\n  - Read # why\n# - Bash\n  - Grep", ">-\n  Read\n  Grep", "[Read, Grep] # two"]
)
def test_comments_and_block_signs_are_no_items(value):
    assert parse(f"---\ntools: {value}\n---\n".encode()).items("tools", spaces=True) == ["Read", "Grep"]
