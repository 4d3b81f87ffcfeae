"""`repair`: one network finds damage, a second fills it, and a third measures fading."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bfrffusion.models.base import StoredModel
from bfrffusion.models.repair.fading import Fading
from bfrffusion.models.unet import UNet, with_detail

_RARITY = 3  # most pixels are whole, so the logit starts this far below zero


@dataclass(frozen=True)
class RepairSettings:
    side: int = 128
    """Of the crops that it learns from. It repairs pictures of any size."""
    finder: tuple[int, ...] = (32, 64, 96, 128)
    filler: tuple[int, ...] = (32, 56, 80)

    def __post_init__(self) -> None:
        for name in "finder", "filler":
            object.__setattr__(self, name, tuple(getattr(self, name)))  # JSON gives a list
        if self.side < 64:
            raise ValueError("side must be at least 64")


def smoothly_filled(rgb: Tensor, known: Tensor) -> Tensor:
    """Push-pull interpolation: what is not known comes from a copy of half the size."""
    if max(rgb.shape[2:]) == 1:
        return rgb
    sums, weights = (F.avg_pool2d(x, 3, 2, 1) for x in (rgb * known, known))
    coarse = smoothly_filled(sums / weights.clamp_min(1e-6), (4 * weights).clamp_max(1))
    return F.interpolate(coarse, rgb.shape[2:], mode="bilinear", align_corners=True).lerp(
        rgb, known
    )


class Finder(nn.Module):
    def __init__(self, widths: tuple[int, ...]) -> None:
        super().__init__()
        self.unet = UNet(6, 1, widths, cell=2)

    def forward(self, rgb: Tensor) -> Tensor:
        """For each pixel, the logit of its being damaged."""
        return 2 * self.unet(with_detail(rgb)) - _RARITY


class Filler(nn.Module):
    """It never sees what lies in a hole, so it removes marks of any kind."""

    def __init__(self, widths: tuple[int, ...]) -> None:
        super().__init__()
        self.unet = UNet(7, 3, widths, cell=2)

    def forward(self, rgb: Tensor, holes: Tensor) -> Tensor:
        """`holes` is 1 or 0, `(batch, 1, height, width)`."""
        smooth = smoothly_filled(rgb, 1 - holes)
        return smooth + holes * self.unet(torch.cat([with_detail(smooth), holes], 1)) / 8


class Repair(StoredModel):
    kind = "repair"
    settings: RepairSettings

    def __init__(self, settings: RepairSettings) -> None:
        super().__init__()
        self.settings = settings
        self.finder, self.filler = Finder(settings.finder), Filler(settings.filler)
        self.fading = Fading()
