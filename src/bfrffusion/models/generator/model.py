"""A diffusion model of faces or of maps, which a ControlNet may steer."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import torch
from diffusers.models.autoencoders.autoencoder_kl import AutoencoderKL
from diffusers.models.controlnets.controlnet import ControlNetModel
from diffusers.models.unets.unet_2d_condition import UNet2DConditionModel
from torch import Tensor

from bfrffusion.errors import ModelError
from bfrffusion.models.base import StoredModel, starting_noise
from bfrffusion.models.bfrffusion.autoencoder import Autoencoder, vae_config
from bfrffusion.models.bfrffusion.sampling import COSINE, STABLE_DIFFUSION_NOISE, denoise
from bfrffusion.models.generator.settings import GeneratorSettings
from bfrffusion.models.generator.spaces import Classes, Pixels
from bfrffusion.options import Sampling

_MAP_ENCODER_WIDTHS = 16, 32, 96, 256  # ControlNet's; each after the first halves the map


class Generator(StoredModel):
    """`unet` and `vae` are built with random weights unless they are given."""

    kind = "generator"
    settings: GeneratorSettings
    prompt: Tensor
    """CLIP's embedding of the empty prompt; zeros in a model that never had a text encoder."""

    def __init__(
        self,
        settings: GeneratorSettings,
        unet: UNet2DConditionModel | None = None,
        vae: AutoencoderKL | None = None,
    ) -> None:
        super().__init__()
        self.settings = settings
        self.space: Autoencoder | Pixels | Classes
        if settings.space == "latents":
            self.space = Autoencoder(vae or AutoencoderKL(**vae_config(settings.vae_width)))
        else:
            self.space = Pixels(settings) if settings.space == "pixels" else Classes(settings)
        self.noise = STABLE_DIFFUSION_NOISE if settings.space == "latents" else COSINE
        self.unet: Any = unet or UNet2DConditionModel(**settings.unet_config(self.space.channels))
        self.register_buffer("prompt", torch.zeros(settings.prompt_tokens, settings.prompt_width))
        self.controlnet: Any = None
        if settings.controlled:
            self.add_controlnet()

    def add_controlnet(self) -> None:
        """It starts as a copy of the U-Net's encoder, and changes nothing until it is trained."""
        self.settings = replace(self.settings, controlled=True)
        widths = _MAP_ENCODER_WIDTHS[: self.settings.stride.bit_length()]
        self.controlnet = ControlNetModel.from_unet(
            self.unet,
            conditioning_embedding_out_channels=widths,
            load_weights_from_unet=not self.prompt.is_meta,
        )
        if self.settings.space == "pixels":
            # From diffusers' start, the map is too faint for a short run to find it.
            for layer in self.controlnet.controlnet_cond_embedding.modules():
                if isinstance(layer, torch.nn.Conv2d):
                    torch.nn.init.kaiming_normal_(layer.weight)

    def place(self, device: torch.device, dtype: torch.dtype) -> Self:
        """Move to `device` and compute in `dtype`, wherever the network bears that precision."""
        for network in filter(None, (self.unet, self.controlnet)):
            torch.nn.Module.to(network, device, dtype)
        self.prompt = self.prompt.to(device)
        if isinstance(self.space, Autoencoder):
            self.space.place(device, dtype)
        return self

    def forward(self, noisy: Tensor, steps: Tensor | int, maps: Tensor | None) -> Tensor:
        """The U-Net's output: the noise in latents, and otherwise the clean cells."""
        dtype = self.unet.conv_in.weight.dtype
        inputs = noisy.to(dtype), steps, self.prompt.to(dtype).expand(len(noisy), -1, -1)
        down = middle = None
        if self.controlnet:
            assert maps is not None
            down, middle = self.controlnet(*inputs, maps.to(dtype), return_dict=False)
        return self.unet(
            *inputs, down_block_additional_residuals=down, mid_block_additional_residual=middle
        ).sample.float()

    @torch.no_grad()
    def sample(self, seeds: Sequence[int], maps: Tensor | None = None, steps: int = 50) -> Tensor:
        """A picture for each seed. Maps are painted, `(batch, 3, side, side)` RGB in [0, 1]."""
        space, cells = self.space, self.side // self.settings.stride
        noise = torch.cat([starting_noise((space.channels, cells, cells), seed) for seed in seeds])

        def predict(noisy: Tensor, step: int) -> Tensor:
            output = self(noisy, step, maps)
            return output if isinstance(space, Autoencoder) else space.estimate(output)

        # DDIM's spacing starts below the last step, where the cosine schedule still has signal.
        sampling = Sampling(steps=steps, sampler="dpm++" if self.noise is COSINE else "ddim")
        for denoised in denoise(predict, noise.to(self.device), sampling, self.noise):
            clean = denoised
        pictures = space.decode(clean)
        if not (clean.isfinite().all() and pictures.isfinite().all()):
            raise ModelError("The generator's result is not finite; check the model file.")
        return pictures.clamp(0, 1)
