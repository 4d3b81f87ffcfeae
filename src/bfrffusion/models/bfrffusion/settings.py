"""Sizes and architectural choices of BFRffusion."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args, get_type_hints

LATENT_CHANNELS = 4
LATENT_STRIDE = 8
LEVELS = 1, 2, 4, 4  # width of each level of the U-Net and of MFEM, in multiples of `width`
GROUPS = 32  # of every GroupNorm


def unet_layout(
    widths: Sequence[int],
    head_size: int,
    prompt_width: int,
    channels: int = LATENT_CHANNELS,
    attention: Sequence[bool] = (True, True, True, False),
    layers: int = 2,
) -> dict[str, Any]:
    """diffusers' configuration of a U-Net. The defaults are Stable Diffusion 2.1-base's."""
    kinds = ["CrossAttn" if attends else "" for attends in attention]
    return {
        "in_channels": channels,
        "out_channels": channels,
        "down_block_types": [f"{kind}DownBlock2D" for kind in kinds],
        "up_block_types": [f"{kind}UpBlock2D" for kind in reversed(kinds)],
        "block_out_channels": list(widths),
        "layers_per_block": layers,
        "norm_num_groups": GROUPS,
        # Despite its name, diffusers reads this as the number of heads.
        "attention_head_dim": [width // head_size for width in widths],
        "cross_attention_dim": prompt_width,
        "use_linear_projection": True,
    }


@dataclass(frozen=True)
class PaperSettings:
    """The defaults are the released network."""

    side: int = 512
    width: int = 320
    head_size: int = 64
    """Of the U-Net's attention."""
    prompt_tokens: int = 77
    prompt_width: int = 1024
    ttpm_width: int = 512
    vae_width: int = 128

    image_encoder: Literal["convolutions", "unshuffle"] = "convolutions"
    add_latent: bool = True
    mfem_block: Literal["transformer", "residual", "unmodulated"] = "transformer"
    prompt: Literal["time-aware", "timeless", "clip"] = "time-aware"

    def __post_init__(self) -> None:
        for name, hint in get_type_hints(PaperSettings).items():
            value, choices = getattr(self, name), get_args(hint)
            if choices and value not in choices:
                raise ValueError(f"{name} must be one of {', '.join(choices)}")
            if hint is int and value < 1:
                raise ValueError(f"{name} must be positive")
        multiples = {
            "side": LATENT_STRIDE << (len(LEVELS) - 1),
            "width": GROUPS,
            "vae_width": GROUPS,
        }
        for name, unit in multiples.items():
            if getattr(self, name) % unit:
                raise ValueError(f"{name} must be a multiple of {unit}")
        if self.width % self.head_size:
            raise ValueError("width must be a multiple of head_size")

    @property
    def time_width(self) -> int:
        return 4 * self.width


ABLATIONS: dict[str, dict[str, Any]] = {
    "a": {"image_encoder": "unshuffle"},
    "b": {"add_latent": False},
    "c": {"mfem_block": "residual"},
    "d": {"mfem_block": "unmodulated"},
    "e": {"prompt": "timeless"},
    "f": {"prompt": "clip"},
}
"""The architectural rows of Table V, as in `PaperSettings(**ABLATIONS["a"])`."""
