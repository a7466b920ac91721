"""Which paths git ignores. One waiting `git check-ignore` answers for a whole task, so a step starts no process."""

import os
from collections.abc import AsyncIterator, Iterator, Sequence
from pathlib import Path

import anyio

from duscode.api import DusError, Process
from duscode.git import git_launch
from duscode_undo.store import Store

_BATCH = 4000  # characters, which an empty pipe takes whole: git stops reading while its answers wait


def _batches(paths: Sequence[str]) -> Iterator[Sequence[str]]:
    start = size = 0
    for end, path in enumerate(paths, 1):
        if (size := size + len(path) + 3) > _BATCH or end == len(paths):
            yield paths[start:end]
            start, size = end, 0


class Ignores:
    def __init__(self, store: Store, nested: Path | None = None) -> None:
        self._store, self._root = store, nested or store.root
        self._env = {"GIT_DIR": f"{nested}/.git", "GIT_WORK_TREE": str(nested)} if nested else store.env
        self._running: tuple[Process, AsyncIterator[bytes]] | None = None
        self._lock = anyio.Lock(fast_acquire=True)

    async def among(self, paths: Sequence[str]) -> set[str]:
        """By the patterns alone, whether a path is tracked or not."""
        found: set[str] = set()
        with anyio.CancelScope(shield=True):  # half an answer would be taken for the next one
            async with self._lock:
                for batch in _batches(paths):
                    patterns = await self._ask(batch)
                    found.update(p for p, rule in zip(batch, patterns, strict=True) if rule[:1] not in (b"", b"!"))
        return found

    async def _ask(self, paths: Sequence[str]) -> list[bytes]:
        if not self._running:
            words = ("check-ignore", "--no-index", "--stdin", "-z", "--verbose", "--non-matching")
            launch = git_launch(*words, folder=self._root, env={**self._env, "GIT_FLUSH": "1"})
            launch.stdin, launch.stderr = True, "dropped"
            process = await self._store.session.start(launch)
            self._running = process, process.read()
        process, output = self._running
        answer = b""
        try:
            await process.write(os.fsencode("".join(f"./{path}\0" for path in paths)))
            while answer.count(b"\0") < 4 * len(paths):
                answer += await anext(output)
        except (BrokenPipeError, StopAsyncIteration):
            await self.close()
            raise DusError(f"Undo is unavailable: git cannot read {self._root}. Try `git status` there") from None
        return answer.split(b"\0")[2::4]

    async def close(self) -> None:
        """The next question starts git again, which then reads the rules afresh."""
        if running := self._running:
            self._running = None
            with anyio.CancelScope(shield=True):
                running[0].close_stdin()
                await running[0].wait()
                await running[0].close()
