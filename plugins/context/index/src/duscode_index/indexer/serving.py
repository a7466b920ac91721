"""The indexer's side of its pipes: one JSON object a line, each way."""

import gc
import json
import os
import signal
import sqlite3
import threading
from queue import SimpleQueue

from duscode_index.indexer.listing import TooLarge
from duscode_index.indexer.syncing import Json, Syncer
from duscode_index.indexer.watching import Watcher


def serve() -> None:
    inbox: SimpleQueue[Json] = SimpleQueue()
    speaking = threading.Lock()
    output = open(1, "w", closefd=False)  # noqa: SIM115

    def listen() -> None:
        with open(0, "rb", closefd=False) as lines:
            for line in lines:
                inbox.put(json.loads(line))
        os.killpg(os.getpid(), signal.SIGKILL)  # its engine is gone, so the pool goes too

    def tell(message: Json) -> None:
        with speaking:
            print(json.dumps(message), file=output, flush=True)

    def secret(paths: list[str]) -> list[str]:
        tell({"judge": paths})
        return list(inbox.get()["secret"])

    os.nice(5)
    gc.set_threshold(50_000)  # parsing makes many objects and no cycles
    threading.Thread(target=listen, daemon=True).start()
    setup = inbox.get()
    syncer, watcher = Syncer(setup, tell, secret), Watcher(setup["root"], setup["git_dir"], tell)
    while True:
        request = inbox.get()
        try:
            tell({"synced": syncer.sync(request["paths"], request["scan"], request["rebuild"])})
        except (TooLarge, OSError, sqlite3.Error) as error:
            tell({"synced": {"error": str(error), "refused": isinstance(error, TooLarge)}})
        if request["watch"]:
            watcher.follow(syncer.folders)
