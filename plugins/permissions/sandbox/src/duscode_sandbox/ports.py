"""Which local ports are listened on, and whether by Duscode itself."""

import os
import socket
import struct
from contextlib import suppress

_NETLINK_SOCK_DIAG, _BY_FAMILY, _DUMP, _LISTENING = 4, 20, 0x301, 1 << 10


def new_diagnostics() -> socket.socket:
    return socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG)


def listening(diagnostics: socket.socket) -> set[int]:
    """In the socket's network. /proc/net/tcp would walk the table of all connections, which takes milliseconds."""
    ports = set()
    for family in (socket.AF_INET, socket.AF_INET6):
        diagnostics.send(
            struct.pack("=IHHIIBBxxI48x", 72, _BY_FAMILY, _DUMP, 0, 0, family, socket.IPPROTO_TCP, _LISTENING)
        )
        kind = _BY_FAMILY
        while kind == _BY_FAMILY:
            reply, start = diagnostics.recv(65536), 0
            while start < len(reply) and kind == _BY_FAMILY:
                length, kind = struct.unpack_from("=IH", reply, start)
                if kind == _BY_FAMILY:
                    ports.add(struct.unpack_from("!H", reply, start + 20)[0])
                start += (length + 3) & ~3
    return ports


def is_ours(port: int) -> bool:
    with suppress(OSError, AttributeError), new_diagnostics() as diagnostics:  # a quick no, on Linux
        if port not in listening(diagnostics):
            return False
    import psutil

    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if _is_dus(process.cmdline()) and any(
                c.status == psutil.CONN_LISTEN and c.laddr.port == port for c in process.net_connections("tcp")
            ):
                return True
    return False


def _is_dus(argv: list[str]) -> bool:
    return any(os.path.basename(word) in ("dus", "duscode") for word in argv[:5])
