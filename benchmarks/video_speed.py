"""The whole job on a video, beside the time that the network alone needs for its faces.

    python benchmarks/video_speed.py [CLIP] [--frames COUNT]

The job is the command without its imports: loading, decoding, tracking, restoring and encoding.
Without a clip it takes one of 1280 x 720 with one face. The network is timed before and after it.
With OMP_NUM_THREADS=1 it is also timed within the job, which other load disturbs less.
"""

import argparse
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from inputs import write_video

from bfrffusion import Restorer
from bfrffusion.cli import main
from bfrffusion.devices import tune_allocator
from bfrffusion.media.tensors import to_batch
from bfrffusion.models.base import FaceModel


def clocks():
    return np.array([time.perf_counter(), time.process_time()])


def network_alone(faces=10):
    face = to_batch([np.random.default_rng(0).integers(256, size=(512, 512, 3), dtype=np.uint8)])
    with torch.inference_mode():
        restorer.model.restore(face, restorer.sampling)
        start = clocks()
        for _ in range(faces):
            restorer.model.restore(face, restorer.sampling)
    return (clocks() - start) / faces


def counted(model, faces, *rest, restore=FaceModel.restore):
    start, restored = time.thread_time(), restore(model, faces, *rest)
    passes.append(time.thread_time() - start)
    return restored


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("clip", type=Path, nargs="?")
parser.add_argument("--frames", type=int, default=100)
options = parser.parse_args()

tune_allocator()
restorer, passes = Restorer.load(device="cpu"), []
with tempfile.TemporaryDirectory() as scratch:
    clip = options.clip or write_video(Path(scratch, "clip.mp4"), options.frames)
    before, start = network_alone(), clocks()
    with patch.object(FaceModel, "restore", counted), suppress(SystemExit):
        main(["restore", str(clip), "-o", f"{scratch}/out", "--device", "cpu"])
    job = clocks() - start
alone = len(passes) * (before + network_alone()) / 2
for name, whole, network in zip(("By the clock", "Processor time"), job, alone, strict=True):
    print(f"{name}: {whole:.1f} s, the network {network:.1f} s, {whole / network:.2f} times")
if torch.get_num_threads() == 1:
    print(f"Processor time, beside the network within the job: {job[1] / sum(passes):.2f} times")
