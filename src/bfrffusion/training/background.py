"""The objective of `background`: pixels on every crop, and LPIPS on a part of some."""

from collections.abc import Sequence
from math import ceil

import torch
import torch.nn.functional as F
from torch import Tensor

from bfrffusion.data.photos import HalvedPhotos
from bfrffusion.data.split import Example
from bfrffusion.data.stream import Batch
from bfrffusion.models.background.network import FACTOR, Background
from bfrffusion.models.base import StoredModel
from bfrffusion.models.outside.perceptual import Perceptual
from bfrffusion.training.objective import (
    Objective,
    Prediction,
    psnr,
    root_mean_square,
    starting_model,
)
from bfrffusion.training.recipes import BackgroundRecipe
from bfrffusion.training.smoothing import smooth_gradients
from bfrffusion.training.soap import optimizers_for


class BackgroundObjective(Objective):
    model: Background

    def __init__(self, recipe: BackgroundRecipe) -> None:
        super().__init__()
        self.recipe = recipe
        self.model = starting_model(Background, recipe.model, recipe.start_from)
        self.perceptual = Perceptual(recipe.vgg)
        smooth_gradients(self.perceptual.vgg)
        self.to(memory_format=torch.channels_last)

    def stream(self, examples: Sequence[Example], held_out: bool) -> HalvedPhotos:
        return HalvedPhotos(examples, self.model.side, seed=0 if held_out else self.recipe.seed)

    def optimizers(self) -> list[torch.optim.Optimizer]:
        return optimizers_for(self.model, self.recipe.learning_rate, self.recipe.weight_decay)

    def forward(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        recipe, enlarged = self.recipe, self.model(batch.input)
        pixel = root_mean_square(enlarged - batch.target).mean()
        if progress < recipe.perceptual_from:
            return {"loss": pixel, "pixel": pixel}
        # VGG costs twenty times as much as the model. The shift keeps it off any one grid.
        shift = batch.seeds[0] % (self.model.side // 2)
        inner = slice(shift, shift + self.model.side // 2)
        some = slice(ceil(recipe.judged * len(enlarged))), slice(None), inner, inner
        lpips = self.perceptual(enlarged[some], batch.target[some]).mean()
        return {"loss": pixel + recipe.lpips_weight * lpips, "pixel": pixel, "lpips": lpips}

    def predict(self, model: StoredModel, batch: Batch) -> Prediction:
        plain = F.interpolate(batch.input, scale_factor=FACTOR, mode="bicubic").clamp(0, 1)
        enlarged = model(batch.input).clamp(0, 1)
        scores = {
            "psnr_gain": psnr(enlarged, batch.target) - psnr(plain, batch.target),
            "lpips": self.perceptual(enlarged, batch.target),
        }
        return Prediction(scores, [plain, enlarged, batch.target])
