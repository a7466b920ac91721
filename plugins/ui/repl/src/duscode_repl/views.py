"""The views that commands and plugins show, as lines."""

import re

from duscode.protocol import Json
from duscode_repl.code import code_lines, diff_lines
from duscode_repl.markdown import markdown_lines
from duscode_repl.tables import table_lines
from duscode_repl.text import ACCENT, BAD, BOLD, DIM, GOOD, WARN, Line, indented, paragraphs, wrap

_FIGURE = re.compile(r"\$?[\d,.]*%?")
_ITEMS = {
    "pending": ("☐", DIM, ""),
    "active": ("▸", ACCENT, BOLD),
    "done": ("✓", GOOD, DIM),
    "failed": ("✗", BAD, ""),
    "unknown": ("?", WARN, ""),
}


def view_lines(view: Json, width: int, unfold: bool = False) -> list[Line]:
    match view:
        case {"view": "table"}:
            head, *body = ([[("", cell)] for cell in row] for row in (view["columns"], *view["rows"]))
            columns = enumerate(zip(*view["rows"], strict=False))
            return table_lines(head, body, width, [n for n, cells in columns if all(map(_FIGURE.fullmatch, cells))])
        case {"view": "checklist"}:
            lines: list[Line] = []
            for state, text in view["items"]:
                mark, mark_style, style = _ITEMS[state]
                lines += paragraphs(text, width, style, [(mark_style, f"{mark} ")])
            return lines
        case {"view": "card", "folded": True} if not unfold:
            return wrap([(DIM, view["title"])], width, [(DIM, "▸ ")])
        case {"view": "card"}:
            lines = []
            for part in view["body"]:
                lines += [[]] * bool(lines and any(part.get("columns", ()))) + view_lines(part, width - 2, unfold)
            offered: list[list[Line]] = [
                [[(ACCENT, f"/{a['command']}")], [("", a["label"]), (DIM, a["detail"] and f" · {a['detail']}")]]
                if not (a["detail"] and a["command"].endswith(f" {a['label']}"))
                else [[(ACCENT, f"/{a['command']}")], [("", a["detail"])]]
                for a in view["actions"]
            ]
            lines += table_lines([], offered, width - 2) if offered else []
            return paragraphs(view["title"], width, BOLD, []) + indented(lines)
        case {"format": "markdown"}:
            return markdown_lines(view["text"], width)
        case {"format": "code"}:
            return code_lines(view["text"], view["language"], width)
        case {"format": "diff"}:
            return diff_lines(view["text"], width)
    return paragraphs(view["text"], width, first=[])


def cards_in(view: Json) -> list[Json]:
    return [view, *(card for part in view["body"] for card in cards_in(part))] if view["view"] == "card" else []
