import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from helpers import Filter, largest_difference

from bfrffusion.cores import map_cores


@pytest.fixture
def cores():
    usual = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(usual)


@pytest.mark.parametrize(("items", "each"), [(1, 4), (2, 2), (4, 1)])
def test_items_run_at_once_and_share_the_cores(cores, items, each):
    cores(4)
    together, shares = threading.Barrier(items, timeout=30), []

    def work(item):
        together.wait()
        return item, torch.get_num_threads()

    results = map_cores(work, range(items), lambda s: shares.append((s, threading.get_ident())))
    assert results == [(item, each) for item in range(items)]
    assert shares == [((n + 1) / items, threading.get_ident()) for n in range(items)]
    with ThreadPoolExecutor() as pool:  # other threads of the program keep every core
        assert (torch.get_num_threads(), pool.submit(torch.get_num_threads).result()) == (4, 4)


def test_a_caller_that_stops_leaves_the_rest_undone(cores):
    cores(2)
    begun, before = [], threading.active_count()

    def work(item):
        begun.append(item)
        threading.Event().wait(0.02)

    def stop(share):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        map_cores(work, range(1000), stop)
    assert (len(begun) < 500, threading.active_count()) == (True, before)


def test_a_large_or_compiled_model_takes_one_face_at_a_time(compiled_graphs):
    small, large, compiled = (Filter(lambda faces: faces) for _ in range(3))
    large.anchor = torch.nn.Parameter(torch.zeros(1).expand(80_000_000))
    compiled.compile_pass()
    assert [model.is_light for model in (small, large, compiled)] == [True, False, False]


@pytest.mark.slow
def test_a_photo_comes_out_the_same_on_any_number_of_cores(cores, restorer, portrait):
    pair = np.hstack([portrait[:200], portrait[:200, ::-1]])
    mask = np.zeros(pair.shape[:2], bool)
    mask[20:23], results, shares = True, [], []
    for count in 1, 2:
        cores(count)
        shares.clear()
        results.append(restorer.restore(pair, mask=mask, progress=shares.append))
    assert [len(result.faces) for result in results] == [2, 2]
    assert largest_difference(*(result.after.pixels for result in results)) <= 1
    assert (shares, shares[-1]) == (sorted(shares), pytest.approx(1))
