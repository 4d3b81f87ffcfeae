"""MFEM, the multi-scale feature extraction module."""

from collections.abc import Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bfrffusion.models.bfrffusion.layers import ResidualBlock
from bfrffusion.models.bfrffusion.settings import LEVELS, PaperSettings

BLOCK_LEVELS = 0, 1, 2, 3, 3, 3, 2, 1, 0
_EXPANSION = 2.66


def _pointwise(inputs: int, outputs: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 1, bias=False)


def _depthwise(width: int) -> nn.Conv2d:
    return nn.Conv2d(width, width, 3, padding=1, groups=width, bias=False)


class Upsample(nn.Conv2d):
    def forward(self, input: Tensor) -> Tensor:
        return super().forward(F.interpolate(input, scale_factor=2))


class ChannelAttention(nn.Module):
    """Attention between channels, whose cost grows only linearly with the pixels."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.temperature = nn.Parameter(torch.ones(heads, 1, 1))
        self.qkv = _pointwise(width, 3 * width)
        self.depthwise = _depthwise(3 * width)
        self.out = _pointwise(width, width)

    def forward(self, x: Tensor) -> Tensor:
        qkv = self.depthwise(self.qkv(x)).flatten(2)
        q, k, v = qkv.unflatten(1, (3, len(self.temperature), -1)).unbind(1)
        similarity = F.normalize(q, dim=-1) @ F.normalize(k, dim=-1).mT
        mixed = (similarity * self.temperature).softmax(-1) @ v
        return self.out(mixed.reshape(x.shape))


class GatedFeedForward(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.hidden = int(_EXPANSION * width)
        self.expand = _pointwise(width, 3 * self.hidden)
        self.depthwise = _depthwise(2 * self.hidden)
        self.pointwise = _pointwise(self.hidden, self.hidden)
        self.out = _pointwise(self.hidden, width)

    def forward(self, x: Tensor) -> Tensor:
        a, rest = self.expand(x).split([self.hidden, 2 * self.hidden], 1)
        b, c = self.depthwise(rest).chunk(2, 1)
        return self.out((F.gelu(a) + F.gelu(b)) * c + self.pointwise(c))


class TransformerBlock(nn.Module):
    """Attention and a feed-forward part, each shifted, scaled and gated by the time step."""

    def __init__(self, width: int, heads: int, time_width: int | None) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.attention = ChannelAttention(width, heads)
        self.feed_forward = GatedFeedForward(width)
        self.modulation = None if time_width is None else nn.Linear(time_width, 6 * width)

    def modulate(self, emb: Tensor) -> Tensor:
        """Shift, scale and gate for both halves, `(batch, 2, 3, width, 1, 1)`."""
        if self.modulation is None:
            return emb.new_tensor([0, 0, 1]).view(1, 1, 3, 1, 1, 1).expand(1, 2, 3, 1, 1, 1)
        modulation = self.modulation(F.silu(emb))
        return modulation.view(len(emb), 2, 3, -1, 1, 1)

    def forward(self, x: Tensor, modulation: Tensor) -> Tensor:
        halves = (self.norm1, self.attention), (self.norm2, self.feed_forward)
        for (norm, layer), half in zip(halves, modulation.unbind(1), strict=True):
            shift, scale, gate = half.unbind(1)
            normal = norm(x.movedim(1, -1)).movedim(-1, 1)
            x = x + gate * layer(normal * (1 + scale) + shift)  # Eq. 5 and 8, as released
        return x


def _block(settings: PaperSettings, level: int) -> ResidualBlock | TransformerBlock:
    width = settings.width * LEVELS[level]
    if settings.mfem_block == "residual":
        return ResidualBlock(width, settings.time_width)
    time_width = None if settings.mfem_block == "unmodulated" else settings.time_width
    return TransformerBlock(width, 2**level, time_width)


class MFEM(nn.Module):
    """A U-Net of nine blocks, each of which gives one feature for PDUM."""

    def __init__(self, settings: PaperSettings) -> None:
        super().__init__()
        widths = [settings.width * multiple for multiple in LEVELS]
        self.blocks = nn.ModuleList(_block(settings, level) for level in BLOCK_LEVELS)
        # Each of these is indexed by the finer of the two levels that it joins.
        self.down = nn.ModuleList(nn.Conv2d(a, b, 3, 2, padding=1) for a, b in pairwise(widths))
        self.up = nn.ModuleList(Upsample(b, a, 3, padding=1) for a, b in pairwise(widths))
        self.merge = nn.ModuleList(_pointwise(2 * width, width) for width in widths[:-1])
        self.outputs = nn.ModuleList(nn.Conv2d(widths[n], widths[n], 1) for n in BLOCK_LEVELS)

    def modulate(self, emb: Tensor) -> list[Tensor]:
        """Each block's modulation."""
        return [block.modulate(emb) for block in self.blocks]  # type: ignore[operator]

    def forward(self, x: Tensor, modulations: Sequence[Tensor]) -> list[Tensor]:
        features, skips, previous = [], [], 0
        stages = zip(BLOCK_LEVELS, self.blocks, modulations, self.outputs, strict=True)
        for level, block, modulation, output in stages:
            if level > previous:
                skips.append(x)
                x = self.down[previous](x)
            elif level < previous:
                x = self.up[level](x)
                x = self.merge[level](torch.cat([x, skips.pop()], 1))
            x, previous = block(x, modulation), level
            features.append(output(x))  # Eq. 10
        return features
