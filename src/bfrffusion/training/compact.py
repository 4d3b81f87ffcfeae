"""The objective of `compact`: pixels first, then LPIPS and a discriminator as well."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bfrffusion.data.stream import Batch, normal
from bfrffusion.faces.geometry import TEMPLATE, TEMPLATE_SIDE
from bfrffusion.models.compact.network import Compact
from bfrffusion.models.outside.perceptual import Perceptual
from bfrffusion.training.objective import RestorerObjective, starting_model
from bfrffusion.training.recipes import CompactRecipe
from bfrffusion.training.smoothing import smooth_gradients
from bfrffusion.training.soap import Soap

_ERROR_FLOOR = 1e-6  # a root's gradient at zero is infinite
_SLIGHT_ERROR, _SLIGHT_BONUS = 0.02, 2  # 0.02 is 34 dB
_PATCH_SPREAD = 0.4  # wide, so that many patches end up against an edge, where the hair is
_VGG_STRIDE = 16
_FEATURE_RADIUS = 0.05  # of the face's side
_PER_FACE_RATE = 0.3  # a linear layer sees one example in a face, and a convolution hundreds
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


def patch_corners(room: int, generators: Sequence[torch.Generator]) -> Tensor:
    """For each generator, a (top, left) from 0 to `room`.

    They lie on no grid, even at an edge, so that the model cannot fit VGG's pooling pattern.
    """
    corners = (room * (0.5 + _PATCH_SPREAD * normal([2], generators))).round().long()
    most = min(_VGG_STRIDE, room // 2 + 1)
    margins = torch.stack([torch.randint(most, [2], generator=each) for each in generators])
    return corners.clamp(margins, room - margins)


def eyes_and_mouth(side: int) -> Tensor:
    """`(1, 1, side, side)`: one at each of the three in an aligned face, and fading to zero."""
    left_eye, right_eye, _, *mouth = torch.tensor(TEMPLATE / TEMPLATE_SIDE, dtype=torch.float32)
    centres = torch.stack([left_eye, right_eye, (mouth[0] + mouth[1]) / 2])
    offsets = (torch.linspace(0, 1, side) - centres[..., None]) / _FEATURE_RADIUS
    across, down = torch.exp(-offsets.square() / 2).unbind(1)
    return (down.T @ across)[None, None]


def _root_error(faces: Tensor, clean: Tensor) -> Tensor:
    return ((faces - clean).square().mean((1, 2, 3)) + _ERROR_FLOOR).sqrt()


def _patches(faces: Tensor, corners: Tensor, side: int) -> Tensor:
    places = zip(faces, corners.tolist(), strict=True)
    return torch.stack([face[:, y : y + side, x : x + side] for face, (y, x) in places])


class CompactObjective(RestorerObjective):
    """Compares the pixels of whole faces, and the look of one patch of each."""

    model: Compact
    recipe: CompactRecipe
    emphasis: Tensor

    def __init__(self, recipe: CompactRecipe) -> None:
        super().__init__()
        self.recipe = recipe
        self.model = starting_model(Compact, recipe.model, recipe.start_from)
        self.perceptual = Perceptual(recipe.vgg)
        smooth_gradients(self.perceptual.vgg)
        self.discriminator = Discriminator()
        emphasis = 1 + recipe.eyes_and_mouth * eyes_and_mouth(recipe.model.side)
        self.register_buffer("emphasis", emphasis, persistent=False)
        self.to(memory_format=torch.channels_last)

    def optimizers(self) -> list[torch.optim.Optimizer]:
        rate = self.recipe.learning_rate
        per_place, per_face = (
            [layer.weight for layer in self.model.modules() if isinstance(layer, kind)]
            for kind in (nn.Conv2d, nn.Linear)
        )
        slower: dict[str, Any] = {"params": per_face, "lr": _PER_FACE_RATE * rate}
        taken = {id(weight) for weight in per_place + per_face}
        rest = [p for p in self.parameters() if p.requires_grad and id(p) not in taken]
        return [
            Soap([{"params": per_place}, slower], rate, self.recipe.weight_decay),
            torch.optim.AdamW(rest, rate, (0.9, 0.99), weight_decay=0, fused=True),
        ]

    def forward(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        recipe, generators = self.recipe, batch.generators()
        noise = normal(self.model.noise_shape, generators).to(batch.input.device)
        restore = self.model if progress >= recipe.both_views_from else self.model.estimate
        restored, clean = restore(batch.input, noise), batch.target
        # A nearly clean face gives small gradients, which those of the others would drown.
        weights = 1 + _SLIGHT_BONUS * torch.exp(-_root_error(batch.input, clean) / _SLIGHT_ERROR)

        # Under a root, a decibel counts for more on a badly damaged face, where a wrong guess
        # changes the person, than on a nearly clean one, which lacks only texture.
        pixel = (weights * _root_error(restored, clean)).mean()
        terms = {"loss": recipe.pixel_weight * pixel, "pixel": pixel}
        if progress >= recipe.perceptual_from:
            corners = patch_corners(recipe.model.side - recipe.patch, generators)
            emphasis = self.emphasis * weights[:, None, None, None]
            patches = (_patches(x, corners, recipe.patch) for x in (restored, clean, emphasis))
            terms |= self._perceptual_terms(*patches)
            terms["loss"] = (
                terms["loss"]
                + recipe.lpips_weight * terms["lpips"]
                + recipe.adversarial_weight * (terms["adversarial"] + terms["discriminator"])
            )
        return terms

    def _perceptual_terms(
        self, restored: Tensor, clean: Tensor, emphasis: Tensor
    ) -> dict[str, Tensor]:
        fake, real = self.perceptual.features(restored), self.perceptual.features(clean)
        # One backward pass serves both players, since each sees the other detached.
        frozen = {name: p.detach() for name, p in self.discriminator.named_parameters()}
        detached = [feature.detach() for feature in fake]
        return {
            "lpips": self.perceptual.distance(fake, real, emphasis).mean(),
            "adversarial": torch.func.functional_call(self.discriminator, frozen, (fake, True)),
            "discriminator": self.discriminator(real, True) + self.discriminator(detached, False),
        }

    def score(self, restored: Tensor, clean: Tensor) -> dict[str, Tensor]:
        return super().score(restored, clean) | {"lpips": self.perceptual(restored, clean)}
