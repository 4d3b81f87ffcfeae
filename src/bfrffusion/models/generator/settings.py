"""Sizes of a generator."""

from dataclasses import dataclass
from typing import Any, Literal

from bfrffusion.models.bfrffusion.settings import GROUPS, LATENT_STRIDE, unet_layout


@dataclass(frozen=True)
class GeneratorSettings:
    """The defaults are Stable Diffusion 2.1-base."""

    space: Literal["latents", "pixels", "classes"] = "latents"
    """What is denoised: a face's VAE latents, its pixels, or a map."""
    controlled: bool = False
    """Whether a ControlNet steers it by a map."""
    side: int = 512
    stride: int = LATENT_STRIDE
    """Pixels across each cell that the U-Net sees."""
    widths: tuple[int, ...] = (320, 640, 1280, 1280)
    attention: tuple[bool, ...] = (True, True, True, False)
    layers: int = 2
    head_size: int = 64
    prompt_tokens: int = 77
    prompt_width: int = 1024
    vae_width: int = 128

    def __post_init__(self) -> None:
        for name in ("widths", "attention"):  # JSON gives lists
            object.__setattr__(self, name, tuple(getattr(self, name)))
        counts = self.side, self.layers, self.head_size, self.prompt_tokens, self.prompt_width
        if min(*counts, *self.widths, self.vae_width, len(self.widths)) < 1:
            raise ValueError("every size must be positive")
        if self.space not in ("latents", "pixels", "classes"):
            raise ValueError("space must be latents, pixels or classes")
        if self.stride not in ((LATENT_STRIDE,) if self.space == "latents" else (1, 2, 4, 8)):
            raise ValueError(f"stride must be 1, 2, 4 or 8, and {LATENT_STRIDE} for latents")
        if self.side % (unit := self.stride << (len(self.widths) - 1)):
            raise ValueError(f"side must be a multiple of {unit}")
        if len(self.attention) != len(self.widths):
            raise ValueError("attention must have an entry for each of widths")
        if self.vae_width % GROUPS or any(w % GROUPS or w % self.head_size for w in self.widths):
            raise ValueError(f"widths must be multiples of {GROUPS} and of head_size")

    def unet_config(self, channels: int) -> dict[str, Any]:
        return unet_layout(
            self.widths, self.head_size, self.prompt_width, channels, self.attention, self.layers
        )
