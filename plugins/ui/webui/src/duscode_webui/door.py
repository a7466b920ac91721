"""Who may use the page: whoever brings the token, from the page itself, unless Dus started them."""

import os
import secrets
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from duscode import wire

TICKET_SECONDS, RELOAD_SECONDS = 600, 15


class Door:
    """The token is only ever in memory. An address holds only a ticket, which is exchanged for it once."""

    def __init__(self, host: str) -> None:
        self.host, self.token = host, secrets.token_urlsafe(32)
        self._tickets: dict[str, tuple[float, dict[str, str]]] = {}

    def ticket(self, start: dict[str, str], reload: str = "") -> str:
        """A page that is being reloaded cannot wait for a reply, so it names its own."""
        now, ticket = time.time(), reload or secrets.token_urlsafe(24)
        self._tickets = {key: held for key, held in self._tickets.items() if held[0] > now}
        self._tickets[ticket] = (now + (RELOAD_SECONDS if reload else TICKET_SECONDS), start)
        return ticket

    def redeem(self, ticket: str) -> dict[str, str] | None:
        expires, start = self._tickets.pop(ticket, (0, {}))
        return start | {"token": self.token} if expires > time.time() else None

    def is_foreign(self, headers: Mapping[str, str]) -> bool:
        own = f"http://{self.host}"
        return headers.get("host") != self.host or headers.get("origin", own) != own

    def has_token(self, headers: Mapping[str, str]) -> bool:
        return secrets.compare_digest(headers.get("authorization", "").encode(), f"Bearer {self.token}".encode())


def started_by_dus(client_port: int, server_port: int) -> bool:
    """Whether the daemon, or a process that any Dus started, holds the other end of a connection. Linux only."""
    if sys.platform != "linux":
        return False
    ends, sockets = (f":{client_port:04X}", f":{server_port:04X}"), set()
    for table in ("tcp", "tcp6"):
        with suppress(FileNotFoundError):
            rows = (line.split() for line in Path("/proc/net", table).read_text().splitlines() if ends[0] in line)
            sockets |= {f"socket:[{row[9]}]" for row in rows if (row[1][-5:], row[2][-5:]) == ends}
    ours = wire.brand_of(0)
    for pid in filter(str.isdecimal, os.listdir("/proc")):
        with suppress(OSError):  # it has ended, or is another user's
            if wire.brand_of(int(pid)) <= ours and not sockets.isdisjoint(_open_files(pid)):
                return True
    return not sockets - {"socket:[0]"}  # whoever called has already hung up


def _open_files(pid: str) -> list[str]:
    names = []
    for number in os.listdir(f"/proc/{pid}/fd"):
        with suppress(OSError):
            names.append(os.readlink(f"/proc/{pid}/fd/{number}"))
    return names
