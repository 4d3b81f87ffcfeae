"""The objective of `compact`: pixels first, then LPIPS and a discriminator as well."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bfrffusion.data.stream import Batch, normal
from bfrffusion.errors import UsageError
from bfrffusion.models.compact import WINDOW_GRID, Block, Compact, windows
from bfrffusion.models.loading import load_model_of
from bfrffusion.pretrained.perceptual import Perceptual
from bfrffusion.training.muon import Muon
from bfrffusion.training.objective import RestorerObjective
from bfrffusion.training.recipes import CompactRecipe

_ERROR_FLOOR = 3e-5  # 45 dB: below it, an untouched clean face would drown every other gradient
_WINDOW_SPREAD, _PATCH_SPREAD = 0.42, 0.5  # eyes and mouth come up most, but hair must too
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


def _corners(room: int, spread: float, generators: Sequence[torch.Generator]) -> Tensor:
    """A (top, left) from 0 to `room` for each generator, normal around the middle."""
    return (room * (0.5 + spread * normal([2], generators))).round().clamp(0, room).long()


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
        self.discriminator = Discriminator()
        self.to(memory_format=torch.channels_last)

    def optimizers(self) -> list[torch.optim.Optimizer]:
        blocks = [block for block in self.model.modules() if isinstance(block, Block)]
        layers = [*self.model.down, *self.model.up, self.model.stem]
        layers += [layer for block in blocks for layer in (block.first, block.second)]
        inner = [layer.get_parameter("weight") for layer in layers]
        taken = {id(weight) for weight in inner}
        rest = [p for p in self.parameters() if p.requires_grad and id(p) not in taken]
        return [
            Muon(inner, self.recipe.muon_learning_rate),
            torch.optim.AdamW(
                rest, self.recipe.learning_rate, (0.9, 0.99), weight_decay=0, fused=True
            ),
        ]

    def forward(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        recipe, generators = self.recipe, batch.generators()
        room = (self.model.side - recipe.window) // WINDOW_GRID
        corners = _corners(room, _WINDOW_SPREAD, generators) * WINDOW_GRID
        noise = normal(self.model.noise_shape(recipe.window), generators)
        restored = self.model(batch.given, noise.to(batch.given.device), corners)
        clean = windows(batch.target, corners, recipe.window)

        # The logarithm makes a decibel worth the same on an easy face as on a hard one.
        error = (restored - clean).square().mean((1, 2, 3))
        pixel = torch.log(error + _ERROR_FLOOR).mean()
        terms = {"loss": recipe.pixel_weight * pixel, "pixel": pixel}
        if progress >= recipe.perceptual_from:
            # Patches lie on no grid, so that the model cannot fit VGG's pooling pattern.
            corners = _corners(recipe.window - recipe.patch, _PATCH_SPREAD, generators)
            patches = (windows(x, corners, recipe.patch) for x in (restored, clean))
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
