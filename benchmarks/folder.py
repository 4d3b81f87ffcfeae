"""`restore` on a folder, beside the time that its networks need by themselves.

    python benchmarks/folder.py FOLDER [OPTION...]

Every call of a network is noted and then repeated alone: on all cores, as a plain loop would run
it, and on one core, whose time divided by the cores is the least possible. Start-up is left out.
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
        calls[key := (method, tuple(given.shape))].append(1)
        examples[key] = network, given, *(x for x in rest if not callable(x))  # without progress
        return method(network, given, *rest)

    return noted


def restore(*arguments):
    with TemporaryDirectory() as output, redirect_stdout(said := io.StringIO()):
        start = time.perf_counter(), time.process_time()
        with suppress(SystemExit):
            main(["restore", *arguments, "-o", output])
        seconds, busy = time.perf_counter() - start[0], time.process_time() - start[1]
    return seconds, busy, said.getvalue().rpartition("Restored ")[2].partition(" (")[0]


@torch.inference_mode()
def networks_alone(threads, clock):
    """Calls of one shape take equally long, so up to three stand for all of them."""
    torch.set_num_threads(threads)
    total = 0
    for (method, shape), every in calls.items():
        start, repeats = clock(), min(3, len(every))
        for _ in range(repeats):
            method(*examples[method, shape])
        total += (clock() - start) * len(every) / repeats
    return total


with TemporaryDirectory() as scratch:
    HEAD.save(head := f"{scratch}/head.jpg")
    restore(head)
for owner, name in NETWORKS:
    setattr(owner, name, noting(getattr(owner, name)))
cores, (seconds, busy, done) = torch.get_num_threads(), restore(*sys.argv[1:])
print(f"{done}: {seconds:.1f} s, with {busy / seconds:.2f} of {cores} cores busy")
if cores > 1:
    plain = networks_alone(cores, time.perf_counter)
    print(f"the networks on all cores: {plain:.1f} s; the folder takes {seconds / plain:.2f} times")
alone = networks_alone(1, time.process_time)
print(f"the networks on one core: {alone:.1f} s; the folder's processor time is {busy / alone:.2f}")
print(f"  times that, and it takes {seconds * cores / alone:.2f} times the least possible")
