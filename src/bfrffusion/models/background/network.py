"""`background`: doubles a picture's size, with less blur, noise and JPEG blocks."""

from dataclasses import dataclass

import torch.nn.functional as F
from torch import Tensor

from bfrffusion.models.base import StoredModel
from bfrffusion.models.unet import UNet, with_detail

FACTOR = 2


@dataclass(frozen=True)
class BackgroundSettings:
    side: int = 128
    """Of the enlarged crops that it learns from. It enlarges pictures of any size."""
    widths: tuple[int, ...] = (32, 48, 64)

    def __post_init__(self) -> None:
        object.__setattr__(self, "widths", tuple(self.widths))  # JSON gives a list
        if self.side < 64 or self.side % FACTOR:
            raise ValueError("side must be even, and at least 64")


class Background(StoredModel):
    """Adds a predicted correction to the bicubic enlargement."""

    kind = "background"
    settings: BackgroundSettings

    def __init__(self, settings: BackgroundSettings) -> None:
        super().__init__()
        self.settings = settings
        self.unet = UNet(6, 3 * FACTOR**2, settings.widths, cell=1)

    def forward(self, rgb: Tensor) -> Tensor:
        correction = F.pixel_shuffle(self.unet(with_detail(rgb)), FACTOR) / 16
        return F.interpolate(rgb, scale_factor=FACTOR, mode="bicubic") + correction
