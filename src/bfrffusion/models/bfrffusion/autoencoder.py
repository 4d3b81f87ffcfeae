"""Stable Diffusion's VAE, between RGB in [0, 1] and scaled latents."""

from contextlib import nullcontext
from typing import Any

import torch
from diffusers.models.autoencoders.autoencoder_kl import AutoencoderKL
from torch import Tensor, nn

from bfrffusion.models.bfrffusion.settings import GROUPS, LATENT_CHANNELS, LEVELS

_LATENT_SCALE = 0.18215


def vae_config(width: int) -> dict[str, Any]:
    return {
        "down_block_types": ["DownEncoderBlock2D"] * len(LEVELS),
        "up_block_types": ["UpDecoderBlock2D"] * len(LEVELS),
        "block_out_channels": [width * multiple for multiple in LEVELS],
        "layers_per_block": 2,
        "latent_channels": LATENT_CHANNELS,
        "norm_num_groups": GROUPS,
    }


class Autoencoder(nn.Module):
    channels = LATENT_CHANNELS

    def __init__(self, vae: AutoencoderKL) -> None:
        super().__init__()
        self.vae: Any = vae
        self.vae.enable_slicing()  # one face at 512 px already takes over a gigabyte

    def place(self, device: torch.device, dtype: torch.dtype) -> None:
        # This VAE's activations overflow float16.
        dtype = torch.float32 if dtype == torch.float16 else dtype
        self.to(device, dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def posterior(self, faces: Tensor) -> Tensor:
        """The latent's mean in four channels, then its deviation in four more."""
        device = faces.device.type
        overflows = torch.get_autocast_dtype(device) == torch.float16
        with torch.autocast(device, enabled=False) if overflows else nullcontext():
            latent = self.vae.encode((2 * faces - 1).to(self.vae.dtype)).latent_dist
        return _LATENT_SCALE * torch.cat([latent.mean, latent.std], 1).float()

    def encode(self, faces: Tensor) -> Tensor:
        """The posterior's mean."""
        return self.posterior(faces)[:, :LATENT_CHANNELS]

    def decode(self, latent: Tensor) -> Tensor:
        """Float32 RGB with 0 as black and 1 as white, not clamped."""
        faces = self.vae.decode((latent / _LATENT_SCALE).to(self.vae.dtype)).sample
        return (faces.float() + 1) / 2
