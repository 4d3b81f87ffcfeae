"""A run's precision, and each process's share of its work."""

import math
import os
from collections.abc import Iterator, Sequence
from datetime import timedelta
from functools import partial

import cv2
import numpy as np
import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState
from accelerate.utils import DistributedDataParallelKwargs, gather_object
from torch.utils.data import DataLoader

from bfrffusion.data.split import Example
from bfrffusion.data.stream import Batch, Stream
from bfrffusion.devices import fast_dtype
from bfrffusion.errors import PictureError, list_some
from bfrffusion.parallel import in_threads, usable_cores
from bfrffusion.processes import join_processes
from bfrffusion.training.recipes import Recipe

_MOST_WORKERS = 15

MicroBatch = tuple[Batch, float]
"""Samples for one forward pass, and the factor that gives each its due weight in the step."""


def make_accelerator(recipe: Recipe) -> Accelerator:
    """Under `accelerate launch`, its configuration chooses the precision; else the hardware."""
    device = join_processes(timedelta(minutes=30)).device
    fastest = "bf16" if fast_dtype(device) == torch.bfloat16 else "no"
    precision = os.environ.get("ACCELERATE_MIXED_PRECISION", fastest)
    precision = precision if recipe.mixed_precision else "no"
    # accelerate keeps one precision for a whole process, which may train several models.
    if AcceleratorState._shared_state and AcceleratorState().mixed_precision != precision:
        AcceleratorState._reset_state()
    # Parts of an objective rest during some phases.
    ddp = DistributedDataParallelKwargs(find_unused_parameters=True, gradient_as_bucket_view=True)
    return Accelerator(mixed_precision=precision, kwargs_handlers=[ddp])


def require_readable(stream: Stream, examples: Sequence[Example], accelerator: Accelerator) -> None:
    """Fail now, in every process, on files that would otherwise stop the run hours in."""
    mine = examples[accelerator.process_index :: accelerator.num_processes]
    found = list(filter(None, in_threads(partial(_fault, stream), mine)))
    if faults := sorted(gather_object(found)):
        raise PictureError(f"Some pictures cannot be trained on: {list_some(faults, '; ')}.")


def _fault(stream: Stream, example: Example) -> str | None:
    try:
        stream.read(example)
    except PictureError as error:
        return str(error).removesuffix(".")
    return None


def share_out(size: int, processes: int, most: int, least_passes: int = 1) -> list[list[list[int]]]:
    """Positions within a batch, by process and by pass. Every process has as many passes."""
    passes = max(least_passes, math.ceil(size / (processes * most)))
    parts = [part.tolist() for part in np.array_split(np.arange(size), passes * processes)]
    return [parts[process::processes] for process in range(processes)]


def _use_one_thread(worker: int) -> None:
    cv2.setNumThreads(1)


def steps_of(
    stream: Stream, recipe: Recipe, start: int, accelerator: Accelerator
) -> Iterator[list[MicroBatch]]:
    """This process's micro-batches of each remaining step's batch."""
    size, processes = recipe.batch_size, accelerator.num_processes
    most = recipe.micro_batch_size or size
    shares = share_out(size, processes, most, accelerator.gradient_accumulation_steps)
    accelerator.gradient_accumulation_steps = 1  # or it would divide each weighted loss again
    parts = shares[accelerator.process_index]
    # A process with nothing left must still join the others' pass, so it takes a weightless sample.
    numbers = (
        [step * size + position for position in part or [0]]
        for step in range(start, recipe.steps)
        for part in parts
    )
    workers = recipe.workers
    if workers is None:  # on a CPU, they would take their time from the training
        spare = usable_cores() // max(1, torch.cuda.device_count()) - 1
        workers = 0 if accelerator.device.type == "cpu" else min(_MOST_WORKERS, spare)
    pinned = accelerator.device.type == "cuda"
    loader = DataLoader(
        stream,
        None,
        sampler=numbers,
        num_workers=workers,
        pin_memory=pinned,
        worker_init_fn=_use_one_thread,
    )
    batches = iter(loader)
    for _ in range(start, recipe.steps):
        yield [(next(batches).on(accelerator.device), len(p) * processes / size) for p in parts]
