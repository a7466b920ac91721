"""Runs inside the sandbox's network for a moment, and hands sockets that live there to Duscode.

Arguments: the descriptor to send on, then ports. Port 0 also asks for the namespaces themselves. It is started by its
path with no site packages, and avoids `socket`, whose imports would double its time.
"""

import _socket
import os
import sys


def main(link: int, *ports: int) -> None:
    sockets = [_socket.socket(_socket.AF_NETLINK, _socket.SOCK_DGRAM, 4)] if 0 in ports else []
    for port in ports:
        for family, address in ((_socket.AF_INET, "127.0.0.1"), (_socket.AF_INET6, "::1"))[: 2 if port else 1]:
            try:
                listener = _socket.socket(family)
                listener.setsockopt(_socket.SOL_SOCKET, _socket.SO_REUSEADDR, 1)
                listener.bind((address, port))
                listener.listen(128)
                sockets.append(listener)
            except OSError:  # a confined server has the port, or there is no IPv6
                continue
    spaces = [os.open(f"/proc/self/ns/{name}", os.O_RDONLY) for name in ("user", "net") if 0 in ports]
    numbers = b"".join(n.to_bytes(4, sys.byteorder) for n in spaces + [each.fileno() for each in sockets])
    _socket.socket(fileno=link).sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, numbers)])


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
