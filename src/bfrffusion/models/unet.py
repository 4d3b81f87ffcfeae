"""A small U-Net for pictures of any size, which `repair` and `background` are made of."""

from collections.abc import Sequence
from functools import reduce
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bfrffusion.models.base import zeroed


def _box_sums(x: Tensor) -> Tensor:
    """Over 5 x 5 pixels. On three channels, this is several times as fast as `avg_pool2d`."""
    for dimension, padding in (2, (0, 0, 2, 2)), (3, (2, 2, 0, 0)):
        first, second, *rest = F.pad(x, padding).unfold(dimension, 5, 1).unbind(-1)
        x = reduce(Tensor.add_, rest, first + second)
    return x


def with_detail(rgb: Tensor) -> Tensor:
    """Six channels near unit size. Fine detail is faint, so a network finds it late by itself."""
    blurred = _box_sums(rgb) / _box_sums(torch.ones_like(rgb[:1, :1]))
    return torch.cat([2 * rgb - 1, 10 * (rgb - blurred)], 1)


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(width, width, 3, padding=1)
        self.second = zeroed(nn.Conv2d(width, width, 3, padding=1))

    def forward(self, x: Tensor) -> Tensor:
        return self.second(F.silu(self.first(x), inplace=True)).add_(x)


class UNet(nn.Module):
    """Its finest level has one position for each `cell` x `cell` pixels. It starts at zero."""

    def __init__(self, inputs: int, outputs: int, widths: Sequence[int], cell: int) -> None:
        super().__init__()
        if len(widths) < 2 or min(widths) < 1:
            raise ValueError("a U-Net needs two or more widths, each of them positive")
        self.cell = cell
        self.stem = nn.Conv2d(inputs * cell**2, widths[0], 3, padding=1)
        self.encoder = nn.ModuleList(map(Residual, widths))
        self.down = nn.ModuleList(nn.Conv2d(a, b, 2, stride=2) for a, b in pairwise(widths))
        self.up = nn.ModuleList(nn.Conv2d(b, 4 * a, 1) for a, b in pairwise(widths))
        self.decoder = nn.ModuleList(map(Residual, widths))
        self.head = zeroed(nn.Conv2d(widths[0], outputs * cell**2, 3, padding=1))

    def forward(self, x: Tensor) -> Tensor:
        (height, width), stride = x.shape[2:], self.cell << len(self.down)
        x = F.pad(x, (0, -width % stride, 0, -height % stride), "replicate")
        x = F.pixel_unshuffle(x, self.cell).contiguous(memory_format=torch.channels_last)
        skips = [self.encoder[0](self.stem(x))]
        for down, block in zip(self.down, self.encoder[1:], strict=True):
            skips.append(block(down(skips[-1])))
        x = self.decoder[-1](skips.pop())
        for level in reversed(range(len(skips))):
            x = self.decoder[level](skips[level] + F.pixel_shuffle(self.up[level](x), 2))
        return F.pixel_shuffle(self.head(x), self.cell)[..., :height, :width].float()
