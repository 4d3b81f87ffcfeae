"""Trains a small model of the paper's design on a GPU in minutes, with no download.

    python benchmarks/paper_small.py FACES MODEL_FILE

The network and the loss are those of the preset `paper-small`, at 256 px. A narrow VAE is trained
first. The pairs stay on the GPU and each step is a CUDA graph, which `bfrffusion train` cannot do.
"""

import argparse
import itertools
import queue
import threading
import time
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader

from bfrffusion.data.pairs import FacePairs
from bfrffusion.data.split import split_folder
from bfrffusion.devices import choose_device
from bfrffusion.models.bfrffusion.model import BFRffusion
from bfrffusion.models.bfrffusion.sampling import TRAINING_STEPS, make_scheduler
from bfrffusion.models.bfrffusion.settings import PaperSettings
from bfrffusion.models.format import save_model

SETTINGS = PaperSettings(
    side=256, width=32, head_size=16, prompt_tokens=7, prompt_width=48, ttpm_width=32, vae_width=32
)


def as_floats(pixels):
    return pixels.movedim(-1, 1) / 255


class Pool:
    """The newest pairs that the workers have made, and the latents of their clean faces."""

    def __init__(self, folder, size):
        side, pairs = (
            SETTINGS.side,
            FacePairs(split_folder(folder, 0).training, SETTINGS.side, {"paper": 1}),
        )
        self.damaged, self.clean = torch.zeros(
            2, size, side, side, 3, dtype=torch.uint8, device=device
        )
        self.latents = torch.zeros(size, 4, side // 8, side // 8, device=device)
        self.size, self.made, self.encoded = size, 0, 0
        self.filled = torch.zeros((), device=device)
        numbers = (range(start, start + 16) for start in itertools.count(0, 16))
        loader = iter(DataLoader(pairs, None, sampler=numbers, num_workers=options.workers))
        self.arrived = queue.Queue(64)
        threading.Thread(
            target=lambda: [self.arrived.put(each) for each in loader], daemon=True
        ).start()

    def take_in(self):
        while not (self.made and self.arrived.empty()):
            samples, start = self.arrived.get(timeout=120), self.made % self.size
            self.damaged[start : start + 16].copy_(samples.input)
            self.clean[start : start + 16].copy_(samples.target)
            self.made += 16
            self.filled.fill_(min(self.made, self.size))

    @torch.no_grad()
    def encode(self):
        self.take_in()
        for number in range(max(self.encoded, self.made - self.size), self.made, 16):
            part = slice(number % self.size, number % self.size + 16)
            with mixed_precision():
                self.latents[part] = model.autoencoder.encode(as_floats(self.clean[part]))
        self.encoded = self.made

    def draw(self, count):
        return (torch.rand(count, device=device) * (self.filled - 0.01)).long()


def mixed_precision():
    return torch.autocast(device.type, torch.bfloat16, device.type == "cuda", cache_enabled=False)


def vae_loss():
    clean = 2 * as_floats(pool.clean[pool.draw(options.batch // 8)]) - 1
    latent = vae.quant_conv(vae.encoder(clean))[:, :4].float()
    error = vae.decoder(vae.post_quant_conv(latent + 0.02 * torch.randn_like(latent))) - clean
    edges = error.diff(dim=2).abs().mean() + error.diff(dim=3).abs().mean()
    return error.abs().mean() + edges + 1e-3 * latent.square().mean()


def noise_loss():
    chosen = pool.draw(options.batch)
    steps = torch.randint(TRAINING_STEPS, (options.batch,), device=device)
    clean, kept = pool.latents[chosen], signal[steps].view(-1, 1, 1, 1)
    noise = torch.randn_like(clean)
    image, terms = model.image_terms(as_floats(pool.damaged[chosen])), model.time_terms(steps)
    return F.mse_loss(model(kept.sqrt() * clean + (1 - kept).sqrt() * noise, image, terms), noise)


def recorded(step):
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            step()
    with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
        step()
    return graph.replay


def train(loss_of, weights, peak, until, refresh):
    rate, loss = torch.tensor(1e-5, device=device), torch.zeros((), device=device)
    on_cuda = device.type == "cuda"
    optimizer = torch.optim.AdamW(weights, rate, (0.9, 0.99), fused=True, capturable=on_cuda)

    def step():
        optimizer.zero_grad()
        with mixed_precision():
            value = loss_of()
        value.backward()
        nn.utils.clip_grad_norm_(weights, 1)
        optimizer.step()
        loss.copy_(value.detach())

    refresh()
    run = recorded(step) if on_cuda and not options.eager else step
    start, done = time.monotonic(), 0
    while (left := (until - time.monotonic()) / (until - start)) > 0:
        done += 1
        optimizer.param_groups[0]["lr"].fill_(peak * min(done / 100, 1, left / 0.6))
        run()
        value = loss.item()
        if done % 200 == 1:
            print(f"{loss_of.__name__}, step {done}, {pool.made} pairs: {value:.4f}", flush=True)
        refresh()
    print(f"{done} steps in {until - start:.0f} s", flush=True)


@torch.no_grad()
def standardise_latents():
    """Give each channel a mean of 0 and a deviation of 1, as diffusion expects."""
    with mixed_precision():
        faces = pool.clean[pool.draw(options.batch * 2)]
        latents = model.autoencoder.encode(as_floats(faces))
    deviation, mean = torch.std_mean(latents, (0, 2, 3))
    mean = mean / vae.config.scaling_factor
    vae.quant_conv.bias[:4].sub_(mean).div_(deviation)
    vae.quant_conv.weight[:4].div_(deviation.view(4, 1, 1, 1))
    vae.post_quant_conv.bias.add_(vae.post_quant_conv.weight.flatten(1) @ mean)
    vae.post_quant_conv.weight.mul_(deviation.view(1, 4, 1, 1))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("faces", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--seconds", type=float, default=205)
    parser.add_argument("--batch", type=int, default=64)
    parser.add_argument("--pool", type=int, default=12_000, help="pairs, a multiple of 16")
    parser.add_argument("--workers", type=int, default=3)
    parser.add_argument("--eager", action="store_true")
    options = parser.parse_args()

    torch.manual_seed(0)
    device, began = choose_device(), time.monotonic()
    pool, model = Pool(options.faces, options.pool), BFRffusion(SETTINGS).to(device)
    vae, signal = model.autoencoder.vae, make_scheduler().alphas_cumprod.to(device)
    for layer in model.modules():
        if isinstance(layer, nn.GroupNorm):
            layer.num_groups = 8
    vae.disable_slicing()
    for layer in model.sdrm.image[:-1:2]:
        nn.init.kaiming_normal_(layer.weight)  # PyTorch's own start mutes the image in eight layers
    train(vae_loss, list(vae.parameters()), 1e-3, began + 0.3 * options.seconds, pool.take_in)
    standardise_latents()
    denoiser = [w for name, w in model.named_parameters() if not name.startswith("autoencoder.")]
    train(noise_loss, denoiser, 1.5e-3, began + options.seconds, pool.encode)
    save_model(model, options.output, torch.float16)
