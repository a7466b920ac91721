"""Marks inside a word's text. They are Unicode noncharacters, so they travel through variables and pipes unharmed."""

import re

COMPUTED = "\ufdd0"  # text that is known only when the command runs
UNSET = "\ufdd1"  # a variable that nothing has set
FETCHED = "\ufdd2"  # text that came from the network
BELOW = "\ufdd3"  # some name below a folder, as `find` prints
FILE = "\ufdd4"  # the content of the file whose path follows
PIPE = "\ufdd5"  # a process substitution, whose text follows
STAR, ONE, BRACKET = "\ufdd6", "\ufdd7", "\ufdd8"  # wildcards outside quotes
OPEN, COMMA, CLOSE = "\ufdd9", "\ufdda", "\ufddb"  # braces outside quotes
SPLIT = "\ufddc"  # where one word ends and the next begins
QUOTED = "\ufddd"  # keeps an empty word
HEREDOC = "\ufdde"  # with a number, stands for a here-document

ANY = re.compile("[\ufdd0-\ufdef]")
UNKNOWN = re.compile(f"[{COMPUTED}{UNSET}{FETCHED}{BELOW}{FILE}{PIPE}]")
WILD = re.compile(f"[{STAR}{ONE}{BRACKET}]")

UNQUOTED = str.maketrans("*?[{,}", STAR + ONE + BRACKET + OPEN + COMMA + CLOSE)
EXPANDED = str.maketrans("*?[ \t\n", STAR + ONE + BRACKET + SPLIT * 3)
NO_BRACES = str.maketrans(OPEN + COMMA + CLOSE, "{,}")
_TAME = str.maketrans(STAR + ONE + BRACKET + OPEN + COMMA + CLOSE + SPLIT, "*?[{,} ", QUOTED)


def is_unknown(text: str) -> bool:
    return not text.isascii() and bool(UNKNOWN.search(text))


def tame(text: str) -> str:
    """The text with its wildcards as ordinary characters."""
    return text if text.isascii() else text.translate(_TAME)


def shown(text: str) -> str:
    return text if text.isascii() else ANY.sub("…", tame(text))


def derived(*texts: str) -> str:
    """What a program makes of these texts: unknown, and still a download if one of them was."""
    return FETCHED if any(FETCHED in text for text in texts) else COMPUTED
