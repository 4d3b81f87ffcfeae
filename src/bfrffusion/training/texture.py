"""How much of each kind of detail a crop has, wherever in the crop it lies.

LPIPS and the discriminators on its features see unit-length vectors, so a faint eyelash passes for
a dark one. This loss sees their strength, and unlike a pixel loss it does not punish a near miss.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

_FLOOR = 1e-2  # of an activation; a root's gradient at zero is infinite


def _strengths(activations: Tensor) -> Tensor:
    """`(batch, channels)`. The root keeps a few loud channels from drowning the rest."""
    return (activations.mean((2, 3), dtype=torch.float32) + _FLOOR).sqrt()


def texture_distance(made: Sequence[Tensor], clean: Sequence[Tensor]) -> Tensor:
    """`(batch,)`: the relative difference of each layer's channel means, averaged over layers."""
    pairs = zip(map(_strengths, made), map(_strengths, clean), strict=True)
    return torch.stack([(a - b).abs().mean(1) / b.mean(1) for a, b in pairs]).mean(0)
