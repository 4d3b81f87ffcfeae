"""The time of `--repair all` and of the background's network, each beside its yardstick.

    python benchmarks/repair_speed.py PHOTO [--memory]

The photograph is enlarged to a scan of 12 megapixels, which is then cracked and faded. GFPGAN and
Real-ESRGAN are spandrel's plain networks, on random weights.
"""

import sys
import tracemalloc
from functools import partial

import numpy as np
import torch
from spandrel.architectures.ESRGAN import ESRGAN
from spandrel.architectures.GFPGAN import GFPGAN
from timing import seconds_of

from bfrffusion import Restorer
from bfrffusion.data.cracks import cracked
from bfrffusion.data.marks import halftone
from bfrffusion.data.prints import faded_dyes
from bfrffusion.devices import tune_allocator
from bfrffusion.media.picture import resize, to_floats
from bfrffusion.media.reading import read_picture
from bfrffusion.media.tensors import to_batch
from bfrffusion.pipeline.plan import Plan

torch.set_grad_enabled(False)
torch.set_flush_denormal(True)
tune_allocator()
restorer, rng = Restorer.load(device="cpu"), np.random.default_rng(0)
photo = read_picture(sys.argv[1]).rgb()
face, gfpgan = to_batch([resize(photo, (512, 512))]).contiguous(), GFPGAN().eval()
print(f"GFPGAN, four faces: {4 * seconds_of(lambda: gfpgan(face), 1):.1f} s")

scan = faded_dyes(cracked(resize(photo, (4000, 3000)), 4, rng), rng)
for name, pixels in {"cracked and faded": scan, "and as dots": halftone(scan, 9, rng)}.items():
    repair = partial(restorer.restore, pixels, 1, plan=Plan([]), repair="all")
    print(f"--repair all, {name}: {seconds_of(repair, 0):.1f} s", flush=True)
    if "--memory" in sys.argv:  # in a run of its own, since tracing slows it
        tracemalloc.start()
        repair()
        print(f"  {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB")
        tracemalloc.stop()

tile, esrgan = to_floats(resize(photo, (160, 160))), ESRGAN(in_nc=12, scale=4, shuffle_factor=2)
theirs = seconds_of(lambda: esrgan(to_batch([tile]).contiguous()), 1)
ours = seconds_of(lambda: restorer.default_upscaler(tile))
print(f"the background's network is {theirs / ours:.0f} times as fast as Real-ESRGAN x2plus")
small = resize(photo, (1600, 1200))
taken = seconds_of(lambda: restorer.restore(small, 2, plan=Plan([])), 0)
print(f"enlarging 1600 x 1200: {taken:.1f} s")
glance = read_picture(scan)
print(f"the check for plain damage: {seconds_of(lambda: restorer.suggested_repairs(glance)):.2f} s")
