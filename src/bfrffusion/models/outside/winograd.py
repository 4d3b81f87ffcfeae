"""Frozen 3 x 3 convolutions with a quarter of the multiplications: Winograd's F(4 x 4, 3 x 3).

PyTorch's CPU convolutions are direct. In float32, this is twice as fast on wide layers.
The matrices are those of Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks".
"""

from functools import cached_property
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_TILE, _SPAN = 4, 6  # a tile of outputs, and the inputs that it reads


def _both_ways(rows: list[list[float]]) -> Tensor:
    matrix = torch.tensor(rows, dtype=torch.float32)
    return torch.kron(matrix, matrix)


_INPUT = _both_ways(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
)
_KERNEL = (
    _both_ways([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 576
)
_OUTPUT = _both_ways(
    [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]
)


def _transformed(weight: Tensor) -> Tensor:
    """`(out, in, 3, 3)` as `(36, in, out)`."""
    return torch.einsum("tk,oik->tio", _KERNEL, weight.flatten(2)).contiguous()


def _convolve(x: Tensor, kernels: Tensor, tiles_at_once: int) -> Tensor:
    batch, inputs, height, width = x.shape
    rows, columns = height // _TILE, width // _TILE
    padded = F.pad(x.permute(0, 2, 3, 1), (0, 0, 1, 1, 1, 1))
    tiles = padded.unfold(1, _SPAN, _TILE).unfold(2, _SPAN, _TILE).permute(4, 5, 0, 1, 2, 3)
    result = x.new_empty(batch, rows, _TILE, columns, _TILE, kernels.shape[2])
    band = max(1, tiles_at_once // (batch * columns))
    places = result.permute(2, 4, 0, 1, 3, 5)
    for tile, place in zip(tiles.split(band, 3), places.split(band, 3), strict=True):
        spectra = (_INPUT @ tile.reshape(_SPAN**2, -1)).view(_SPAN**2, -1, inputs)
        place.copy_((_OUTPUT @ torch.bmm(spectra, kernels).flatten(1)).view(place.shape))
    return result.view(batch, height, width, -1).permute(0, 3, 1, 2)


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, layer: FrozenConvolution) -> Tensor:
        ctx.layer = layer
        result = _convolve(x, layer.kernels, layer.tiles_at_once)
        return (result if layer.bias is None else result.add_(layer.bias[:, None, None])).detach()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _convolve(gradient, ctx.layer.backward_kernels, ctx.layer.tiles_at_once), None


class FrozenConvolution(nn.Module):
    """Stands in for a padded 3 x 3 `nn.Conv2d` whose weights never change."""

    narrowest = 128  # outputs; with fewer, moving the tiles costs what the products save
    smallest_map = 0
    tiles_at_once = 1024  # which keeps them in the cache

    def __init__(self, layer: nn.Conv2d) -> None:
        super().__init__()
        self.weight, self.bias = layer.weight, layer.bias

    @cached_property
    def kernels(self) -> Tensor:
        return _transformed(self.weight)

    @cached_property
    def backward_kernels(self) -> Tensor:
        return _transformed(self.weight.transpose(0, 1).flip(2, 3))

    def forward(self, x: Tensor) -> Tensor:
        plain_float = x.is_cpu and x.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
        tiles_fit = x.shape[2] % _TILE == x.shape[3] % _TILE == 0
        wide = len(self.weight) >= self.narrowest and x.shape[2] >= self.smallest_map
        if plain_float and tiles_fit and wide and not torch.compiler.is_compiling():
            return _Convolution.apply(x, self)
        return F.conv2d(x, self.weight, self.bias, padding=1)
