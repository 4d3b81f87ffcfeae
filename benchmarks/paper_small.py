"""Trains the model of the preset `paper-small` in minutes on one core, for `paper_fast.py`.

    python benchmarks/paper_small.py FACES MODEL_FILE

`bfrffusion train paper-small` takes an hour. To be quicker, this damages and encodes each face only
once, and gives more weight to the noisy time steps, at which the model learns to follow its input.
"""

import argparse
import time
from copy import deepcopy
from pathlib import Path

import torch
from torch import nn

from bfrffusion.data.pairs import FacePairs
from bfrffusion.data.split import split_folder
from bfrffusion.devices import tune_process_for_training
from bfrffusion.models.bfrffusion.sampling import TRAINING_STEPS
from bfrffusion.models.format import save_model
from bfrffusion.models.outside.fast_layers import use_fast_layers
from bfrffusion.training.diffusion import adamw
from bfrffusion.training.paper import PaperObjective
from bfrffusion.training.presets import load_recipe

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("faces", type=Path)
parser.add_argument("output", type=Path)
parser.add_argument("--count", type=int, default=800, help="of faces to train on")
parser.add_argument("--minutes", type=float, default=11, help="of training, after encoding")
options = parser.parse_args()

tune_process_for_training()
torch.manual_seed(0)
recipe = load_recipe("paper-small")
objective = PaperObjective(recipe)
model, signal = objective.model, objective.scheduler.alphas_cumprod
for layer in model.sdrm.image[:-1:2]:
    nn.init.kaiming_normal_(layer.weight)  # PyTorch's own start mutes the image in eight layers

pairs = FacePairs(split_folder(options.faces, 0).training, model.side, recipe.mix)
damaged, clean, _ = pairs[range(options.count)].on("cpu")
encoder = deepcopy(model.autoencoder)
encoder.place(torch.device("cpu"), torch.float32)
use_fast_layers(encoder.vae.encoder.down_blocks)
encoder.vae.disable_slicing()
latents = torch.cat([encoder.encode(part) for part in clean.split(8)])

optimizer, start, step, losses = adamw(model, recipe), time.monotonic(), 0, []
while (left := 1 - (time.monotonic() - start) / (60 * options.minutes)) > 0:
    step += 1
    chosen = torch.randint(options.count, (recipe.batch_size,))
    steps = torch.randint(TRAINING_STEPS, (recipe.batch_size,))
    kept, noise = signal[steps].view(-1, 1, 1, 1), torch.randn_like(latents[chosen])
    noisy = kept.sqrt() * latents[chosen] + (1 - kept).sqrt() * noise
    predicted = model(noisy, model.image_terms(damaged[chosen]), model.time_terms(steps))
    loss = ((predicted - noise).square() / kept.clamp(0.1)).mean()
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), recipe.clip_norm)
    optimizer.param_groups[0]["lr"] = 2e-3 * min(step / 40, 1, left / 0.6)
    optimizer.step()
    optimizer.zero_grad()
    losses.append(loss.item())
    if step % 100 == 1:
        print(f"step {step}: loss {torch.tensor(losses[-100:]).mean():.3f}", flush=True)
print(f"{step} steps")
save_model(model, options.output)
