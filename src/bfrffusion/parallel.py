"""Working on many files at once, in flat memory."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import cv2

Item = TypeVar("Item")
Result = TypeVar("Result")
Track = Callable[[Iterable[Any], int, str], Iterable[Any]]
"""Passes items on, given their number and a description, and may show the progress."""

_MOST_THREADS = 16


def usable_cores() -> int:
    """Unlike `os.cpu_count`, it heeds what a scheduler or a container allows this process."""
    return cv2.getNumberOfCPUs()


def in_threads(
    function: Callable[[Item], Result], items: Iterable[Item], ahead: int | None = None
) -> Generator[Result, None, None]:
    """Results in order. Unlike a pool's `map`, it works on only `ahead` items beyond its reader."""
    threads = ahead or min(_MOST_THREADS, usable_cores())
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > (ahead or 2 * threads):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
