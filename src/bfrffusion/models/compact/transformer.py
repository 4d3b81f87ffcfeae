"""Attention over the whole face, at the level where its shapes are decided."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bfrffusion.models.base import zeroed

HEAD_SIZE = 32
_EXPANSION = 4


class Dense(nn.Linear):
    """On `(batch, height, width, channels)`. As a convolution, it is twice as fast on AMD CPUs."""

    def forward(self, x: Tensor) -> Tensor:
        if not x.is_cpu:
            return super().forward(x)
        kernel = self.weight[..., None, None]
        return F.conv2d(x.permute(0, 3, 1, 2), kernel, self.bias).permute(0, 2, 3, 1)


class Layer(nn.Module):
    """Its feed-forward part also sees the neighbours, which a small data set is slow to teach."""

    def __init__(self, width: int) -> None:
        super().__init__()
        hidden = _EXPANSION * width
        self.first_norm, self.second_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.query_key_value = Dense(width, 3 * width)
        self.attended = zeroed(Dense(width, width))
        self.neighbours = nn.Conv2d(width, width, 3, padding=1, groups=width, bias=False)
        self.expand, self.contract = Dense(width, hidden), zeroed(Dense(hidden, width))

    def forward(self, x: Tensor) -> Tensor:
        """`(batch, height, width, channels)`."""
        heads = self.query_key_value(self.first_norm(x)).flatten(1, 2)
        query, key, value = heads.unflatten(2, (3, -1, HEAD_SIZE)).permute(2, 0, 3, 1, 4)
        attended = F.scaled_dot_product_attention(query, key, value)
        x = x + self.attended(attended.transpose(1, 2).reshape(x.shape))
        inner = self.second_norm(x)
        inner = inner + self.neighbours(inner.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        return x + self.contract(F.silu(self.expand(inner)))


class Transformer(nn.Module):
    """From the U-Net's two coarsest levels to a correction of the finer, which starts at zero."""

    def __init__(
        self, levels: tuple[int, ...], cells: int, damage_width: int, width: int, layers: int
    ) -> None:
        super().__init__()
        fine, coarse = levels
        self.from_fine = nn.Conv2d(fine, width, 2, stride=2)
        self.from_coarse = nn.Conv2d(coarse, width, 1)
        self.from_damage = zeroed(nn.Linear(damage_width, width))
        self.position = nn.Parameter(0.2 * torch.randn(cells, cells, width))
        self.layers = nn.Sequential(*(Layer(width) for _ in range(layers)))
        self.norm = nn.LayerNorm(width)
        self.output = zeroed(nn.Conv2d(width, 4 * fine, 1, bias=False))

    def forward(self, fine: Tensor, coarse: Tensor, damage: Tensor) -> Tensor:
        x = (self.from_fine(fine) + self.from_coarse(coarse)).permute(0, 2, 3, 1)
        x = x + self.position + self.from_damage(damage)[:, None, None]
        return F.pixel_shuffle(self.output(self.norm(self.layers(x)).permute(0, 3, 1, 2)), 2)
