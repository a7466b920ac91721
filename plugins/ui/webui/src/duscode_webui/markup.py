"""Markdown as HTML in which the text stays text: no raw markup, no styles, and nothing that loads by itself."""

import re
import zlib
from collections.abc import Sequence
from functools import cache, lru_cache
from html import escape
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from mdit_py_plugins.footnote import footnote_plugin
from pygments import highlight
from pygments.formatters.html import HtmlFormatter
from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name
from pygments.util import ClassNotFound

MOST_HIGHLIGHTED = 50_000  # characters of one block of code
MOST_PARSED = 500_000  # of one text; a longer one is shown as it is
MOST_UNSETTLED = 6_000  # of a block that is still being written, and so is rendered at every piece
_FORMATTER = HtmlFormatter(nowrap=True)
_TAG = re.compile(r"</?(?:sub|sup|mark|kbd)>|<br ?/?>", re.IGNORECASE)
_LINK = re.compile(r"(?:https?://|mailto:)", re.IGNORECASE)
_ADDRESS = re.compile(r"""(\bhttps?://[^\s<>"]*[^\s<>".,;:!?')\]*_])""")
_TASK = re.compile(r"\[([ xX])\] ")


def code(text: str, language: str) -> str:
    lexer = _lexer(language if len(text) <= MOST_HIGHLIGHTED else "text")
    body = highlight(text, lexer, _FORMATTER) if lexer else escape(text)
    return (
        f'<div class="code" data-language="{escape(language[:24])}"><pre tabindex="0"><code>{body}</code></pre></div>'
    )


@lru_cache(64)
def _lexer(language: str) -> Lexer | None:
    """An unknown name makes Pygments search every installed package, each time."""
    try:
        return get_lexer_by_name(language, stripnl=False)
    except ClassNotFound:
        return None


def markdown(text: str) -> str:
    if len(text) > MOST_PARSED:
        return _verbatim(text)
    return str(_parser().render(text, {"docId": f"{zlib.crc32(text.encode(errors='replace')):x}"}))


class Growing:
    """A reply that is being streamed. Each finished block is rendered once."""

    def __init__(self) -> None:
        self._pieces: list[str] = []
        self._open = ""
        self._next_look = 0

    def add(self, text: str) -> tuple[str, str]:
        """The blocks that this piece finished, and the one that is still open."""
        self._pieces.append(text)
        self._open += text
        settled, parser = "", _parser()
        if len(self._open) >= self._next_look:
            lines = self._open.split("\n")
            tokens = parser.parse("\n".join(lines[:-1]))  # half a line may yet turn out to belong to the block above
            if starts := [(at, token.map[0]) for at, token in enumerate(tokens) if token.map and not token.level]:
                at, line = starts[-1]
                settled, self._open = parser.renderer.render(tokens[:at], parser.options, {}), "\n".join(lines[line:])
            self._next_look = len(self._open) * 9 // 8 if len(self._open) > MOST_UNSETTLED else 0
        return settled, markdown(self._open) if len(self._open) <= MOST_UNSETTLED else _verbatim(self._open)

    def rest(self, whole: str) -> str | None:
        """What completes the settled blocks. None if they do not stand: a definition, for one, acts on all the text."""
        stands = whole == "".join(self._pieces) and "]:" not in whole and "\r" not in whole
        return markdown(self._open) if stands else None


def _verbatim(text: str) -> str:
    return f'<pre class="plain">{escape(text)}</pre>'


@cache
def _parser() -> MarkdownIt:
    parser = MarkdownIt("js-default").use(footnote_plugin, inline=False)
    parser.inline.ruler.before("html_inline", "small_tags", _small_tags)
    parser.core.ruler.push("addresses", _link_addresses)
    parser.core.ruler.push("inert", _make_inert)
    parser.add_render_rule("fence", _fence)
    parser.add_render_rule("code_block", _fence)
    parser.add_render_rule("image", _image)
    parser.add_render_rule("table_open", lambda *_: '<div class="scrolls" tabindex="0"><table>')
    parser.add_render_rule("table_close", lambda *_: "</table></div>")
    return parser


def _small_tags(state: StateInline, silent: bool) -> bool:
    if not (found := _TAG.match(state.src, state.pos, state.posMax)):
        return False
    if not silent:
        state.push("html_inline", "", 0).content = found[0]
    state.pos = found.end()
    return True


def _link_addresses(state: StateCore) -> None:
    for token in state.tokens:
        children, depth = [], 0
        for child in token.children or ():
            depth += {"link_open": 1, "link_close": -1}.get(child.type, 0)
            if child.type != "text" or depth or "://" not in child.content:
                children.append(child)
                continue
            for at, part in enumerate(_ADDRESS.split(child.content)):
                text = Token("text", "", 0, content=part)
                link = [Token("link_open", "a", 1, attrs={"href": part}), text, Token("link_close", "a", -1)]
                children += link if at % 2 else [text]
        token.children = children or token.children


def _make_inert(state: StateCore) -> None:
    for at, token in enumerate(state.tokens):
        if style := token.attrs.pop("style", ""):  # a column's alignment; the page's policy forbids inline styles
            token.attrs["class"] = str(style).removeprefix("text-align:")
        children = token.children or []
        for link in (child for child in children if child.type == "link_open"):
            href = str(link.attrs["href"])
            link.attrs = {"title": href} | (_opening(href) if _LINK.match(href) else {})
        in_item = at >= 2 and state.tokens[at - 2].type == "list_item_open"
        if in_item and children and children[0].type == "text" and (box := _TASK.match(children[0].content)):
            state.tokens[at - 2].attrs["class"] = "task"
            children[0].content = children[0].content[box.end() :]
            marks = "checked " * (box[1] != " ") + f'aria-label="{escape(children[0].content[:80]) or "…"}"'
            children.insert(0, Token("html_inline", "", 0, content=f'<input type="checkbox" disabled {marks}>'))


def _opening(href: str) -> dict[str, str | int | float]:
    return {"href": href, "target": "_blank", "rel": "noopener noreferrer"}


def _fence(renderer: Any, tokens: Sequence[Token], at: int, *_: Any) -> str:
    return code(tokens[at].content, "".join(tokens[at].info.split()[:1]))


def _image(renderer: Any, tokens: Sequence[Token], at: int, *_: Any) -> str:
    """A link to it, because its address could carry a secret away."""
    source = str(tokens[at].attrs["src"])
    attributes = {"class": "picture", "title": source[:500]} | (_opening(source) if _LINK.match(source) else {})
    written = " ".join(f'{name}="{escape(str(value))}"' for name, value in attributes.items())
    return f"<a {written}>{escape(tokens[at].content or source[:80])}</a>"
