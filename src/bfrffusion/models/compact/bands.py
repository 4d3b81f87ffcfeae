"""Fixed filters at full size, of which a network at a lower one says how much to add where.

A gain removes noise or sharpens an edge exactly where it lies, which a correction that is
predicted for whole cells has to learn for every position within a cell.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

OCTAVES = 3
_LEVEL, _SLOPE, _CURVE, _RIPPLE = (
    (1 / 16, 4 / 16, 6 / 16, 4 / 16, 1 / 16),
    (-1 / 8, -2 / 8, 0, 2 / 8, 1 / 8),
    (1 / 4, 0, -2 / 4, 0, 1 / 4),
    (1 / 16, -4 / 16, 6 / 16, -4 / 16, 1 / 16),
)
_DOWN_AND_ACROSS = (
    *((_LEVEL, other) for other in (_SLOPE, _CURVE, _RIPPLE)),
    *((other, _LEVEL) for other in (_SLOPE, _CURVE, _RIPPLE)),
    (_SLOPE, _SLOPE),
    (_CURVE, _CURVE),
)
DERIVATIVES = len(_DOWN_AND_ACROSS)


def _blurred(pictures: Tensor, reach: int) -> Tensor:
    x = F.pad(pictures, (reach,) * 4, mode="replicate")
    x = (x[..., : -2 * reach, :] + x[..., 2 * reach :, :]).add_(x[..., reach:-reach, :], alpha=2)
    return (x[..., : -2 * reach] + x[..., 2 * reach :]).add_(x[..., reach:-reach], alpha=2) / 16


def weighted_octaves(pictures: Tensor, gains: Tensor) -> Tensor:
    """The finest octaves of colour, times `(batch, OCTAVES, height, width)`, and summed."""
    total = torch.zeros_like(pictures)
    for octave, gain in enumerate(gains.split(1, 1)):
        coarser = _blurred(pictures, 1 << octave)
        total, pictures = torch.addcmul(total, gain, pictures - coarser), coarser
    return total


class WeightedDerivatives(nn.Module):
    """Derivatives of brightness, times `(batch, DERIVATIVES, height, width)`, and summed.

    Mixed, they shift an edge, or smooth along it and sharpen across it, in any direction.
    """

    taps: Tensor

    def __init__(self) -> None:
        super().__init__()
        # A buffer, since a copy to a GPU would wait for all the work that is queued there.
        taps = torch.tensor(_DOWN_AND_ACROSS, device="cpu")  # models are loaded on the meta device
        self.register_buffer("taps", taps, persistent=False)

    def forward(self, pictures: Tensor, gains: Tensor) -> Tensor:
        down, across = self.taps.unbind(1)
        kernels = down[:, None, :, None] * across[:, None, None, :]
        grey = F.pad(pictures.mean(1, keepdim=True), (2,) * 4, mode="replicate")
        with torch.autocast(pictures.device.type, enabled=False):  # it would round the picture
            return (gains * F.conv2d(grey, kernels)).sum(1, keepdim=True)
