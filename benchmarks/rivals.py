"""Each rival beside its plain spandrel form, and beside `compact`, on the CPU.

    python benchmarks/rivals.py [NAME...] [--rounds N]

The rivals have random weights, which take as long as trained ones. Only the networks are timed,
on one aligned face or, for realesrgan, on one tile. The forms take turns, and the medians count.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import torch
from inputs import HEAD
from spandrel.architectures.ESRGAN import ESRGAN
from spandrel.architectures.GFPGAN import GFPGAN
from spandrel.architectures.RestoreFormer import RestoreFormer

from bfrffusion.devices import fast_dtype, tune_allocator
from bfrffusion.media.picture import to_floats
from bfrffusion.media.tensors import to_batch
from bfrffusion.models.loading import load_model
from bfrffusion.models.outside.spandrel_files import extra_architectures, recognise
from bfrffusion.models.outside.upscaler import load_upscaler
from bfrffusion.options import Sampling

extra_architectures()  # CodeFormer can be imported only after this
from spandrel_extra_arches.architectures.CodeFormer import CodeFormer  # noqa: E402

CPU = torch.device("cpu")
DTYPES = list(dict.fromkeys([torch.float32, fast_dtype(CPU)]))
FACE, TILE = np.asarray(HEAD.resize((512, 512))), np.asarray(HEAD.resize((320, 320)))
NETWORKS = {
    "gfpgan": GFPGAN,
    "codeformer": CodeFormer,
    "restoreformer": RestoreFormer,
    "realesrgan": lambda: ESRGAN(in_nc=12, scale=4, shuffle_factor=2),
}


def face_call(model, dtype):
    model, batch = load_model(model).place(CPU, dtype), to_batch([FACE])
    return lambda: model.restore(batch, Sampling())


def tile_call(file, dtype):
    upscale = load_upscaler(file, CPU, dtype)
    return lambda: upscale(to_floats(TILE))


def compare(name, file, rounds):
    weights, is_face = NETWORKS[name]().state_dict(), name != "realesrgan"
    torch.save({"params_ema": weights}, file)
    plain = recognise(weights).eval()
    batch = to_batch([FACE if is_face else TILE]).contiguous()
    calls = {"spandrel, float32": lambda: plain(batch)}
    for dtype in DTYPES:
        label = str(dtype).removeprefix("torch.")
        calls[f"here, {label}"] = (face_call if is_face else tile_call)(file, dtype)
        if is_face:
            calls[f"compact, {label}"] = face_call("compact", dtype)
    times = {label: [] for label in calls}
    for _ in range(1 + rounds):  # the first round warms up
        for label, call in calls.items():
            start = time.perf_counter()
            call()
            times[label].append(time.perf_counter() - start)
    seconds = {label: median(each[1:]) for label, each in times.items()}
    for label, taken in seconds.items():
        print(f"{name}: {label}: {taken:.2f} s, speed {seconds['spandrel, float32'] / taken:.2f}")
    print(f"{name}: threads {torch.get_num_threads()}, load {os.getloadavg()[0]:.1f}", flush=True)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="*", choices=list(NETWORKS), metavar="NAME")
parser.add_argument("--rounds", type=int, default=3)
options = parser.parse_args()

tune_allocator()
torch.set_flush_denormal(True)  # random weights must not be slowed by numbers near zero
with tempfile.TemporaryDirectory() as folder, torch.inference_mode():
    for name in options.names or NETWORKS:
        compare(name, Path(folder, f"{name}.pth"), options.rounds)
