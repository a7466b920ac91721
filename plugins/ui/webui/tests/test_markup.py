import re
from html.parser import HTMLParser

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from duscode_webui.markup import Growing, markdown


@pytest.mark.parametrize(
    ("text", "html"),
    [
        ("###### Six", "<h6>Six</h6>"),
        ("| a |\n|:-:|\n| 1 |", '<td class="center">1</td>'),
        ("- a\n  - [x] b", '<li class="task"><input type="checkbox" disabled checked aria-label="b">b'),
        ("> a\n> > b", "<blockquote>\n<p>a</p>\n<blockquote>"),
        ("a[^n]\n\n[^n]: note", '<section class="footnotes">'),
        ("H<sub>2</sub> x<sup>2</sup> <mark>m</mark> <kbd>K</kbd>", "<sub>2</sub> x<sup>2</sup> <mark>m</mark> <kbd>K"),
        ("`<kbd>` list<int>", "<code>&lt;kbd&gt;</code> list&lt;int&gt;"),
        ("a  \nb \\*c\\*", "a<br>\nb *c*"),
        ("[a][r]\n\n[r]: https://example.com", 'href="https://example.com" target="_blank"'),
        ("[a](src/a.py)", '<a title="src/a.py">a</a>'),
        ("```python\nreturn\n```", '<span class="k">return</span>'),
        ("```nonesuch\n<b>\n```", "&lt;b&gt;"),
    ],
)
def test_markdown(text, html):
    assert html in markdown(text)


PIECES = ["<img src=x>", "<script>", "<kbd", " onclick=x", ">", '"', "![", "[", "](", ")", "javascript:x", "//a.b",
          "https://a.b", "\n", "```", "- [x] ", "|", "|-:|", "[^a]", ": ", "<", "a"]  # fmt: skip


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join))
def test_nothing_runs_or_loads(text):
    class Checker(HTMLParser):
        def handle_starttag(self, tag, attributes):
            assert tag not in ("img", "script")
            for name, value in attributes:
                assert not name.startswith(("on", "src", "style"))
                assert name != "href" or value.startswith(("https://", "#fn"))

    Checker().feed(markdown(text))


@pytest.mark.parametrize("size", [1, 3, 17])
def test_streaming_gives_what_the_whole_gives(size):
    text = "# T\n\nOne\ntwo\n\n1. a\n\n2. b\n\n```py\nx\n\ny\n```\n\n| a |\n|---|\n| 1 |\n\n> q\n\nEnd"
    growing = Growing()
    steps = [growing.add(text[at : at + size]) for at in range(0, len(text), size)]
    assert "".join(settled for settled, _ in steps) + steps[-1][1] == markdown(text)
    assert "<h1>" not in steps[-1][1]


BLOCKS = ["\n", "\n\n", "a", "- ", "1. ", "> ", "# ", "    ", "```", "a|b", "-|-", "===", "*", "[a]", ": /b", "\r"]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(BLOCKS), max_size=25))
def test_what_has_streamed_stays_only_if_the_whole_gives_the_same(pieces):
    growing, text = Growing(), "".join(pieces)
    settled = "".join(growing.add(piece)[0] for piece in pieces)
    if (rest := growing.rest(text)) is None:
        assert "]:" in text or "\r" in text
    else:
        assert settled + rest == markdown(text)
    assert growing.rest(f"{text} that was masked") is None


def test_a_bare_address_is_a_link_but_not_in_code_or_in_another_link():
    html = markdown("See (https://a.invalid/x?a=1&b=2). `https://b.invalid` [https://c.invalid](https://d.invalid)")
    assert re.findall(r'href="([^"]*)"', html) == ["https://a.invalid/x?a=1&amp;b=2", "https://d.invalid"]
