"""The terminal: finished lines go once into its scrollback, and prompt_toolkit redraws only the area below them."""

import os
import re
import select
import sys
import time
from collections.abc import Callable, Mapping
from functools import cache

from prompt_toolkit.application import Application
from prompt_toolkit.data_structures import Point, Size
from prompt_toolkit.input.vt100 import Vt100Input
from prompt_toolkit.key_binding import KeyPress
from prompt_toolkit.keys import Keys
from prompt_toolkit.output import ColorDepth
from prompt_toolkit.output.vt100 import Vt100_Output
from prompt_toolkit.styles import Style

from duscode_repl.text import Line, clean

_REPORTS_ON, _REPORTS_OFF = "\x1b[?2004h\x1b[?1004h", "\x1b[?2004l\x1b[?1004l"  # of pastes, and of focus
_BEGIN_FRAME, _END_FRAME = "\x1b[?2026h", "\x1b[?2026l"
_FOCUS = re.compile("\x1b\\[([IO])")
_MODIFIED_ENTER = re.compile("\x1b\\[(?:27;([235]);13~|13;([235])u)")
_UNMARKED_PASTE = re.compile("[^\x00-\x08\x0b\x0c\x0e-\x1f\x7f]*")
_PASTE_END = "\x1b[201~"
_PASTE_PAUSE = 0.03  # seconds


class Keyboard(Vt100Input):
    def __init__(self) -> None:
        super().__init__(sys.stdin)
        self.stdin_reader.errors = "replace"
        self.focused: bool | None = None  # None where the terminal does not say
        self.last_key = 0.0
        self._pasting_until = 0.0
        self._pasted: list[str] = []

    def read_keys(self) -> list[KeyPress]:
        data = self.stdin_reader.read(65536)
        while data and select.select([self], [], [], 0)[0] and (more := self.stdin_reader.read(65536)):
            data += more
        if self.vt100_parser._in_bracketed_paste:  # it would search all of a long paste again for each piece
            before = self._pasted[-1] if self._pasted else self.vt100_parser._paste_buffer
            self._pasted.append(data)
            if _PASTE_END not in before[-len(_PASTE_END) :] + data and len(data) > len(_PASTE_END):
                return []
            data, self._pasted = "".join(self._pasted), []
            return self.parse(data)
        # Nobody types a line break and more text in one instant: it is a paste that the terminal did not mark.
        burst = "\r" in data.rstrip("\r\n").lstrip("\r") or time.monotonic() < self._pasting_until
        if burst and _UNMARKED_PASTE.fullmatch(data):
            self.last_key = time.monotonic()
            self._pasting_until = self.last_key + _PASTE_PAUSE
            return [KeyPress(Keys.BracketedPaste, data)]
        return self.parse(data)

    def parse(self, data: str) -> list[KeyPress]:
        for change in _FOCUS.findall(data):
            self.focused = change == "I"
        data = _MODIFIED_ENTER.sub(lambda key: "\x1b\r" if "3" in key.groups() else "\n", _FOCUS.sub("", data))
        self.last_key = time.monotonic() if data else self.last_key
        self.vt100_parser.feed(data)
        keys, self._buffer = self._buffer, []
        return keys


class Display(Vt100_Output):
    def __init__(self, env: Mapping[str, str]) -> None:
        plain = env.get("NO_COLOR") or env.get("TERM") == "dumb"
        depth = ColorDepth.DEPTH_1_BIT if plain else ColorDepth.DEPTH_4_BIT
        super().__init__(sys.stdout, _size, env.get("TERM"), depth, enable_bell=False, enable_cpr=False)
        known = self._escape_code_caches[depth]
        #: The sequence that sets a style, and ends the one before.
        self.codes = cache(lambda style: known[Style([]).get_attrs_for_style_str(style)])
        self.in_frame = False  # a frame goes out in one write, so that it cannot flicker
        self.reflows = "XTERM_VERSION" not in env and env.get("TERM") != "linux"

    def enable_bracketed_paste(self) -> None:
        self.write_raw(_REPORTS_ON * (not self.in_frame))

    def disable_bracketed_paste(self) -> None:
        self.write_raw(_REPORTS_OFF * (not self.in_frame))

    def erase_down(self) -> None:
        """From the second column, since tmux saves the window to its scrollback when it is erased from its corner."""
        self.write_raw("\x1b[C\x1b[J\r\x1b[K")

    def flush(self) -> None:
        if not self.in_frame:
            try:
                super().flush()
            except OSError:  # the terminal is gone; reading from it ends the program
                return


def _size() -> Size:
    try:
        columns, rows = os.get_terminal_size(1)
    except OSError:
        columns = rows = 0
    return Size(rows or 24, columns or 80)


class Screen(Application[None]):
    def __init__(self, env: Mapping[str, str]) -> None:
        self.keyboard, self.display = Keyboard(), Display(env)
        self._waiting: list[Line] = []
        self.before_frame: Callable[[], None] = lambda: None
        super().__init__(input=self.keyboard, output=self.display, erase_when_done=True, max_render_postpone_time=None)
        self.ttimeoutlen = 0.02  # until a lone Esc is known not to begin another key's sequence

    @property
    def timeoutlen(self) -> float:
        """Alt and a key arrive together, so Esc need not wait for a second key as Ctrl-X does."""
        return 0.001 if [press.key for press in self.key_processor.key_buffer] == [Keys.Escape] else 1.0

    @timeoutlen.setter
    def timeoutlen(self, _: float) -> None:
        pass

    @property
    def width(self) -> int:
        return max(20, self.display.get_size().columns - 1)

    @property
    def height(self) -> int:
        return self.display.get_size().rows

    def print(self, lines: list[Line]) -> None:
        self._waiting += lines
        self.invalidate()

    def clear(self) -> None:
        """Starts at the top of the window. The scrollback stays."""
        self.renderer.erase()
        self.write_waiting()
        self.control("\n" * (self.height - 1) + "\x1b[H")
        self.invalidate()

    def control(self, sequence: str) -> None:
        """Writes it as it is, so foreign text in it must be clean."""
        self.display.write_raw(sequence)
        self.display.flush()

    def write_waiting(self) -> None:
        lines, self._waiting = self._waiting, []
        codes, written = self.display.codes, list[str]()
        for line in lines:
            current = ""
            for style, text in line:
                if style != current:
                    written.append(codes(current := style))
                written.append(clean(text))
            written.append("\x1b[0m\r\n" if current else "\r\n")
        self.control("".join(written))

    def _redraw(self, render_as_done: bool = False) -> None:
        if not self._is_running or self._running_in_terminal:
            return
        self.before_frame()
        if not self.renderer._bracketed_paste_enabled and not render_as_done:
            self.display.enable_bracketed_paste()
        self.display.write_raw(_BEGIN_FRAME)
        self.display.in_frame = True
        try:
            if self._waiting or self.renderer._last_size not in (None, self.display.get_size()):
                self._erase()
                self.write_waiting()
            super()._redraw(render_as_done)
        finally:
            self.display.in_frame = False
            self.control(_END_FRAME + _REPORTS_OFF * render_as_done)

    def _on_resize(self) -> None:
        self._redraw()

    def _erase(self) -> None:
        """A window that shrank has rewrapped the live area, which then begins further up than prompt_toolkit knows."""
        screen, columns, cursor = (
            self.renderer.last_rendered_screen,
            self.display.get_size().columns,
            self.renderer._cursor_pos,
        )
        if screen and self.display.reflows:
            rows = (screen.data_buffer[y].items() for y in range(cursor.y))
            ends = (max((x + cell.width for x, cell in row if cell.char != " "), default=1) for row in rows)
            self.renderer._cursor_pos = Point(cursor.x, cursor.x // columns + sum(-(-end // columns) for end in ends))
        self.renderer.erase()
