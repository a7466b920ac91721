import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support import need


@pytest.fixture
def box(dus):
    """Workspace mode with real bubblewrap. Any question is rejected unless the test answers it."""
    need("bwrap")
    dus.use("shell", "modes", "guards", "sandbox")
    dus.configure(mode="workspace")
    dus.default_answer = "reject"
    return dus


@pytest.fixture
def site():
    """A loopback server that lists the requests it got."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.seen.append(self.path)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"hello from outside")

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.port = [], server.server_address[1]
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
