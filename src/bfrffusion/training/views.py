"""The parts of an aligned face on which its look is judged."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from bfrffusion.faces.geometry import TEMPLATE, TEMPLATE_SIDE

_VGG_STRIDE = 16
_SMALLEST = 32  # pixels, which leaves VGG's last layer two positions each way


@dataclass(frozen=True)
class View:
    """Crops of one kind. Lengths are pixels, and pairs are (down, across)."""

    size: tuple[int, int]
    centres: tuple[tuple[float, float], ...]
    spread: float
    """The deviation of a crop from its centre."""
    shrink: int = 1
    mirrors_second: bool = False
    """A right eye is shown as a left one, so that one discriminator learns from both."""

    def corners(self, side: int, generators: Sequence[torch.Generator]) -> Tensor:
        """`(faces, crops, 2)`, with a face from each generator.

        They lie on no grid, even at an edge, so that the model cannot fit VGG's pooling pattern.
        """
        size, centres = torch.tensor(self.size), torch.tensor(self.centres)
        draws = torch.stack([torch.rand(2, *centres.shape, generator=g) for g in generators], 1)
        corners = centres - size / 2 + self.spread * torch.special.ndtri(draws[0])
        margins = draws[1] * ((side - size) / 4).clamp(max=_VGG_STRIDE)
        return corners.clamp(margins, side - size - margins).round().long()

    def cut(self, faces: Tensor, corners: Tensor) -> Tensor:
        """`(faces * crops, 3, height, width)`."""
        down, across = (torch.arange(length, device=faces.device) for length in self.size)
        if self.mirrors_second:
            across = torch.stack([across, across.flip(0)])
        owners = torch.arange(len(faces), device=faces.device)[:, None, None, None]
        rows, columns = corners[..., :1] + down, corners[..., 1:] + across
        crops = faces.permute(0, 2, 3, 1)[owners, rows[..., None], columns[..., None, :]]
        crops = crops.flatten(0, 1).permute(0, 3, 1, 2)
        return F.avg_pool2d(crops, self.shrink) if self.shrink > 1 else crops


def _size(zoom: float, height: int, width: int) -> tuple[int, int]:
    return max(_SMALLEST, round(zoom * height)), max(_SMALLEST, round(zoom * width))


def semantic_views(side: int) -> dict[str, View]:
    """For SigLIP, which takes 224 px: the head, and both eyes with the nose and the teeth."""
    zoom = side / TEMPLATE_SIDE
    return {
        "head": View(_size(zoom, 448, 448), ((264 * zoom, side / 2),), 12 * zoom, shrink=2),
        "features": View(_size(zoom, 224, 224), ((296 * zoom, side / 2),), 8 * zoom),
    }


def views_of(side: int, patch: int) -> dict[str, View]:
    """People look at the eyes and the mouth, and only the whole face shows a wrong shape."""
    zoom, middle = side / TEMPLATE_SIDE, (side / 2, side / 2)
    size = partial(_size, zoom)
    left, right, _, *lips = ((zoom * y, zoom * x) for x, y in TEMPLATE.tolist())
    mouth = (lips[0][0] + 8 * zoom, side / 2)
    return {
        "face": View(size(480, 480), (middle,), 12 * zoom, shrink=2),
        "eyes": View(size(96, 112), (left, right), 4 * zoom, mirrors_second=True),
        "mouth": View(size(96, 128), (mouth,), 4 * zoom),
        # Widely spread, so that many end up against an edge, where the hair is.
        "patches": View((patch, patch), (middle, middle), 0.35 * (side - patch)),
    }
