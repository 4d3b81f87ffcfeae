"""Layers that more than one of the paper's modules uses."""

import torch.nn.functional as F
from torch import Tensor, nn

from bfrffusion.models.base import zeroed
from bfrffusion.models.bfrffusion.settings import GROUPS


def mlp(inputs: int, hidden: int, outputs: int, activation: nn.Module) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), activation, nn.Linear(hidden, outputs))


class ResidualBlock(nn.Module):
    """Two convolutions, with a shift between them that depends on the time step."""

    def __init__(self, width: int, time_width: int) -> None:
        super().__init__()
        self.norm1 = nn.GroupNorm(GROUPS, width)
        self.conv1 = nn.Conv2d(width, width, 3, padding=1)
        self.modulation = nn.Linear(time_width, width)
        self.norm2 = nn.GroupNorm(GROUPS, width)
        self.conv2 = zeroed(nn.Conv2d(width, width, 3, padding=1))

    def modulate(self, emb: Tensor) -> Tensor:
        """The part of the work that depends on the time step alone."""
        shift = self.modulation(F.silu(emb))
        return shift[..., None, None]

    def forward(self, x: Tensor, modulation: Tensor) -> Tensor:
        inner = self.conv1(F.silu(self.norm1(x))) + modulation
        change = self.conv2(F.silu(self.norm2(inner)))
        return x + change
