"""The `dus` command's first moments. Whatever is imported here is paid for by every launch."""

import gc
import os
import sys


def main() -> None:
    gc.disable()  # start-up makes only long-lived objects; the engine turns collection back on
    sys.modules["httpx._main"] = None  # type: ignore[assignment]  # httpx's own CLI would load click and rich
    try:
        from duscode._kernel.cli import run_here

        status = run_here(sys.argv[1:])
    except KeyboardInterrupt:
        status = 130
    os._exit(status)  # everything is closed and flushed; tearing modules down would only take time
