"""Working on many files at once, in flat memory."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import cv2

Track = Callable[[Iterable[Any], int, str], Iterable[Any]]
"""Passes items on, given their number and a description, and may show the progress."""

MOST_THREADS = 16


def usable_cores() -> int:
    """Unlike `os.process_cpu_count`, it also heeds a container's quota."""
    return cv2.getNumberOfCPUs()


def in_threads[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], ahead: int | None = None
) -> Generator[Result]:
    """Results in order. Unlike a pool's `map`, it works on only `ahead` items beyond its reader."""
    threads = ahead or min(MOST_THREADS, usable_cores())
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > (ahead or 2 * threads):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
