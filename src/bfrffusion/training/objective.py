"""What the training loop needs to know about the thing that it trains."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from bfrffusion.data.pairs import SHARES, FacePairs
from bfrffusion.data.skin import balanced_by_tone
from bfrffusion.data.split import Example, repeated
from bfrffusion.data.stream import Batch, Stream
from bfrffusion.errors import UsageError
from bfrffusion.models.base import FaceModel, StoredModel
from bfrffusion.models.loading import load_model_of
from bfrffusion.options import Sampling
from bfrffusion.training.recipes import RestorerRecipe

_ERROR_FLOOR = 1e-6  # a root's gradient at zero is infinite


class Prediction(NamedTuple):
    """What a model made of some held-out examples."""

    scores: dict[str, Tensor]
    """`(batch,)` each."""
    pictures: list[Tensor]
    """The rows of the sample sheet, `(batch, 3, side, side)` each."""


def root_mean_square(errors: Tensor) -> Tensor:
    return (errors.square().mean((1, 2, 3)) + _ERROR_FLOOR).sqrt()


def psnr(made: Tensor, clean: Tensor, most: float = 100) -> Tensor:
    return (-10 * torch.log10((made - clean).square().mean((1, 2, 3)))).clamp_max(most)


def starting_model[M: StoredModel](kind: type[M], settings: Any, start_from: str | None) -> M:
    """A new network, or the trained one that the recipe names, which must have these settings."""
    if not start_from:
        return kind(settings)
    model = load_model_of(kind, start_from)
    require_settings(start_from, model.settings, settings)
    return model.float()


def require_settings(start_from: str, held: Any, wanted: Any) -> None:
    if held != wanted:
        raise UsageError(f"{start_from} holds {held}; the recipe has {wanted}.")


class Objective[B = Batch](nn.Module, ABC):
    """A model together with its losses, and with any network that only the losses need."""

    model: StoredModel
    # What FSDP gathers one at a time: only blocks whose weights are used within their own forward.
    _no_split_modules = "ResnetBlock2D", "FeedForward", "ChannelAttention", "GatedFeedForward"

    def unsharded(self) -> list[nn.Module]:
        """Frozen parts that processes call unequally often, and that FSDP must leave alone."""
        return []

    def players(self) -> list[nn.Module]:
        """The parts whose gradients are clipped apart from each other."""
        return [self]

    @abstractmethod
    def stream(self, examples: Sequence[Example], held_out: bool) -> Stream[B]:
        """The samples to train or to validate on."""

    @abstractmethod
    def optimizers(self) -> list[torch.optim.Optimizer]:
        """For every weight that trains in any phase, at the peak learning rates."""

    def enter_phase(self, progress: float) -> None:
        """Set `requires_grad` on the weights that train in some phases only."""

    @abstractmethod
    def forward(self, batch: B, progress: float) -> dict[str, Tensor]:
        """Means over the batch, among them "loss" to minimise; `progress` runs from 0 to 1."""

    @abstractmethod
    def predict(self, model: StoredModel, batch: B) -> Prediction:
        """Use `model`, which is this objective's own or its moving average."""


class RestorerObjective(Objective):
    """Trains a `FaceModel` on damaged and clean faces."""

    recipe: RestorerRecipe

    def stream(self, examples: Sequence[Example], held_out: bool) -> Stream[Batch]:
        recipe, side = self.recipe, self.model.side
        if held_out:
            return FacePairs(examples, side, {"paper": 1})
        if recipe.balance_skin_tones:
            examples = balanced_by_tone(examples)
        examples = repeated(examples, recipe.repeats)
        shares = {name: getattr(recipe, name) for name in SHARES}
        return FacePairs(examples, side, recipe.mix, shares, seed=recipe.seed)

    def predict(self, model: StoredModel, batch: Batch) -> Prediction:
        assert isinstance(model, FaceModel)
        restored = model.restore(batch.input, Sampling())
        return Prediction(self.score(restored, batch.target), [batch.input, restored, batch.target])

    def score(self, restored: Tensor, clean: Tensor) -> dict[str, Tensor]:
        return {"psnr": psnr(restored, clean)}
