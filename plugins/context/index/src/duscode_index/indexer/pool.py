"""Runs a function over many items on all cores, in order."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_parallel(function: Callable[[T], R], items: Iterator[T], total: int, batch: int) -> Iterator[R]:
    import multiprocessing
    from concurrent.futures import Future, ProcessPoolExecutor

    count = min(cores(), total // batch)
    running: deque[Future[list[R]]] = deque()
    with ProcessPoolExecutor(count, multiprocessing.get_context("fork"), _adopt, (function,)) as pool:
        while some := list(islice(items, batch)):
            running.append(pool.submit(_apply, some))
            if len(running) > 16 * count:  # results must not pile up ahead of the writer
                yield from running.popleft().result()
        while running:
            yield from running.popleft().result()


def _adopt(function: Callable[[Any], Any]) -> None:
    """The function comes by fork, so it need not be pickled and keeps what it has cached."""
    vars(_apply)["function"] = function


def _apply(items: list[Any]) -> list[Any]:
    return list(map(vars(_apply)["function"], items))
