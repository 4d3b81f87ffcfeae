"""Discriminators for one view of a face, and how hard they may push the restorer."""

from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bfrffusion.models.outside.perceptual import Perceptual

_WIDTH, _POSITIONS = 96, 12
_PIXEL_WIDTHS = 8, 32, 64, 96


class Balance(torch.autograd.Function):
    """Forks `x`. Going back, each crop's second gradient gets `ratio` times the first's length.

    So an adversarial gradient neither vanishes nor explodes, whoever is winning.
    """

    @staticmethod
    def forward(ctx: Any, x: Tensor, ratio: Tensor) -> tuple[Tensor, Tensor]:
        ctx.save_for_backward(ratio)
        return x.clone(), x.clone()

    @staticmethod
    def backward(ctx: Any, first: Tensor, second: Tensor) -> tuple[Tensor, None]:
        wanted, given = (
            torch.linalg.vector_norm(each, dim=(1, 2, 3), dtype=torch.float32)
            for each in (first, second)
        )
        factor = ctx.saved_tensors[0] * wanted / (given + 1e-20)
        return torch.addcmul(first, second, factor[:, None, None, None].to(second.dtype)), None


def _leaky(inputs: int, outputs: int, stride: int) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, 3, stride, 1), nn.LeakyReLU(0.2)]


class FeatureHead(nn.Module):
    """Judges one layer of a frozen network. Its position map tells where an iris belongs."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(width, _WIDTH, 1)
        self.position = nn.Parameter(torch.zeros(1, _WIDTH, _POSITIONS, _POSITIONS))
        layers = [*_leaky(_WIDTH, _WIDTH, 2 if width < 512 else 1), *_leaky(_WIDTH, _WIDTH, 1)]
        self.rest = nn.Sequential(nn.LeakyReLU(0.2), *layers, nn.Conv2d(_WIDTH, 1, 1))

    def forward(self, unit_vectors: Tensor) -> Tensor:
        x = 8 * self.first(unit_vectors)  # their components are small
        return self.rest(x + F.interpolate(self.position, x.shape[2:]).to(x.dtype))


class PixelHead(nn.Sequential):
    """Judges the pixels, to see the grids, hatching and blotches that VGG overlooks."""

    def __init__(self) -> None:
        layers = [each for a, b in pairwise(_PIXEL_WIDTHS) for each in _leaky(a, b, 1 + (a > 8))]
        super().__init__(*layers, *_leaky(_WIDTH, _WIDTH, 2), nn.Conv2d(_WIDTH, 1, 1))

    def forward(self, pictures: Tensor) -> Tensor:
        smooth, inner = F.avg_pool2d(pictures, 5, 1), pictures[..., 2:-2, 2:-2]
        chroma = smooth[:, ::2] - smooth[:, 1:2]
        x = torch.cat([20 * (inner - smooth), 2 * smooth - 1, 8 * chroma], 1)
        return super().forward(x.contiguous(memory_format=torch.channels_last))


def discriminators() -> nn.ModuleList:
    """One for the pixels, and one for each of VGG's layers but the first."""
    return nn.ModuleList([PixelHead(), *map(FeatureHead, Perceptual.widths[1:])])


def contest(head: nn.Module, fake: Tensor, real: Tensor) -> Tensor:
    """The restorer's loss and the head's, each of which reaches only its own player's weights.

    Both are relativistic, between a result and its own clean face, so that the content cancels.
    """
    frozen = {name: weight.detach() for name, weight in head.named_parameters()}
    truth = head(real).float()
    fooling = torch.func.functional_call(head, frozen, (fake,)).float() - truth.detach()
    erring = head(fake.detach()).float() - truth
    return torch.stack([F.softplus(-fooling).mean(), F.softplus(erring).mean()])
