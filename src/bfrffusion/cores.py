"""Giving each core a face or a tile of its own.

PyTorch shares every layer out between the cores, which then wait for each other and for the
Python in between. Whole passes side by side keep them all busy.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from threading import Thread

import torch

from bfrffusion.parallel import MOST_THREADS
from bfrffusion.progress import Progress, ignore_progress


def map_cores[Item, Result](
    function: Callable[[Item], Result],
    items: Sequence[Item],
    progress: Progress = ignore_progress,
    parallel: bool = True,
) -> list[Result]:
    """On as many cores as PyTorch may use. `progress` is called from the caller's thread."""
    cores, results = torch.get_num_threads(), []
    workers = min(len(items), cores, MOST_THREADS) if parallel else 1
    with ExitStack() as stack:
        if workers > 1:
            pool = ThreadPoolExecutor(workers, "", _limit_thread, (cores // workers, cores))
            stack.callback(pool.shutdown, cancel_futures=True)
        for result in pool.map(function, items) if workers > 1 else map(function, items):
            results.append(result)
            progress(len(results) / len(items))
    return results


def _limit_thread(own: int, default: int) -> None:
    """PyTorch keeps a number of cores for each thread, but a new thread takes the last one set."""
    torch.get_num_threads()  # a thread's first call would undo the next line
    torch.set_num_threads(own)
    (other := Thread(target=torch.set_num_threads, args=[default])).start()
    other.join()
