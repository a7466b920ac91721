"""What the tests of several plugins share, and things from outside this repository."""

import os
import shutil
import socket
import subprocess
import time
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from duscode.api import Allow, hook

ROOT = Path(__file__).parent.parent
SHARED = Path(os.environ.get("DUSCODE_SHARED") or ROOT.parent / "shared")


class Permissive:
    """A plugin that lets every call run unasked."""

    @hook
    def permission_rules(self):
        return [lambda effect, call: Allow("a test")]


def shared(name):
    """A path among the third-party test data. The test skips where that is absent."""
    if not (SHARED / name).exists():
        pytest.skip(f"{name} is not in {SHARED}", allow_module_level=True)
    return SHARED / name


def need(program):
    """The path of a real program. Without it a newcomer's test skips, and CI's fails."""
    if not (path := shutil.which(program)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")
    return path


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def real_model(window):
    """The URL of a small real model, for tests marked `realmodel`. The first use downloads and converts it."""
    serve, url = shared("realmodel/serve"), f"http://127.0.0.1:{(port := free_port())}"
    need("micromamba")
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "duscode-tests/realmodel")
    command = ["bash", serve, folder, "--port", str(port), "--ctx", str(window)]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL) as server:
        try:
            while True:
                assert server.poll() is None, "the model server ended"
                with suppress(OSError), urllib.request.urlopen(f"{url}/health", timeout=5):
                    break
                time.sleep(0.2)
            yield url
        finally:
            server.kill()
