"""The `dus` command's first moments. Whatever is imported here is paid for by every launch."""

import gc
import os
import sys

from duscode.typeahead import Typeahead
from duscode.wire import socket_path


def main() -> None:
    gc.disable()  # start-up makes only long-lived objects; the engine turns collection back on
    typeahead = Typeahead.begin(sys.argv[1:])
    try:
        status = _run(sys.argv[1:], typeahead)
    except KeyboardInterrupt:
        status = 130
    finally:
        if typeahead:
            typeahead.close()
    os._exit(status)  # everything is closed and flushed; tearing modules down would only take time


def _run(argv: list[str], typeahead: Typeahead | None) -> int:
    declined = ""
    if typeahead:
        typeahead.start()
    elif argv and not argv[0].startswith("-") and os.path.exists(path := socket_path(os.environ)):
        from duscode._kernel.relay import offer

        if isinstance(outcome := offer(path, argv), int):
            return outcome
        declined = outcome
    from duscode._kernel.bundle import Bundle

    (bundle := Bundle()).install()
    from duscode._kernel.postponed import postpone
    from duscode._kernel.precompiled import Precompiled

    (precompiled := Precompiled()).install()
    postpone()
    from duscode._kernel.cli import run_here

    status = run_here(argv, typeahead, declined)
    precompiled.save()
    bundle.save()
    return status
