"""The paper's model at full size, on random weights, against the same modules run plainly.

    python benchmarks/paper.py --steps 2                        # on a CPU
    python benchmarks/paper.py --steps 50 --batches 1 8         # on a GPU

Fewer than 50 steps are timed and scaled up; decoding and `--fast` are timed whole. Plainly means
eager, float32, PyTorch's default memory layout, and everything computed again at each step.
"""

import argparse
import time

import torch

from bfrffusion.devices import choose_device, fast_dtype, tune_allocator, without_tf32
from bfrffusion.models.bfrffusion.model import BFRffusion
from bfrffusion.models.bfrffusion.sampling import denoise
from bfrffusion.models.bfrffusion.settings import PaperSettings
from bfrffusion.options import Sampling


def random_model(settings, device):
    """Much faster than PyTorch's own start, with no layer at zero, and the same every time."""
    torch.manual_seed(0)
    with torch.device("meta"):
        model = BFRffusion(settings)
    model.to_empty(device=device).requires_grad_(False)
    pool = torch.randn(2 * max(weight.numel() for weight in model.parameters()), device=device)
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


def clock(device):
    if device.type != "cpu":
        torch.accelerator.synchronize()
    return time.perf_counter()


class Table:
    """Prints a row for each run. The first gives the speed of 1, and the result to agree with."""

    def __init__(self):
        self.plain_seconds, self.results = None, {}

    @torch.inference_mode()
    def measure(self, name, model, sampling, batch=1, latents=own_latents, warm_up=True):
        device, generator = model.device, torch.Generator().manual_seed(0)
        faces = torch.cat(
            [torch.rand(1, 3, model.side, model.side, generator=generator) for _ in range(batch)]
        )
        faces, first = faces.to(device), clock(device)
        if warm_up and device.type == "cpu":
            next(latents(model, faces, sampling))
        elif warm_up:
            model.autoencoder.decode([*latents(model, faces, sampling)][-1])
        start = clock(device)
        steps = [*latents(model, faces, sampling)]
        sampled = clock(device)
        restored = model.autoencoder.decode(steps[-1])[0].clamp(0, 1)
        step, decoding = (sampled - start) / len(steps), clock(device) - sampled
        seconds = ((len(steps) if sampling.fast else 50) * step + decoding) / batch
        self.plain_seconds = self.plain_seconds or seconds
        row = f"{name}: {seconds:.3g} s a face, speed {self.plain_seconds / seconds:.2f}"
        row += f" (warming up {start - first:.3g}, a step {step:.3g}, decoding {decoding:.3g})"
        other, expected = self.results.setdefault(sampling, (name, restored))
        if other != name:
            row += f", {-10 * (restored - expected).square().mean().log10():.1f} dB from {other}"
        print(row, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=2)
    parser.add_argument("--batches", type=int, nargs="+", default=[1])
    parser.add_argument("--compile", action="store_true")
    parser.add_argument("--width", type=int, default=320, help="smaller, to rehearse")
    options = parser.parse_args()

    device, table, sampling = choose_device(), Table(), Sampling(steps=options.steps)
    settings, dtype = PaperSettings(width=options.width), fast_dtype(device)
    model = random_model(settings, device)
    table.measure("plain", model, sampling, latents=plain_latents)
    tune_allocator()  # as the commands do
    with without_tf32():
        table.measure("exact", model.place(device, torch.float32), sampling)
    if dtype != torch.float32:
        del model
        model = random_model(settings, device).place(device, dtype)
        for batch in options.batches:
            table.measure(f"{dtype}, batch of {batch}", model, sampling, batch)
    for batch in options.batches:
        table.measure(f"fast, batch of {batch}", model, Sampling(fast=True), batch)
    if options.compile:
        model.compile_pass()
        for batch in options.batches:
            table.measure(f"compiled, batch of {batch}", model, sampling, batch)


if __name__ == "__main__":
    main()
