"""One aligned face through `compact`, GFPGAN and CodeFormer, on the CPU.

    python benchmarks/rivals.py

The rivals have random weights, which take as long as trained ones. Only their networks are timed.
"""

import numpy as np
import torch
from inputs import HEAD
from spandrel.architectures.GFPGAN import GFPGAN
from timing import seconds_of

from bfrffusion import Restorer
from bfrffusion.devices import fast_dtype
from bfrffusion.media.tensors import to_batch

torch.jit.script = lambda function: function  # torch has dropped it, and CodeFormer still uses it
from spandrel_extra_arches.architectures.CodeFormer import CodeFormer  # noqa: E402

torch.set_grad_enabled(False)
torch.set_flush_denormal(True)  # random weights must not be slowed by numbers near zero
face = np.asarray(HEAD.resize((512, 512)))
batch, times = to_batch([face]), {}
for rival in (GFPGAN, CodeFormer):
    network, given = rival().eval(), (2 * batch - 1).contiguous()
    times[rival.__name__] = seconds = seconds_of(lambda n=network, x=given: n(x))
    print(f"{rival.__name__}, float32: {seconds:.2f} s", flush=True)

restorer, cpu = Restorer.load(device="cpu"), torch.device("cpu")
for dtype in dict.fromkeys([torch.float32, fast_dtype(cpu)]):
    restorer.model.place(cpu, dtype)
    calls = {
        "the network": lambda: restorer.model.restore(batch, restorer.sampling),
        "all of restore()": lambda: restorer.restore(face, aligned=True),
    }
    for name, call in calls.items():
        seconds = seconds_of(call, repeats=9)
        ratios = ", ".join(f"{time / seconds:.0f} times {rival}'s" for rival, time in times.items())
        print(f"compact, {dtype}, {name}: {seconds:.3f} s, a speed {ratios}")
