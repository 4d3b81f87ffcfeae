"""What the objectives of diffusion models share."""

import hashlib
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from bfrffusion.data.stream import normal
from bfrffusion.models.bfrffusion.autoencoder import Autoencoder
from bfrffusion.training.recipes import DiffusionRecipe


class Noised(NamedTuple):
    sample: Tensor
    noise: Tensor
    steps: Tensor


def add_noise(
    clean: Tensor, scheduler: Any, generators: Sequence[torch.Generator], bias: float = 1
) -> Noised:
    """Take each sample to a time step of its own. A `bias` above 1 favours the noisiest."""
    count = len(scheduler.alphas_cumprod)
    steps = torch.cat([torch.randint(count, (1,), generator=each) for each in generators])
    last = count - 1
    steps = (last * (1 - (1 - steps / last) ** bias)).round().long()
    noise = normal(clean.shape[1:], generators).to(clean.device)
    kept = scheduler.alphas_cumprod[steps].view(-1, 1, 1, 1).to(clean.device)
    return Noised(kept.sqrt() * clean + (1 - kept).sqrt() * noise, noise, steps.to(clean.device))


class Latents:
    """Draws from the frozen VAE's posterior, which it can remember for faces that come again."""

    def __init__(self, autoencoder: Autoencoder, remember: bool) -> None:
        self.autoencoder = autoencoder.requires_grad_(False)
        self._remembered: dict[bytes, Tensor] | None = {} if remember else None

    @torch.no_grad()
    def draw(self, faces: Tensor, generators: Sequence[torch.Generator]) -> Tensor:
        mean, deviation = torch.cat([self._posterior(face) for face in faces.split(1)]).chunk(2, 1)
        return mean + deviation * normal(mean.shape[1:], generators).to(mean.device)

    def _posterior(self, face: Tensor) -> Tensor:
        if self._remembered is None:
            return self.autoencoder.posterior(face)
        key = hashlib.sha256(face.cpu().numpy().tobytes()).digest()
        if key not in self._remembered:
            self._remembered[key] = self.autoencoder.posterior(face).cpu()
        return self._remembered[key].to(face.device)


def recompute_activations(model: nn.Module, blocks: tuple[type[nn.Module], ...]) -> None:
    """Gradient checkpointing. diffusers' own switch misses layers that are called one by one."""
    for module in model.modules():
        if isinstance(module, blocks):
            module.forward = partial(checkpoint, module.forward, use_reentrant=False)


def adamw(model: nn.Module, recipe: DiffusionRecipe) -> torch.optim.Optimizer:
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    # The fused form needs no second copy of the gradients.
    return torch.optim.AdamW(
        trained, recipe.learning_rate, recipe.betas, weight_decay=recipe.weight_decay, fused=True
    )
