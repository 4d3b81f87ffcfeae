"""Spaces without a VAE in which pictures are denoised. Pictures are RGB in [0, 1]."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bfrffusion.faces.maps import PALETTE
from bfrffusion.models.generator.settings import GeneratorSettings

# Neighbouring cells of a map agree, so on a finer grid it must be fainter for noise to hide it.
_FULL_STRENGTH_SIDE = 16


class Pixels(nn.Module):
    """Each cell holds the pixels of a square patch."""

    def __init__(self, settings: GeneratorSettings) -> None:
        super().__init__()
        self.stride, self.channels = settings.stride, 3 * settings.stride**2

    def encode(self, faces: Tensor) -> Tensor:
        return F.pixel_unshuffle(2 * faces - 1, self.stride)

    def decode(self, cells: Tensor) -> Tensor:
        return (F.pixel_shuffle(cells, self.stride) + 1) / 2

    def estimate(self, output: Tensor) -> Tensor:
        """The clean cells, from the U-Net's output."""
        return output.clamp(-1, 1)

    def error(self, output: Tensor, clean: Tensor) -> Tensor:
        """Of each sample."""
        return (output - clean).square().mean((1, 2, 3))


class Classes(nn.Module):
    """Each cell holds every class's share of a patch, which keeps borders finer than a cell."""

    channels = len(PALETTE)

    def __init__(self, settings: GeneratorSettings) -> None:
        super().__init__()
        self.stride = settings.stride
        self.strength = min(1, _FULL_STRENGTH_SIDE * settings.stride / settings.side)

    def encode(self, maps: Tensor) -> Tensor:
        masks = F.one_hot(classes_of(maps), self.channels).movedim(-1, 1).float()
        return self.strength * F.avg_pool2d(masks, self.stride)

    def decode(self, cells: Tensor) -> Tensor:
        classes = F.interpolate(cells, scale_factor=self.stride, mode="bicubic").argmax(1)
        return _colours(cells.device)[classes].movedim(-1, 1)

    def estimate(self, output: Tensor) -> Tensor:
        return self.strength * output.softmax(1)

    def error(self, output: Tensor, clean: Tensor) -> Tensor:
        # Squared error would all but ignore classes as small as an eye.
        return F.cross_entropy(output, clean / self.strength, reduction="none").mean((1, 2))


def _colours(device: torch.device) -> Tensor:
    return torch.from_numpy(PALETTE).to(device) / 255


def classes_of(maps: Tensor) -> Tensor:
    """`(batch, height, width)` classes of painted maps."""
    distances = [(maps - colour[:, None, None]).abs().sum(1) for colour in _colours(maps.device)]
    return torch.stack(distances, -1).argmin(-1)
