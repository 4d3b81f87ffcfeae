"""The paper's model at full size, on random weights, against the same modules run plainly.

    python benchmarks/paper.py --steps 2                                  # on a CPU
    python benchmarks/paper.py --steps 50 --compile --batches 1 8         # on a GPU

Fewer than 50 steps are timed and scaled up; decoding is timed whole. Plainly means eager, float32,
PyTorch's default memory layout, and everything computed again at each step.
"""

import argparse
import time

import torch

from bfrffusion.devices import choose_device, fast_dtype, tune_allocator, without_tf32
from bfrffusion.models.bfrffusion.model import BFRffusion
from bfrffusion.models.bfrffusion.sampling import denoise
from bfrffusion.models.bfrffusion.settings import PaperSettings
from bfrffusion.options import Sampling


def random_model(settings):
    """Much faster than PyTorch's own start, and with no layer at zero."""
    with torch.device("meta"):
        model = BFRffusion(settings)
    model.to_empty(device="cpu").requires_grad_(False)
    pool = torch.randn(2 * max(weight.numel() for weight in model.parameters()))
    for weight in model.parameters():
        start = int(torch.randint(len(pool) // 2, ()))
        values = pool[start : start + weight.numel()].view(weight.shape)
        weight.copy_(values / weight[0].numel() ** 0.5 if weight.ndim > 1 else 0.5 + values / 50)
    return model.eval()


def plain_latents(model, faces, sampling):
    def predict(latent, step):
        terms = model.time_terms(torch.tensor([step], device=model.device))
        return model(latent, model.image_terms(faces), terms)

    return denoise(predict, model.noise(len(faces), 0), sampling)


def own_latents(model, faces, sampling):
    return model.latents(model.image_terms(faces), model.noise(len(faces), 0), sampling)


def clock():
    if device.type != "cpu":
        torch.accelerator.synchronize()
    return time.perf_counter()


@torch.inference_mode()
def measure(name, latents, batch=1):
    """Prints the seconds for a face at 50 steps, and gives the first face."""
    faces = torch.rand(1, 3, 512, 512, generator=torch.Generator().manual_seed(0))
    faces, sampling = faces.expand(batch, -1, -1, -1).to(device), Sampling(steps=options.steps)
    first = clock()
    # A GPU warms up on a whole face, since graphs are recorded only at the third call.
    *_, latent = latents(model, faces, Sampling(steps=1) if device.type == "cpu" else sampling)
    if device.type != "cpu":
        model.autoencoder.decode(latent)
    start = clock()
    *_, latent = latents(model, faces, sampling)
    sampled = clock()
    restored = model.autoencoder.decode(latent)[0].clamp(0, 1)
    step, decoding = (sampled - start) / options.steps, clock() - sampled
    seconds[name] = (50 * step + decoding) / batch
    print(
        f"{name}: {seconds[name]:.3g} s a face, speed {seconds['plain'] / seconds[name]:.2f}"
        f" (warming up {start - first:.3g}, a step {step:.3g}, decoding {decoding:.3g})",
        flush=True,
    )
    return restored


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--steps", type=int, default=2)
parser.add_argument("--batches", type=int, nargs="+", default=[1])
parser.add_argument("--compile", action="store_true")
parser.add_argument("--width", type=int, default=320, help="smaller, to rehearse")
options = parser.parse_args()

torch.manual_seed(0)
device, seconds = choose_device(), {}
model = random_model(PaperSettings(width=options.width)).to(device)
measure("plain", plain_latents)
tune_allocator()  # as the commands do
with without_tf32():
    model.place(device, torch.float32)
    exact = measure("exact", own_latents)
dtype = fast_dtype(device)
if dtype != torch.float32 or options.compile:
    model.place(device, dtype)
    if options.compile:
        model.compile_pass()
    for batch in options.batches:
        name = f"{dtype}{', compiled' * options.compile}, batch of {batch}"
        error = (measure(name, own_latents, batch) - exact).square().mean()
        print(f"  {-10 * error.log10():.1f} dB from exact, after {options.steps} steps")
