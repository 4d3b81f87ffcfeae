"""The objective of `compact`: pixels first, then LPIPS and a discriminator as well."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bfrffusion.data.stream import Batch, normal
from bfrffusion.errors import UsageError
from bfrffusion.models.compact import WINDOW_GRID, Compact, windows
from bfrffusion.models.loading import load_model_of
from bfrffusion.pretrained.perceptual import Perceptual
from bfrffusion.training.objective import RestorerObjective
from bfrffusion.training.recipes import CompactRecipe
from bfrffusion.training.smoothing import smooth_gradients
from bfrffusion.training.soap import Soap

_ERROR_FLOOR = 3e-5  # 45 dB: below it, an untouched clean face would drown every other gradient
_PATCH_SPREAD = 0.36  # eyes and mouth come up most, but hair must too
_JUDGED_LAYERS = slice(1, 4)  # relu2_2, relu3_3, relu4_3


class Discriminator(nn.Module):
    """Small heads on the VGG features that LPIPS computes anyway."""

    def __init__(self) -> None:
        super().__init__()
        self.heads = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(width, 32, 1),
                nn.LeakyReLU(0.2),
                nn.Conv2d(32, 32, 3, stride=2),
                nn.LeakyReLU(0.2),
                nn.Conv2d(32, 1, 1),
            )
            for width in Perceptual.widths[_JUDGED_LAYERS]
        )

    def forward(self, features: Sequence[Tensor], real: bool) -> Tensor:
        """The loss of calling these features real, or of calling them restored."""
        losses = []
        for head, unit_vectors in zip(self.heads, features[_JUDGED_LAYERS], strict=True):
            logits = head(unit_vectors) * 4  # unit vectors have small components
            losses.append(F.softplus(-logits if real else logits).mean())
        return torch.stack(losses).mean()


def places(recipe: CompactRecipe, generators: Sequence[torch.Generator]) -> tuple[Tensor, Tensor]:
    """For each generator, the (top, left) of a window in the face, and of a patch in the window.

    A patch keeps away from its window's edges, where the model lacks context, unless they are the
    face's own. It lies on no grid, so that the model cannot fit VGG's pooling pattern.
    """
    side, margin = recipe.model.side, recipe.window - recipe.patch
    patch = (side - recipe.patch) * (0.5 + _PATCH_SPREAD * normal([2], generators))
    window = ((patch - margin / 2) / WINDOW_GRID).round() * WINDOW_GRID
    window = window.clamp(0, side - recipe.window)
    return window.long(), (patch - window).round().clamp(0, margin).long()


def _starting_model(recipe: CompactRecipe) -> Compact:
    if not recipe.start_from:
        return Compact(recipe.model)
    model = load_model_of(Compact, recipe.start_from)
    if model.settings != recipe.model:
        raise UsageError(
            f"{recipe.start_from} holds {model.settings}; the recipe has {recipe.model}."
        )
    return model.float()


class CompactObjective(RestorerObjective):
    """Trains on one window of each face, and judges a smaller patch within it."""

    model: Compact
    recipe: CompactRecipe

    def __init__(self, recipe: CompactRecipe) -> None:
        super().__init__()
        self.recipe = recipe
        self.model = _starting_model(recipe)
        self.perceptual = Perceptual(recipe.vgg)
        smooth_gradients(self.perceptual.vgg)
        self.discriminator = Discriminator()
        self.to(memory_format=torch.channels_last)

    def optimizers(self) -> list[torch.optim.Optimizer]:
        weights = [p for name, p in self.model.named_parameters() if name.endswith(".weight")]
        taken = {id(weight) for weight in weights}
        rest = [p for p in self.parameters() if p.requires_grad and id(p) not in taken]
        return [
            Soap(weights, self.recipe.learning_rate, self.recipe.weight_decay),
            torch.optim.AdamW(
                rest, self.recipe.learning_rate, (0.9, 0.99), weight_decay=0, fused=True
            ),
        ]

    def forward(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        recipe, generators = self.recipe, batch.generators()
        corners, patch_corners = places(recipe, generators)
        noise = normal(self.model.noise_shape(recipe.window), generators)
        restored = self.model(batch.given, noise.to(batch.given.device), corners)
        clean = windows(batch.target, corners, recipe.window)

        # The logarithm makes a decibel worth the same on an easy face as on a hard one.
        error = (restored - clean).square().mean((1, 2, 3))
        pixel = torch.log(error + _ERROR_FLOOR).mean()
        terms = {"loss": recipe.pixel_weight * pixel, "pixel": pixel}
        if progress >= recipe.perceptual_from:
            patches = (windows(x, patch_corners, recipe.patch) for x in (restored, clean))
            terms |= self._perceptual_terms(*patches)
            terms["loss"] = (
                terms["loss"]
                + recipe.lpips_weight * terms["lpips"]
                + recipe.adversarial_weight * (terms["adversarial"] + terms["discriminator"])
            )
        return terms

    def _perceptual_terms(self, restored: Tensor, clean: Tensor) -> dict[str, Tensor]:
        fake, real = self.perceptual.features(restored), self.perceptual.features(clean)
        # One backward pass serves both players, since each sees the other detached.
        frozen = {name: p.detach() for name, p in self.discriminator.named_parameters()}
        detached = [feature.detach() for feature in fake]
        return {
            "lpips": self.perceptual.distance(fake, real).mean(),
            "adversarial": torch.func.functional_call(self.discriminator, frozen, (fake, True)),
            "discriminator": self.discriminator(real, True) + self.discriminator(detached, False),
        }

    def score(self, restored: Tensor, clean: Tensor) -> dict[str, Tensor]:
        return super().score(restored, clean) | {"lpips": self.perceptual(restored, clean)}
