"""`restore` on a folder, beside the time that its networks need by themselves.

    python benchmarks/folder.py FOLDER [OPTION...]

On several cores, every call of a network is noted and then repeated alone, as a plain loop would
run it. With OMP_NUM_THREADS=1, the calls' processor time is taken within the run, so a busy machine
does not matter. Start-up is left out.
"""

import io
import sys
import time
from collections import defaultdict
from contextlib import redirect_stdout, suppress
from tempfile import TemporaryDirectory

import torch
from inputs import HEAD

from bfrffusion.cli import main
from bfrffusion.models.background.running import BackgroundUpscaler
from bfrffusion.models.base import FaceModel
from bfrffusion.models.detector.network import Proposer, Refiner
from bfrffusion.models.repair.running import RepairNetworks

NETWORKS = [
    (FaceModel, "restore"),
    (BackgroundUpscaler, "__call__"),
    (Proposer, "forward"),
    (Refiner, "forward"),
    (RepairNetworks, "finder"),
    (RepairNetworks, "filler"),
]
calls, examples = defaultdict(list), {}


def noting(method):
    def noted(network, given, *rest):
        key, start = (method, tuple(given.shape)), time.thread_time()
        examples[key] = network, given, *(x for x in rest if not callable(x))  # without progress
        result = method(network, given, *rest)
        calls[key].append(time.thread_time() - start)
        return result

    return noted


def restore(*arguments):
    with TemporaryDirectory() as output, redirect_stdout(said := io.StringIO()):
        start = time.perf_counter(), time.process_time()
        with suppress(SystemExit):
            main(["restore", *arguments, "-o", output])
        seconds, busy = time.perf_counter() - start[0], time.process_time() - start[1]
    return seconds, busy, said.getvalue().rpartition("Restored ")[2].partition(" (")[0]


@torch.inference_mode()
def networks_alone():
    """Calls of one shape take equally long, so up to three stand for all of them."""
    total = 0
    for (method, shape), every in calls.items():
        start, repeats = time.perf_counter(), min(3, len(every))
        for _ in range(repeats):
            method(*examples[method, shape])
        total += (time.perf_counter() - start) * len(every) / repeats
    return total


with TemporaryDirectory() as scratch:
    HEAD.save(head := f"{scratch}/head.jpg")
    restore(head)
for owner, name in NETWORKS:
    setattr(owner, name, noting(getattr(owner, name)))
cores, (seconds, busy, done) = torch.get_num_threads(), restore(*sys.argv[1:])
print(f"{done}: {seconds:.1f} s, with {busy / seconds:.2f} of {cores} cores busy")
if cores > 1:
    plain = networks_alone()
    print(f"the networks alone: {plain:.1f} s; the folder takes {seconds / plain:.2f} times that")
else:
    own = sum(map(sum, calls.values()))
    print(f"processor time: {busy:.1f} s, which is {busy / own:.2f} times the networks' {own:.1f}")
