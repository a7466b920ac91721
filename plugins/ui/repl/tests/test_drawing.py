"""Markdown, code, diffs and wrapping, as lines."""

from hypothesis import given, settings
from hypothesis import strategies as st
from prompt_toolkit.buffer import Buffer

from duscode.api import Action, Asked, Card, Checklist, Option, Table, Text
from duscode.diffs import unified_diff
from duscode.views import printable
from duscode_repl.calls import Running
from duscode_repl.code import code_lines, diff_lines
from duscode_repl.history import Messages
from duscode_repl.markdown import Markdown, markdown_lines
from duscode_repl.questions import Question
from duscode_repl.text import width_of, wrap
from duscode_repl.transcript import Transcript

quick = settings(derandomize=True, max_examples=150, deadline=None, database=None)
PIECES = [
    "\n",
    "\n\n",
    "\r\n",
    "```",
    "py",
    "|",
    "|-|",
    "- ",
    "1. ",
    "> ",
    "# ",
    "**",
    "`",
    "[a](b)",
    " ",
    "\t",
    "word",
    "日本",
    "\x1b[2J",
    "&#27;",
]
documents = st.lists(st.sampled_from(PIECES), max_size=40).map("".join)


def plain(lines):
    return ["".join(text for _, text in line).rstrip() for line in lines]


def style_of(word, lines):
    return next(style.strip() for line in lines for style, text in line if word in text)


@quick
@given(documents, st.integers(1, 9), st.integers(10, 60))
def test_how_a_reply_is_cut_into_pieces_changes_nothing(text, size, width):
    markdown, streamed = Markdown(), []
    for start in range(0, len(text), size):
        streamed += markdown.feed(text[start : start + size], width)
        markdown.pending(width)

    assert streamed + markdown.finish(width) == markdown_lines(text, width)


@quick
@given(documents, st.integers(4, 40), st.booleans())
def test_wrapping_fits_and_keeps_every_character(text, width, words):
    rows = wrap([("", text)], width, [("", "> ")], words=words)

    assert all(width_of(row) <= width for row in rows)
    assert "".join("".join(plain(rows)).split()) == ">" + "".join(printable(text).split())


def test_tab_offers_the_actions_of_all_a_tasks_cards():
    transcript = Transcript(lambda lines: None, lambda: 80, "ctrl+o")

    for commands in (["diff", "undo"], ["verify", "diff"]):
        transcript.view(Card(title="A", actions=[Action(label=one, command=one) for one in commands]).model_dump())

    assert [action["command"] for action in transcript.actions] == ["diff", "undo", "verify"]
    transcript.handle({"type": "task.started"})
    assert transcript.actions == []


def test_wrapping_breaks_between_words_and_keeps_each_style():
    line = [("", "one two  "), ("bold", "thr"), ("", "ee 漢字漢字 unbreakable")]

    rows = wrap(line, 7)

    assert plain(rows) == ["one two", "three", "漢字漢", "字 unbr", "eakable"]
    assert ("bold", "thr") in rows[1]


@quick
@given(st.lists(documents, min_size=1, max_size=4), st.integers(20, 60))
def test_an_approval_fits_the_window_whatever_it_holds(texts, width):
    body = [Text(text=texts[0], format=kind) for kind in ("plain", "markdown", "code", "diff")]
    body += [Table(columns=texts, rows=[texts]), Table(columns=[], rows=[]), Checklist(items=[("done", texts[0])])]
    card = Card(title=texts[-1], body=body, actions=[Action(label=texts[0], command=texts[-1])])
    asked = Asked(type="approval.asked", title=texts[0], body=[card], options=[Option(id="a", label=texts[-1])])
    question = Question(asked.model_dump(), print, False, Buffer())

    lines = question.top(width) + question.choices(width, 24)

    assert all(width_of(line) <= width for line in lines)
    assert all(line == printable(line) for line in plain(lines))


def test_markdown_as_models_write_it():
    text = (
        "## Plan\n\n\nUse **bold**, `list[int]`, snake_case_name, <b> and [docs](http://d).\n"
        "1. First thing, which goes past the edge of the window by far\n   - [x] nested\n> Quoted\n\n"
        "| Name | N |\n|---|--:|\n| `a\\|b` | 7 |\n| c | 100 |\nAfter"
    )
    lines = markdown_lines(text, 50)

    assert plain(lines) == [
        "Plan",
        "",
        "Use bold, list[int], snake_case_name, <b> and docs",
        "(http://d).",
        "1. First thing, which goes past the edge of the",
        "   window by far",
        "   ✓ nested",
        "│ Quoted",
        "",
        "Name    N",
        "────  ───",
        "a|b     7",
        "c     100",
        "After",
    ]
    assert style_of("bold", lines) == "bold"


def test_code_keeps_its_text_and_a_string_keeps_its_colour_across_lines():
    lines = markdown_lines('````python\nx = """a\nif **not** code\n```\n"""\nimport os\n````\nprose', 80)

    assert plain(lines) == ['x = """a', "if **not** code", "```", '"""', "import os", "prose"]
    assert style_of("not", lines) == "ansigreen"
    assert style_of("import", lines) == "ansimagenta"
    assert plain(code_lines("a b", "no-such-language", 80)) == ["a b"]


def test_a_table_too_wide_for_the_window_becomes_records():
    lines = markdown_lines("| Language | Comment |\n|-|-|\n| Esperanto | regular |", 14)

    assert plain(lines) == ["Language:", "  Esperanto", "Comment:", "  regular"]


def test_what_is_redrawn_stays_small_however_long_a_line_a_table_or_an_output():
    markdown, printed = Markdown(), []
    for piece in ["No line ever ends. "] * 3000 + ["\n|a|b|\n|-|-|\n"] + ["|1|2|\n"] * 1000:
        printed += markdown.feed(piece, 80)
        assert len(markdown._partial) < 5000
    assert len(markdown.pending(80)) < 210
    assert " ".join(plain(printed)).count("ever") == 3000

    call = Running({"name": "bash", "title": "yes"})
    for _ in range(1000):
        call.add("\x1b[32m10%\r100%\x1b[0m\n" * 100)
    assert len(call.output) <= 8000
    assert plain(call.lines(80, "*", 2)) == ["* Run yes", "  │ 100%", "  │ 100%"]


def test_a_diff_numbers_its_lines_even_those_that_look_like_headers():
    lines = diff_lines(unified_diff("a.sql", "keep\n-- old\n", "keep\n++ new\n"), 80)

    assert plain(lines) == ["a.sql", "1   keep", "2 - -- old", "2 + ++ new"]
    assert (style_of("old", lines), style_of("new", lines)) == ("ansired", "ansigreen")
    assert style_of("two", diff_lines(unified_diff("a", "x = one\n", "x = two\n"), 80)) == "ansigreen bold"


def test_the_history_is_bounded_private_and_survives_a_damaged_line(tmp_path):
    history = Messages(tmp_path, tmp_path)
    for number in range(300):
        history.keep(f"{number} " + "x" * 10_000)
    (file,) = tmp_path.glob("repl/*")
    file.write_bytes(file.read_bytes() + b'{"version": 1, "te\xff\n')
    history.keep("last\nmessage")

    assert [text[:4] for text in history.load_history_strings()][:3] == ["last", "299 ", "298 "]
    assert file.stat().st_size < 1.1 * 2**20
    assert file.stat().st_mode & 0o077 == 0
