"""What the training loop needs to know about the thing that it trains."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

from bfrffusion.data.pairs import Batch
from bfrffusion.models.base import FaceModel


class Objective(nn.Module, ABC):
    """A model together with its losses, and with any network that only the losses need."""

    model: FaceModel

    @abstractmethod
    def optimizers(self) -> list[torch.optim.Optimizer]:
        """Optimisers at their peak learning rates, which the loop schedules."""

    @abstractmethod
    def forward(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        """Scalars to log, among them "loss" to minimise; `progress` runs from 0 towards 1."""

    def score(self, restored: Tensor, clean: Tensor) -> dict[str, Tensor]:
        """Validation figures, `(batch,)` each, for RGB faces in [0, 1]."""
        error = (restored - clean).square().mean((1, 2, 3))
        return {"psnr": -10 * torch.log10(error.clamp_min(1e-10))}
