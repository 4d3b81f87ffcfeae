"""A moving average of a model's weights."""

import copy

import torch
from torch import Tensor
from torch.optim.swa_utils import get_ema_multi_avg_fn

from bfrffusion.models.base import StoredModel


class MovingAverage:
    """`model` is the average; with a decay of 0 it is the trained model itself, at no cost."""

    def __init__(self, trained: StoredModel, decay: float) -> None:
        self.trained, self.decay = trained, decay
        self.model = copy.deepcopy(trained).requires_grad_(False) if decay else trained

    @torch.no_grad()
    def update(self, step: int) -> None:
        if self.decay:
            decay = min(self.decay, step / (step + 9))  # forget the first, worst steps quickly
            means, news = (list(each.parameters()) for each in (self.model, self.trained))
            get_ema_multi_avg_fn(decay)(means, news, step)

    def state_dict(self) -> dict[str, Tensor]:
        return self.model.state_dict() if self.decay else {}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        if self.decay:
            self.model.load_state_dict(state)
