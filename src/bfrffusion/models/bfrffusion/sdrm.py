"""SDRM, the shallow degradation removal module."""

from itertools import pairwise

from torch import Tensor, nn

from bfrffusion.models.base import zeroed
from bfrffusion.models.bfrffusion.layers import ResidualBlock, mlp
from bfrffusion.models.bfrffusion.settings import LATENT_CHANNELS, LATENT_STRIDE, PaperSettings

_IMAGE_WIDTHS = 3, 16, 16, 32, 32, 96, 96, 256
_IMAGE_STRIDES = 1, 1, 2, 1, 2, 1, 2


def _image_encoder(settings: PaperSettings) -> nn.Sequential:
    if settings.image_encoder == "unshuffle":
        projection = nn.Conv2d(3 * LATENT_STRIDE**2, settings.width, 1)
        return nn.Sequential(nn.PixelUnshuffle(LATENT_STRIDE), projection)
    layers: list[nn.Module] = []
    for (inputs, outputs), stride in zip(pairwise(_IMAGE_WIDTHS), _IMAGE_STRIDES, strict=True):
        layers += [nn.Conv2d(inputs, outputs, 3, stride, padding=1), nn.SiLU()]
    return nn.Sequential(
        *layers, zeroed(nn.Conv2d(_IMAGE_WIDTHS[-1], settings.width, 3, padding=1))
    )


class SDRM(nn.Module):
    """Brings the damaged image to the latent's size, and joins it with the noisy latent."""

    def __init__(self, settings: PaperSettings) -> None:
        super().__init__()
        width, time_width = settings.width, settings.time_width
        self.time = mlp(width, time_width, time_width, nn.SiLU())
        """Gives `emb`, which MFEM uses too."""
        self.image = _image_encoder(settings)
        """Takes RGB in [0, 1]."""
        self.latent = (
            nn.Conv2d(LATENT_CHANNELS, width, 3, padding=1) if settings.add_latent else None
        )
        self.block = ResidualBlock(width, time_width)

    def forward(self, latent: Tensor, image: Tensor, modulation: Tensor) -> Tensor:
        """`image` comes from `self.image`, and `modulation` from `self.block.modulate`."""
        joined = image if self.latent is None else image + self.latent(latent)
        return self.block(joined, modulation)
