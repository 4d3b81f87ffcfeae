"""The objective of `repair`: its three networks learn side by side."""

from collections.abc import Sequence
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bfrffusion.data.prints import VISIBLE, Prints, PrintSamples
from bfrffusion.data.split import Example
from bfrffusion.errors import UsageError
from bfrffusion.media.folders import pictures_in
from bfrffusion.models.base import StoredModel
from bfrffusion.models.repair.fading import unfaded
from bfrffusion.models.repair.network import Repair
from bfrffusion.training.objective import Objective, Prediction, psnr, starting_model
from bfrffusion.training.recipes import RepairRecipe
from bfrffusion.training.soap import optimizers_for

_GLARING = 60 / 255


def _finding_loss(logits: Tensor, batch: Prints) -> Tensor:
    """A mistake counts by its harm: a glaring mark that stays, or bold detail that is filled."""
    damaged = (batch.change >= VISIBLE / 255).float()
    # The faint fringe of a mark may be called either way.
    fringe = F.avg_pool2d(damaged, 3, 1, 1).ceil().maximum((batch.change > VISIBLE / 510).float())
    grey = batch.whole.mean(1, keepdim=True)
    detail = (grey - F.avg_pool2d(grey, 7, 1, 3, count_include_pad=False)).abs()
    missed = 1 + 2 * (batch.change / _GLARING).clamp_max(1)
    mistaken = 1 + 6 * (detail / _GLARING).clamp_max(1)
    weights = damaged * missed + (1 - fringe) * mistaken + 0.1
    return F.binary_cross_entropy_with_logits(logits, damaged, weights)


class RepairObjective(Objective[Prints]):
    model: Repair

    def __init__(self, recipe: RepairRecipe) -> None:
        super().__init__()
        self.recipe = recipe
        self.model = starting_model(Repair, recipe.model, recipe.start_from)
        self.to(memory_format=torch.channels_last)

    def players(self) -> list[nn.Module]:
        return list(self.model.children())

    def stream(self, examples: Sequence[Example], held_out: bool) -> PrintSamples:
        recipe = self.recipe
        overlays = list(pictures_in(Path(recipe.overlays))) if recipe.overlays else []
        if recipe.overlays and not overlays:
            raise UsageError(f"overlays: there are no pictures in {recipe.overlays}.")
        undamaged, seed = (0, 0) if held_out else (recipe.undamaged, recipe.seed)
        return PrintSamples(examples, self.model.side, undamaged, overlays, seed=seed)

    def optimizers(self) -> list[torch.optim.Optimizer]:
        return optimizers_for(self.model, self.recipe.learning_rate, self.recipe.weight_decay)

    def forward(self, batch: Prints, progress: float) -> dict[str, Tensor]:
        some = slice(max(1, round(self.recipe.filled * len(batch.worn))))
        errors = self.model.filler(batch.worn[some], holes := batch.holes[some]) - batch.whole[some]
        levels, logits = self.model.fading(batch.faded)
        is_faded = (batch.faded != batch.fresh).flatten(1).any(1).float()
        left = (unfaded(batch.faded, levels) - batch.fresh).square().mean((1, 2, 3))
        terms = {
            "finding": _finding_loss(self.model.finder(batch.worn), batch),
            "filling": (holes * (errors.square() + 1e-3).sqrt()).sum() / (3 * holes.sum() + 1),
            "fading": (is_faded * (left + 1e-5).sqrt()).sum() / is_faded.sum().clamp_min(1),
            "faded": F.binary_cross_entropy_with_logits(logits, is_faded) / 20,
        }
        return terms | {"loss": torch.stack(list(terms.values())).sum()}

    def predict(self, model: StoredModel, batch: Prints) -> Prediction:
        assert isinstance(model, Repair)
        found = F.max_pool2d((model.finder(batch.worn) > 0).float(), 3, 1, 1)
        repaired = model.filler(batch.worn, found)
        levels, logits = model.fading(batch.faded)
        fresh = unfaded(batch.faded, levels).where(logits[:, None, None, None] > 0, batch.faded)
        scores = {
            "psnr": psnr(repaired, batch.whole, most=50),
            "filling_psnr": psnr(model.filler(batch.worn, batch.holes), batch.whole, most=50),
            "fading_psnr": psnr(fresh.clamp(0, 1), batch.fresh, most=50),
        }
        return Prediction(scores, [batch.worn, found.expand_as(repaired), repaired, batch.whole])
