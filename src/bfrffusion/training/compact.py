"""The objective of `compact`: pixels hold a face's shapes; LPIPS and discriminators, its look."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bfrffusion.data.stream import Batch, normal
from bfrffusion.models.compact.network import Compact, CompactSettings
from bfrffusion.models.loading import load_model_of, locate_model
from bfrffusion.models.outside.perceptual import Perceptual
from bfrffusion.models.registry import REGISTRY
from bfrffusion.training.discriminators import Balance, FeatureHead, contest, discriminators
from bfrffusion.training.objective import RestorerObjective, require_settings, root_mean_square
from bfrffusion.training.recipes import CompactRecipe
from bfrffusion.training.run import trained_with
from bfrffusion.training.smoothing import smooth_gradients
from bfrffusion.training.soap import Soap
from bfrffusion.training.texture import texture_distance
from bfrffusion.training.views import semantic_views, views_of

_SLIGHT_ERROR, _SLIGHT_BONUS = 0.02, 2  # 0.02 is 34 dB
_LEFT_ALONE, _FULLY_PUSHED = 0.07, 0.17  # errors over contrast, between which the push fades in
_COARSE_SHARE = 0.6  # of the pixel loss is on an 8 px average, which leaves texture free
_TYPICAL_DAMAGE, _LEAST_CAUTION = 0.05, 0.4  # 0.05 is 26 dB
_PIXEL_PUSH = 0.25  # of the adversarial ratio
_PLAIN_VIEW_WEIGHT = 4
_PER_FACE_RATE = 0.3  # such a layer sees one example in a face, and the others hundreds


def _starting_model(settings: CompactSettings, start_from: str | None) -> Compact:
    """A trained model may go on with one view or with both."""
    model = Compact(settings)
    if start_from:
        trained = load_model_of(Compact, start_from)
        held = replace(trained.settings, both_views=settings.both_views)
        require_settings(start_from, held, settings)
        model.load_state_dict(trained.state_dict())
    return model


class CompactObjective(RestorerObjective):
    """Compares the pixels of whole faces, and the look of several views of each."""

    model: Compact
    recipe: CompactRecipe

    def __init__(self, recipe: CompactRecipe) -> None:
        super().__init__()
        self.recipe = recipe
        self.model = _starting_model(recipe.model, recipe.start_from)
        self.perceptual = Perceptual(recipe.vgg)
        smooth_gradients(self.perceptual.vgg)
        self.views = views_of(recipe.model.side, recipe.patch)
        weights = dict.fromkeys(self.views, float(_PLAIN_VIEW_WEIGHT))
        weights |= {"eyes": recipe.eyes_and_mouth, "mouth": recipe.eyes_and_mouth / 2}
        if recipe.finest_only:  # the layers that are left cannot move a shape
            weights["face"] = 0
            self.model.requires_grad_(False)
            self.model.finest_layers().requires_grad_(True)
        self.shares = {name: w / sum(weights.values()) for name, w in weights.items() if w}
        self.discriminators = nn.ModuleDict({name: discriminators() for name in self.views})
        self.semantic_views = semantic_views(recipe.model.side) if recipe.semantic_weight else {}
        if self.semantic_views:
            self.semantic = REGISTRY["siglip"].resolve()(recipe.siglip)
            for name in self.semantic_views:
                self.discriminators[name] = nn.ModuleList(map(FeatureHead, self.semantic.widths))
        source = recipe.start_from and locate_model(recipe.start_from)
        if source and (carried := trained_with(source, "discriminators")):
            self.discriminators.load_state_dict(carried, strict=False)  # the views may differ
        self.to(memory_format=torch.channels_last)
        passes: list[Any] = [self.model.estimate, self._look_losses, self._shape_losses]
        if recipe.compile:
            passes = [torch.compile(each, dynamic=False) for each in passes]
        self._estimate, self._judge_look, self._judge_shape = passes

    def players(self) -> list[nn.Module]:
        return [self.model, self.discriminators]

    def optimizers(self) -> list[torch.optim.Optimizer]:
        rate = self.recipe.learning_rate
        per_place, per_face = (
            [layer.weight for layer in self.model.modules() if isinstance(layer, kind)]
            for kind in (nn.Conv2d, nn.Linear)
        )
        taken = {id(weight) for weight in per_place + per_face}
        rest = [weight for weight in self.model.parameters() if id(weight) not in taken]
        slower: dict[str, Any] = {"params": per_face, "lr": _PER_FACE_RATE * rate}
        heads = self.discriminators.parameters()
        return [
            Soap([{"params": per_place}, slower], rate, self.recipe.weight_decay),
            torch.optim.AdamW(rest, rate, (0.9, 0.99), weight_decay=0, fused=True),
            torch.optim.AdamW(heads, self.recipe.discriminator_rate, (0.5, 0.99), fused=True),
        ]

    def forward(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        recipe, device = self.recipe, batch.input.device
        generators = batch.generators()
        views = {name: self.views[name] for name in self.shares} | self.semantic_views
        queued = device.type == "cuda"  # a plain copy would wait for all the work that is there
        corners = {
            name: view.corners(recipe.model.side, generators).to(device, non_blocking=queued)
            for name, view in views.items()
        }
        noise = normal(self.model.noise_shape, batch.generators(device))
        both = recipe.model.both_views and progress >= recipe.both_views_from
        restored, clean = (self.model if both else self._estimate)(batch.input, noise), batch.target
        # A nearly clean face gives small gradients, which those of the others would drown.
        damage = root_mean_square(batch.input - clean)
        weights = 1 + _SLIGHT_BONUS * torch.exp(-damage / _SLIGHT_ERROR)

        # Under a root, a decibel counts for more on a badly damaged face, where a wrong guess
        # changes the person, than on a nearly clean one, which lacks only texture.
        errors = restored - clean
        fine, coarse = map(root_mean_square, (errors, F.avg_pool2d(errors, 8, 4)))
        caution = (damage / _TYPICAL_DAMAGE).clamp(min=_LEAST_CAUTION) ** recipe.caution
        pixel = (weights * caution * fine.lerp(coarse, _COARSE_SHARE)).mean()
        terms = {"loss": recipe.pixel_weight * pixel, "pixel": pixel}
        if progress < recipe.perceptual_from:
            return terms

        # New discriminators know nothing yet, and a good face must stay as it is.
        ready = min(1, (progress - recipe.perceptual_from + 1e-9) / (recipe.warm_up_until + 1e-9))
        contrast = clean.mean(1).std((1, 2)) + 1e-3  # a faded print's errors are small, but plain
        need = ((damage / contrast - _LEFT_ALONE) / (_FULLY_PUSHED - _LEFT_ALONE)).clamp(0, 1)
        ratios = recipe.adversarial_ratio * ready * need
        factors = torch.stack([weights, weights * need, ratios])
        judged = [
            share * self._judge_look(name, restored, clean, corners[name], factors)
            for name, share in self.shares.items()
        ]
        lpips, texture, adversarial, discriminator = torch.stack(judged).sum(0)
        look = recipe.lpips_weight * lpips + recipe.texture_weight * texture
        terms["loss"] = terms["loss"] + look + adversarial + discriminator
        terms |= {"lpips": lpips, "texture": texture}
        terms |= {"adversarial": adversarial, "discriminator": discriminator}
        if self.semantic_views:
            judged = [
                self._judge_shape(name, restored, clean, corners[name], ratios)
                for name in self.semantic_views
            ]
            semantic, fooling, erring = torch.stack(judged).mean(0)
            terms["loss"] = terms["loss"] + recipe.semantic_weight * semantic + fooling + erring
            terms |= {"semantic": semantic, "semantic_discriminator": erring}
        return terms

    def _shape_losses(
        self, name: str, restored: Tensor, clean: Tensor, corners: Tensor, ratios: Tensor
    ) -> Tensor:
        """The distance in SigLIP's features, the adversarial loss and the discriminators' loss."""
        view = self.semantic_views[name]
        fakes, truths = (self.semantic.features(view.cut(x, corners)) for x in (restored, clean))
        kept, judged = zip(*(Balance.apply(layer, ratios) for layer in fakes), strict=True)
        distance = self.semantic.distance(kept, truths).mean()
        return torch.stack([distance, *self._contests(name, judged, truths)])

    def _look_losses(
        self, name: str, restored: Tensor, clean: Tensor, corners: Tensor, factors: Tensor
    ) -> Tensor:
        """LPIPS, the texture distance, the adversarial loss and the discriminators' loss.

        `factors` has a row for each of the first three, and a column for each face.
        """
        fake, real = (self.views[name].cut(faces, corners) for faces in (restored, clean))
        weights, needs, ratios = factors.repeat_interleave(corners.shape[1], 1)
        fake, pushed = Balance.apply(fake, _PIXEL_PUSH * ratios)
        activations = [self.perceptual.activations(each) for each in (fake, real)]
        texture = (needs * texture_distance(*activations)).mean()
        (first, *deeper), truths = map(self.perceptual.normalised, activations)
        kept, judged = zip(*(Balance.apply(layer, ratios) for layer in deeper), strict=True)
        lpips = (weights * self.perceptual.distance([first, *kept], truths)).mean()
        contests = self._contests(name, [pushed, *judged], [real, *truths[1:]])
        return torch.stack([lpips, texture, *contests])

    def _contests(self, name: str, fakes: Sequence[Tensor], reals: Sequence[Tensor]) -> Tensor:
        heads: Sequence[nn.Module] = self.discriminators[name]  # type: ignore[assignment]
        losses = [contest(*each) for each in zip(heads, fakes, reals, strict=True)]
        return torch.stack(losses).mean(0)

    def score(self, restored: Tensor, clean: Tensor) -> dict[str, Tensor]:
        return super().score(restored, clean) | {"lpips": self.perceptual(restored, clean)}
