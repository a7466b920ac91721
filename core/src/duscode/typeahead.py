"""Takes and echoes keys while `dus` loads, for the front end that a bare `dus` starts.

Loading takes longer than a person waits before typing. The front end calls `take` and replays the keys in its own
editor. This module is on the launcher's path, so it imports only what the interpreter has built in.
"""

import _signal  # type: ignore[import-not-found]  # `signal` would load `enum`
import _thread
import os
import select
import termios

PROMPT = "› "
_MARK_PASTES, _PLAIN_PASTES, _CLEAR_LINE = b"\x1b[?2004h", b"\x1b[?2004l", b"\r\x1b[K"


class Typeahead:
    def __init__(self) -> None:
        self.usual = termios.tcgetattr(0)  # the terminal's modes before `dus`
        self._keys = bytearray()
        self._wake, self._waker = os.pipe()
        self._reading = _thread.allocate_lock()
        self._taken = self._closed = False

    @classmethod
    def begin(cls, argv: list[str]) -> "Typeahead | None":
        """None unless `argv` can only mean the bare front end, on a terminal. The caller must `close` it."""
        named = argv and not argv[0].startswith("-") and " " not in argv[0]
        if named or {"-h", "--help", "--version"} & set(argv) or not (os.isatty(0) and os.isatty(1)):
            return None
        return cls()

    def start(self) -> None:
        for number in (_signal.SIGTERM, _signal.SIGHUP):  # so that the caller's clean-up runs
            if _signal.getsignal(number) == _signal.SIG_DFL:
                _signal.signal(number, _signal.default_int_handler)
        modes = termios.tcgetattr(0)
        modes[0] &= ~(termios.ICRNL | termios.IXON)
        modes[3] &= ~(termios.ECHO | termios.ICANON | termios.IEXTEN)
        modes[6][termios.VMIN], modes[6][termios.VTIME] = 1, 0
        termios.tcsetattr(0, termios.TCSANOW, modes)
        if select.select([0], [], [], 0)[0]:  # the terminal has already turned these Enters into line feeds
            self._keys += os.read(0, 65536).replace(b"\n", b"\r")
        os.write(1, _MARK_PASTES + self._line())
        self._reading.acquire()
        _thread.start_new_thread(self._read, ())

    def take(self) -> bytes:
        """All that was typed, exactly as the terminal sent it. Echo stays off until `close`."""
        if not self._taken:
            self._taken = True
            os.write(self._waker, b".")
            with self._reading:
                os.close(self._wake)
                os.close(self._waker)
        keys, self._keys = bytes(self._keys), bytearray()
        return keys

    def close(self) -> None:
        """Gives the terminal back as it was."""
        if self._closed:
            return
        self._closed, unused = True, not self._taken
        self.take()
        try:
            termios.tcsetattr(0, termios.TCSANOW, self.usual)
            os.write(1, _CLEAR_LINE * unused + _PLAIN_PASTES)
        except (OSError, termios.error):  # the terminal is gone
            return

    def _read(self) -> None:
        try:
            while self._wake not in select.select([0, self._wake], [], [])[0] and (keys := os.read(0, 65536)):
                self._keys += keys
                os.write(1, self._line())
        except OSError:
            return
        finally:
            self._reading.release()

    def _line(self) -> bytes:
        """The prompt with the end of the text. Keys other than Backspace act once the front end replays them."""
        shown: list[str] = []
        escape = ""
        for key in self._keys[-1024:].decode(errors="ignore"):
            if key == "\x1b" or escape:
                escape += key
                escape = "" if len(escape) > 1 and escape[1:] not in ("[", "O") and key >= "@" else escape
            elif key in "\x7f\b":
                del shown[-1:]
            elif key.isprintable() or key.isspace():
                shown.append(key if key.isprintable() else " ")
        text, room = "".join(shown), (os.get_terminal_size(1).columns or 80) - len(PROMPT) - 1
        room = max(1, room if text.isascii() else room // 2)  # it must not wrap, or it could not be cleared
        return _CLEAR_LINE + (PROMPT + text[-room:]).encode()
